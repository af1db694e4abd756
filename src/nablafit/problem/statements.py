"""Equations and conditions to terms: one for each component, face and cell."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import sympy

from nablafit.arrays import count
from nablafit.errors import ProblemError, nearest
from nablafit.geometry.box import Box
from nablafit.geometry.places import Place
from nablafit.geometry.solids import AbstractPrimitive
from nablafit.notation.formula import evaluate
from nablafit.notation.functions import Both, Either, Impulse, Smaller
from nablafit.notation.integrals import Integral, summed
from nablafit.notation.reader import Reader, Statement
from nablafit.notation.symbols import Expr, axes_in, field_values, normal, number, symbol, unknowns_in
from nablafit.problem.antiderivatives import Antiderivatives
from nablafit.problem.cells import Cell, Layout
from nablafit.problem.domains import Solids
from nablafit.problem.schema import Entry
from nablafit.problem.terms import Term, check_term

_NODES = 24


@dataclass(frozen=True)
class _Face:
    pins: Mapping[str, float]
    outward: Mapping[Expr, int]
    surface: AbstractPrimitive | None = None


class Statements:
    def __init__(self, layout: Layout, readers: Mapping[str | None, Reader], solids: Solids) -> None:
        self._layout, self._domain, self._readers, self._solids = layout, layout.domain, readers, solids
        self._names = next(iter(readers.values())).names
        self.antiderivatives = Antiderivatives(layout.domain)

    def terms(self, name: str, entry: Entry, is_equation: bool) -> list[Term]:
        statements = {home: reader.statement(entry.text) for home, reader in self._readers.items()}
        first = next(iter(statements.values()))
        self._check(first, is_equation)
        if first.preposition == "between":
            found = list(self._between(name, statements))
        else:
            cells = [own for own in self._layout.cells if self._is_meant(first, own)]
            found = [term for cell in cells for term in self._in_cell(name, statements[cell.home], cell, is_equation)]
        if not found:
            raise ProblemError("this holds nowhere, or says nothing. Check its test and its two sides, or remove it.")
        unique = list(dict.fromkeys(found))
        for term in unique:
            check_term(term, self._domain)
        share = None if entry.weight is None else entry.weight / len({term.place for term in unique})
        return [replace(term, is_equation=is_equation, weight=share) for term in unique]

    def _check(self, statement: Statement, is_equation: bool) -> None:
        regions, preposition = list(self._names.regions), statement.preposition
        if is_equation and (statement.is_inequality or preposition in ("on", "between")):
            raise ProblemError(
                "an equation has an `=`, and holds everywhere or in a region. Move this to `conditions`."
            )
        is_placed = (
            preposition or statement.usage.placed or statement.is_inequality or "integral" in statement.usage.operators
        )
        if not (is_equation or is_placed):
            raise ProblemError(
                "this does not say where it holds. Give arguments, as in `u(0, t)`, or add `on boundary`."
            )
        if not is_equation and any(own.has(Impulse) for own in statement.differences):
            raise ProblemError("`delta` stands only in equations. Use a narrow Gaussian here.")
        if statement.test is not None and (field_values(statement.test) or unknowns_in(statement.test)):
            raise ProblemError("the test after `where` mentions a field or an unknown. Test the axes only.")
        known = ["boundary", *self._solids, *regions] if preposition == "on" else regions
        for place in (place for place in statement.places if place not in known):
            what = "a boundary" if preposition == "on" else "a region"
            fix = "Write `on boundary`, or name a shape." if preposition == "on" else "Add it under [regions]."
            raise ProblemError(f"`{place}` is not {what}. {nearest(place, known, fix)}")

    def _is_meant(self, statement: Statement, cell: Cell) -> bool:
        is_region = (
            statement.places and statement.places[0] in self._names.regions and statement.places[0] not in self._solids
        )
        return statement.places[0] == cell.home if is_region or statement.preposition == "within" else True

    def _in_cell(self, name: str, statement: Statement, cell: Cell, is_equation: bool) -> Iterator[Term]:
        pins = {} if is_equation else _pins(statement)
        for face in (face for face in self._faces(statement) if not pins.keys() & face.pins):
            values = {**{symbol(axis): number(at) for axis, at in {**pins, **face.pins}.items()}, **face.outward}
            test = statement.test if statement.test is None else statement.test.xreplace(values)
            for difference in statement.differences:
                whole = difference.xreplace(dict.fromkeys(difference.atoms(Impulse), sympy.S.Zero))
                whole = sympy.sympify(self.antiderivatives.lifted(whole).xreplace(values), strict=True)
                whole = Smaller(whole, 0) if statement.is_inequality else whole
                place = self._place(
                    whole,
                    test,
                    Place((), tuple(sorted({**pins, **face.pins}.items())), None, cell.regions, face.surface),
                )
                if (
                    place is None
                    or whole == 0
                    or (residual := self._layout.resolved(summed(whole, _NODES), place, cell)) is None
                ):
                    continue
                finer = self._layout.resolved(summed(whole), place, cell) if whole.has(Integral) else None
                is_local = place.surface or set(self._layout.crossing) & {*place.free, *dict(place.pinned)}
                yield Term(name, residual, place if is_local else replace(place, regions=()), finer=finer)

    def _faces(self, statement: Statement) -> Iterator[_Face]:
        domain, space = self._domain, self._names.space
        if statement.preposition != "on":
            yield _Face({}, {})
        elif statement.places[0] in self._solids:
            yield from (_Face({}, {}, own) for own in self._solids[statement.places[0]].primitives)
        elif not set(space) - set(domain.periodic):
            raise ProblemError("no space axis has ends. List the axes in `space`, or give arguments, as in `u(1, t)`.")
        else:
            yield from (_Face({}, {}, own) for own in (domain.shape.primitives if domain.shape else ()))
            for axis in (
                own for own in space if own not in (*domain.periodic, *(domain.shape.axes if domain.shape else ()))
            ):
                for end, direction in zip(domain.ranges[axis], (-1, 1), strict=True):
                    yield _Face({axis: end}, {normal(other): direction * (other == axis) for other in space})

    def _place(self, residual: Expr, test: Expr | None, where: Place) -> Place | None:
        """`where` with its free axes and its test, unless that leaves nothing."""
        domain, test = self._domain, None if test is None else _settled(test)
        free = axes_in(residual) | (set() if test is None else axes_in(test))
        if free - set(domain.axes) and not where.surface:
            raise ProblemError(
                "`normal` and `dn` need a face. Add `on boundary where ...`, or use a derivative like `u_x`."
            )
        if test is not None and not axes_in(test):
            return self._place(residual, None, where) if evaluate(test, {})[0] else None
        free |= {*where.surface.axes, *self._names.space} if where.surface else set()
        place = replace(where, free=domain.only(free).axes, test=test)
        for axis, at in (own for own in place.pinned if not domain.contains({own[0]: np.array([own[1]])}).all()):
            raise ProblemError(
                f"{axis} = {at:.12g} lies outside the domain, where {axis} runs from {domain.ranges[axis][0]:.12g} to "
                f"{domain.ranges[axis][1]:.12g}. Change the argument or the range."
            )
        return place if count(place.probe(domain)) > 2 * bool(place.free and (place.regions or domain.shape)) else None

    def _between(self, name: str, statements: Mapping[str | None, Statement]) -> Iterator[Term]:
        """A name with a meaning on both sides takes the first region's left of `=`, and the second's on the right."""
        first, second = (statements[home] for home in next(iter(statements.values())).places)
        for one, other, place in self._layout.interfaces():
            if {one.home, other.home} != set(first.places) or one.home == other.home:
                continue
            sign = 1 if one.home == first.places[0] else -1
            near, far = (one, other)[::sign]
            values = across(place, self._domain, sign)
            for (left, _), (_, right) in zip(first.sides, second.sides, strict=True):
                residual = beside(left, self._layout, near, far) - beside(right, self._layout, far, near)
                residual = summed(Smaller(residual, 0) if first.is_inequality else residual, _NODES).xreplace(values)
                test = first.test if first.test is None else first.test.xreplace(values)
                if residual != 0 and (own := self._place(residual, test, place)):
                    yield Term(name, residual, own)


def across(place: Place, domain: Box, sign: int = 1) -> dict[Expr, Expr]:
    """What the axes and the normal stand for on an interface."""
    if place.surface:
        return {normal(axis): sign * normal(axis) for axis in domain.axes}
    ((axis, at),) = place.pinned
    return {symbol(axis): number(at), **{normal(own): number(sign * (own == axis)) for own in domain.axes}}


def beside(expression: Expr, layout: Layout, near: Cell, far: Cell) -> Expr:
    """With each field's piece in the near cell, or if it has none there, in the far one."""
    found = {}
    for value in field_values(expression):
        if (piece := layout.piece(value.field, near) or layout.piece(value.field, far)) is None:
            raise ProblemError(f"{value.field} exists on neither side of this interface. Check the regions.")
        found[value] = piece.value(value.orders, value.args)
    return sympy.sympify(expression, strict=True).xreplace(found)


def _pins(statement: Statement) -> dict[str, float]:
    """The axes that every written argument list sets to the same number."""
    arguments: dict[str, set[Expr]] = {}
    for value in statement.usage.placed:
        for axis, argument in value.place.items():
            arguments.setdefault(axis, set()).add(argument)
    fixed = {axis: found for axis, found in sorted(arguments.items()) if all(each.is_Number for each in found)}
    for axis, found in fixed.items():
        if len(found) > 1 and any(axis in axes_in(side) for pair in statement.sides for side in pair):
            raise ProblemError(
                f"the fields are taken at several values of {axis}, so a bare {axis} is unclear. Give it."
            )
    return {axis: float(*found) for axis, found in fixed.items() if len(found) == 1}


def _settled(test: Expr) -> Expr:
    """The test without those of its parts that a face has already decided."""
    if isinstance(test, Both | Either):
        first, second = map(_settled, test.args)
        for known, other in ((first, second), (second, first)):
            if not axes_in(known):
                return other if bool(evaluate(known, {})[0]) == isinstance(test, Both) else known
        return test.func(first, second)
    return test
