"""How smooth an unknown function is: a Gaussian process on it, chosen by the evidence of the data."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from nablafit.arrays import Array
from nablafit.networks.estimates import Estimates
from nablafit.networks.series import Series, interpolation, nodes

_KERNELS: dict[str, Callable[[Array], Array]] = {
    "analytic": lambda d: np.exp(-(d**2) / 2),
    "twice": lambda d: (1 + 5**0.5 * d + 5 * d**2 / 3) * np.exp(-(5**0.5) * d),
    "once": lambda d: (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d),
}
"""Correlation by distance, for functions that are differentiable so often."""
_AMPLITUDES = np.logspace(-5, 5, 81)
_ONE = np.ones(1)
_TIE = 0.5
_JITTER = 1e-5
_LONGEST = 6


@dataclass(frozen=True)
class Smoothness:
    amplitude: float
    level: float
    """How far the function as a whole may lie from its guess."""
    kernel: str
    lengths: tuple[int, ...]
    """For each argument, the correlation length is half its range times the square root of 2 to this power."""

    def shape(self, series: Series) -> Array:
        """A root of the coefficients' covariance, for an amplitude of 1 and no level."""
        parts = zip(self.lengths, series.coefficients.shape, series.periodic, strict=True)
        root = functools.reduce(np.kron, (_root(self.kernel, *part) for part in parts))
        return root[:, np.linalg.norm(root, axis=0) > _JITTER]

    def whitening(self, series: Series) -> Array:
        """The matrix that takes the coefficients to independent numbers of size 1."""
        root = self.shape(series)
        covariance = root @ root.T + _JITTER**2 * np.eye(len(root))
        covariance[0, 0] += (self.level / self.amplitude) ** 2
        return solve_triangular(np.linalg.cholesky(covariance), np.eye(len(root)), lower=True) / self.amplitude

    def is_resolved_by(self, series: Series) -> bool:
        return all(
            length > _shortest(size) for length, size in zip(self.lengths, series.coefficients.shape, strict=True)
        )

    def neighbours(self, series: Series) -> Iterator["Smoothness"]:
        size, least = len(self.lengths), [_shortest(size) for size in series.coefficients.shape]
        steps = [(self.kernel, step) for step in (*np.eye(size), *-np.eye(size), *([by] * size for by in (-4, -1, 1)))]
        steps += [(kernel, [by] * size) for kernel in _KERNELS for by in (-2, 0, 2) if kernel != self.kernel]
        for kernel, step in steps:
            lengths = np.clip(np.add(self.lengths, step), least, _LONGEST).astype(int)
            yield replace(self, kernel=kernel, lengths=tuple(lengths.tolist()))


def _shortest(size: int) -> int:
    return min(round(2 * np.log2(3 / size)), _LONGEST)


@functools.lru_cache(maxsize=256)
def _root(kernel: str, length: int, size: int, wraps: bool) -> Array:
    distances = np.abs(nodes(size)[:, None] - nodes(size))
    distances = 2 / np.pi * np.sin(np.pi * distances / 2) if wraps else distances
    covariance = interpolation(size) @ _KERNELS[kernel](distances / 2 ** (length / 2)) @ interpolation(size).T
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0))


def prior_rows(estimates: Estimates, priors: Mapping[str, Smoothness]) -> Array:
    """Rows on the estimates' vector whose squares are the functions' penalty."""
    parts = (
        priors[name].whitening(series) if name in priors else np.zeros((0, series.coefficients.size))
        for name, series in estimates.functions.items()
    )
    return block_diag(np.zeros((0, len(estimates.numbers))), *parts)


def most_evident(
    estimates: Estimates, priors: Mapping[str, Smoothness], information: Array, pull: Array, units: Array
) -> dict[str, Smoothness]:
    """Choose each function's prior in turn.

    `information` and `pull` are the curvature and the slope of the log-likelihood over the estimates' vector.
    `units` are the changes in that vector which would change the terms by their own size.
    """
    chosen, numbers = dict(priors), len(estimates.numbers)
    centred = np.append(np.zeros(numbers), estimates.vector[numbers:])
    load = pull + information @ centred
    for name, series in estimates.functions.items():
        span, size = estimates.spans[name], series.coefficients.ndim
        unit = units[span.start]
        level = 3 * max(unit, abs(series.coefficients.flat[0]))
        # Everything else is integrated out: the other unknowns, and this function's level.
        others = np.append(np.delete(np.arange(len(load)), span), span.start)
        rows = prior_rows(estimates, {key: own for key, own in chosen.items() if key != name})
        spreads = np.append(30 * units[others[:-1]], level)
        held = (information + rows.T @ rows)[np.ix_(others, others)] * np.outer(spreads, spreads)
        coupling = information[span][:, others] * spreads
        reach = np.linalg.solve(held + np.eye(len(others)), coupling.T).T
        own = information[span, span] - reach @ coupling.T, load[span] - reach @ (load[others] * spreads)
        start = chosen.get(name, Smoothness(unit, level, "analytic", (-1,) * size))
        best = _climb(replace(start, amplitude=unit, level=level), series, *own)
        # A near tie leaves the prior as it is, so that the fit can settle.
        is_better = _evidence(best, series, *own) > _evidence(start, series, *own) + _TIE
        chosen[name] = best if is_better or name not in chosen or start.level < level / 3 else start
    return chosen


def _evidence(prior: Smoothness, series: Series, information: Array, load: Array, factors: Array = _ONE) -> Array:
    """The logarithm of the evidence, with each of the factors on the amplitude."""
    root = prior.shape(series)
    values, vectors = np.linalg.eigh(root.T @ information @ root)
    variances, values = (prior.amplitude * factors[:, None]) ** 2, values.clip(1e-14 * abs(values[-1]))
    gains = variances * (load @ root @ vectors) ** 2 / (1 + variances * values) - np.log1p(variances * values)
    return np.nan_to_num(gains.sum(axis=1), nan=-np.inf) / 2


def _climb(start: Smoothness, series: Series, information: Array, load: Array) -> Smoothness:
    """Move to the best neighbour until there is none. Each is scored at its best amplitude."""
    scores = functools.cache(lambda prior: _evidence(prior, series, information, load, _AMPLITUDES))
    best = start
    while (
        scores(rival := max(best.neighbours(series), key=lambda own: scores(own).max())).max()
        > scores(best).max() + 0.1
    ):
        best = rival
    return replace(best, amplitude=float(best.amplitude * _AMPLITUDES[scores(best).argmax()]))
