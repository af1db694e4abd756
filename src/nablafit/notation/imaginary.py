"""The real and imaginary parts of expressions whose fields are all real."""

import functools
from collections.abc import Callable

import sympy

from nablafit.errors import ProblemError
from nablafit.notation.functions import Magnitude, Where
from nablafit.notation.symbols import Expr

Pair = tuple[Expr, Expr]


class Linear(sympy.Function):
    """A node that is linear in its first argument."""


@functools.lru_cache(maxsize=4096)
def parts(node: Expr) -> Pair:
    if not node.has(sympy.I):
        return node, sympy.S.Zero
    if node is sympy.I:
        return sympy.S.Zero, sympy.S.One
    if node.is_Add:
        real, imaginary = zip(*map(parts, node.args), strict=True)
        return sympy.Add(*real), sympy.Add(*imaginary)
    if node.is_Mul:
        return functools.reduce(_times, map(parts, node.args))
    if node.is_Pow:
        return _power(*node.args)
    first, *rest = node.args
    if isinstance(node, Linear) and not any(own.has(sympy.I) for own in rest):
        real, imaginary = (own if own == 0 else node.func(own, *rest) for own in parts(first))
        return real, imaginary
    if isinstance(node, Where) and not first.has(sympy.I):
        real, imaginary = (a if a == b else Where(first, a, b) for a, b in zip(*map(parts, rest), strict=True))
        return real, imaginary
    if node.func in _RULES:
        return _RULES[node.func](*parts(first))
    if node.func in (sympy.tan, sympy.tanh, sympy.sech):
        top, bottom = {sympy.tan: (sympy.sin, sympy.cos), sympy.tanh: (sympy.sinh, sympy.cosh)}.get(
            node.func, (None, sympy.cosh)
        )
        return _times(parts(top(first)) if top else (1, 0), _inverse(parts(bottom(first))))
    raise ProblemError(
        "a complex value stands in a test or function that takes real ones. Use `real`, `imag` or `abs`."
    )


def _times(first: Pair, second: Pair) -> Pair:
    (a, b), (c, d) = first, second
    return a * c - b * d, a * d + b * c


def _inverse(pair: Pair) -> Pair:
    a, b = pair
    return a / (a**2 + b**2), -b / (a**2 + b**2)


def _power(base: Expr, exponent: Expr) -> Pair:
    if exponent.is_Integer and abs(exponent) <= 8:
        product = functools.reduce(_times, [parts(base)] * abs(int(exponent)))
        return product if exponent > 0 else _inverse(product)
    return _RULES[sympy.exp](*_times(parts(exponent), _RULES[sympy.log](*parts(base))))


_RULES: dict[type, Callable[[Expr, Expr], Pair]] = {
    sympy.exp: lambda a, b: (sympy.exp(a) * sympy.cos(b), sympy.exp(a) * sympy.sin(b)),
    sympy.log: lambda a, b: (sympy.log(a**2 + b**2) / 2, sympy.atan2(b, a)),
    sympy.sin: lambda a, b: (sympy.sin(a) * sympy.cosh(b), sympy.cos(a) * sympy.sinh(b)),
    sympy.cos: lambda a, b: (sympy.cos(a) * sympy.cosh(b), -sympy.sin(a) * sympy.sinh(b)),
    sympy.sinh: lambda a, b: (sympy.sinh(a) * sympy.cos(b), sympy.cosh(a) * sympy.sin(b)),
    sympy.cosh: lambda a, b: (sympy.cosh(a) * sympy.cos(b), sympy.sinh(a) * sympy.sin(b)),
}


def _magnitude(value: Expr) -> Expr:
    a, b = parts(value)
    return Magnitude(a) if b == 0 else sympy.sqrt(a**2 + b**2)


PART_FUNCTIONS: dict[str, tuple[Callable[..., Expr], int]] = {
    "real": (lambda value: parts(value)[0], 1),
    "imag": (lambda value: parts(value)[1], 1),
    "conj": (lambda value: parts(value)[0] - sympy.I * parts(value)[1], 1),
    "abs": (_magnitude, 1),
}
