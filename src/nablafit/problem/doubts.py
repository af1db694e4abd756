"""What the symbols alone say against a problem having exactly one solution.

The witness finds most free functions numerically, but those of a diffusing field hug the open face and can escape it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from nablafit.arrays import Array, Points, count
from nablafit.geometry.box import Box
from nablafit.notation.algebra import slope
from nablafit.notation.formula import evaluate
from nablafit.notation.printing import show
from nablafit.notation.signals import with_signals
from nablafit.notation.symbols import Expr, Field, FieldValue, field_values, unknowns_in
from nablafit.problem.boundary import boundary_of
from nablafit.problem.posed import Posed
from nablafit.problem.problem import Problem
from nablafit.problem.terms import Term, without_fluxes


@dataclass(frozen=True)
class Doubt:
    message: str
    free: tuple[str, ...] = ()
    """The fields that are certainly not determined."""


def doubts(posed: Posed) -> list[Doubt]:
    problem = posed.problem
    terms = [replace(term, residual=with_signals(term.residual, posed.signals)) for term in problem.terms]
    found = list(_clashes(terms, problem.domain))
    if not posed.training:
        reduced, is_plain = without_fluxes(terms), not (problem.domain.shape or problem.domain.parts)
        free = [*_too_few(terms, problem.pieces), *(_open_ends(reduced, problem.domain) if is_plain else ())]
        free += [] if is_plain else _bare_boundary(reduced, problem)
        found += free or _loose_levels([term for term in terms if len(term.place.regions) < 2], problem.fields)
    return found


def _too_few(terms: Sequence[Term], fields: Sequence[Field]) -> Iterator[Doubt]:
    names, equations = tuple(dict.fromkeys(field.name for field in fields)), sum(term.is_equation for term in terms)
    if equations < len(fields):
        yield Doubt(f"{', '.join(names)} need {len(fields)} equations, and there are {equations}. Add the rest.")


def _loose_levels(terms: Sequence[Term], fields: Sequence[Field]) -> Iterator[Doubt]:
    for field in fields:
        values = (value for term in terms for value in term.values if value.field.name == field.name)
        if field.region is None and all(any(value.orders) for value in values):
            message = f"Only derivatives of {field.name} appear, so any constant can be added. Fix it at one point."
            yield Doubt(message, (field.name,))


def _clashes(terms: Sequence[Term], domain: Box) -> Iterator[Doubt]:
    """Two conditions that give one value differently, all over one place."""
    given = [
        (term, *own) for term in terms if not term.is_equation and (own := term.given()) and not unknowns_in(own[1])
    ]
    for _, same in itertools.groupby(sorted(given, key=lambda own: str(own[1])), key=lambda own: own[1]):
        for (first, value, one), (second, _, other) in itertools.pairwise(same):
            is_alike = replace(first.place, test=None) == replace(second.place, test=None)
            if is_alike and count(points := second.place.passing(first.place.probe(domain, 64))) > 8 * bool(
                first.place.free
            ):
                values = np.array([evaluate(own, points) for own in (one, other)])
                if np.max(np.ptp(values, axis=0)) > 1e-6 * np.max(np.abs(values)) > 1e-14:
                    yield Doubt(f"{first.name} and {second.name} give {show(value)} different values. Remove one.")


def _open_ends(terms: Sequence[Term], domain: Box) -> Iterator[Doubt]:
    """Derivatives of higher order along an axis than there are conditions across that axis."""
    equations = [term for term in terms if term.is_equation and term.values]
    for axis in (axis for axis in domain.axes if axis not in domain.periodic):
        given, needed = sum(_crosses(term, axis) for term in terms), dict[str, int]()
        is_ode = len(domain.axes) == 1
        for term in (term for term in equations if axis in term.place.free):
            highest = max(term.values, key=lambda value: value.order_along(axis))
            order = highest.order_along(axis)
            if sum(highest.orders) == order >= (1 if is_ode or axis == "t" else 2):
                # A singular end, such as the centre of a sphere, needs no condition.
                singular = sum(_is_singular(term, highest, domain, axis, end) for end in domain.ranges[axis])
                needed[highest.field.name] = order - singular * ((order + 1) // 2)
        # Constraints take up some of the freedom of a system, so its orders are summed only where it has none.
        is_plain = is_ode and len(needed) == len(equations)
        is_countable = len(equations) == 1 or (axis != "t" and not is_ode)
        wanted = sum(needed.values()) if is_plain else max(needed.values(), default=0) * is_countable
        places = (value.place.get(axis, sympy.S.Zero) for term in terms for value in term.values)
        if given < wanted and all(at.is_Number or at.is_Symbol for at in places):
            names = tuple(name for name, own in needed.items() if own > given or is_plain)
            kind = "initial" if axis == "t" else "boundary"
            message = (
                f"The derivatives along {axis} need {wanted} {kind} condition(s), and there are {given}. Add the rest."
            )
            yield Doubt(message, names if len(names) == 1 or not is_ode else ())


def _bare_boundary(terms: Sequence[Term], problem: Problem) -> Iterator[Doubt]:
    """A stretch of the boundary with no condition, beside an equation of second order in space."""
    if len(problem.domain.axes) == 1:
        return
    boundary = boundary_of(problem, terms)
    is_bare = ~np.any([np.zeros(count(boundary.points), bool), *boundary.covered.values()], axis=0)
    for term in (term for term in terms if term.is_equation):
        for value in term.values:
            if sum(map(value.order_along, problem.names.space)) >= 2:
                rows = np.flatnonzero(is_bare & problem.domain.of(value.field).contains(boundary.points))
                if len(rows) > max(2, 0.002 * len(is_bare)):
                    place = ", ".join(f"{axis} = {boundary.points[axis][rows[0]]:.4g}" for axis in problem.names.space)
                    message = f"The boundary has no condition near {place}. Add one; `check --plot` shows where."
                    yield Doubt(message, (value.field.name,))
                    return


def _crosses(term: Term, axis: str) -> bool:
    return any(value.place[axis].is_Number for value in term.values if axis in value.field.axes)


def _is_singular(term: Term, highest: FieldValue, domain: Box, axis: str, end: float) -> bool:
    points = term.place.probe(domain, 64)
    face = points | {axis: np.full(count(points), end)}
    slopes = {value: _sizes(slope(term.residual, value), face) for value in term.values}
    inside = np.max(_sizes(slope(term.residual, highest), points))
    return not (all(np.isfinite(own).all() for own in slopes.values()) and np.max(slopes[highest]) > 1e-9 * inside)


def _sizes(expression: Expr, points: Points) -> Array:
    """With some value of no importance for each field and unknown."""
    anything = dict.fromkeys((*field_values(expression), *unknowns_in(expression)), sympy.Float(0.618))
    return np.abs(evaluate(expression.xreplace(anything), points))
