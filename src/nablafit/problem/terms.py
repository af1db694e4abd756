"""Equations and conditions as scalar residuals, each with the place where it holds."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from nablafit.arrays import Points, count, take
from nablafit.errors import ProblemError
from nablafit.geometry.box import Box
from nablafit.notation.algebra import solved, substituted
from nablafit.notation.formula import evaluate, locate
from nablafit.notation.functions import Both, Either
from nablafit.notation.printing import show
from nablafit.notation.reader import Statement
from nablafit.notation.symbols import (
    Expr,
    FieldValue,
    Unknown,
    UnknownFunction,
    axes_in,
    field_values,
    normal,
    number,
    symbol,
    unknowns_in,
)

_PROBES = 4096


@dataclass(frozen=True)
class Place:
    """A part of the domain: some axes are pinned to values, others are free, and a test may narrow it."""

    free: tuple[str, ...]
    pinned: tuple[tuple[str, float], ...] = ()
    test: Expr | None = None

    def passing(self, points: Points) -> Points:
        return points if self.test is None else take(points, evaluate(self.test, points).astype(bool))

    def probe(self, domain: Box, size: int = _PROBES) -> Points:
        """Fixed points that cover the place, for checks and for first estimates."""
        points = domain.only(self.free).spread(size if self.test is None else _PROBES, np.random.default_rng(0))
        return take(self.passing(points), slice(size))


@dataclass(frozen=True)
class Term:
    """One scalar expression that should be zero throughout a place."""

    name: str
    """The entry that it comes from, such as "condition 2". A vector or several faces give several terms."""
    residual: Expr
    place: Place
    is_equation: bool = False
    weight: float | None = None

    @functools.cached_property
    def values(self) -> list[FieldValue]:
        return field_values(self.residual)

    def given(self) -> tuple[FieldValue, Expr] | None:
        """The term as one field value and its formula, if it says no more than that."""
        formula = solved(self.residual, *self.values) if len(self.values) == 1 else None
        return None if formula is None else (self.values[0], formula)


def equation_terms(name: str, statement: Statement, weight: float | None, domain: Box) -> list[Term]:
    if statement.on:
        raise ProblemError("an equation holds everywhere. Move this to `conditions`.")
    return _terms(name, statement, weight, domain, [({}, {})], is_equation=True)


def condition_terms(
    name: str, statement: Statement, weight: float | None, domain: Box, space: tuple[str, ...]
) -> list[Term]:
    if not statement.on and not statement.usage.placed:
        raise ProblemError("this does not say where it holds. Give arguments, as in `u(0, t)`, or add `on boundary`.")
    pins = _pins(statement)
    places = [(pins | face, outward) for face, outward in _faces(statement, domain, space) if not pins.keys() & face]
    return _terms(name, statement, weight, domain, places, is_equation=False)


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


def _faces(
    statement: Statement, domain: Box, space: tuple[str, ...]
) -> Iterator[tuple[dict[str, float], dict[Expr, int]]]:
    """The pinned axis and the outward normal of each face that the statement is meant for."""
    if statement.on is None:
        yield {}, {}
        return
    if statement.on != "boundary":
        raise ProblemError(f"`{statement.on}` is not a boundary. Write `on boundary`, or `on boundary where ...`.")
    if not set(space) - set(domain.periodic):
        raise ProblemError("no space axis has ends. List the axes in `space`, or give arguments, as in `u(1, t)`.")
    for axis in space:
        for end, direction in zip(domain.ranges[axis], (-1, 1), strict=True):
            if axis not in domain.periodic:
                yield {axis: end}, {normal(other): direction * (other == axis) for other in space}


def _terms(
    name: str,
    statement: Statement,
    weight: float | None,
    domain: Box,
    places: list[tuple[dict[str, float], dict[Expr, int]]],
    is_equation: bool,
) -> list[Term]:
    if statement.test is not None and field_values(statement.test):
        raise ProblemError("the test after `where` mentions a field. Test the axes only.")
    found = []
    for pins, outward in places:
        values = {**{symbol(axis): number(at) for axis, at in pins.items()}, **outward}
        test = statement.test if statement.test is None else statement.test.xreplace(values)
        for left, right in statement.sides:
            residual = sympy.sympify((left - right).xreplace(values), strict=True)
            place = _place(residual, test, pins, domain)
            if place is not None and residual != 0:
                _check(residual, place, domain)
                found.append((residual, place))
    if not found:
        raise ProblemError("this holds nowhere, or says nothing. Check its test and its two sides, or remove it.")
    share = None if weight is None else weight / len({place for _, place in found})
    return [Term(name, residual, place, is_equation, share) for residual, place in found]


def _place(residual: Expr, test: Expr | None, pins: Mapping[str, float], domain: Box) -> Place | None:
    if axes_in(residual) - set(domain.axes):
        raise ProblemError(
            "`normal` and `dn` need a face. Add `on boundary where ...`, or use a derivative like `u_x`."
        )
    test = None if test is None else _settled(test)
    if test is not None and not axes_in(test):
        return _place(residual, None, pins, domain) if evaluate(test, {})[0] else None
    free = axes_in(residual) | (set() if test is None else axes_in(test))
    place = Place(domain.only(free).axes, tuple(sorted(pins.items())), test)
    return place if count(place.probe(domain)) else None


def _settled(test: Expr) -> Expr:
    """The test without those of its parts that a face has already decided."""
    if isinstance(test, Both | Either):
        first, second = map(_settled, test.args)
        for known, other in ((first, second), (second, first)):
            if not axes_in(known):
                return other if bool(evaluate(known, {})[0]) == isinstance(test, Both) else known
        return test.func(first, second)
    return test


def _check(residual: Expr, place: Place, domain: Box) -> None:
    values = field_values(residual)
    if not values and not unknowns_in(residual) and residual.is_finite is not False and residual is not sympy.nan:
        raise ProblemError(f"`{show(residual)} = 0` holds no field. Check the names, or remove it.")
    points = place.probe(domain)
    for value in (value for value in values if not value.field.is_input):
        for axis, at in locate(value, points).items():
            if not domain.contains({axis: at}).all():
                low, high = domain.ranges[axis]
                raise ProblemError(
                    f"`{show(value)}` lies outside the domain, where {axis} runs from {low:.12g} to {high:.12g}. "
                    "Change the argument or the range."
                )
    for part in _known_parts(residual):
        if not np.isfinite(evaluate(part, points)).all():
            raise ProblemError(
                f"`{show(part)}` is not a finite real number everywhere that this holds. "
                "Look for a division by zero, or the root or logarithm of a negative number."
            )


def _known_parts(expression: Expr) -> Iterator[Expr]:
    """The terms and factors that hold no field."""
    if not expression.has(FieldValue, Unknown, UnknownFunction):
        yield expression
    elif expression.is_Add or expression.is_Mul:
        for part in expression.args:
            yield from _known_parts(part)


def without_fluxes(terms: Sequence[Term]) -> Sequence[Term]:
    """The terms, with each field that an equation spells out from derivatives of others put in by its formula."""
    for equation in (term for term in terms if term.is_equation):
        plain = [value for value in equation.values if not any(value.orders)]
        for value in plain:
            others = {other.field for other in equation.values if other != value}
            if others and value.field not in others and (formula := solved(equation.residual, value)) is not None:
                rest = [term for term in terms if term is not equation]
                if not any(
                    other.order_along("t") for term in terms for other in term.values if other.field == value.field
                ):
                    known = {value.field: formula}
                    return without_fluxes([replace(term, residual=substituted(term.residual, known)) for term in rest])
    return terms
