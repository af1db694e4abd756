"""A box of any dimension with named axes, or the part of it that a solid fills."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from nablafit.arrays import Array, Points, count, take
from nablafit.geometry.sequences import crowded, even_fractions
from nablafit.geometry.solids import AbstractSolid
from nablafit.notation.symbols import Field

_MOST_TRIES = 4_000_000


@dataclass(frozen=True)
class Box:
    ranges: Mapping[str, tuple[float, float]]
    periodic: tuple[str, ...] = ()
    shape: AbstractSolid | None = field(default=None, compare=False)
    parts: Mapping[str, "Box"] = field(default_factory=dict, compare=False)
    """The regions, by name."""

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(self.ranges)

    def length(self, axis: str) -> float:
        low, high = self.ranges[axis]
        return high - low

    def only(self, axes: Iterable[str]) -> "Box":
        """The box over some of the axes, in the domain's order."""
        kept = set(axes)
        ranges = {axis: ends for axis, ends in self.ranges.items() if axis in kept}
        shape = self.shape if self.shape and kept >= set(self.shape.axes) else None
        return Box(ranges, tuple(axis for axis in self.periodic if axis in kept), shape, self.parts)

    def part(self, region: str | None) -> "Box":
        """As much of a region as lies in this box."""
        if region is None:
            return self
        own = self.parts[region]
        ranges = {
            a: (max(low, own.ranges[a][0]), min(high, own.ranges[a][1])) for a, (low, high) in self.ranges.items()
        }
        return replace(own, ranges=ranges).only(ranges)

    def of(self, own: Field) -> "Box":
        """Where a field exists."""
        return self.part(own.region).only(own.axes)

    def cut(self, axis: str, low: float, high: float) -> "Box":
        return replace(self, ranges={**self.ranges, axis: (low, high)})

    def rounding(self, axis: str) -> float:
        """How far past an end a coordinate may lie and still count as on it."""
        return 1e-9 * self.length(axis) + 4 * float(np.spacing(max(map(abs, self.ranges[axis]))))

    def contains(self, points: Points, strictly: bool = False) -> NDArray[np.bool_]:
        """Which points lie inside: to rounding, unless `strictly`. A periodic axis has no outside."""
        inside = np.ones(count(points), dtype=bool)
        for axis in points.keys() & self.ranges.keys():
            (low, high), slack, values = self.ranges[axis], self.rounding(axis) * (not strictly), points[axis]
            inside &= (
                np.isfinite(values) if axis in self.periodic else (low - slack <= values) & (values <= high + slack)
            )
        if self.shape and points.keys() >= set(self.shape.axes):
            rest = take(points, inside)
            rest |= {
                a: self.ranges[a][0] + (rest[a] - self.ranges[a][0]) % self.length(a)
                for a in self.periodic
                if a in rest
            }
            inside[inside] = self.shape.inside(rest) if strictly else self.shape.touches(rest)
        return inside

    def clip(self, points: Points) -> Points:
        """The points, with those just outside moved onto the faces."""
        return {axis: at if axis in self.periodic else np.clip(at, *self.ranges[axis]) for axis, at in points.items()}

    def at(self, fractions: Array) -> Points:
        """Points from their coordinates in the unit cube, given as (axis, point)."""
        rows = zip(self.ranges.items(), fractions, strict=True)
        return {axis: low + (high - low) * row for (axis, (low, high)), row in rows}

    def spread(self, size: int, rng: np.random.Generator, crowding: float = 0.0) -> Points:
        """Evenly spread points that differ on every call, with some `crowding` toward the ends of the axes."""

        def lay(tries: int) -> Array:
            rows = zip(even_fractions(len(self.ranges), tries, rng), self.axes, strict=True)
            return np.array([crowded(row, crowding * (axis not in self.periodic)) for row, axis in rows])

        return take(self._filled(lay, size), slice(size))

    def random(self, size: int, rng: np.random.Generator) -> Points:
        return take(self._filled(lambda tries: rng.random((len(self.ranges), tries)), size), slice(size))

    def grid(self, size: int, margin: float = 0.0) -> Points:
        """A regular grid of about `size` points, which reaches to within the fraction `margin` of the faces."""
        dimension = len(self.ranges)
        if 2**dimension > 64 * size:
            return self.spread(size, np.random.default_rng(0))

        def lay(tries: int) -> Array:
            line = np.linspace(margin, 1 - margin, max(2, round(tries ** (1 / max(dimension, 1)))))
            return np.array(list(itertools.product(line, repeat=dimension))).T

        return self._filled(lay, size)

    def _filled(self, lay: Callable[[int], Array], size: int) -> Points:
        """Lay out more and more points until enough are inside the shape."""
        tries = size
        while True:
            points = self.at(lay(tries))
            if self.shape is None:
                return points
            points = take(points, self.shape.inside(points))
            if count(points) >= size or tries >= _MOST_TRIES:
                return points
            tries = min(int(tries * min(30, 1.1 * size / max(count(points), 1))) + 16, _MOST_TRIES)

    def near_surfaces(self, size: int, rng: np.random.Generator) -> Points:
        """At most so many points inside, graded toward each surface on the scale of its own solid."""
        assert self.shape
        points, primitives = self.spread(size, rng), self.shape.primitives
        for index, primitive in enumerate(primitives):
            rows = np.arange(index, count(points), len(primitives))
            at, normals = primitive.surface(len(rows), rng)
            at += normals * primitive.extent / 3 * rng.uniform(-1, 1, (len(at), 1)) ** 3
            for axis, column in zip(primitive.axes, at.T, strict=True):
                points[axis][rows[: len(at)]] = column
        return take(points, self.contains(points, strictly=True))
