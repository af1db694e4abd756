"""The grey box: the user's equations with their unknowns, stepped by an integrator and fitted by multiple shooting."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.optimize import gauss_newton
from nablafit.optimize.arrow import ArrowSolver
from nablafit.recurrent import rollouts
from nablafit.recurrent.machine import AbstractMachine
from nablafit.recurrent.plant import Plant
from nablafit.recurrent.unknowns import Unknowns


@dataclass(frozen=True, eq=False)
class GreyBox(AbstractMachine):
    estimates: Unknowns
    substeps: int
    typical: Array
    """A typical state, from which the search for hidden states starts."""
    spreads: Array
    """The noise of each output, or failing that its variation."""

    @functools.cached_property
    def plant(self) -> Plant:
        return Plant(self.dynamics, self.dt)

    def unknowns(self, xp: Any, parameters: AnyArray) -> Mapping[str, Any]:
        return self.estimates.values(xp, parameters)

    def remember(self, parameters: AnyArray, state: AnyArray) -> AnyArray:
        return state

    def state(self, memory: AnyArray) -> AnyArray:
        return memory

    def step(self, parameters: AnyArray, memory: AnyArray, drive: AnyArray) -> AnyArray:
        return self.plant.step(memory, drive, self.unknowns(jnp, parameters), self.substeps)

    def first_guess(self, measured: Array) -> Array:
        """Starting states for windows of measurements: what is measured outright, and else the typical state."""
        states, known = np.tile(self.typical, (len(measured), 1)), self.dynamics.states
        for text, values in zip(self.outputs, np.moveaxis(measured, -1, 0), strict=True):
            if (expression := self.dynamics.expression(text)) in known:
                first = values[np.arange(len(values)), np.argmax(np.isfinite(values), axis=1)]
                states[:, known.index(expression)] = np.where(
                    np.isfinite(first), first, self.typical[known.index(expression)]
                )
        return states

    def warm(self, parameters: Array, drive: Array, measured: Array) -> Array:
        """The starting states whose runs fit the warm-ups best."""
        shooting = Shooting(self, drive, measured, fixed=parameters)
        return shooting.split(shooting.fit(self.first_guess(measured).ravel(), 30, 1e-6))[1]

    @functools.cached_property
    def kernels(self) -> tuple[Any, Any]:
        """The residuals of windows, and their Jacobians by the parameters and by each window's starting state."""
        size = self.estimates.size

        def begin(joint: AnyArray, _: None) -> tuple[AnyArray, AnyArray]:
            return joint[size:], jnp.zeros(0)

        def advance(joint: AnyArray, memory: AnyArray, step: Any) -> tuple[AnyArray, AnyArray]:
            drive, targets, weights = step
            rows = jnp.where(weights > 0, weights * (self.observe(joint[:size], memory, drive) - targets), 0)
            # Past the end of a short record the state stays, so that it cannot run away unobserved.
            return jnp.where(weights[0] < 0, memory, self.step(joint[:size], memory, drive)), rows

        def over_windows(function: Any) -> Any:
            def one(parameters: AnyArray, start: AnyArray, steps: Any) -> AnyArray:
                return function(begin, advance, jnp.append(parameters, start), None, steps)

            return jax.jit(jax.vmap(one, (None, 0, 0)))

        return over_windows(rollouts.residuals), over_windows(rollouts.jacobian)


class Shooting:
    """The misfit of windows that each start from a state of their own.

    The vector of variables is the parameters, unless they are `fixed`, and then the starting states. `prior` times
    the parameters gives further residuals. A drive of NaN marks the samples past the end of a record.
    """

    def __init__(
        self, box: GreyBox, drive: Array, measured: Array, prior: Array | None = None, fixed: Array | None = None
    ) -> None:
        self._box, self._fixed = box, fixed
        self._size = 0 if fixed is not None else box.estimates.size
        self.prior = np.zeros((0, self._size)) if prior is None else prior
        self.is_measured = np.isfinite(measured)
        weights = np.where(np.expand_dims(np.isnan(drive).any(axis=(-2, -1)), -1), -1.0, self.is_measured / box.spreads)
        self._steps = jax.device_put((np.nan_to_num(drive), np.nan_to_num(measured), weights))

    def split(self, variables: Array) -> tuple[Array, Array]:
        parameters = variables[: self._size] if self._fixed is None else self._fixed
        return parameters, variables[self._size :].reshape(len(self.is_measured), -1)

    def residuals(self, variables: Array) -> Array:
        rows = self._box.kernels[0](*self.split(variables), self._steps)
        return np.append(rows, self.prior @ variables[: self._size])

    def jacobian(self, variables: Array) -> Array:
        """As (window, row, variable)."""
        jacobian = np.asarray(self._box.kernels[1](*self.split(variables), self._steps))
        return jacobian[..., self._box.estimates.size - self._size :]

    def linearize(self, variables: Array) -> tuple[Array, ArrowSolver]:
        residuals, is_bounded = self.residuals(variables), self._box.estimates.is_bounded[: self._size]
        return residuals, ArrowSolver(self.jacobian(variables), self.prior, residuals, is_bounded)

    def revived(self, variables: Array) -> Array:
        """The variables, with any number that has faded into its bound brought back to where it just has an effect."""
        residuals, solver = self.linearize(variables)
        parameters, states = self.split(variables)
        shortfall = np.nan_to_num(np.log(0.03 * np.linalg.norm(residuals) / solver.norms), posinf=0).clip(0)
        back = np.sign(parameters) * np.minimum(shortfall, np.abs(parameters)) * self._box.estimates.is_bounded
        return np.append(parameters - back, states)

    def fit(
        self, variables: Array, steps: int, settled: float, watch: Callable[[Array], bool] = lambda _: True
    ) -> Array:
        """Step until the loss twice falls by less than the fraction `settled`, or `watch` of the residuals is false."""
        damping, losses = 1e-3, [np.inf, np.inf]
        for _ in range(steps):
            step = gauss_newton.step(self, variables, damping)
            losses.append(float(step.residuals @ step.residuals))
            is_stuck, variables, damping = step.parameters is variables, step.parameters, step.damping
            if not watch(step.residuals) or is_stuck or not losses[-1] < (1 - settled) * losses[-3]:
                break
        return variables
