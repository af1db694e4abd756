"""Smooth stand-ins for inputs that were logged at many instants.

No network follows the jitter of a long log, and a fit would rather shrink the input's coefficient than leave that
jitter in the equation. But the equation averages it out, so ever finer splines serve until the fit stops changing.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from nablafit.arrays import rms
from nablafit.notation.signals import FEW_SAMPLES, Signal

_FINER = 2


def stand_ins(signals: Mapping[str, Signal]) -> Iterator[Mapping[str, Signal]]:
    """Coarse to fine. The last are the signals themselves."""
    sizes = {name: _first_size(own) for name, own in signals.items() if len(own.knots) > FEW_SAMPLES}
    while sizes := {name: size for name, size in sizes.items() if size < len(signals[name].knots) / 2}:
        yield {**signals, **{name: signals[name].smoothed(size) for name, size in sizes.items()}}
        sizes = {name: size * _FINER for name, size in sizes.items()}
    yield signals


def _first_size(signal: Signal) -> int:
    """The fewest intervals that leave little more than the jitter. Steps have none, and are left as they are."""
    at = np.linspace(signal.knots[0], signal.knots[-1], 4 * len(signal.knots) + 1)
    values, size = signal(np, 0, at), 4
    if 0 < len(signal.breaks()) <= FEW_SAMPLES and np.median(np.abs(np.diff(values[::4], 2))) < 1e-3 * np.ptp(values):
        return len(signal.knots)
    jitter = rms(values - signal.smoothed(len(signal.knots) // 3)(np, 0, at))
    while size < len(signal.knots) / 2 and rms(
        values - signal.smoothed(size)(np, 0, at)
    ) > 1.5 * jitter + 1e-3 * np.std(values):
        size *= _FINER
    return size
