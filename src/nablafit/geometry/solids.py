"""Solids, and their union, difference and intersection. Each says what lies inside it, and where its surface is."""

import abc
import functools
import itertools
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, Points, take
from nablafit.geometry.sequences import even_fractions
from nablafit.notation.formula import evaluate
from nablafit.notation.symbols import Expr, symbol

_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class AbstractSolid(abc.ABC):
    axes: tuple[str, ...]

    @abc.abstractmethod
    def inside(self, points: Points) -> Array:
        """Points on the surface may fall either way."""

    @property
    @abc.abstractmethod
    def bounds(self) -> dict[str, tuple[float, float]]: ...

    @property
    @abc.abstractmethod
    def primitives(self) -> tuple["AbstractPrimitive", ...]: ...

    def touches(self, points: Points) -> Array:
        """Inside, or on the surface to six digits."""
        found = self.inside(points)
        reach = {axis: _ROUNDING * max(high - low, abs(low), abs(high)) for axis, (low, high) in self.bounds.items()}
        for direction in _directions(len(self.axes)):
            if not len(rows := np.flatnonzero(~found)):
                break
            steps = zip(self.axes, direction, strict=True)
            found[rows] = self.inside(take(points, rows) | {a: points[a][rows] + by * reach[a] for a, by in steps})
        return found

    def _matrix(self, points: Points) -> Array:
        return np.column_stack([points[axis] for axis in self.axes])


@functools.cache
def _directions(dimension: int) -> Array:
    if dimension == 2:
        return np.array([(np.cos(angle), np.sin(angle)) for angle in np.pi / 12 * (7 * np.arange(24) % 24)])
    if dimension > 3:
        return np.vstack([np.eye(dimension), -np.eye(dimension)])
    return np.array([own for own in itertools.product((1, -1, 0), repeat=dimension) if any(own)])


class AbstractPrimitive(AbstractSolid):
    @abc.abstractmethod
    def surface(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """At most so many well-spread points, and unit normals to either side, both as (point, axis)."""

    @property
    def primitives(self) -> tuple["AbstractPrimitive", ...]:
        return (self,)

    @property
    def extent(self) -> float:
        return min(high - low for low, high in self.bounds.values())


@dataclass(frozen=True, eq=False)
class Ball(AbstractPrimitive):
    centre: Array
    radius: float

    def inside(self, points: Points) -> Array:
        return np.sum((self._matrix(points) - self.centre) ** 2, axis=1) < self.radius**2

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return {
            axis: (at - self.radius, at + self.radius) for axis, at in zip(self.axes, self.centre.tolist(), strict=True)
        }

    def surface(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        if len(self.axes) in (2, 3):
            turn, *heights = even_fractions(len(self.axes) - 1, size, rng)
            heights = [2 * own - 1 for own in heights]
            ring = np.sqrt(1 - sum(own**2 for own in heights))
            normals = np.column_stack([ring * np.cos(2 * np.pi * turn), ring * np.sin(2 * np.pi * turn), *heights])
        else:
            normals = rng.standard_normal((size, len(self.axes)))
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return self.centre + self.radius * normals, normals


@dataclass(frozen=True, eq=False)
class Level(AbstractPrimitive):
    """Where an expression is negative, within some ranges."""

    expression: Expr
    ranges: tuple[tuple[float, float], ...]

    def inside(self, points: Points) -> Array:
        return evaluate(self.expression, points) < 0

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return dict(zip(self.axes, self.ranges, strict=True))

    @np.errstate(all="ignore")
    def surface(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        low, high = np.array(self.ranges).T
        at = low + (high - low) * even_fractions(len(self.axes), size, rng).T
        for _ in range(12):
            points = dict(zip(self.axes, at.T, strict=True))
            slopes = np.column_stack([evaluate(self.expression.diff(symbol(axis)), points) for axis in self.axes])
            steepness = np.linalg.norm(slopes, axis=1, keepdims=True)
            distance = evaluate(self.expression, points)[:, None] / steepness
            at = at - distance * slopes / steepness
        is_on = np.abs(distance[:, 0]) < 1e-10 * self.extent
        return at[is_on], (slopes / steepness)[is_on]


@dataclass(frozen=True, eq=False)
class Combination(AbstractSolid):
    operation: str
    """"+", "-" or "&"."""
    first: AbstractSolid
    second: AbstractSolid

    def inside(self, points: Points) -> Array:
        found = self.first.inside(points).copy()
        rows = np.flatnonzero(~found if self.operation == "+" else found)
        found[rows] = self.second.inside(take(points, rows)) != (self.operation == "-")
        return found

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        first, second = self.first.bounds, self.second.bounds
        found = second | first
        for axis in first.keys() & second.keys() if self.operation != "-" else ():
            (a, b), (c, d) = first[axis], second[axis]
            found[axis] = (min(a, c), max(b, d)) if self.operation == "+" else (max(a, c), min(b, d))
        return found

    @property
    def primitives(self) -> tuple[AbstractPrimitive, ...]:
        return tuple(dict.fromkeys((*self.first.primitives, *self.second.primitives)))


def combined(operation: str, first: AbstractSolid, second: AbstractSolid) -> AbstractSolid:
    return Combination(tuple(dict.fromkeys((*first.axes, *second.axes))), operation, first, second)
