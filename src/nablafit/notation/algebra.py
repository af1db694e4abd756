"""Rearranging expressions that hold fields."""

from collections.abc import Mapping

import sympy

from nablafit.notation.symbols import Expr, Field, FieldValue, field_values, symbol


def slope(expression: Expr, value: Expr) -> Expr:
    """The derivative with respect to one field value or unknown, with the others held fixed."""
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
