"""The cells of a domain: its regions, cut further where the solution is known to bend. Each has its own networks."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nablafit.arrays import count
from nablafit.errors import ProblemError
from nablafit.geometry.box import Box
from nablafit.geometry.places import Place
from nablafit.notation.breaks import breakpoints
from nablafit.notation.formula import locate
from nablafit.notation.functions import Impulse, Where
from nablafit.notation.symbols import Expr, Field, FieldValue, axes_in, field_values, symbol, unknowns_in
from nablafit.problem.domains import inside

_MOST_CELLS = 24
_MOST_BENDS = 6
_ECHOES = 3
"""After so many delays, the bend from the end of a history is too smooth to matter."""


@dataclass(frozen=True)
class Cell:
    name: str | None
    home: str | None
    """The region that it is part of."""

    @property
    def regions(self) -> tuple[str, ...]:
        return (self.name,) if self.name else ()


@dataclass(frozen=True)
class Layout:
    domain: Box
    cells: tuple[Cell, ...] = (Cell(None, None),)

    @property
    def crossing(self) -> tuple[str, ...]:
        """The axes along which one gets from one cell into another."""
        tests = [inside(self.domain, cell.name) for cell in self.cells if cell.name]
        return self.domain.only(set().union(*map(axes_in, tests))).axes

    def piece(self, field: Field, cell: Cell) -> Field | None:
        """The field as it is in a cell, if it exists there."""
        if field.is_input or not (field.region or (cell.name and set(field.axes) >= set(self.crossing))):
            return field
        return replace(field, region=cell.name) if field.region in (None, cell.home) else None

    def pieces(self, field: Field) -> tuple[Field, ...]:
        return tuple(dict.fromkeys(own for cell in self.cells if (own := self.piece(field, cell))))

    def chosen(self, value: FieldValue, pieces: Sequence[Field]) -> Expr:
        """The value of whichever piece its arguments lie in."""
        first, *others = pieces
        found = first.value(value.orders, value.args)
        for piece in others:
            test = inside(self.domain, str(piece.region)).xreplace({symbol(a): at for a, at in value.place.items()})
            found = Where(test, piece.value(value.orders, value.args), found)
        return found

    def piecewise(self, expression: Expr) -> Expr:
        """An expression of whole fields in terms of their pieces, for anywhere that they exist."""
        return expression.xreplace({own: self.chosen(own, self.pieces(own.field)) for own in field_values(expression)})

    def resolved(self, expression: Expr, place: Place, cell: Cell) -> Expr | None:
        """The same for a place in a cell. None if it needs a field at that very place which does not exist there."""
        if cell.name is None:
            return expression
        here = {**{axis: symbol(axis) for axis in place.free}, **dict(place.pinned)}
        points, found = place.probe(self.domain, 512), {}
        for value in field_values(expression):
            if all(axis in here and (at - here[axis]).is_zero for axis, at in value.place.items()):
                if (piece := self.piece(value.field, cell)) is None:
                    return None
                found[value] = piece.value(value.orders, value.args)
            elif not value.field.is_input:
                holds = {own: self.domain.of(own).contains(locate(value, points)) for own in self.pieces(value.field)}
                if not np.any([*holds.values()], axis=0).all() and self.domain.contains(locate(value, points)).all():
                    raise ProblemError(f"{value.field} is taken outside its region. Check the arguments.")
                whole = [own for own, flags in holds.items() if flags.all()]
                found[value] = self.chosen(value, whole[:1] or [own for own in holds if holds[own].any()] or [*holds])
        return expression.xreplace(found)

    def interfaces(self) -> Iterator[tuple[Cell, Cell, Place]]:
        """Where two cells meet. On a flat one, the first lies below the second along the pinned axis."""
        domain = self.domain
        for first, second in itertools.permutations(self.cells, 2):
            one, other, names = domain.part(first.name), domain.part(second.name), (*first.regions, *second.regions)
            solids = [own.shape for own in (one, other) if own.shape and own.shape is not domain.shape]
            touching = [a for a in domain.axes if abs(one.ranges[a][1] - other.ranges[a][0]) <= domain.rounding(a)]
            places = []
            if solids and self.cells.index(first) < self.cells.index(second):
                places = [Place(domain.axes, regions=names, surface=own) for own in solids[0].primitives]
            elif not solids and len(touching) == 1:
                free = tuple(axis for axis in domain.axes if axis != touching[0])
                places = [Place(free, ((touching[0], one.ranges[touching[0]][1]),), regions=names)]
            yield from ((first, second, place) for place in places if count(place.probe(domain)) > 2 * bool(place.free))


def impulse_at(impulse: Expr) -> tuple[str, float, float]:
    """The axis, the place on it, and the size of a delta."""
    (argument,), axes = impulse.args, axes_in(impulse)
    rise = argument.diff(symbol(*axes)) if len(axes) == 1 else None
    if rise is None or not rise.is_Number or rise == 0 or field_values(argument) or unknowns_in(argument):
        raise ProblemError(
            "`delta` takes one axis less a number, as in `delta(x - a)`. Use a narrow Gaussian for more."
        )
    return axes.pop(), float(-argument.subs(dict.fromkeys(argument.free_symbols, 0)) / rise), 1 / abs(float(rise))


def lay_out(domain: Box, equations: Mapping[str | None, Sequence[Expr]]) -> Layout:
    """`equations` are the residuals in each region."""
    cells, parts = [], dict(domain.parts)
    for home, residuals in equations.items():
        box = domain.part(home)
        boxes = [box]
        for axis, at in sorted(set(_cuts(box, residuals, domain))):
            boxes = [half for own in boxes for half in _halves(own, axis, at)]
        for number, own in enumerate(boxes, 1):
            name = home if len(boxes) == 1 else f"{home or 'part'} {number}"
            cells.append(Cell(name, home))
            parts |= {name: replace(own, parts={})} if name else {}
    if len(cells) > _MOST_CELLS:
        raise ProblemError(f"regions and point loads cut the domain into over {_MOST_CELLS} parts. Use fewer.")
    return Layout(replace(domain, parts=parts), tuple(cells))


def _halves(box: Box, axis: str, at: float) -> list[Box]:
    (low, high), hair = box.ranges[axis], box.rounding(axis)
    return [box.cut(axis, low, at), box.cut(axis, at, high)] if low + hair < at < high - hair else [box]


def _cuts(box: Box, residuals: Iterable[Expr], domain: Box) -> Iterator[tuple[str, float]]:
    lines = [axis for axis in box.axes if axis != "t"]
    for residual in residuals:
        for impulse in residual.atoms(Impulse):
            axis, at, _ = impulse_at(impulse)
            if axis in domain.periodic or len(_halves(domain, axis, at)) == 1 or box.shape is not domain.shape:
                raise ProblemError(
                    f"`delta` must lie between the ends of {axis}, which must not be periodic, and in no curved "
                    "region. At an end, make it a condition."
                )
            yield axis, at
        shifts = (
            symbol("t") - value.place.get("t", symbol("t"))
            for value in field_values(residual)
            if not value.field.is_input
        )
        for delay in (float(own) for own in shifts if own.is_Number and own > 0):
            yield from (("t", box.ranges["t"][0] + echo * delay) for echo in range(1, _ECHOES + 1))
        if len(lines) == 1 and not box.periodic and not box.shape:
            bends = breakpoints(residual, lines[0])
            yield from ((lines[0], at) for at in bends if len(bends) <= _MOST_BENDS)
