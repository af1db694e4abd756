"""Least squares in which each block of rows has parameters of its own, beside some that all blocks share."""

import numpy as np

from nablafit.arrays import Array
from nablafit.optimize.linear import gram


class ArrowSolver:
    """Eliminates the blocks' own parameters, so the work grows only in proportion to the number of blocks.

    `jacobian` is (block, row, parameter) with the shared parameters first. `prior` has further rows on those alone.
    Each parameter is damped in proportion to its own column, so units do not matter.

    `is_exponent` flags the shared parameters that act through an exponential. Its curvature equals its slope, and
    counting that keeps one step from throwing such a parameter so far that it has no effect left.
    """

    def __init__(self, jacobian: Array, prior: Array, residuals: Array, is_exponent: Array) -> None:
        self._residuals, self._is_exponent = residuals, is_exponent
        size = prior.shape[1]
        self._shared, self._own, self._prior = jacobian[..., :size], jacobian[..., size:], prior
        self._flat = self._shared.reshape(jacobian.shape[0] * jacobian.shape[1], size)
        self._gram = gram(self._flat.T) + prior.T @ prior
        self._coupling, self._blocks = self._own.mT @ self._shared, self._own.mT @ self._own
        self.norms: Array = np.sqrt(np.diag(self._gram)).clip(1e-150)
        norms = np.sqrt(np.diagonal(self._blocks, axis1=1, axis2=2))
        self._own_sizes = np.maximum(norms, 1e-3 * np.median(norms, axis=0)).clip(1e-150)

    def factor(self, damping: float) -> bool:
        if not np.isfinite(self._gram).all() or not np.isfinite(self._blocks).all():
            return False
        self._inverses = _damped_inverse(self._blocks, self._own_sizes, damping)
        self._reach = self._inverses @ self._coupling
        self.reduced = self._gram - np.tensordot(self._coupling, self._reach, axes=((0, 1), (0, 1)))
        """The Gram matrix of the shared parameters, with the others eliminated."""
        curvature = np.abs(self._pulls(self._residuals)[0]) * self._is_exponent
        self._inverse = _damped_inverse(self.reduced + np.diag(curvature), self.norms, damping)
        return True

    def _pulls(self, target: Array) -> tuple[Array, Array]:
        """The transposed Jacobian times a target: for the shared parameters after elimination, and for the others."""
        rows, extra = np.split(target, [len(self._flat)])
        own = np.einsum("brn,br->bn", self._own, rows.reshape(self._own.shape[:2]))
        return rows @ self._flat + extra @ self._prior - np.einsum("bnp,bn->p", self._reach, own), own

    def solve(self, target: Array) -> Array:
        pull, own = self._pulls(target)
        shared = self._inverse @ pull
        return np.append(shared, np.einsum("bmn,bn->bm", self._inverses, own) - self._reach @ shared)

    def apply(self, step: Array) -> Array:
        shared, own = np.split(step, [self._flat.shape[1]])
        rows = self._flat @ shared + np.einsum("brn,bn->br", self._own, own.reshape(self._own_sizes.shape)).ravel()
        return np.append(rows, self._prior @ shared)


def _damped_inverse(matrices: Array, sizes: Array, damping: float) -> Array:
    units = sizes[..., :, None] * sizes[..., None, :]
    return np.linalg.inv(matrices / units + max(damping, 1e-13) * np.eye(sizes.shape[-1])) / units
