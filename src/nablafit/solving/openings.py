"""Missing boundary conditions, found by counting.

The witness finds most free functions, but those of a diffusing field hug the open face and can escape it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from nablafit.arrays import count
from nablafit.geometry.box import Box
from nablafit.notation.symbols import Field, FieldValue
from nablafit.problem.terms import Term
from nablafit.residuals.scaling import at_rest
from nablafit.residuals.system import Block


def open_fields(terms: Sequence[Term], offsets: Mapping[Field, float], domain: Box) -> tuple[str, ...]:
    """Fields with a derivative of higher order along some axis than there are conditions across that axis."""
    found = []
    for term in (term for term in terms if term.is_equation and len(term.place.free) > 1):
        for axis in (axis for axis in term.place.free if axis not in domain.periodic):
            highest = max(term.values, key=lambda value: value.order_along(axis))
            order = highest.order_along(axis)
            if order < 2 or sum(highest.orders) > order:
                continue
            # A singular end, such as the centre of a sphere, needs no condition.
            singular = sum(_is_singular(term, highest, offsets, domain, axis, end) for end in domain.ranges[axis])
            given = sum(_crosses(other, axis) for other in terms)
            if given < order - singular * ((order + 1) // 2):
                found.append(highest.field.name)
    return tuple(dict.fromkeys(found))


def _crosses(term: Term, axis: str) -> bool:
    return any(value.place[axis].is_Number for value in term.values if axis in value.field.axes)


def _is_singular(
    term: Term, highest: FieldValue, offsets: Mapping[Field, float], domain: Box, axis: str, end: float
) -> bool:
    points = term.place.probe(domain, 64)
    face = Block((term,), points | {axis: np.full(count(points), end)})
    (_, _, inside), (_, _, slopes) = at_rest([Block((term,), points), face], offsets)
    is_finite = all(np.isfinite(slope).all() for slope in slopes.values())
    return not (is_finite and np.max(np.abs(slopes[highest])) > 1e-9 * np.max(np.abs(inside[highest])))
