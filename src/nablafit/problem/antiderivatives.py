"""Integrals along an axis as fields of their own, which is exact and costs far less than a sum over nodes."""

import sympy

from nablafit.geometry.box import Box
from nablafit.geometry.places import Place
from nablafit.notation.integrals import Integral
from nablafit.notation.symbols import Bound, Expr, Field, axes_in, field_values, number, symbol
from nablafit.problem.terms import Term


class Antiderivatives:
    def __init__(self, domain: Box) -> None:
        self._domain = domain
        self._known: dict[tuple[Expr, str], Field] = {}
        self.terms: list[Term] = []

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(self._known.values())

    def lifted(self, expression: Expr) -> Expr:
        """Integrals that have no antiderivative on the domain, such as those with a kernel, are left as they are."""
        if self._domain.shape or self._domain.parts or not expression.has(Integral):
            return expression
        return expression.replace(Integral, self._lifted)

    def _lifted(self, integrand: Expr, variable: Expr, *limits: Expr) -> Expr:
        factor, rest = integrand.as_independent(variable, as_Add=False)
        values = [value for value in field_values(rest) if not value.field.is_input]
        places = {(axis, at) for value in values for axis, at in value.place.items() if at.has(variable)}
        axis, at = places.pop() if len(places) == 1 else ("", None)
        is_plain = at == variable and axis not in (*axes_in(rest), *self._domain.periodic) and not rest.has(Integral)
        if not is_plain or any(end.is_infinite for end in limits) or field_values(*limits):
            return Integral(integrand, variable, *limits)
        # The variable of an enclosing integral stands for the axis along which the fields take it.
        outer = {at: symbol(own) for value in values for own, at in value.place.items() if isinstance(at, Bound)}
        slope = rest.xreplace(outer)
        if slope.atoms(Bound) or len({*outer.values(), *map(symbol, axes_in(rest))}) < len(outer) + len(axes_in(rest)):
            return Integral(integrand, variable, *limits)
        field, start = self._field(slope, axis), self._domain.ranges[axis][0]
        back = {own: bound for bound, own in outer.items()}
        low, high = (
            0 if (end - start).is_zero else field.value().xreplace(back | {symbol(axis): end}) for end in limits
        )
        return factor * sympy.sympify(high - low)

    def _field(self, slope: Expr, axis: str) -> Field:
        if (slope, axis) not in self._known:
            axes, start = self._domain.only(axes_in(slope)).axes, self._domain.ranges[axis][0]
            field = self._known[slope, axis] = Field(f"integral {len(self._known) + 1}", axes)
            face = Place(tuple(own for own in axes if own != axis), ((axis, start),))
            self.terms += [
                Term(field.name, field.value(field.orders_along(axis, 1)) - slope, Place(axes), is_equation=True),
                Term(field.name, field.value().xreplace({symbol(axis): number(start)}), face),
            ]
        return self._known[slope, axis]
