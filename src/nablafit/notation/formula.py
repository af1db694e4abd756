"""Symbolic expressions as functions of arrays, by walking their nodes. No code is generated or evaluated."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType

import numpy as np
import sympy

from nablafit.arrays import AnyArray, Array, Points, count
from nablafit.notation.functions import array_function
from nablafit.notation.symbols import Expr, FieldValue, UnknownFunction, symbol

Inputs = Mapping[str | FieldValue, AnyArray]
"""Arrays by axis name and by field value."""


class Formula:
    """Several expressions as one list of steps, in which a shared subexpression is computed once."""

    def __init__(self, expressions: Sequence[Expr], xp: ModuleType = np) -> None:
        self._xp = xp
        self._slots: dict[Expr, int] = {}
        self._numbers: list[AnyArray] = []
        self._inputs: list[tuple[int, str | FieldValue]] = []
        self._steps: list[tuple[int, Callable[..., AnyArray], list[int]]] = []
        self._outputs = [self._slot(sympy.sympify(expression, strict=True)) for expression in expressions]

    def __call__(self, inputs: Inputs) -> list[AnyArray]:
        """The expressions' values. One that is constant comes back as a scalar."""
        values = self._numbers.copy()
        for slot, key in self._inputs:
            values[slot] = inputs[key]
        # A branch of `where` that is not taken may well overflow; callers check what they use.
        with np.errstate(all="ignore"):
            for slot, function, arguments in self._steps:
                values[slot] = function(*[values[argument] for argument in arguments])
        return [values[slot] for slot in self._outputs]

    def _slot(self, node: Expr) -> int:
        if node in self._slots:
            return self._slots[node]
        slot = self._slots[node] = len(self._numbers)
        self._numbers.append(None)
        if isinstance(node, FieldValue):
            self._inputs.append((slot, node))
        elif node.is_Symbol:
            self._inputs.append((slot, node.name))
        elif isinstance(node, UnknownFunction):
            # The caller supplies the function itself as an input.
            parts = (symbol(node.func.__name__), *node.args)
            arguments = [self._slot(part) for part in parts]
            self._steps.append((slot, operator.call, arguments))
        elif node.is_Atom:
            self._numbers[slot] = np.float64(node) if node.is_extended_real else np.float64("nan")
        elif node.is_Pow and node.exp.is_Integer:
            self._steps.append((slot, functools.partial(_whole_power, int(node.exp)), [self._slot(node.base)]))
        else:
            arguments = [self._slot(argument) for argument in node.args]
            self._steps.append((slot, _ARITHMETIC.get(node.func) or array_function(node.func, self._xp), arguments))
        return slot


def _whole_power(exponent: int, base: AnyArray) -> AnyArray:
    # NumPy sends a cube through `pow`, which is many times slower than two products.
    return base * base * base if exponent == 3 else base**exponent


_ARITHMETIC: dict[type, Callable[..., AnyArray]] = {
    sympy.Add: lambda *terms: functools.reduce(operator.add, terms),
    sympy.Mul: lambda *factors: functools.reduce(operator.mul, factors),
    sympy.Pow: operator.pow,
}


@functools.lru_cache(maxsize=1024)
def formula(*expressions: Expr) -> Formula:
    """The NumPy formula of the expressions, built once."""
    return Formula(expressions)


def evaluate(expression: Expr, points: Points, fields: Mapping[FieldValue, Array] | None = None) -> Array:
    """An expression's value at each of the points, given the values of the fields in it."""
    inputs: dict[str | FieldValue, Array] = dict((*points.items(), *(fields or {}).items()))
    return np.broadcast_to(formula(expression)(inputs)[0], count(points))


def locate(value: FieldValue, points: Points) -> Points:
    """Where a field value is evaluated, for each of the points."""
    return {axis: evaluate(argument, points) for axis, argument in value.place.items()}
