"""The loss of a recurrent network over a batch of measured and generated windows."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.optimize.linear import DampedSolver
from nablafit.recurrent import rollouts
from nablafit.recurrent.neural import Neural
from nablafit.recurrent.plant import Plant

TERMS = ("data", "initial", "physics", "generated", "encoder")
GROUP = 8
"""Windows are differentiated this many at a time, which keeps their sensitivities in the cache."""


class Batch(NamedTuple):
    """Windows along the first axis. The weights multiply squared residuals."""

    is_generated: AnyArray
    vectors: AnyArray
    """The starting state vectors of generated windows."""
    warmups: AnyArray
    encoder_weights: AnyArray
    drive: AnyArray
    targets: AnyArray
    data_weights: AnyArray
    initial_weights: AnyArray
    physics_weights: AnyArray

    def at(self, index: AnyArray) -> "Batch":
        """One of a stack of batches."""
        return Batch(*(stack[index] for stack in self))


class Objective:
    def __init__(self, machine: Neural, has_data: bool) -> None:
        self._machine, self._has_data = machine, has_data
        self._plant = Plant(machine.dynamics, machine.dt) if machine.dynamics.formulas else None
        self.residuals, self.summed = jax.jit(self._residuals), jax.jit(self._summed)
        self.jacobian = jax.jit(self._jacobian)

    def _begin(self, parameters: AnyArray, window: Any) -> tuple[AnyArray, AnyArray]:
        is_generated, vector, warmup, weight = window
        encoded = self._machine.encode_sequence(parameters, warmup)
        start = jnp.where(is_generated, vector, encoded)
        return self._machine.encode_state(parameters, start), jnp.sqrt(weight) * (encoded - vector)

    def _advance(self, parameters: AnyArray, memory: AnyArray, step: Any) -> tuple[AnyArray, AnyArray]:
        (drive, targets, data_weights, physics_weight), machine = step, self._machine
        following, rows = machine.step(parameters, memory, drive), []
        if self._has_data:
            misfit = (machine.observe(parameters, memory, drive) - targets) / machine.output_units[1]
            rows.append(jnp.sqrt(data_weights) * misfit)
        if self._plant:
            residual = self._plant.residual(machine.state(memory), machine.state(following), drive)
            rows.append(jnp.sqrt(physics_weight) * residual / (machine.state_units[1] * machine.increments))
        return following, jnp.concatenate(rows)

    def _window(self, function: Any, parameters: AnyArray, batch: Batch) -> AnyArray:
        steps = batch.drive, batch.targets, batch.data_weights + batch.initial_weights, batch.physics_weights
        return function(self._begin, self._advance, parameters, batch[:4], steps)

    def _residuals(self, parameters: AnyArray, batch: Batch) -> AnyArray:
        return jax.vmap(functools.partial(self._window, rollouts.residuals, parameters))(batch)

    def _jacobian(self, parameters: AnyArray, batch: Batch) -> AnyArray:
        return jax.lax.map(functools.partial(self._window, rollouts.jacobian, parameters), batch, batch_size=GROUP)

    def _summed(self, residuals: AnyArray, batch: Batch) -> AnyArray:
        """The loss under each of `TERMS`."""
        size, squares = batch.vectors.shape[1], residuals.reshape(len(batch.drive), -1) ** 2
        steps = squares[:, size:].reshape(*batch.physics_weights.shape, -1)
        data, physics = jnp.split(steps, [batch.targets.shape[-1] * self._has_data], axis=-1)
        share = (batch.initial_weights / (batch.data_weights + batch.initial_weights + 1e-300))[..., : data.shape[-1]]
        generated, by_window = batch.is_generated, physics.sum(axis=(1, 2))
        parts = data * (1 - share), data * share, by_window * ~generated, by_window * generated, squares[:, :size]
        return jnp.array([part.sum() for part in parts])

    def losses(self, parameters: AnyArray, batches: Batch, index: AnyArray) -> AnyArray:
        """The terms on one of a stack of batches, for Adam."""
        batch = batches.at(index)
        return self._summed(self._residuals(parameters, batch), batch)


class BatchProblem:
    """The least-squares problem of one batch."""

    def __init__(self, objective: Objective, batch: Batch) -> None:
        self._objective, self._batch = objective, jax.device_put(batch)

    def residuals(self, parameters: Array) -> Array:
        return np.asarray(self._objective.residuals(parameters, self._batch)).ravel()

    def linearize(self, parameters: Array) -> tuple[Array, DampedSolver]:
        jacobian = np.asarray(self._objective.jacobian(parameters, self._batch))
        return self.residuals(parameters), DampedSolver(jacobian.reshape(-1, len(parameters)).T)
