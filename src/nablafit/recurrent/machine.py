"""What all recurrent models have in common."""

import abc
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.errors import ProblemError
from nablafit.problem.driven import Dynamics
from nablafit.recurrent.holds import DEGREES, drive_of
from nablafit.recurrent.plant import Expressions


@dataclass(frozen=True, eq=False)
class AbstractMachine(abc.ABC):
    """A step from sample to sample. Its parameters are passed in, so that one compilation serves all of training.

    The memory is all that a step carries over: the state, and for a network its hidden units too.
    """

    dynamics: Dynamics
    dt: float
    warmup: int
    outputs: tuple[str, ...]

    @abc.abstractmethod
    def remember(self, parameters: AnyArray, state: AnyArray) -> AnyArray:
        """The memory for a physical state."""

    @abc.abstractmethod
    def step(self, parameters: AnyArray, memory: AnyArray, drive: AnyArray) -> AnyArray: ...

    @abc.abstractmethod
    def state(self, memory: AnyArray) -> AnyArray:
        """The physical state in a memory."""

    @abc.abstractmethod
    def warm(self, parameters: Array, drive: Array, measured: Array) -> Array:
        """The memories at the first sample of several warm-ups, given as (record, sample, ...)."""

    def unknowns(self, xp: Any, parameters: AnyArray) -> Mapping[str, Any]:
        return {}

    def drive(self, inputs: Array) -> Array:
        return drive_of(inputs, [own.hold for own in self.dynamics.problem.spec.inputs.values()])

    @functools.cached_property
    def degrees(self) -> Array:
        """That of each input's polynomial between two samples."""
        return np.array([DEGREES[own.hold] for own in self.dynamics.problem.spec.inputs.values()], dtype=int)

    def check_causal(self) -> None:
        if self.degrees.max(initial=0) > 1:
            raise ProblemError('a cubic hold reads later inputs, so it cannot be stepped. Learn with hold = "linear".')

    def drive_between(self, before: AnyArray, after: AnyArray, *rates: AnyArray) -> AnyArray:
        """One step's drive, from the inputs at its ends and, for a cubic hold, their `rates` there."""
        rise = (after - before) * (self.degrees > 0)
        if not rates:
            return jnp.stack([before, rise])[: 1 + self.degrees.max(initial=0)]
        first, last = (jnp.where(self.degrees > 1, own * self.dt, rise) for own in rates)
        return jnp.stack([before, first, 3 * rise - 2 * first - last, first + last - 2 * rise])

    @functools.cached_property
    def _fields(self) -> Expressions:
        return Expressions(self.dynamics, [*map(self.dynamics.expression, self.dynamics.problem.names.fields)])

    def fields(self, parameters: AnyArray, memory: AnyArray, inputs: AnyArray) -> AnyArray:
        return self._fields(self.state(memory), inputs, self.unknowns(jnp, parameters))

    @functools.cached_property
    def _observables(self) -> Expressions:
        return Expressions(self.dynamics, [self.dynamics.expression(text) for text in self.outputs])

    def observe(self, parameters: AnyArray, memory: AnyArray, drive: AnyArray) -> AnyArray:
        return self._observables(self.state(memory), drive[0], self.unknowns(jnp, parameters))

    @functools.cached_property
    def _run(self) -> Any:
        def run(parameters: AnyArray, memory: AnyArray, drives: AnyArray) -> AnyArray:
            def advance(memory: AnyArray, drive: AnyArray) -> tuple[AnyArray, AnyArray]:
                return self.step(parameters, memory, drive), self.state(memory)

            return jax.lax.scan(advance, memory, drives)[1]

        def run_all(parameters: AnyArray, memories: AnyArray, drives: AnyArray) -> AnyArray:
            return jax.lax.map(lambda own: run(parameters, *own), (memories, drives))

        return jax.jit(run_all)

    @functools.cached_property
    def _remember(self) -> Any:
        return jax.jit(jax.vmap(self.remember, (None, 0)))

    def start(self, parameters: Array, states: Array) -> Array:
        """The memories for several physical states."""
        return np.asarray(self._remember(parameters, states))

    def run(self, parameters: Array, memories: Array, drives: Array) -> Array:
        """Free runs: the states as (record, sample, state)."""
        return np.asarray(self._run(parameters, memories, drives))

    def evaluate(self, parameters: Array, texts: tuple[str, ...], states: Array, inputs: Array) -> Array:
        """Expressions along runs. The arrays have their components last."""
        expressions = Expressions(self.dynamics, [self.dynamics.expression(text) for text in texts], np)
        found = expressions(np.moveaxis(states, -1, 0), np.moveaxis(inputs, -1, 0), self.unknowns(np, parameters))
        return np.moveaxis(found, 0, -1)
