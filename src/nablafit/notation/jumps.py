"""What an equation says across an interface.

Differentiating something that jumps gives a delta as large as the jump. So whatever is differentiated twice must be
continuous, and the jumps of what is differentiated last must balance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy

from nablafit.notation.algebra import slope
from nablafit.notation.calculus import Value, each
from nablafit.notation.imaginary import Linear, parts
from nablafit.notation.names import Names
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, field_values, normal


class _Mark(Linear):
    """Marks the derivative of its first argument, along the axis whose number is the second."""


@dataclass(frozen=True)
class Flux:
    quantity: Expr
    normal: Expr
    factor: Expr
    """What multiplies its derivative in the equation."""


class JumpReader(Reader):
    """Marks each derivative along the axes that cross an interface."""

    def __init__(self, names: Names, region: str | None, crossing: Sequence[str]) -> None:
        super().__init__(names, region)
        self._crossing = crossing

    def balances(self, text: str) -> tuple[list[tuple[Expr, list[Flux]]], list[Flux]]:
        """Each component of an equation with its last derivatives, and what must be continuous."""
        statement = self.statement(text)
        components = [
            (
                self._plain(own),
                [self._flux(mark, self._plain(slope(own, mark))) for mark in sorted(own.atoms(_Mark), key=str)],
            )
            for own in statement.differences
        ]
        return components, [self._flux(mark, sympy.S.One) for mark in sorted(statement.usage.smooth, key=str)]

    def _flux(self, mark: Expr, factor: Expr) -> Flux:
        return Flux(mark.args[0], normal(self._crossing[int(mark.args[1])]), factor)

    def _plain(self, expression: Expr) -> Expr:
        return expression.xreplace(dict.fromkeys(expression.atoms(_Mark), sympy.S.Zero))

    def _partial(self, value: Value, axis: str) -> Value:
        plain = each(self._plain, value)
        derivative = super()._partial(plain, axis)
        marks = {mark for entry in value.flat for mark in entry.atoms(_Mark)}
        if axis not in self._crossing:
            return derivative
        self._usage.smooth |= {own for mark in marks for own in parts(mark) if own != 0}
        index = self._crossing.index(axis)
        return each(lambda own, found: found + (_Mark(own, index) if field_values(own) else 0), plain, derivative)
