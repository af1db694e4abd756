"""Damped linear least squares through a Gram matrix, on all cores."""

import abc
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from nablafit.arrays import Array

Blocks = Sequence[tuple[Array, Array]]
"""Groups of parameters, each with the only rows that it touches."""

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WORK_PER_THREAD = 1e7
_GRAM_DAMPING = 1e-14
PRECISE_DAMPING = 1e-20


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_CORES, "nablafit-gram")


class _SerialBlas:
    """Holds BLAS to one thread while any solve runs, and gives the host program its setting back afterwards.

    BLAS's own threads spin after each call and starve XLA's. The threads of our pool sleep instead.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = ThreadpoolController().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()


def gram(matrix: Array) -> Array:
    """`matrix @ matrix.T`. NumPy sends that product to BLAS's `syrk`, and releases the interpreter meanwhile."""
    size, length = matrix.shape
    threads = int(min(_CORES, size * size * length / _WORK_PER_THREAD, max(2, 2 * length / max(size, 1))))
    if threads < 2:
        return matrix @ matrix.T
    first, *rest = np.array_split(matrix, threads, axis=1)
    others = [_pool().submit(np.matmul, part, part.T) for part in rest]
    total = first @ first.T
    for other in others:
        total += other.result()
    return total


def product(left: Array, right: Array) -> Array:
    """`left @ right`, with the rows shared among the cores if it is large."""
    threads = int(min(_CORES, len(left) * right.size / _WORK_PER_THREAD))
    if threads < 2:
        return left @ right
    first, *rest = np.array_split(left, threads)
    others = [_pool().submit(np.matmul, part, right) for part in rest]
    return np.concatenate([first @ right, *(other.result() for other in others)])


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
