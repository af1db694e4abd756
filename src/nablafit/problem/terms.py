"""A scalar residual with the place where it holds."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from nablafit.errors import ProblemError
from nablafit.geometry.box import Box
from nablafit.geometry.places import Place
from nablafit.notation.algebra import solved, substituted
from nablafit.notation.formula import evaluate, locate
from nablafit.notation.printing import show
from nablafit.notation.symbols import Expr, FieldValue, Lacking, Unknown, UnknownFunction, field_values, unknowns_in


@dataclass(frozen=True)
class Term:
    """One scalar expression that should be zero throughout a place."""

    name: str
    """The entry that it comes from, such as "condition 2". A vector or several faces give several terms."""
    residual: Expr
    place: Place
    is_equation: bool = False
    weight: float | None = None
    finer: Expr | None = None
    """If sums stand in for integrals, the residual with many more nodes."""

    @functools.cached_property
    def values(self) -> list[FieldValue]:
        return field_values(self.residual)

    def given(self) -> tuple[FieldValue, Expr] | None:
        """The term as one field value and its formula, if it says no more than that."""
        formula = solved(self.residual, *self.values) if len(self.values) == 1 else None
        return None if formula is None else (self.values[0], formula)


def check_term(term: Term, domain: Box) -> None:
    residual = term.residual
    for lacking in residual.atoms(Lacking):
        raise ProblemError(
            f"`{lacking}` has no value in {' or '.join(term.place.regions)}. Give it one for each region."
        )
    if not term.values and not unknowns_in(residual) and residual.is_finite is not False and residual is not sympy.nan:
        raise ProblemError(f"`{show(residual)} = 0` holds no field. Check the names, or remove it.")
    points, ranges = (
        term.place.probe(domain, 4096 if len(term.values) < 20 else 256),
        Box(domain.ranges, domain.periodic),
    )
    for value in (value for value in term.values if not value.field.is_input):
        for axis, at in (places := locate(value, points)).items():
            if not ranges.contains({axis: at}).all():
                low, high = domain.ranges[axis]
                raise ProblemError(
                    f"`{show(value)}` lies outside the domain, where {axis} runs from {low:.12g} to {high:.12g}. "
                    "Change the argument or the range."
                )
        if domain.shape and not all(at.is_Symbol for at in value.args) and not domain.contains(places).all():
            raise ProblemError(f"`{show(value)}` lies outside the domain's shape. Change the arguments.")
    for part in _known_parts(residual):
        if not np.isfinite(evaluate(part, points)).all():
            raise ProblemError(
                f"`{show(part)}` is not a finite real number everywhere that this holds. "
                "Look for a division by zero, or the root or logarithm of a negative number."
            )


def _known_parts(expression: Expr) -> Iterator[Expr]:
    """The terms and factors that hold no field."""
    if not expression.has(FieldValue, Unknown, UnknownFunction):
        yield expression
    elif expression.is_Add or expression.is_Mul:
        for part in expression.args:
            yield from _known_parts(part)


def without_fluxes(terms: Sequence[Term]) -> Sequence[Term]:
    """The terms, with each field that an equation spells out from derivatives of others put in by its formula."""
    for equation in (term for term in terms if term.is_equation):
        plain = [value for value in equation.values if not any(value.orders)]
        for value in plain:
            others = {other.field for other in equation.values if other != value}
            if others and value.field not in others and (formula := solved(equation.residual, value)) is not None:
                rest = [term for term in terms if term is not equation]
                if not any(
                    other.order_along("t") for term in terms for other in term.values if other.field == value.field
                ):
                    known = {value.field: formula}
                    return without_fluxes([replace(term, residual=substituted(term.residual, known)) for term in rest])
    return terms
