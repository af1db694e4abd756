"""Damped linear least squares on a Jacobian that can be applied, but is not held in memory."""

from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from nablafit.arrays import AnyArray, Array
from nablafit.optimize import devices
from nablafit.optimize.linear import PRECISE_DAMPING, AbstractSolver, DampedSolver

_ITERATIONS = 6
_LEAST_SKETCH_DAMPING = 1e-6


class Jacobian(Protocol):
    @property
    def shape(self) -> tuple[int, int]:
        """Its parameters and its rows."""
        ...

    def gram(self, factor: AnyArray | None = None) -> AnyArray:
        """That of its columns, on every device. With a lower triangular `factor`, they are divided by it first."""
        ...

    def pull(self, target: Array) -> Array:
        """Its transpose times a vector over the rows."""
        ...

    def push(self, step: Array) -> Array: ...


class AbstractStreamedSolver(AbstractSolver):
    def __init__(self, jacobian: Jacobian) -> None:
        self._jacobian = jacobian

    def solve(self, target: Array) -> Array:
        if target.ndim > 1:
            return np.column_stack([self.solve(column) for column in target.T])
        return self.amplify(self._jacobian.pull(target)) if target.any() else np.zeros(self._jacobian.shape[0])

    def apply(self, step: Array) -> Array:
        return self._jacobian.push(step)


@jax.jit
def _damped_factor(gram: AnyArray, damping: AnyArray) -> AnyArray:
    return jnp.linalg.cholesky(gram + damping * jnp.trace(gram) / len(gram) * jnp.eye(len(gram)))


@jax.jit
def _sharpened(factor: AnyArray, whitened: AnyArray, gram: AnyArray) -> AnyArray:
    inverse = solve_triangular(factor, jnp.eye(len(gram)), lower=True)
    return factor @ jnp.linalg.cholesky(whitened + PRECISE_DAMPING * jnp.trace(gram) / len(gram) * inverse @ inverse.T)


class GramSolver(AbstractStreamedSolver):
    """Each device sums the Gram matrix of its own rows. The total and its factor stay on the devices."""

    _gram: AnyArray | None = None

    @jax.enable_x64(True)
    def factor(self, damping: float) -> bool:
        self._gram = self._jacobian.gram() if self._gram is None else self._gram
        self._factor = _damped_factor(self._gram, damping)
        return bool(jnp.isfinite(self._factor[-1, -1]))

    @jax.enable_x64(True)
    def _factor_precisely(self) -> bool:
        """Shifted CholeskyQR: divided by a first factor, the columns are so well conditioned that squaring is safe."""
        if not self.factor_least():
            return False
        sharper = _sharpened(self._factor, self._jacobian.gram(self._factor), self._gram)
        self._factor = sharper if jnp.isfinite(sharper[-1, -1]) else self._factor
        return True

    @jax.enable_x64(True)
    def amplify(self, vector: Array) -> Array:
        return np.array(cho_solve((self._factor, True), devices.everywhere(vector)))


class SketchedSolver(AbstractStreamedSolver):
    """A few steps of conjugate gradients, preconditioned by the exact solver of a `sketch`: a sample of the rows.

    No matrix is larger than the sketch. The step is not the exact one, but it always lowers the linearised loss.
    """

    def __init__(self, jacobian: Jacobian, sketch: Array) -> None:
        super().__init__(jacobian)
        self._sketch = DampedSolver(sketch)
        self._mean_square = float(np.vdot(sketch, sketch)) / len(sketch)

    def factor(self, damping: float) -> bool:
        self._ridge = damping * self._mean_square
        return self._sketch.factor(max(damping, _LEAST_SKETCH_DAMPING))

    def _factor_precisely(self) -> bool:
        return self.factor_least()

    def amplify(self, vector: Array) -> Array:
        def normal(step: Array) -> Array:
            return self._jacobian.pull(self._jacobian.push(step)) + self._ridge * step

        matrix, guide = (LinearOperator((len(vector),) * 2, own, dtype=float) for own in (normal, self._sketch.amplify))
        return cg(matrix, vector, rtol=1e-6, maxiter=_ITERATIONS, M=guide)[0]
