"""Points on the boundary of the domain, and which condition holds at each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, Points, count, join
from nablafit.geometry.places import Place
from nablafit.notation.formula import evaluate
from nablafit.notation.symbols import normal
from nablafit.problem.problem import Problem
from nablafit.problem.terms import Term


@dataclass(frozen=True)
class Boundary:
    points: Points
    covered: dict[str, Array]
    """For each condition on the boundary, where it holds."""


def boundary_of(problem: Problem, terms: Sequence[Term]) -> Boundary:
    domain, parts = problem.domain, [(face, face.probe(problem.domain, 1024)) for face in _faces(problem)]
    covered: dict[str, Array] = {}
    for term in (term for term in terms if not term.is_equation and len(term.place.regions) < 2):
        flags = np.concatenate([np.zeros(0, bool), *(_holds(term, face, points, problem) for face, points in parts)])
        if flags.any():
            covered[term.name] = flags | covered.get(term.name, False)
    empty = {axis: np.empty(0) for axis in domain.axes}
    return Boundary(join(empty, *(points for _, points in parts)), covered)


def _faces(problem: Problem) -> Iterator[Place]:
    domain, shaped = problem.domain, problem.domain.shape.axes if problem.domain.shape else ()
    yield from (Place(domain.axes, surface=own) for own in (domain.shape.primitives if domain.shape else ()))
    for axis in (axis for axis in problem.names.space if axis not in (*shaped, *domain.periodic)):
        yield from (
            Place(tuple(own for own in domain.axes if own != axis), ((axis, end),)) for end in domain.ranges[axis]
        )


def _holds(term: Term, face: Place, points: Points, problem: Problem) -> Array:
    place, domain = term.place, problem.domain
    if place.surface:
        # Surfaces may coincide, so what counts is whether a hair to either side crosses this one.
        hair = {
            axis: 1e-6 * place.surface.extent * _outward(face, points, axis, problem) for axis in place.surface.axes
        }
        behind, ahead = (points | {axis: points[axis] + side * by for axis, by in hair.items()} for side in (-1, 1))
        flags = place.surface.inside(behind) != place.surface.inside(ahead)
    else:
        ends = [*place.pinned] or [(a, float(at)) for v in term.values for a, at in v.place.items() if at.is_Number]
        flags = np.zeros(count(points), bool)
        for axis, at in ends if len(place.free) >= len(term.values[0].field.axes if term.values else ()) - 1 else ():
            flags |= (axis != "t") & (np.abs(points[axis] - at) <= domain.rounding(axis))
    for region in place.regions:
        flags &= domain.part(region).contains(points)
    outward = {normal(axis).name: _outward(face, points, axis, problem) for axis in domain.axes}
    return flags if place.test is None else flags & evaluate(place.test, points | outward).astype(bool)


def _outward(face: Place, points: Points, axis: str, problem: Problem) -> Array:
    if face.surface:
        return points[normal(axis).name]
    ((pinned, at),) = face.pinned
    return np.full(count(points), (axis == pinned) * (1.0 if at > problem.domain.ranges[pinned][0] else -1.0))
