"""Evenly spread numbers. Importing `scipy.stats.qmc` for this would take longer than a small solve."""

import functools

import numpy as np

from nablafit.arrays import Array


def even_fractions(dimension: int, size: int, rng: np.random.Generator) -> Array:
    """Roberts' additive sequence in the unit cube, shifted at random, as (axis, point).

    Any run of consecutive points is evenly spread too.
    """
    fractions = rng.random((dimension, 1)) + np.outer(_strides(dimension), np.arange(size))
    return fractions - np.floor(fractions)


def crowded(fractions: Array, crowding: float) -> Array:
    """With `crowding` between 0 and 1, the fractions lie 1/(1 - crowding) times as densely at both ends."""
    return fractions + crowding * fractions * (1 - fractions) * (2 * fractions - 1)


@functools.cache
def _strides(dimension: int) -> Array:
    ratio = 2.0
    for _ in range(60):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    return ratio ** -np.arange(1.0, dimension + 1)
