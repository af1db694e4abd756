"""Symbolic expressions as functions of arrays, by walking their nodes. No code is generated or evaluated."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import sympy

from nablafit.arrays import AnyArray, Array, Points, count
from nablafit.notation.functions import array_function
from nablafit.notation.imaginary import parts
from nablafit.notation.signals import SignalValue
from nablafit.notation.symbols import Expr, FieldValue, UnknownFunction, symbol

Inputs = Mapping[Any, AnyArray]
"""Arrays by axis name and by field value, and unknowns by name: a number, or a function that takes `orders`."""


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
            arguments = [self._slot(part) for part in (symbol(node.unknown), *node.args)]
            call = functools.partial(operator.call, orders=node.orders) if any(node.orders) else operator.call
            self._steps.append((slot, call, arguments))
        elif isinstance(node, SignalValue):
            self._steps.append((slot, functools.partial(node.signal, self._xp, node.order), [self._slot(*node.args)]))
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


def evaluate(expression: Expr, points: Points, fields: Inputs | None = None) -> Array:
    """An expression's value at each of the points, given the fields and unknowns in it."""
    if expression.has(sympy.I):
        real, imaginary = (evaluate(part, points, fields) for part in parts(expression))
        return real + 1j * imaginary
    return np.broadcast_to(formula(expression)({**points, **(fields or {})})[0], count(points))


def locate(value: FieldValue, points: Points) -> Points:
    """Where a field value is evaluated, for each of the points."""
    return {axis: evaluate(argument, points) for axis, argument in value.place.items()}
