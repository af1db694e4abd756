"""The first windows of a fit: so short that a small network can follow the measurements in each."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.polynomial import legendre

from nablafit.arrays import Array
from nablafit.geometry.box import Box
from nablafit.solving.formulation import Formulation
from nablafit.solving.inverse.sensors import Sensor
from nablafit.verdict.agreement import is_logarithmic

MOST_WINDOWS = 400
_DEGREE = 7
_FEWEST = 12
_MOST_EVENTS = 16
"""Past this many, a PDE cannot afford a window between each two."""
_ROWS = 2000
_DECAY = 3.0
"""The range of a logarithm that one window may span."""


def _series(sensor: Sensor) -> Array:
    values = sensor.observation.values
    return np.log(np.abs(values)) if is_logarithmic(sensor.observation) else values


def _variance(instants: Array, values: Array) -> float:
    """About the best polynomial."""
    matrix = legendre.legvander(2 * (instants - instants[0]) / (np.ptp(instants) or 1) - 1, _DEGREE)
    centred = values - values.mean()
    coefficients, _, rank, _ = np.linalg.lstsq(matrix, centred)
    return float(np.sum((centred - matrix @ coefficients) ** 2) / (len(values) - rank))


def scatter(sensor: Sensor) -> float | None:
    """The noise that a series shows by itself, about polynomials through a few neighbours at a time."""
    if len(sensor.observation.points) > 1 or sensor.size < _FEWEST or not np.ptp(sensor.instants):
        return None
    starts = np.unique(np.linspace(0, sensor.size - _FEWEST, min(300, 2 * sensor.size // _FEWEST)).astype(int))
    series = _series(sensor)
    variances = [_variance(sensor.instants[at : at + _FEWEST], series[at : at + _FEWEST]) for at in starts]
    # The median of a variance with four degrees of freedom is 0.84 of its mean.
    return float(np.sqrt(np.median(variances) / 0.84))


def first_boxes(formulation: Formulation, sensors: Sequence[Sensor], finer: int = 0) -> list[Box]:
    """`finer` halves each box so many times more."""
    domain, axis = formulation.domain, formulation.axis
    if axis is None:
        return [domain]
    noises = {sensor: noise for sensor in sensors if (noise := scatter(sensor)) is not None}
    noises = noises if formulation.dimension == 1 else {}
    series = {sensor: _series(sensor) for sensor in noises}

    def is_intricate(sensor: Sensor, low: float, high: float) -> bool:
        rows = sensor.thinned(np.arange(*np.searchsorted(sensor.instants, (low, high))), _ROWS)
        values = series[sensor][rows]
        if len(rows) > 3 and is_logarithmic(sensor.observation) and np.ptp(values) > _DECAY + 6 * noises[sensor]:
            return True
        if len(rows) < _FEWEST:
            return False
        chance = 1.3 + 4 * np.sqrt(2 / (len(rows) - _DEGREE))
        return _variance(sensor.instants[rows], values) > chance * noises[sensor] ** 2 + np.var(values) * 0.03**2

    def ends(low: float, high: float, extra: int) -> Iterator[float]:
        can_split = high - low > 2 * domain.length(axis) / MOST_WINDOWS
        is_needed = can_split and any(is_intricate(sensor, low, high) for sensor in noises)
        if is_needed or (extra and can_split):
            for half in ((low, (low + high) / 2), ((low + high) / 2, high)):
                yield from ends(*half, extra - (not is_needed))
        else:
            yield high

    events, (first, last) = formulation.events(), domain.ranges[axis]
    events = events if len(events) <= (MOST_WINDOWS // 2 if formulation.dimension == 1 else _MOST_EVENTS) else []
    stops = [at for low, high in zip([first, *events], [*events, last], strict=True) for at in ends(low, high, finer)]
    return [domain.cut(axis, low, high) for low, high in zip([first, *stops], stops, strict=False)]
