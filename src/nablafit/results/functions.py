"""Results as pure JAX functions, for design optimisation and control."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from nablafit.arrays import AnyArray, Array
from nablafit.errors import ProblemError
from nablafit.networks.functional import values_at
from nablafit.networks.model import Model
from nablafit.problem.problem import Problem
from nablafit.recurrent.machine import AbstractMachine


def _named(given: Mapping[str, Any], names: tuple[str, ...]) -> list[AnyArray]:
    # Tangent terms cancel to many digits, so in single precision the answer would be noise.
    if jax.dtypes.canonicalize_dtype(float) != jnp.float64:
        raise ProblemError('the model needs double precision. Call jax.config.update("jax_enable_x64", True) first.')
    if set(given) != set(names):
        raise ProblemError(f"this takes {', '.join(names) or 'nothing'}, by name. Give exactly those.")
    return [jnp.asarray(given[name], float) for name in names]


def of_coordinates(problem: Problem, model: Model) -> Callable[..., dict[str, AnyArray]]:
    axes, names = model.domain.axes, problem.names

    def at(*coordinates: AnyArray) -> tuple[AnyArray, ...]:
        found = values_at(model, problem.parts, dict(zip(axes, coordinates, strict=True)))
        parts = ([found[part] for part in names.parts(field)] for field in problem.fields)
        return tuple(jax.lax.complex(*own) if names.is_complex else own[0] for own in parts)

    compiled = jax.jit(jnp.vectorize(at))
    return lambda **point: dict(zip(names.fields, compiled(*_named(point, axes)), strict=True))


def of_signals(machine: AbstractMachine, parameters: Array) -> Callable[..., dict[str, AnyArray]]:
    dynamics = machine.dynamics
    machine.check_causal()
    if not dynamics.inputs:
        raise ProblemError("the model has no inputs, so it is no function of them. Use `predict`.")

    @jax.jit
    def run(inputs: AnyArray, state: AnyArray) -> AnyArray:
        def advance(memory: AnyArray, pair: Any) -> tuple[AnyArray, AnyArray]:
            following = machine.step(parameters, memory, machine.drive_between(*pair))
            return following, machine.fields(parameters, memory, pair[0])

        later = jnp.concatenate([inputs[1:], inputs[-1:]])
        return jax.lax.scan(advance, machine.remember(parameters, state), (inputs, later))[1].T

    def simulate(signals: Mapping[str, Any], state: Mapping[str, Any]) -> dict[str, AnyArray]:
        stacked = functools.partial(jnp.stack, axis=-1)
        found = run(stacked(_named(signals, dynamics.inputs)), stacked(_named(state, dynamics.state_names)))
        return dict(zip(dynamics.problem.names.fields, found, strict=True))

    return simulate
