"""Damped linear least squares through a Gram matrix, on all cores."""

import abc
import functools
import operator
from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from nablafit.arrays import Array
from nablafit.optimize.threads import CORES, shared_out

Blocks = Sequence[tuple[Array, Array]]
"""Groups of parameters, each with the only rows that it touches."""

_WORK_PER_THREAD = 1e7
_GRAM_DAMPING = 1e-14
PRECISE_DAMPING = 1e-20


def gram(matrix: Array) -> Array:
    """`matrix @ matrix.T`, which NumPy sends to BLAS's `syrk`."""
    size, length = matrix.shape
    threads = int(min(CORES, size * size * length / _WORK_PER_THREAD, max(2, 2 * length / max(size, 1))))
    if threads < 2:
        return matrix @ matrix.T
    return functools.reduce(operator.iadd, shared_out(lambda part: part @ part.T, np.array_split(matrix, threads, 1)))


def product(left: Array, right: Array) -> Array:
    """`left @ right`, with the rows shared among the cores if it is large."""
    threads = int(min(CORES, len(left) * right.size / _WORK_PER_THREAD))
    if threads < 2:
        return left @ right
    return np.concatenate(shared_out(lambda part: part @ right, np.array_split(left, threads)))


def _block_gram(matrix: Array, blocks: Blocks) -> Array:
    total = np.zeros((len(matrix), len(matrix)))
    for index, (own, rows) in enumerate(blocks):
        total[np.ix_(own, own)] = gram(matrix[np.ix_(own, rows)])
        for other, theirs in blocks[:index]:
            shared = np.intersect1d(rows, theirs, assume_unique=True)
            total[np.ix_(own, other)] = cross = product(matrix[np.ix_(own, shared)], matrix[np.ix_(other, shared)].T)
            total[np.ix_(other, own)] = cross.T
    return total


class AbstractSolver(abc.ABC):
    """Minimises |J x - b|^2 + damping |x|^2 for any b. The damping is relative to the mean square of J's columns."""

    @abc.abstractmethod
    def factor(self, damping: float) -> bool:
        """Prepare to solve with this damping. False if rounding has left the matrix indefinite."""

    def factor_least(self, precise: bool = False) -> bool:
        """Prepare to solve with as little damping as rounding allows. False if J is not finite.

        `precise` costs several times as much, but does not square the condition number, and so gains three digits.
        """
        if precise:
            return self._factor_precisely()
        return any(self.factor(_GRAM_DAMPING * 10**power) for power in range(8))

    @abc.abstractmethod
    def _factor_precisely(self) -> bool: ...

    @abc.abstractmethod
    def solve(self, target: Array) -> Array: ...

    @abc.abstractmethod
    def apply(self, step: Array) -> Array: ...

    @abc.abstractmethod
    def amplify(self, vector: Array) -> Array:
        """Stretch a vector of parameters along the directions that the residuals notice least."""


class DampedSolver(AbstractSolver):
    """Through the smaller of J's two Gram matrices. `transposed` is J as (parameter, row)."""

    def __init__(self, transposed: Array, blocks: Blocks = ()) -> None:
        self.transposed, self._blocks = transposed, blocks
        self._by_rows = transposed.shape[1] < transposed.shape[0]
        self._wide = transposed.T if self._by_rows else transposed
        self._gram: Array | None = None

    def factor(self, damping: float) -> bool:
        if self._gram is None:
            is_sparse = len(self._blocks) > 1 and not self._by_rows
            self._gram = _block_gram(self._wide, self._blocks) if is_sparse else gram(self._wide)
        matrix = self._gram.copy()
        matrix.flat[:: len(matrix) + 1] += damping * np.trace(matrix) / len(self.transposed)
        self._factor, info = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        return bool(info == 0 and np.isfinite(self._factor[-1, -1]))

    def _factor_precisely(self) -> bool:
        size = len(self._wide)
        ridge = np.eye(size, order="F") * (
            PRECISE_DAMPING**0.5 * np.linalg.norm(self._wide) / np.sqrt(len(self.transposed))
        )
        self._factor = np.asfortranarray(lapack.dtpqrt(0, min(size, 32), ridge, self._wide.T, overwrite_a=True)[0].T)
        return bool(np.isfinite(self._factor[-1, -1]) and self._factor[-1, -1])

    def solve(self, target: Array) -> Array:
        if self._by_rows:
            return self.transposed @ self._divide(target)
        return self._divide(self.transposed @ target)

    def apply(self, step: Array) -> Array:
        return step @ self.transposed

    def amplify(self, vector: Array) -> Array:
        return vector - self.solve(self.apply(vector)) if self._by_rows else self._divide(vector)

    def _divide(self, vector: Array) -> Array:
        return lapack.dpotrs(self._factor, vector, lower=True)[0]
