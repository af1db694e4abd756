"""Derivatives and vector calculus, on values that are NumPy arrays of expressions (rank 0 for a scalar)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from nablafit.errors import ProblemError
from nablafit.notation.functions import Impulse, Inside, Sign, Where
from nablafit.notation.symbols import HIGHEST_ORDER, Expr, axes_in, field_values, normal, symbol

Value = NDArray[Any]


@dataclass(frozen=True)
class Space:
    axes: Sequence[str]
    partial: Callable[[Value, str], Value]


LARGEST_EXPRESSION = 20_000


def value_of(entries: Any) -> Value:
    return np.asarray(entries, dtype=object)


@np.errstate(all="ignore")
def each(function: Callable[..., Expr], *values: Value) -> Value:
    """Apply a function component by component; a scalar goes with every component."""
    if len({value.shape for value in values if value.ndim}) > 1:
        raise ProblemError(f"{' and '.join(map(kind, values))} do not go together. Make the sizes agree.")
    return value_of(np.frompyfunc(function, len(values), 1)(*values))


def kind(value: Value) -> str:
    size = " by ".join(map(str, value.shape))
    return ("a scalar", f"a vector of {size}", f"a {size} matrix")[min(value.ndim, 2)]


def check_order(order: int) -> None:
    if order > HIGHEST_ORDER:
        raise ProblemError(f"a derivative of order {order} is past the limit of {HIGHEST_ORDER}. Check the order.")


def check_size(expression: Expr) -> None:
    for index, _ in enumerate(sympy.preorder_traversal(expression)):
        if index > LARGEST_EXPRESSION:
            raise ProblemError(
                f"written out, this has over {LARGEST_EXPRESSION:,} operations. Make part of it a field of its own."
            )


def partial(value: Value, axis: str) -> Value:
    """The derivative along one axis."""

    def scalar(expression: Expr) -> Expr:
        # The delta in the derivative of a jump would be lost, and with it the continuity of a flux.
        jumps = (own.args[0] for own in expression.atoms(Where, Sign, Impulse) if not isinstance(own.args[0], Inside))
        if any(axis in axes_in(jump) for jump in jumps):
            raise ProblemError(
                f"this differentiates across a jump along {axis}. Give the two sides as [regions], or smooth the jump, "
                f"as with tanh(({axis} - a)/width)."
            )
        derivative = expression.diff(symbol(axis))
        check_size(derivative)
        check_order(max((sum(found.orders) for found in field_values(derivative)), default=0))
        return derivative

    return each(scalar, value)


def grad(space: Space, value: Value) -> Value:
    """For a vector, row i is the gradient of component i."""
    if value.ndim > 1:
        raise ProblemError("`grad` of a matrix is not defined. Apply it to a scalar or a vector.")
    return np.stack([space.partial(value, axis) for axis in space.axes], axis=-1)


def div(space: Space, value: Value) -> Value:
    """For a matrix, the divergence of each row."""
    if value.shape[-1:] != (len(space.axes),):
        raise ProblemError(f"`div` got {kind(value)}. Give it one component for each of {', '.join(space.axes)}.")
    return value_of(sum(space.partial(value[..., index], axis) for index, axis in enumerate(space.axes)))


def lap(space: Space, value: Value) -> Value:
    return div(space, grad(space, value))


def curl(space: Space, value: Value) -> Value:
    """In two dimensions, a scalar counts as the component out of the plane."""
    slopes = grad(space, value)
    match len(space.axes), value.shape:
        case 2, ():
            return value_of([slopes[1], -slopes[0]])
        case 2, (2,):
            return value_of(slopes[1, 0] - slopes[0, 1])
        case 3, (3,):
            return value_of([slopes[k, j] - slopes[j, k] for j, k in ((1, 2), (2, 0), (0, 1))])
    raise ProblemError(
        f"`curl` got {kind(value)} in {len(space.axes)}D. It takes one component for each of 2 or 3 axes."
    )


def dot(left: Value, right: Value) -> Value:
    if not left.ndim or left.shape[-1:] != right.shape[:1]:
        raise ProblemError(f"{kind(left)} and {kind(right)} have no dot product. Make the sizes agree.")
    return value_of(np.dot(left, right))


def advect(space: Space, velocity: Value, value: Value) -> Value:
    return dot(grad(space, value), velocity)


def outward(space: Space) -> Value:
    return value_of([normal(axis) for axis in space.axes])


def dn(space: Space, value: Value) -> Value:
    return advect(space, outward(space), value)


SPACE_OPERATORS: dict[str, tuple[Callable[..., Value], int]] = {
    "grad": (grad, 1),
    "div": (div, 1),
    "lap": (lap, 1),
    "curl": (curl, 1),
    "advect": (advect, 2),
    "dn": (dn, 1),
}
ALGEBRA: dict[str, tuple[Callable[..., Value], int]] = {"dot": (dot, 2), "transpose": (np.transpose, 1)}
