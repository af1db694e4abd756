"""An unknown function, as a Chebyshev series over the range of its arguments."""

import functools
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import chebyshev

from nablafit.arrays import Array
from nablafit.notation.symbols import Orders


@dataclass(frozen=True, eq=False)
class Series:
    """Past the end of a range it keeps its last value, or wraps around if the argument is periodic."""

    ranges: tuple[tuple[float, float], ...]
    periodic: tuple[bool, ...]
    coefficients: Array
    """With one array axis for each argument."""

    def __call__(self, *arguments: Array, orders: Orders | None = None) -> Array:
        first, *others = self._factors(arguments, orders)
        letters = string.ascii_uppercase[: len(others)]
        subscripts = ",".join([f"p{letters}", *(f"p{letter}" for letter in letters)])
        return np.einsum(f"{subscripts}->p", np.tensordot(first, self.coefficients, 1), *others)

    def basis(self, arguments: Sequence[Array], orders: Orders | None = None) -> Array:
        """What each coefficient multiplies, as (coefficient, point)."""
        factors = (factor.T for factor in self._factors(arguments, orders))
        return functools.reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), factors)

    def covers(self, arguments: Sequence[Array]) -> Array:
        return np.all([np.abs(scaled) <= 1 + 1e-8 for scaled in self._scaled(arguments)], axis=0)

    def _scaled(self, arguments: Sequence[Array]) -> list[Array]:
        parts = zip(np.broadcast_arrays(*map(np.atleast_1d, arguments)), self.ranges, self.periodic, strict=True)
        shares = (((at - low) / (high - low), wraps) for at, (low, high), wraps in parts)
        return [2 * (share % 1 if wraps else share) - 1 for share, wraps in shares]

    def _factors(self, arguments: Sequence[Array], orders: Orders | None) -> list[Array]:
        factors = []
        for index, (scaled, size) in enumerate(zip(self._scaled(arguments), self.coefficients.shape, strict=True)):
            factor = chebyshev.chebvander(scaled.clip(-1, 1), size - 1)
            if order := orders[index] if orders else 0:
                stretch = (2 / np.ptp(self.ranges[index])) ** order * (np.abs(scaled[:, None]) <= 1 + 1e-8)
                factor = factor @ _derivative(size, order) * stretch
            factors.append(factor)
        return factors

    def imitating(self, function: Callable[..., Array]) -> "Series":
        """The series of this size and range that interpolates a function."""
        sizes = self.coefficients.shape
        lines = [low + (high - low) * (nodes(n) + 1) / 2 for (low, high), n in zip(self.ranges, sizes, strict=True)]
        values = function(*(grid.ravel() for grid in np.meshgrid(*lines, indexing="ij"))).reshape(sizes)
        for size in sizes:
            values = np.tensordot(values, interpolation(size), axes=(0, 1))
        return replace(self, coefficients=values)


def nodes(size: int) -> Array:
    return chebyshev.chebpts1(size)


@functools.cache
def interpolation(size: int) -> Array:
    """The matrix from values at the nodes to coefficients."""
    return np.linalg.inv(chebyshev.chebvander(nodes(size), size - 1))


@functools.cache
def _derivative(size: int, order: int) -> Array:
    rows = chebyshev.chebder(np.eye(size), order)
    return np.pad(rows, ((0, size - len(rows)), (0, 0)))
