"""A model that takes one sample at a time, for a control loop."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.errors import ProblemError
from nablafit.recurrent.extent import Extent
from nablafit.recurrent.holds import DEGREES
from nablafit.recurrent.machine import AbstractMachine
from nablafit.recurrent.plant import Expressions


class Stepper:
    """Its outputs are those of `predict`, row for row."""

    def __init__(self, machine: AbstractMachine, parameters: Array, memory: Array, extent: Extent) -> None:
        dynamics = machine.dynamics
        degrees = np.array([DEGREES[own.hold] for own in dynamics.problem.spec.inputs.values()], dtype=int)
        if degrees.max(initial=0) > 1:
            raise ProblemError('a cubic hold reads later inputs, so it cannot be stepped. Learn with hold = "linear".')
        self._machine, self._extent, self._has_warned = machine, extent, False
        self._inputs, self._fields = dynamics.inputs, tuple(dynamics.problem.names.fields)
        outputs, (low, high) = (
            Expressions(dynamics, [dynamics.expression(name) for name in self._fields]),
            extent.limits,
        )

        # One array in and out keeps the call cheap. It holds the fields, whether all is in range, whether a step has
        # been taken, the last inputs, and the memory.
        def advance(carried: AnyArray, inputs: AnyArray) -> AnyArray:
            has_begun, before, memory = jnp.split(carried[len(self._fields) + 1 :], [1, 1 + len(inputs)])
            drive = jnp.stack([before, degrees * (inputs - before)])[: 1 + degrees.max(initial=0)]
            memory = jnp.where(has_begun, machine.step(parameters, memory, drive), memory)
            values = jnp.append(inputs, machine.state(memory))
            found = outputs(machine.state(memory), inputs, machine.unknowns(jnp, parameters))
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
