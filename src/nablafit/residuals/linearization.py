"""Expressions together with their slopes with respect to each field value in them."""

import functools

import numpy as np
import sympy

from nablafit.arrays import Array, Points, count
from nablafit.notation.algebra import slope
from nablafit.notation.formula import Formula, Inputs
from nablafit.notation.functions import Larger
from nablafit.notation.symbols import Expr, FieldValue, field_values, unknowns_in


class Linearization:
    def __init__(self, expressions: tuple[Expr, ...]) -> None:
        expressions = self._expressions = tuple(map(extended, expressions))
        self.values = field_values(*expressions)
        self._members = [field_values(expression) for expression in expressions]
        self._residuals = Formula(expressions)
        pairs = zip(expressions, self._members, strict=True)
        self._slopes = Formula([slope(expression, value) for expression, values in pairs for value in values])

    def residuals(self, points: Points, values: Inputs) -> Array:
        """The expressions, as (expression, point)."""
        residuals = np.empty((len(self._members), count(points)))
        for row, found in zip(residuals, self._residuals({**points, **values}), strict=True):
            row[:] = found
        return residuals

    def slopes(self, points: Points, values: Inputs) -> list[dict[FieldValue, Array]]:
        """For each expression, its slope with respect to each of its field values; a scalar where constant."""
        found = iter(self._slopes({**points, **values}))
        return [{value: next(found) for value in members} for members in self._members]

    @functools.cached_property
    def _unknown_slopes(self) -> tuple[list[list[Expr]], Formula]:
        members = [unknowns_in(expression) for expression in self._expressions]
        pairs = zip(self._expressions, members, strict=True)
        return members, Formula([slope(expression, node) for expression, nodes in pairs for node in nodes])

    def unknown_slopes(self, points: Points, values: Inputs) -> list[dict[Expr, Array]]:
        """The same with respect to each unknown number, and to each value of an unknown function."""
        members, formula = self._unknown_slopes
        found = iter(formula({**points, **values}))
        return [{node: next(found) for node in nodes} for nodes in members]


def _roots(expression: Expr) -> list[Expr]:
    powers = expression.atoms(sympy.Pow)
    found = (node for node in powers if node.exp.is_positive and not node.exp.is_Integer and node.base.has(FieldValue))
    return sorted(found, key=str)


def radicands(expression: Expr) -> list[Expr]:
    """The parts with fields in them that are raised to a fractional power."""
    return [root.base for root in _roots(expression)]


def extended(expression: Expr) -> Expr:
    """The expression with the root of a negative number taken as zero, since a network near zero dips below it."""
    floor = sympy.Float(1e-300)
    return expression.xreplace({root: Larger(extended(root.base), floor) ** root.exp for root in _roots(expression)})


@functools.lru_cache(maxsize=1024)
def linearization(*expressions: Expr) -> Linearization:
    return Linearization(expressions)
