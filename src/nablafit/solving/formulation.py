"""What the symbols of a problem say about how to train it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import sympy

from nablafit.arrays import Array, Points
from nablafit.geometry.box import Box
from nablafit.networks.estimates import Estimates
from nablafit.networks.model import Model
from nablafit.networks.network import Networks
from nablafit.networks.taylor import Channels, channels_for
from nablafit.notation.algebra import slope
from nablafit.notation.breaks import breakpoints
from nablafit.notation.formula import evaluate
from nablafit.notation.signals import Signal, with_signals
from nablafit.notation.symbols import Expr, Field, FieldValue, field_values, symbol, unknowns_in
from nablafit.problem.cells import Layout
from nablafit.problem.doubts import Doubt, doubts
from nablafit.problem.posed import Posed
from nablafit.problem.terms import Term
from nablafit.residuals.scaling import prescribed_means
from nablafit.residuals.system import Block
from nablafit.solving.corners import Corner
from nablafit.solving.lengths import Layer, Taper, find_layers, waviness
from nablafit.solving.seams import Seam, find_seams


@dataclass(frozen=True)
class Formulation:
    domain: Box
    terms: tuple[Term, ...]
    families: tuple[tuple[Field, ...], ...]
    """The fields, grouped by their axes and region. Each group gets one network."""
    channels: tuple[Channels, ...]
    """The derivatives that the terms need of each network."""
    axis: str | None
    """The axis along which the domain can be cut into windows, if there is one."""
    time: str | None
    """That axis, if the windows can also be solved one after another."""
    state: tuple[FieldValue, ...]
    """What one window hands over to the next."""
    estimates: Estimates
    signals: Mapping[str, Signal]
    guesses: Mapping[Field, Callable[[Points], Array]]
    layout: Layout
    parts: tuple[Field, ...]
    """The whole real fields, which are what is judged."""
    seams: tuple[Seam, ...]
    layers: tuple[Layer | Taper, ...]
    is_linear_wave: bool
    """Whether the solution is likely to be a sum of a few plane waves, with no fronts."""
    doubts: tuple[Doubt, ...]
    corners: tuple[Corner, ...] = ()

    @property
    def open_fields(self) -> tuple[str, ...]:
        """Those that the symbols show to be free."""
        return tuple(dict.fromkeys(name for doubt in self.doubts for name in doubt.free))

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

    def events(self) -> list[float]:
        """Where along `axis` a term switches or bends."""
        low, high = self.domain.ranges[str(self.axis)]
        found = {at for term in self.terms for at in breakpoints(term.residual, str(self.axis))}
        return sorted(at for at in found if low < at < high)

    def frozen(self, blocks: Iterable[Block]) -> list[Block]:
        """The blocks with the present estimates written in as numbers."""
        found = (Block(_frozen(block.terms, self.estimates), block.points) for block in blocks)
        return [block for block in found if block.terms]

    def model(self, boxes: Sequence[Box], windows: Iterable[Networks]) -> Model:
        """The model that has these networks on consecutive boxes."""
        domain, joints = self.domain, list[float]()
        if self.axis:
            *joints, end = (box.ranges[self.axis][1] for box in boxes)
            domain = domain.cut(self.axis, domain.ranges[self.axis][0], end)
        return Model(domain, tuple(windows), self.axis, tuple(joints), self.estimates, self.signals)


def formulate(posed: Posed, estimates: Estimates, instead: Sequence[Term] = ()) -> Formulation:
    """`instead` are terms to take in place of the problem's own."""
    problem, domain = posed.problem, posed.problem.domain
    terms = tuple(
        replace(term, residual=estimates.expanded(_anchored(with_signals(term.residual, posed.signals), estimates)))
        for term in instead or problem.terms
    )
    measured = [
        field_values(problem.layout.piecewise(with_signals(own.expression, posed.signals))) for own in posed.training
    ]
    pieces = problem.pieces
    homes = dict.fromkeys((own.axes, own.region) for own in pieces)
    families = tuple(tuple(own for own in pieces if (own.axes, own.region) == home) for home in homes)
    axis = "t" if "t" in domain.axes else domain.axes[0] if len(domain.axes) == 1 else None
    state = _state(terms, measured, pieces, domain, axis) if axis else ()
    axis = axis if state else None
    time = axis if axis and all(_is_causal(term, domain, axis, 0) for term in terms) else None
    values = [*(value for own in (*(term.values for term in terms), *measured) for value in own)]
    values += [field.value() for field in pieces]
    channels = tuple(channels_for(value.orders for value in values if value.field in family) for family in families)

    known = _frozen(terms, estimates)
    blocks = [Block((term,), term.place.probe(domain, 256)) for term in known]
    offsets = dict.fromkeys(pieces, 0.0) | prescribed_means(pieces, blocks)
    layers = () if domain.shape or domain.parts else tuple(find_layers(blocks, offsets, domain, time))
    is_backward = axis == "t" and not time and all(_is_causal(term, domain, "t", 1) for term in terms)
    tapered = [own.axis for own in layers if isinstance(own, Taper)]
    seams = find_seams(known, domain, str(axis), is_backward, tapered) if time or is_backward else ()
    is_linear_wave = (
        len(domain.axes) == 2
        and not (seams or layers or domain.shape or domain.parts)
        and not any(slope(term.residual, value).has(FieldValue) for term in terms for value in term.values)
        and not any(breakpoints(term.residual, axis) for term in terms for axis in domain.axes)
        and max(waviness(blocks, offsets, domain, time).values()) > 3
    )
    return Formulation(
        domain=domain,
        terms=terms,
        families=families,
        channels=channels,
        axis=axis,
        time=time,
        state=state,
        estimates=estimates,
        signals=posed.signals,
        guesses={
            own: partial(evaluate, shape)
            for part, shape in problem.guesses.items()
            for own in problem.layout.pieces(part)
        },
        layout=problem.layout,
        parts=problem.parts,
        seams=seams,
        layers=layers,
        is_linear_wave=is_linear_wave,
        doubts=tuple(doubts(posed)),
    )


