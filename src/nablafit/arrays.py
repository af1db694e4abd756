"""Names for the array types that all layers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""A NumPy array, of float64 unless it holds indices or flags."""

Points = dict[str, Array]
"""Coordinates by axis name, all of one length."""

AnyArray = Any
"""A NumPy or a JAX array, in code that takes the matching namespace as `xp`."""


def count(points: Points) -> int:
    """How many points there are. With no axis left free, a place is a single point."""
    return len(next(iter(points.values()))) if points else 1


def take(points: Points, chosen: NDArray[Any] | slice) -> Points:
    return {axis: values[chosen] for axis, values in points.items()}


def join(*parts: Points) -> Points:
    return {axis: np.concatenate([part[axis] for part in parts]) for axis in parts[0]}


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(np.abs(values)))))
