"""Random test signals."""

from collections.abc import Callable

import numpy as np

from nablafit.arrays import Array
from nablafit.problem.schema import Input

Shape = Callable[[Array, Callable[[], float], np.random.Generator], Array]
"""A signal of any height, from the times, a source of allowed frequencies, and random numbers."""


def _sines(count: int) -> Shape:
    return lambda t, hertz, rng: np.sum(
        [np.sin(2 * np.pi * (hertz() * t + rng.random())) for _ in range(count)], axis=0
    )


def _step(t: Array, hertz: Callable[[], float], rng: np.random.Generator) -> Array:
    return np.where(t >= rng.uniform(0, t[-1] / 2), 1.0, 0.0)


def _ramp(t: Array, hertz: Callable[[], float], rng: np.random.Generator) -> Array:
    return np.clip((t - rng.uniform(0, t[-1] / 2)) * hertz(), 0, 1)


def _chirp(t: Array, hertz: Callable[[], float], rng: np.random.Generator) -> Array:
    first, last = hertz(), hertz()
    return np.sin(2 * np.pi * (first + (last - first) * t / (2 * t[-1])) * t)


def _prbs(t: Array, hertz: Callable[[], float], rng: np.random.Generator) -> Array:
    bits = (2 * hertz() * t).astype(int)
    return rng.choice([-1.0, 1.0], bits[-1] + 1)[bits]


def _doublet(t: Array, hertz: Callable[[], float], rng: np.random.Generator) -> Array:
    phase = (t - rng.uniform(0, t[-1] / 2)) * hertz()
    return np.where((phase >= 0) & (phase < 1), np.sign(0.5 - phase), 0.0)


_SHAPES: dict[str, Shape] = {
    "sine": _sines(1),
    "multisine": _sines(4),
    "noise": _sines(40),
    "step": _step,
    "ramp": _ramp,
    "chirp": _chirp,
    "prbs": _prbs,
    "square": lambda t, hertz, rng: np.sign(_sines(1)(t, hertz, rng)),
    "doublet": _doublet,
}


def frequencies(described: Input, dt: float) -> tuple[float, float]:
    """The stated range, or else periods of 500 to 20 samples."""
    return described.frequency or (0.002 / dt, 0.05 / dt)


def generate(described: Input, dt: float, samples: int, rng: np.random.Generator) -> Array:
    """One signal of one of the allowed kinds, whose peak about its mean level is the amplitude."""

    def hertz() -> float:
        return float(np.exp(rng.uniform(*np.log(frequencies(described, dt)))))

    shape = _SHAPES[described.signals[rng.integers(len(described.signals))]](dt * np.arange(samples), hertz, rng)
    amplitude = rng.choice([-1, 1]) * rng.uniform(*described.amplitude or (0, 0))
    return rng.uniform(*described.mean or (0, 0)) + amplitude * shape / (np.abs(shape).max() or 1.0)
