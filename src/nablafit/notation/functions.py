"""The scalar functions of the notation, as SymPy nodes and as array operations.

Piecewise functions are nodes of our own: SymPy's try to solve their tests and differentiate to Dirac deltas.
"""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import ClassVar

import numpy as np
import sympy

from nablafit.arrays import AnyArray
from nablafit.notation.symbols import Expr


class Test(sympy.Function):
    """Something that is true or false at each point."""


class Below(Test):
    pass


class AtMost(Test):
    pass


class Same(Test):
    pass


class Both(Test):
    pass


class Either(Test):
    pass


class Inside(Test):
    """Whether the arguments lie in a region. Each region has a subclass."""

    region: ClassVar[str]
    holds: ClassVar[Callable[..., AnyArray]]


class Impulse(sympy.Function):
    """`delta`. It is zero wherever it is evaluated, and acts through the interface that is put where it stands."""


class Where(sympy.Function):
    """`where(test, a, b)`. Its derivative is that of the branch which holds."""

    def _eval_derivative(self, variable: sympy.Symbol) -> Expr:
        test, *branches = self.args
        first, second = (branch.diff(variable) for branch in branches)
        return first if first == second else Where(test, first, second)


class Sign(sympy.Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.S.Zero


class Magnitude(sympy.Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return Sign(self.args[0])


class Larger(sympy.Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return Where(Below(*self.args), *((0, 1) if argindex == 1 else (1, 0)))


class Smaller(sympy.Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return Where(Below(*self.args), *((1, 0) if argindex == 1 else (0, 1)))


FUNCTIONS: dict[str, tuple[Callable[..., Expr], int]] = {
    **{name: (getattr(sympy, name), 1) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "exp", "log")},
    **{name: (getattr(sympy, name), 1) for name in ("sinh", "cosh", "tanh", "sech", "sqrt", "erf")},
    "atan2": (sympy.atan2, 2),
    "sign": (Sign, 1),
    "delta": (Impulse, 1),
    "min": (Smaller, 2),
    "max": (Larger, 2),
}
"""Each function's node and number of arguments, by the name that users write."""

_ARRAY_FUNCTIONS = {
    **{getattr(sympy, name): name for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    **{getattr(sympy, name): name for name in ("sinh", "cosh", "tanh", "exp", "log", "sign")},
    sympy.Abs: "abs",
    Magnitude: "abs",
    Sign: "sign",
    Smaller: "minimum",
    Larger: "maximum",
    Where: "where",
    Below: "less",
    AtMost: "less_equal",
    Both: "logical_and",
    Either: "logical_or",
}


def array_function(node: type, xp: ModuleType) -> Callable[..., AnyArray]:
    """What computes a function node on arrays of the namespace `xp`, which is `numpy` or `jax.numpy`."""
    if node is sympy.sech:
        return lambda value: 1 / xp.cosh(value)
    if issubclass(node, Inside):
        return node.holds
    if node is Impulse:
        return xp.zeros_like
    if node is Same:
        return lambda left, right: xp.isclose(left, right, rtol=1e-12, atol=0)
    if node is sympy.erf:
        return importlib.import_module("scipy.special" if xp is np else "jax.scipy.special").erf
    return getattr(xp, _ARRAY_FUNCTIONS[node])
