"""Faces through which a first-order system takes in more than its conditions prescribe."""

from collections.abc import Iterator, Sequence

import numpy as np

from nablafit.arrays import Array, Points, count
from nablafit.geometry.box import Box
from nablafit.networks.model import Model
from nablafit.notation.algebra import slope
from nablafit.notation.symbols import Field
from nablafit.problem.problem import Problem
from nablafit.problem.terms import Term


def open_faces(problem: Problem, model: Model) -> Iterator[str]:
    """Each characteristic that enters through a face needs a condition there. The speeds come from the solution."""
    equations, fields, domain = [term for term in problem.terms if term.is_equation], problem.pieces, model.domain
    is_first_order = all(sum(value.orders) <= 1 for term in equations for value in term.values)
    if "t" not in domain.axes or domain.shape or domain.parts or not is_first_order or len(equations) != len(fields):
        return
    points = domain.spread(64, np.random.default_rng(0))
    for axis in (axis for axis in domain.axes if axis not in ("t", *domain.periodic)):
        for end, inward in zip(domain.ranges[axis], (1, -1), strict=True):
            face = points | {axis: np.full(count(points), end)}
            in_time, along = (_coefficients(equations, fields, name, model, face) for name in ("t", axis))
            if not np.isfinite([in_time, along]).all() or not np.linalg.det(in_time).all():
                continue
            reach = inward * np.linalg.eigvals(np.linalg.solve(in_time, along)).real * domain.length("t")
            entering = np.max(np.sum(reach > 1e-3 * domain.length(axis), axis=1))
            if entering > sum(_touches(term, axis, end, domain) for term in problem.terms if not term.is_equation):
                yield f"{axis} = {end:.6g}"


def _coefficients(equations: Sequence[Term], fields: Sequence[Field], axis: str, model: Model, points: Points) -> Array:
    """The factors on the first derivatives along an axis, as (point, equation, field)."""
    matrices = np.zeros((count(points), len(equations), len(fields)))
    for row, term in enumerate(equations):
        for value in (value for value in term.values if value.order_along(axis) and value.field in fields):
            matrices[:, row, fields.index(value.field)] = model.evaluate(slope(term.residual, value), points)
    return matrices


def _touches(term: Term, axis: str, end: float, domain: Box) -> bool:
    places = (value.place[axis] for value in term.values if axis in value.field.axes)
    return any(at.is_Number and abs(float(at) - end) <= domain.rounding(axis) for at in places)
