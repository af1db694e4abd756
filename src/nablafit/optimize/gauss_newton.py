"""Levenberg-Marquardt steps with geodesic acceleration (Transtrum and Sethna, arXiv:1201.5885)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nablafit.arrays import Array
from nablafit.optimize.linear import DampedSolver

FIRST_DAMPING = 1e-1
_LEAST_DAMPING = 1e-15
_MOST_DAMPING = 1e6
_PROBE = 0.1


class LeastSquares(Protocol):
    def residuals(self, parameters: Array) -> Array: ...

    def linearize(self, parameters: Array) -> tuple[Array, Array]:
        """The residuals, and their Jacobian as (parameter, row)."""
        ...


@dataclass(frozen=True)
class Step:
    parameters: Array
    residuals: Array
    damping: float
    """The damping to try next."""


@np.errstate(all="ignore")
def step(problem: LeastSquares, parameters: Array, damping: float) -> Step:
    """One step that lowers the sum of squares. If there is none, the parameters come back as they were."""
    residuals, transposed = problem.linearize(parameters)
    solver, loss = DampedSolver(transposed), residuals @ residuals
    while damping < _MOST_DAMPING:
        if solver.factor(damping):
            velocity = solver.solve(-residuals)
            linear = velocity @ transposed
            # The second derivative along the step, by a finite difference, bends the step along the valley.
            bend = (problem.residuals(parameters + _PROBE * velocity) - residuals - _PROBE * linear) / _PROBE**2
            trial = parameters + velocity - solver.solve(bend)
            found = problem.residuals(trial)
            gained = (loss - found @ found) / (loss - (residuals + linear) @ (residuals + linear))
            if found @ found < loss:
                factor = 0.2 if gained > 0.8 else 0.7 if gained > 0.4 else 1.5
                return Step(trial, found, max(damping * factor, _LEAST_DAMPING))
        damping *= 4
    return Step(parameters, residuals, FIRST_DAMPING)
