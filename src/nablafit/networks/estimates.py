"""The values of a problem's unknown numbers and functions."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy

from nablafit.arrays import Array, Points
from nablafit.networks.series import Series
from nablafit.notation.algebra import slope
from nablafit.notation.formula import Inputs, evaluate
from nablafit.notation.symbols import (
    Expr,
    FieldValue,
    Unknown,
    UnknownFunction,
    number,
    unknown_function,
    unknowns_in,
)
from nablafit.problem.problem import Problem
from nablafit.problem.schema import Estimate


@dataclass(frozen=True, eq=False)
class Estimates:
    """A function is its guess where its series is zero, and stays within its bounds whatever the series does."""

    known: Mapping[str, Estimate] = field(default_factory=dict)
    numbers: Mapping[str, float] = field(default_factory=dict)
    functions: Mapping[str, Series] = field(default_factory=dict)

    @classmethod
    def guessed(cls, problem: Problem) -> "Estimates":
        known = dict(zip(problem.names.unknowns, problem.spec.unknowns.values(), strict=True))
        numbers, functions = {}, {}
        for name, arguments in problem.names.unknowns.items():
            if not arguments:
                numbers[name] = float(known[name].bounded(np.exp, 0.0))
                continue
            size = len(arguments)
            functions[name] = Series(((-1.0, 1.0),) * size, (False,) * size, np.zeros((1,) * size))
            if known[name] == Estimate() and not _is_a_factor(name, (term.residual for term in problem.terms)):
                known[name] = Estimate(guess=0)
        return cls(known, numbers, functions)

    @property
    def given(self) -> dict[str, Any]:
        """What a formula takes, if its expression is `expanded`."""
        return {**{name: np.float64(value) for name, value in self.numbers.items()}, **self.functions}

    @functools.cached_property
    def spans(self) -> dict[str, slice]:
        """Where each unknown lies in `vector`."""
        sizes = dict.fromkeys(self.numbers, 1) | {name: own.coefficients.size for name, own in self.functions.items()}
        end = 0
        return {name: slice(end, end := end + size) for name, size in sizes.items()}

    @property
    def vector(self) -> Array:
        return np.concatenate(
            [[*self.numbers.values()], *(own.coefficients.ravel() for own in self.functions.values())]
        )

    def with_vector(self, vector: Array) -> "Estimates":
        functions = {
            name: replace(own, coefficients=vector[self.spans[name]].reshape(own.coefficients.shape))
            for name, own in self.functions.items()
        }
        return Estimates(self.known, dict(zip(self.numbers, vector.tolist(), strict=False)), functions)

    def expanded(self, expression: Expr) -> Expr:
        """The expression with each unknown function written out in terms of its series, under the same name."""
        written = {}
        for call in expression.atoms(UnknownFunction):
            slots = [sympy.Dummy(real=True) for _ in call.args]
            series = unknown_function(call.unknown, (0,) * len(slots))(*slots)
            derivative = self.known[call.unknown].bounded(sympy.exp, series).diff(*zip(slots, call.orders, strict=True))
            written[call] = derivative.xreplace(dict(zip(slots, map(self.expanded, call.args), strict=True)))
        return expression.xreplace(written)

    def frozen(self, expression: Expr) -> Expr:
        """An expanded expression with a number for each unknown: for a function, its mean level."""
        levels = {**self.numbers, **{name: own.coefficients.flat[0] for name, own in self.functions.items()}}
        values = {
            node: number(
                levels[node.name] if isinstance(node, Unknown) else levels[node.unknown] * (not any(node.orders))
            )
            for node in unknowns_in(expression)
        }
        return expression.xreplace(values)

    def gradient(self, slopes: Mapping[Expr, Array], points: Points, values: Inputs, out: Array) -> None:
        """Add to `out`, as (entry of `vector`, point), the gradient of something with these slopes on the unknowns."""
        for node, rise in slopes.items():
            if isinstance(node, Unknown):
                out[self.spans[node.name]] += rise
            else:
                arguments = [evaluate(argument, points, values) for argument in node.args]
                out[self.spans[node.unknown]] += rise * self.functions[node.unknown].basis(arguments, node.orders)


def _is_a_factor(name: str, residuals: Iterable[Expr]) -> bool:
    """Whether a function multiplies a field or stands in a denominator, so that zero would be a poor start."""
    slopes = (slope(own, call) for own in residuals for call in own.atoms(UnknownFunction) if call.unknown == name)
    return any(own.has(FieldValue, UnknownFunction) for own in slopes)
