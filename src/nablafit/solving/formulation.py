"""What the symbols of a problem say about how to train it."""

from collections.abc import Sequence
from dataclasses import dataclass

from nablafit.geometry.box import Box
from nablafit.networks.taylor import Channels, channels_for
from nablafit.notation.algebra import slope
from nablafit.notation.breaks import breakpoints
from nablafit.notation.symbols import Field, FieldValue, symbol
from nablafit.problem.problem import Problem
from nablafit.problem.terms import Term
from nablafit.residuals.scaling import prescribed_means
from nablafit.residuals.system import Block
from nablafit.solving.lengths import Layer, find_layers, waviness
from nablafit.solving.openings import open_fields
from nablafit.solving.seams import Seam, find_seams, without_fluxes


@dataclass(frozen=True)
class Formulation:
    domain: Box
    terms: tuple[Term, ...]
    families: tuple[tuple[Field, ...], ...]
    """The fields, grouped by their axes. Each group gets one network."""
    channels: tuple[Channels, ...]
    """The derivatives that the terms need of each network."""
    time: str | None
    """The axis along which the problem can be solved one window after another, if there is one."""
    state: tuple[FieldValue, ...]
    """What one window hands over to the next."""
    seams: tuple[Seam, ...]
    layers: tuple[Layer, ...]
    is_linear_wave: bool
    """Whether the solution is likely to be a sum of a few plane waves, with no fronts."""
    open_fields: tuple[str, ...]
    """Those that lack a boundary condition."""

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(field for family in self.families for field in family)

    @property
    def equations(self) -> int:
        """How many rows an inner point gives. A baseline has no equations, and counts its points as if it had one."""
        return max(1, sum(term.is_equation for term in self.terms))

    @property
    def dimension(self) -> int:
        return len(self.domain.axes)

    @property
    def is_initial_value_ode(self) -> bool:
        return self.time is not None and self.dimension == 1


def formulate(problem: Problem) -> Formulation:
    domain, terms = problem.domain, problem.terms
    by_axes = dict.fromkeys(field.axes for field in problem.fields)
    families = tuple(tuple(field for field in problem.fields if field.axes == axes) for axes in by_axes)
    values = [value for term in terms for value in term.values]
    channels = tuple(channels_for(value.orders for value in values if value.field in family) for family in families)
    time = "t" if "t" in domain.axes else domain.axes[0] if len(domain.axes) == 1 else None
    state = _state(terms, problem.fields, domain, time) if time else ()
    time = time if state else None
    blocks = [Block((term,), term.place.probe(domain, 256)) for term in terms]
    offsets = dict.fromkeys(problem.fields, 0.0) | prescribed_means(problem.fields, blocks)
    layers = tuple(find_layers(blocks, offsets, domain, time))
    seams = find_seams(terms, domain, time) if time else ()
    is_linear_wave = (
        len(domain.axes) == 2
        and not (seams or layers)
        and not any(slope(term.residual, value).has(FieldValue) for term in terms for value in term.values)
        and not any(breakpoints(term.residual, axis) for term in terms for axis in domain.axes)
        and max(waviness(blocks, offsets, domain, time).values()) > 3
    )
    lacking = open_fields(without_fluxes(terms), offsets, domain)
    return Formulation(domain, terms, families, channels, time, state, seams, layers, is_linear_wave, lacking)


def _state(terms: Sequence[Term], fields: Sequence[Field], domain: Box, time: str) -> tuple[FieldValue, ...]:
    """The values that fix the future; none unless every term holds either at the start or at each instant alone."""
    if time in domain.periodic or any(time not in field.axes for field in fields):
        return ()
    start = domain.ranges[time][0]
    orders = dict.fromkeys(fields, 0)
    for term in terms:
        instants = {value.place[time] for value in term.values}
        if instants == {symbol(time)}:
            for value in term.values:
                orders[value.field] = max(orders[value.field], value.order_along(time))
        elif not all(at.is_Number and abs(float(at) - start) <= domain.rounding(time) for at in instants):
            return ()
    return tuple(field.value(field.orders_along(time, k)) for field, order in orders.items() for k in range(order))
