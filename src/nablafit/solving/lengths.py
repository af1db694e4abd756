"""Short lengths that the terms announce before any training: oscillations, and thin layers at the faces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import AnyArray, Array, count
from nablafit.geometry.box import Box
from nablafit.networks.features import Feature
from nablafit.notation.symbols import Field
from nablafit.residuals.scaling import at_rest
from nablafit.residuals.system import Block

_THIN = 60
"""A layer gets an input of its own when its axis is this many times as long."""
_WIDE = 20
"""The least ratio of the ends of a taper."""
_MOST_RADIANS = 100.0


@dataclass(frozen=True)
class Layer:
    """A boundary layer, which falls off as exp(rate * (axis - position))."""

    axis: str
    position: float
    rate: float

    def features(self, domain: Box) -> tuple[Feature, ...]:
        return (Feature("exp", (self.axis,), (self.position,), (1 / self.rate,)),)

    def graded(self, fractions: Array) -> Array:
        return self.position - 15 / self.rate * fractions**2

    def allowance(self, at: Array, order: int) -> Array | float:
        return 1.0


@dataclass(frozen=True)
class Taper:
    """A radius that spans powers of ten, as around a well or a wire: the solution varies with its logarithm."""

    axis: str
    low: float
    high: float

    def features(self, domain: Box) -> tuple[Feature, ...]:
        middle, half = np.sqrt(self.low * self.high), np.log(self.high / self.low) / 2
        return (Feature("logarithm", (self.axis,), (0.0,), (float(middle),), power=float(1 / half)),)

    def graded(self, fractions: Array) -> Array:
        return self.low * (self.high / self.low) ** fractions

    def allowance(self, at: Array, order: int) -> Array | float:
        """A factor that makes each derivative one with respect to the logarithm, where that is gentler."""
        return np.minimum(10 * at / self.high, 1) ** order


def _roots(blocks: Sequence[Block], offsets: Mapping[Field, float], axis: str) -> Iterator[AnyArray]:
    """The rates r for which exp(r * axis) meets an equation, with its coefficients frozen at their medians."""
    for term, _, slopes in at_rest(blocks, offsets):
        for field in dict.fromkeys(value.field for value in slopes) if term.is_equation else ():
            along = {
                value.order_along(axis): np.nan_to_num(np.median(slope), posinf=0, neginf=0)
                for value, slope in slopes.items()
                if value.field == field and sum(value.orders) == value.order_along(axis)
            }
            if max(along, default=0) >= 2:
                yield np.roots([along.get(order, 0.0) for order in range(max(along), -1, -1)])


def find_layers(
    blocks: Sequence[Block], offsets: Mapping[Field, float], domain: Box, time: str | None
) -> list[Layer | Taper]:
    def rate(axis: str, at: float, outward: int) -> float:
        face = [Block(block.terms, block.points | {axis: np.full(count(block.points), at)}) for block in blocks]
        return float(max((outward * root.real for roots in _roots(face, offsets, axis) for root in roots), default=0))

    layers: list[Layer | Taper] = []
    for axis in (axis for axis in domain.axes if axis != time and axis not in domain.periodic):
        low, high = domain.ranges[axis]
        is_taper = (
            0 < _WIDE * low < high and 3 * (further := rate(axis, 4 * low, -1)) < rate(axis, low, -1) < 5 * further
        )
        layers += [Taper(axis, low, high)] * is_taper
        for end, outward in [(low, -1), (high, 1)][is_taper:]:
            if (own := rate(axis, end, outward)) * domain.length(axis) > _THIN:
                layers.append(Layer(axis, end, outward * own))
    return layers


def waviness(blocks: Sequence[Block], offsets: Mapping[Field, float], box: Box, time: str | None) -> dict[str, float]:
    """How many radians the solution is likely to turn through over half of each axis."""
    found = {}
    for axis in box.axes:
        length = box.length(axis)
        turns = (
            [0.0]
            if time
            else [abs(root.imag) * length / 2 for roots in _roots(blocks, offsets, axis) for root in roots]
        )
        varying = [block for block in blocks if axis in (own := block.terms[0].place).free and not own.surface]
        moved = [Block(block.terms, block.points | {axis: block.points[axis] + 1e-6 * length}) for block in varying]
        for (_, load, _), (_, further, _) in zip(at_rest(varying, offsets), at_rest(moved, offsets), strict=True):
            # Total variation over height counts the oscillations of a source, and makes little of one narrow peak.
            turns.append(np.pi * np.mean(np.abs(further - load)) / (2e-6 * np.ptp(load)))
        found[axis] = min(float(np.max(np.nan_to_num(turns, posinf=0), initial=0)), _MOST_RADIANS)
    return found
