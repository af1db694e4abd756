"""Expressions together with their slopes with respect to each field value in them."""

import functools
from collections.abc import Mapping

import numpy as np
import sympy

from nablafit.arrays import Array, Points, count
from nablafit.notation.formula import Formula
from nablafit.notation.symbols import Expr, FieldValue, field_values

Values = Mapping[FieldValue, Array]


class Linearization:
    def __init__(self, expressions: tuple[Expr, ...]) -> None:
        self.values = field_values(*expressions)
        self._members = [field_values(expression) for expression in expressions]
        self._residuals = Formula(expressions)
        pairs = zip(expressions, self._members, strict=True)
        self._slopes = Formula([slope(expression, value) for expression, values in pairs for value in values])

    def residuals(self, points: Points, values: Values) -> Array:
        """The expressions, as (expression, point)."""
        residuals = np.empty((len(self._members), count(points)))
        for row, found in zip(residuals, self._residuals({**points, **values}), strict=True):  # type: ignore[dict-item]
            row[:] = found
        return residuals

    def slopes(self, points: Points, values: Values) -> list[dict[FieldValue, Array]]:
        """For each expression, its slope with respect to each of its field values; a scalar where constant."""
        found = iter(self._slopes({**points, **values}))  # type: ignore[dict-item]
        return [{value: next(found) for value in members} for members in self._members]


def slope(expression: Expr, value: FieldValue) -> Expr:
    variable = sympy.Dummy(real=True)
    return expression.xreplace({value: variable}).diff(variable).xreplace({variable: value})


@functools.lru_cache(maxsize=1024)
def linearization(*expressions: Expr) -> Linearization:
    return Linearization(expressions)
