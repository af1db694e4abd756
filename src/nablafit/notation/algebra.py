"""Rearranging expressions that hold fields."""

import functools
from collections.abc import Mapping

import sympy

from nablafit.notation.symbols import Expr, Field, FieldValue, field_values, symbol


@functools.lru_cache(maxsize=4096)
def slope(expression: Expr, value: Expr) -> Expr:
    """The derivative with respect to one field value or unknown, with the others held fixed."""
    if expression == value or not expression.has(value):
        return sympy.S.One if expression == value else sympy.S.Zero
    # SymPy's own rules for sums and products ask whether each part is zero, which takes it seconds for a flow.
    parts = expression.args
    if expression.is_Add:
        return sympy.Add(*(slope(part, value) for part in parts))
    if expression.is_Mul:
        rises = ((index, slope(part, value)) for index, part in enumerate(parts) if part.has(value))
        return sympy.Add(*(sympy.Mul(*parts[:index], rise, *parts[index + 1 :]) for index, rise in rises))
    variable = sympy.Dummy(real=True)
    return expression.xreplace({value: variable}).diff(variable).xreplace({variable: value})


def solved(residual: Expr, value: FieldValue) -> Expr | None:
    """What `value` must be for the residual to vanish, if the residual is linear in it."""
    coefficient = slope(residual, value)
    if coefficient.has(value) or any(node.has(value) for node in residual.atoms(sympy.Function) - {value}):
        return None
    return -residual.xreplace({value: sympy.S.Zero}) / coefficient


def substituted(expression: Expr, formulas: Mapping[Field, Expr]) -> Expr:
    """The expression with formulas in place of some fields and their derivatives."""
    known = {}
    for value in (value for value in field_values(expression) if value.field in formulas):
        axes = [symbol(axis) for axis in value.field.axes]
        derivative = formulas[value.field].diff(*zip(axes, value.orders, strict=True))
        known[value] = derivative.xreplace(dict(zip(axes, value.args, strict=True)))
    return expression.xreplace(known)
