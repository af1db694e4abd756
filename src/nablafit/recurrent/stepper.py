"""A model that takes one sample at a time, for a control loop."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.errors import ProblemError
from nablafit.recurrent.extent import Extent
from nablafit.recurrent.machine import AbstractMachine


class Stepper:
    """Its outputs are those of `predict`, row for row."""

    def __init__(self, machine: AbstractMachine, parameters: Array, memory: Array, extent: Extent) -> None:
        dynamics = machine.dynamics
        machine.check_causal()
        self._machine, self._extent, self._has_warned = machine, extent, False
        self._inputs, self._fields = dynamics.inputs, tuple(dynamics.problem.names.fields)
        low, high = extent.limits

        # One array in and out keeps the call cheap. It holds the fields, whether all is in range, whether a step has
        # been taken, the last inputs, and the memory.
        def advance(carried: AnyArray, inputs: AnyArray) -> AnyArray:
            has_begun, before, memory = jnp.split(carried[len(self._fields) + 1 :], [1, 1 + len(inputs)])
            memory = jnp.where(
                has_begun, machine.step(parameters, memory, machine.drive_between(before, inputs)), memory
            )
            values = jnp.append(inputs, machine.state(memory))
            found = machine.fields(parameters, memory, inputs)
            return jnp.concatenate([found, jnp.array([jnp.all((low <= values) & (values <= high)), 1]), inputs, memory])

        self._carried = np.append(np.zeros(len(self._fields) + 2 + len(self._inputs)), memory)
        self._advance = jax.jit(advance)
        with jax.enable_x64(True):
            self._advance(self._carried, np.zeros(len(self._inputs)))

    def step(self, inputs: Mapping[str, float]) -> dict[str, float]:
        """The fields at the next sample, given the inputs at that sample. The first call returns the starting state."""
        try:
            values = np.array([float(inputs[name]) for name in self._inputs])
        except (KeyError, TypeError, ValueError):
            raise ProblemError(
                f"a step needs a number for each of {', '.join(self._inputs)}. Give them by name."
            ) from None
        with jax.enable_x64(True):
            carried = np.asarray(self._advance(self._carried, values))
        *found, is_inside = carried[: len(self._fields) + 1].tolist()
        if not is_inside:
            if not np.isfinite(values).all():
                raise ProblemError("an input is not finite, so the step was not taken. Give a number.")
            if not self._has_warned:
                self._has_warned = True
                self._extent.check(values, self._machine.state(carried[len(self._fields) + 2 + len(values) :]))
        self._carried = carried
        return dict(zip(self._fields, found, strict=True))
