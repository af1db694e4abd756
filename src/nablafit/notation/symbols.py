"""The SymPy nodes that stand for axes, fields and numbers."""

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import sympy

Expr: TypeAlias = sympy.Expr
Orders = tuple[int, ...]
"""How often a derivative is taken along each argument of a field."""

HIGHEST_ORDER = 8


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


def normal(axis: str) -> sympy.Symbol:
    """The outward normal's component along an axis, under a name that no user can declare."""
    return symbol(f"normal[{axis}]")


def axes_in(expression: Expr) -> set[str]:
    return {free.name for free in expression.free_symbols if not isinstance(free, Unknown | Bound | Lacking)}


class Unknown(sympy.Symbol):
    """A number to be estimated."""


class Bound(sympy.Symbol):
    """The variable of an integral."""


class Lacking(sympy.Symbol):
    """A constant that has no value in the region at hand."""


class UnknownFunction(sympy.Function):
    """One derivative of a function that is to be estimated, at the node's arguments."""

    unknown: ClassVar[str]
    orders: ClassVar[Orders]
    is_real = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return unknown_function(self.unknown, _raised(self.orders, argindex))(*self.args)

    def _eval_evalf(self, prec: int) -> None:
        """Stops SymPy from looking the class's name up in mpmath."""


@functools.cache
def unknown_function(name: str, orders: Orders) -> Any:
    return type(f"{name}{orders}", (UnknownFunction,), {"unknown": name, "orders": orders})


def unknowns_in(*expressions: Expr) -> list[Expr]:
    """The unknown numbers and the values of unknown functions, in an order that is the same in every process."""
    return sorted({node for expression in expressions for node in expression.atoms(Unknown, UnknownFunction)}, key=str)


def _raised(orders: Orders, argindex: int) -> Orders:
    return tuple(order + (index == argindex - 1) for index, order in enumerate(orders))


def number(value: float) -> Expr:
    """A number as a float, so that SymPy never starts exact arithmetic of unbounded size."""
    if not math.isfinite(value):
        return sympy.nan
    return sympy.Integer(int(value)) if value in (-1, 0, 1) else sympy.Float(float(value))


@dataclass(frozen=True)
class Field:
    """A function to be found, or else an input."""

    name: str
    axes: tuple[str, ...]
    is_input: bool = False
    region: str | None = None
    """The only region in which it exists. A field that spans several has one such piece in each."""
    part: str = ""
    """"real" or "imag" for the parts of a complex field."""

    @property
    def title(self) -> str:
        return f"{self.part}({self.name})" if self.part else self.name

    def __str__(self) -> str:
        call = f"{self.name}({', '.join(self.axes)})"
        return (f"{self.part}({call})" if self.part else call) + (f" in {self.region}" if self.region else "")

    def value(self, orders: Orders | None = None, at: tuple[Expr, ...] | None = None) -> "FieldValue":
        """A derivative of the field (by default the field itself), at a place (by default "this point")."""
        return _node_class(self, orders or (0,) * len(self.axes))(*(at or map(symbol, self.axes)))

    def orders_along(self, axis: str, order: int) -> Orders:
        return tuple(order * (name == axis) for name in self.axes)


class FieldValue(sympy.Function):
    """One derivative of one field, evaluated at the node's arguments.

    Differentiating gives another such node, so `u_x(1, t)` needs neither `Derivative` nor `Subs`.
    """

    field: ClassVar[Field]
    orders: ClassVar[Orders]
    is_real = True

    def fdiff(self, argindex: int = 1) -> Expr:
        return self.field.value(_raised(self.orders, argindex), self.args)

    def _eval_evalf(self, prec: int) -> None:
        """Stops SymPy from looking the class's name up in mpmath."""

    @property
    def place(self) -> dict[str, Expr]:
        return dict(zip(self.field.axes, self.args, strict=True))

    def order_along(self, axis: str) -> int:
        return self.orders[self.field.axes.index(axis)] if axis in self.field.axes else 0


@functools.cache
def _node_class(field: Field, orders: Orders) -> Any:
    return type(f"{field}{orders}", (FieldValue,), {"field": field, "orders": orders})


def field_values(*expressions: Expr) -> list[FieldValue]:
    """The field values in the expressions, in an order that is the same in every process."""
    found = {value for expression in expressions for value in expression.atoms(FieldValue)}
    return sorted(found, key=lambda value: (str(value.field), value.orders, str(value.args)))
