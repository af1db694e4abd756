"""The conditions between two cells that the equations imply: continuous fields, and fluxes that balance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import sympy

from nablafit.errors import ProblemError
from nablafit.geometry.places import Place
from nablafit.notation.algebra import slope
from nablafit.notation.functions import Impulse
from nablafit.notation.integrals import summed
from nablafit.notation.jumps import Flux, JumpReader
from nablafit.notation.names import Names
from nablafit.notation.printing import show
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, FieldValue, axes_in, field_values
from nablafit.problem.cells import Cell, Layout, impulse_at
from nablafit.problem.schema import Entry
from nablafit.problem.statements import across, beside
from nablafit.problem.terms import Term, check_term

INTERFACE = "interface"


@dataclass(frozen=True)
class _Side:
    """What one cell's equations ask of the fields that it shares with another."""

    continuous: list[Expr]
    balances: list[tuple[Expr, Expr, Expr]]
    """Each with its flux, the factor that this was divided by, and the point load that it carries."""


def interface_terms(
    layout: Layout, names: Names, equations: Sequence[Entry], written: Sequence[Term]
) -> Iterator[Term]:
    """Conditions that are `written` on an interface take the place of those implied for the same field."""
    for first, second, place in layout.interfaces():
        values = across(place, layout.domain)
        crossing = [dict(place.pinned).popitem()[0]] if place.pinned else layout.crossing
        # A history need not have the equation's derivatives, so across an instant the later equations count.
        homes = (second.home,) * 2 if crossing == ["t"] else (first.home, second.home)
        one, other = (_side(layout, names, equations, home, crossing, (first, second), place) for home in homes)
        told = _told(written, place)
        pairs = [
            (own, own, sympy.S.Zero) for own in dict.fromkeys((*one.continuous, *other.continuous)) if _is_plain(own)
        ]
        rest = [[own for own in side.continuous if not _is_plain(own)] for side in (one, other)]
        if not any(order for _, order in told):
            _check(one, other, len(rest[0]) == len(rest[1]), first, second)
        pairs += [(a, b, sympy.S.Zero) for a, b in zip(*rest, strict=False)]
        pairs += [(a, b, load) for (a, _, _), (b, _, load) in zip(one.balances, other.balances, strict=False)]
        for near, far, load in pairs:
            if not {(own.field.name, any(own.orders)) for own in field_values(near)} <= told:
                residual = beside(far + load, layout, second, first) - beside(near, layout, first, second)
                if (residual := summed(residual).xreplace(values)) != 0:
                    free = place.free if place.surface else layout.domain.only(axes_in(residual)).axes
                    check_term(term := Term(INTERFACE, residual, replace(place, free=free)), layout.domain)
                    yield term


def _is_plain(quantity: Expr) -> bool:
    return isinstance(quantity, FieldValue) and not any(quantity.orders)


def _told(written: Sequence[Term], place: Place) -> set[tuple[str, bool]]:
    """The shared fields with a condition of the user's here, and whether that is on a derivative."""
    told = set()
    for term in (term for term in written if set(term.place.regions) == set(place.regions)):
        for name in {value.field.name for value in term.values}:
            own = [value for value in term.values if value.field.name == name]
            if len({value.field for value in own}) > 1:
                told.add((name, any(any(value.orders) for value in own)))
    return told


def _check(one: _Side, other: _Side, is_alike: bool, first: Cell, second: Cell) -> None:
    where = f"between {first.home} and {second.home}"
    if not is_alike or len(one.balances) != len(other.balances):
        raise ProblemError(f"the equations do not say what is continuous {where}. Add conditions `... {where}`.")
    for (_, a, _), (_, b, _) in zip(one.balances, other.balances, strict=True):
        if sympy.expand(a - b) != 0 and sympy.expand(a + b) != 0:
            raise ProblemError(
                f"the factor on the highest derivative jumps from {show(a)} to {show(b)} {where}, so the flux is "
                f"unclear. Put it inside, as in `div(k*grad(T))`, or add `k*dn(T) = k*dn(T) {where}`."
            )


def _side(
    layout: Layout,
    names: Names,
    equations: Sequence[Entry],
    home: str | None,
    crossing: Sequence[str],
    cells: tuple[Cell, Cell],
    place: Place,
) -> _Side:
    def is_shared(flux: Flux) -> bool:
        pieces = [[layout.piece(value.field, cell) for cell in cells] for value in field_values(flux.quantity)]
        return all(None not in own for own in pieces) and any(own[0] != own[1] for own in pieces)

    reader, components, smooth = JumpReader(names, home, crossing), [], list[Flux]()
    for entry in equations:
        if Reader(names, home).statement(entry.text).places in ((), (home,)):
            own, twice = reader.balances(entry.text)
            components += [(residual, list(filter(is_shared, fluxes))) for residual, fluxes in own]
            smooth += filter(is_shared, twice)
    continuous = [own.quantity * (1 if _is_plain(own.quantity) else own.normal) for own in smooth]
    balances = []
    for residual, fluxes in components:
        load = _load(residual, place)
        if all(_is_plain(own.quantity) for own in fluxes) and len({own.quantity for own in fluxes}) == 1 and load == 0:
            continuous.append(fluxes[0].quantity)
        elif fluxes := [
            own for own in fluxes if own.quantity not in continuous and own.quantity * own.normal not in continuous
        ]:
            leading = max(fluxes, key=lambda own: max(sum(value.orders) for value in field_values(own.quantity))).factor
            balances.append(
                (sum(own.factor / leading * own.quantity * own.normal for own in fluxes), leading, load / leading)
            )
        elif load != 0:
            raise ProblemError(
                "nothing in the equation can take up its `delta`. It needs a derivative along that axis."
            )
    return _Side(list(dict.fromkeys(continuous)), balances)


def _load(residual: Expr, place: Place) -> Expr:
    total = sympy.S.Zero
    for impulse in residual.atoms(Impulse):
        (axis, at, size), factor = impulse_at(impulse), slope(residual, impulse)
        if factor.has(Impulse):
            raise ProblemError("a product of deltas has a singular solution. Use a narrow Gaussian.")
        total += (
            factor * size if any(own == axis and abs(pin - at) <= 1e-12 * abs(at) for own, pin in place.pinned) else 0
        )
    return total
