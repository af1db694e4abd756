"""A box of any dimension with named axes."""

import functools
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from nablafit.arrays import Array, Points, count


@dataclass(frozen=True)
class Box:
    ranges: Mapping[str, tuple[float, float]]
    periodic: tuple[str, ...] = ()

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
        return Box(ranges, tuple(axis for axis in self.periodic if axis in kept))

    def cut(self, axis: str, low: float, high: float) -> "Box":
        return replace(self, ranges={**self.ranges, axis: (low, high)})

    def rounding(self, axis: str) -> float:
        """How far past an end a coordinate may lie and still count as on it."""
        return 1e-9 * self.length(axis) + 4 * float(np.spacing(max(map(abs, self.ranges[axis]))))

    def contains(self, points: Points) -> NDArray[np.bool_]:
        """Which points lie inside, to rounding. A periodic axis has no outside."""
        inside = np.ones(count(points), dtype=bool)
        for axis, values in points.items():
            low, high = self.ranges[axis]
            slack = self.rounding(axis)
            inside &= (
                np.isfinite(values) if axis in self.periodic else (low - slack <= values) & (values <= high + slack)
            )
        return inside

    def clip(self, points: Points) -> Points:
        """The points, with those just outside moved onto the faces."""
        return {axis: at if axis in self.periodic else np.clip(at, *self.ranges[axis]) for axis, at in points.items()}

    def at(self, fractions: Array) -> Points:
        """Points from their coordinates in the unit cube, given as (axis, point)."""
        rows = zip(self.ranges.items(), fractions, strict=True)
        return {axis: low + (high - low) * row for (axis, (low, high)), row in rows}

    def spread(self, size: int, rng: np.random.Generator, crowding: float = 0.0) -> Points:
        """Evenly spread points that differ on every call: Roberts' additive sequence, shifted at random.

        Any run of consecutive points is evenly spread too. With `crowding` between 0 and 1, they lie
        1/(1 - crowding) times as densely at the ends of an axis. Importing `scipy.stats.qmc` for this would
        take longer than a small solve.
        """
        dimension = len(self.ranges)
        fractions = rng.random((dimension, 1)) + np.outer(_strides(dimension), np.arange(size))
        fractions -= np.floor(fractions)
        for row, axis in zip(fractions, self.axes, strict=True):
            if crowding and axis not in self.periodic:
                row += crowding * row * (1 - row) * (2 * row - 1)
        return self.at(fractions)

    def random(self, size: int, rng: np.random.Generator) -> Points:
        return self.at(rng.random((len(self.ranges), size)))

    def grid(self, size: int, margin: float = 0.0) -> Points:
        """A regular grid of about `size` points, which reaches to within the fraction `margin` of the faces."""
        dimension = len(self.ranges)
        if 2**dimension > 64 * size:
            return self.spread(size, np.random.default_rng(0))
        line = np.linspace(margin, 1 - margin, max(2, round(size ** (1 / max(dimension, 1)))))
        return self.at(np.array(list(itertools.product(line, repeat=dimension))).T)


@functools.cache
def _strides(dimension: int) -> Array:
    ratio = 2.0
    for _ in range(60):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    return ratio ** -np.arange(1.0, dimension + 1)
