"""Integrals, and sums that stand in for them."""

import numpy as np
import sympy

from nablafit.notation.imaginary import Linear
from nablafit.notation.symbols import Expr, number

FINE = 96


class Integral(Linear):
    """The arguments are the integrand, its variable and the two limits."""

    def _eval_derivative(self, along: sympy.Symbol) -> Expr:
        integrand, variable, *limits = self.args
        inner = integrand.diff(along)
        low, high = (0 if at.diff(along) == 0 else integrand.xreplace({variable: at}) * at.diff(along) for at in limits)
        return (inner if inner == 0 else Integral(inner, variable, *limits)) + high - low

    def _eval_evalf(self, prec: int) -> None:
        """Stops SymPy from looking the class's name up in mpmath."""


def summed(expression: Expr, size: int = FINE) -> Expr:
    """The expression with Gauss's rule of so many nodes for each integral, and fewer for nested ones."""
    if not expression.has(Integral):
        return expression
    if any(own.args[0].has(Integral) for own in expression.atoms(Integral)):
        size = size // 4
    return expression.replace(Integral, lambda *arguments: _gauss(size, *arguments))


def _gauss(size: int, integrand: Expr, variable: Expr, low: Expr, high: Expr) -> Expr:
    nodes, weights = np.polynomial.legendre.leggauss(size)
    nodes, weights = (nodes + 1) / 2, weights / 2
    if low.is_infinite and high.is_infinite:
        zero = sympy.S.Zero
        return _gauss(size, integrand, variable, zero, high) + _gauss(size, integrand, variable, low, zero)
    if low.is_infinite:
        return -_gauss(size, integrand, variable, high, low)
    length = high - low
    if high.is_infinite:
        nodes, weights, length = (nodes / (1 - nodes)) ** 2, weights * 2 * nodes / (1 - nodes) ** 3, sympy.sign(high)
    pairs = zip(nodes.tolist(), weights.tolist(), strict=True)
    return length * sympy.Add(
        *(number(weight) * integrand.xreplace({variable: low + length * at}) for at, weight in pairs)
    )
