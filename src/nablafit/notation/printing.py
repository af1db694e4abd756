"""Symbolic expressions back to the notation."""

from typing import Any

from sympy.printing.str import StrPrinter

from nablafit.notation.functions import (
    AtMost,
    Below,
    Both,
    Either,
    Impulse,
    Inside,
    Larger,
    Magnitude,
    Same,
    Sign,
    Smaller,
    Where,
)
from nablafit.notation.symbols import Expr, FieldValue, UnknownFunction, symbol

_INFIX = {Below: "<", AtMost: "<=", Same: "==", Both: "and", Either: "or"}
_NAMES = {Impulse: "delta", Where: "where", Sign: "sign", Magnitude: "abs", Smaller: "min", Larger: "max"}


class _Printer(StrPrinter):
    def _print_Float(self, node: Any) -> str:
        return f"{float(node):.6g}"

    def _print_ImaginaryUnit(self, node: Any) -> str:
        return "1j"

    def _print_Abs(self, node: Any) -> str:
        return f"abs({self._print(node.args[0])})"

    def _print_Function(self, node: Any) -> str:
        arguments = [self._print(argument) for argument in node.args]
        if node.func in _INFIX:
            joined = f" {_INFIX[node.func]} ".join(arguments)
            return f"({joined})" if node.func is Either else joined
        if isinstance(node, Inside):
            return f"({', '.join(arguments)}) in {node.region}"
        if isinstance(node, UnknownFunction):
            along = "".join(f"_{argument}" * order for argument, order in zip(arguments, node.orders, strict=True))
            marks = "'" * node.orders[0] if len(arguments) == 1 else along
            return f"{node.unknown}{marks}({', '.join(arguments)})"
        if not isinstance(node, FieldValue):
            return f"{_NAMES.get(node.func, node.func.__name__)}({', '.join(arguments)})"
        axes = node.field.axes
        suffix = "".join(axis * order for axis, order in zip(axes, node.orders, strict=True))
        name = node.field.name + ("'" * node.orders[0] if len(axes) == 1 else suffix and f"_{suffix}")
        call = name if node.args == tuple(map(symbol, axes)) else f"{name}({', '.join(arguments)})"
        return (f"{node.field.part}({call})" if node.field.part else call) + f"[{node.field.region}]" * bool(
            node.field.region
        )

    def _print(self, node: Any, **settings: Any) -> str:
        is_ours = isinstance(node, FieldValue | UnknownFunction)
        return self._print_Function(node) if is_ours else super()._print(node, **settings)


def show(expression: Expr) -> str:
    """An expression as users write it, with numbers to six digits."""
    return _Printer().doprint(expression).replace("**", "^")
