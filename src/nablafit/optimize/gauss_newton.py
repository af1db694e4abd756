"""Levenberg-Marquardt steps with geodesic acceleration (Transtrum and Sethna, arXiv:1201.5885)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nablafit.arrays import Array

FIRST_DAMPING = 1e-1
_LEAST_DAMPING = 1e-15
_MOST_DAMPING = 1e6
_PROBE = 0.1


class Solver(Protocol):
    def factor(self, damping: float) -> bool: ...

    def solve(self, target: Array) -> Array: ...

    def apply(self, step: Array) -> Array:
        """The Jacobian times a step."""
        ...


class LeastSquares(Protocol):
    def residuals(self, parameters: Array) -> Array: ...

    def linearize(self, parameters: Array) -> tuple[Array, Solver]:
        """The residuals, and a solver for their Jacobian."""
        ...


@dataclass(frozen=True)
class Step:
    parameters: Array
    residuals: Array
    damping: float
    """The damping to try next."""


@np.errstate(all="ignore")
def step(problem: LeastSquares, parameters: Array, damping: float, enough: float = 0.0) -> Step:
    """One step that lowers the sum of squares. If none promises `enough`, the parameters come back as they were."""
    residuals, solver = problem.linearize(parameters)
    loss = residuals @ residuals
    while damping < _MOST_DAMPING:
        if solver.factor(damping):
            velocity = solver.solve(-residuals)
            linear = solver.apply(velocity)
            promised = loss - (residuals + linear) @ (residuals + linear)
            if enough and promised < enough:
                return Step(parameters, residuals, damping)
            # The second derivative along the step, by a finite difference, bends the step along the valley.
            bend = (problem.residuals(parameters + _PROBE * velocity) - residuals - _PROBE * linear) / _PROBE**2
            trial = parameters + velocity - solver.solve(bend)
            found = problem.residuals(trial)
            gained = (loss - found @ found) / promised
            if found @ found < loss:
                factor = 0.2 if gained > 0.8 else 0.7 if gained > 0.4 else 1.5
                return Step(trial, found, max(damping * factor, _LEAST_DAMPING))
        damping *= 4
    return Step(parameters, residuals, FIRST_DAMPING)
