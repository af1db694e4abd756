"""Operations on expressions that work out what is constant in floating point, and refuse what is not finite."""

import math
from collections.abc import Callable

import numpy as np
import sympy

from nablafit.errors import ProblemError
from nablafit.notation import calculus
from nablafit.notation.calculus import Value, kind, value_of
from nablafit.notation.formula import Formula
from nablafit.notation.functions import Test, Where
from nablafit.notation.integrals import Integral
from nablafit.notation.symbols import Expr, field_values, number, symbol


def as_scalar(value: Value) -> Expr:
    if value.ndim:
        raise ProblemError(f"{kind(value)} stands where a scalar is needed. Use one component.")
    return value.item()


def finite(value: Value) -> Value:
    for entry in value.flat:
        calculus.check_size(entry)
        # An integral's limits may be infinite.
        atoms = entry.replace(Integral, lambda integrand, *_: integrand).atoms() - {sympy.I}
        if not all(atom.is_Symbol or (atom.is_real and math.isfinite(atom)) for atom in atoms):
            raise ProblemError(
                "the value is not a finite real number. Look for nan, a division by zero, an overflow, "
                "or the root or logarithm of a negative number."
            )
    return value


def chained(join: type[Test], tests: list[Expr]) -> Value:
    while len(tests) > 1:
        tests = [*tests[2:], join(*tests[:2])]
    return value_of(tests[0])


def folded(function: Callable[..., Expr]) -> Callable[..., Expr]:
    """The function, but computed in floating point when all of its arguments are numbers."""

    def apply(*arguments: Expr) -> Expr:
        if sympy.nan in arguments:
            return sympy.nan
        if not all(argument.is_Number for argument in arguments):
            return function(*arguments)
        slots = [symbol(f"argument {index}") for index in range(len(arguments))]
        given = {slot.name: np.float64(argument) for slot, argument in zip(slots, arguments, strict=True)}
        return number(Formula([function(*slots)])(given)[0])

    return apply


def power(base: Expr, exponent: Expr) -> Expr:
    # A whole exponent must be exact, or a negative base has no real power.
    if exponent.is_Float and not base.is_Number and abs(exponent) <= 1000 and float(exponent).is_integer():
        factor, rest = base.as_coeff_Mul()
        return folded(sympy.Pow)(factor, exponent) * rest ** int(exponent)
    return folded(sympy.Pow)(base, exponent)


def chosen(test: Expr, first: Expr, second: Expr) -> Expr:
    if test.free_symbols or field_values(test):
        return Where(test, first, second)
    return first if Formula([test])({})[0] else second