def _frozen(terms: Iterable[Term], estimates: Estimates) -> tuple[Term, ...]:
    found = (replace(term, residual=estimates.frozen(term.residual)) if estimates.known else term for term in terms)
    return tuple(term for term in found if term.values)


def _anchored(residual: Expr, estimates: Estimates) -> Expr:
    """A residual that unknowns of zero would meet, as in m*x'' + k*x, divided by its leading unknown."""
    unknowns, values = unknowns_in(residual), field_values(residual)
    if not (unknowns and values) or residual.xreplace(dict.fromkeys(unknowns, sympy.S.Zero)) != 0:
        return residual
    leading = slope(residual, max(values, key=lambda value: sum(value.orders)))
    factor = sympy.Mul(*(part for part in sympy.Mul.make_args(leading) if unknowns_in(part)))
    guessed = estimates.frozen(estimates.expanded(factor))
    return residual / factor if guessed.is_Number and guessed != 0 else residual


def _is_causal(term: Term, domain: Box, axis: str, end: int) -> bool:
    """Whether a term holds either at each instant, or at the first or second end of the axis."""
    instants = (value.place[axis] for value in term.values)
    return all(
        not at.is_Number or abs(float(at) - domain.ranges[axis][end]) <= domain.rounding(axis) for at in instants
    )


def _state(
    terms: Sequence[Term], measured: Sequence[Sequence[FieldValue]], fields: Sequence[Field], domain: Box, axis: str
) -> tuple[FieldValue, ...]:
    """The values that join two windows; none if some term or measurement ties different instants together."""
    if axis in domain.periodic or any(axis not in field.axes for field in fields):
        return ()
    boxes = [domain, *domain.parts.values()]
    if any(own.ranges[axis] != domain.ranges[axis] or (own.shape and axis in own.shape.axes) for own in boxes):
        return ()
    if any(len({value.place[axis] for value in own}) > 1 for own in (*measured, *(term.values for term in terms))):
        return ()
    orders = dict.fromkeys(fields, 0)
    for value in (value for term in terms for value in term.values if not value.place[axis].is_Number):
        if value.place[axis] != symbol(axis):
            return ()
        orders[value.field] = max(orders[value.field], value.order_along(axis))
    return tuple(field.value(field.orders_along(axis, k)) for field, order in orders.items() for k in range(order))
