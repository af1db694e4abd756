"""A logged signal as a function that expressions can hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
import sympy

from nablafit.arrays import AnyArray, Array
from nablafit.notation.symbols import Expr, field_values

FEW_SAMPLES = 32
_SHARP = 0.02
"""Among many samples, a bend counts as a break when it is this large beside the signal's range."""


@dataclass(frozen=True, eq=False)
class Signal:
    """A polynomial between each two knots."""

    knots: Array
    coefficients: Array
    """As (power, interval), in the distance from the interval's start."""
    _nodes: dict[int, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def through(cls, at: Array, values: Array, hold: str) -> "Signal":
        """Two samples at one place make a jump."""
        steps = np.diff(at)
        if hold == "cubic":
            from scipy.interpolate import CubicSpline

            return cls(at, CubicSpline(at, values).c[::-1])
        starts = values[:-1][steps > 0]
        slopes = [np.diff(values)[steps > 0] / steps[steps > 0]] if hold == "linear" else []
        return cls(np.unique(at), np.array([starts, *slopes]))

    def __call__(self, xp: ModuleType, order: int, at: AnyArray) -> AnyArray:
        interval = xp.searchsorted(xp.asarray(self.knots[1:-1]), at, side="right")
        powers = np.polynomial.polynomial.polyder(self.coefficients, order) if order else self.coefficients
        distance, total = at - xp.asarray(self.knots)[interval], 0.0
        for row in powers[::-1]:
            total = total * distance + xp.asarray(row)[interval]
        return total

    def breaks(self) -> Array:
        """The knots at which the signal jumps or bends too much for a smooth network."""
        inner, steps, (starts, *higher) = self.knots[1:-1], np.diff(self.knots), self.coefficients
        if len(higher) > 1:
            return inner[:0]
        slopes = higher[0] if higher else 0 * starts
        ends = starts + slopes * steps
        sizes = np.abs(starts[1:] - ends[:-1]) + np.abs(np.diff(slopes)) * np.minimum(steps[1:], steps[:-1])
        return inner[sizes > (_SHARP if len(inner) > FEW_SAMPLES else 1e-9) * np.ptp([starts, ends])]

    def smoothed(self, intervals: int) -> "Signal":
        """The nearest quintic spline with so many equal intervals, in the mean square."""
        from scipy.interpolate import PPoly, make_lsq_spline

        joints = np.linspace(self.knots[0], self.knots[-1], intervals + 1)
        ends, (nodes, weights) = np.union1d(self.knots, joints), np.polynomial.legendre.leggauss(6)
        halves = np.diff(ends)[:, None] / 2
        at = (ends[:-1, None] + halves * (nodes + 1)).ravel()
        spline = make_lsq_spline(at, self(np, 0, at), np.pad(joints, 5, "edge"), 5, np.sqrt(halves * weights).ravel())
        return Signal(joints, PPoly.from_spline(spline).c[::-1, 5:-5])

    def node(self, order: int) -> Any:
        if order not in self._nodes:
            self._nodes[order] = type(f"signal{order}", (SignalValue,), {"signal": self, "order": order})
        return self._nodes[order]


class SignalValue(sympy.Function):
    """One derivative of a signal, at the node's argument."""

    signal: ClassVar[Signal]
    order: ClassVar[int]
    is_real = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return self.signal.node(self.order + 1)(*self.args)

    def _eval_evalf(self, prec: int) -> None:
        """Stops SymPy from looking the class's name up in mpmath."""


def with_signals(expression: Expr, signals: Mapping[str, Signal]) -> Expr:
    """The expression with each input's samples in place of its name."""
    inputs = (value for value in field_values(expression) if value.field.name in signals)
    return expression.xreplace({own: signals[own.field.name].node(*own.orders)(*own.args) for own in inputs})
