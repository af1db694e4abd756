"""A Jacobian that is never stored: JAX's devices work out its rows again, slab by slab, for each use."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.networks.kernels import Tangent
from nablafit.networks.perceptron import Perceptron
from nablafit.networks.taylor import Channels
from nablafit.optimize import devices
from nablafit.residuals.strips import Part, Strip


def _columns(parts: Sequence[Part], bases: AnyArray, strips: Any) -> AnyArray:
    def at(base: AnyArray) -> AnyArray:
        matrix = jnp.zeros((len(base), strips[0][0].shape[-1]))
        for part, strip in zip(parts, strips, strict=True):
            block = jnp.concatenate(part.perceptron.gradients(jnp, part.channels, part.of(base), *strip))
            matrix = matrix.at[part.start : part.start + len(block)].add(block)
        return matrix

    return jax.vmap(at)(bases).reshape(bases.size, -1)


def _push(parts: Sequence[Part], bases: AnyArray, step: AnyArray, strips: Any) -> AnyArray:
    def along(base: AnyArray, direction: AnyArray) -> AnyArray:
        return sum(
            jnp.sum(
                weights * own.perceptron.tangent(jnp, own.channels, own.of(base), own.of(direction), inputs), (0, 1)
            )
            for own, (inputs, weights) in zip(parts, strips, strict=True)
        )

    return jax.vmap(along)(bases, step.reshape(bases.shape)).sum(axis=0)


@functools.lru_cache(maxsize=64)
def _compiled(parts: tuple[Part, ...]) -> dict[str, Any]:
    def gram(shared: Any, strips: Any) -> AnyArray:
        bases, factor = shared
        matrix = _columns(parts, bases, strips)
        matrix = matrix if factor is None else jax.scipy.linalg.solve_triangular(factor, matrix, lower=True)
        return matrix @ matrix.T

    def pull(bases: AnyArray, own: Any) -> AnyArray:
        strips, targets = own
        return jax.vjp(lambda step: _push(parts, bases, step, strips), jnp.zeros(bases.size))[1](targets)[0]

    functions = {"gram": gram, "pull": pull, "push": lambda shared, strips: _push(parts, shared[0], shared[1], strips)}
    return {name: devices.on_each(function) for name, function in functions.items()}


class StreamedJacobian:
    """The strips are filled ones. The functions are the tangent functions at each base."""

    @jax.enable_x64(True)
    def __init__(self, strips: Sequence[Strip], bases: Sequence[Array]) -> None:
        self.shape = len(bases) * len(bases[0]), len(strips[0].rows)
        self._functions, self._bases = _compiled(tuple(own.part for own in strips)), devices.everywhere(np.array(bases))
        pairs = (zip(devices.slabs(own.inputs), devices.slabs(own.cotangents), strict=True) for own in strips)
        self._slabs = list(zip(*pairs, strict=True))

    @jax.enable_x64(True)
    def gram(self, factor: AnyArray | None = None) -> AnyArray:
        return devices.summed(self._functions["gram"]((self._bases, factor), slab) for slab in self._slabs)

    @jax.enable_x64(True)
    def pull(self, target: Array) -> Array:
        pairs = zip(self._slabs, devices.slabs(target), strict=True)
        return np.asarray(devices.summed(self._functions["pull"](self._bases, pair) for pair in pairs))

    @jax.enable_x64(True)
    def push(self, step: Array) -> Array:
        shared = self._bases, devices.everywhere(step)
        return devices.joined((self._functions["push"](shared, slab) for slab in self._slabs), self.shape[1])


@functools.lru_cache(maxsize=64)
def _forward(perceptron: Perceptron, channels: Channels) -> tuple[Any, Any]:
    return (
        devices.on_each(functools.partial(perceptron.forward, jnp, channels)),
        devices.on_each(lambda term, inputs: perceptron.tangent(jnp, channels, term.base, term.direction, inputs)),
    )


@jax.enable_x64(True)
def outputs(
    perceptron: Perceptron, channels: Channels, parameters: Array | None, tangents: Sequence[Tangent], inputs: Array
) -> Array:
    """What `kernels.outputs` gives."""
    forward, tangent = _forward(perceptron, channels)
    terms = [functools.partial(tangent, Tangent(*map(devices.everywhere, own))) for own in tangents]
    terms += [] if parameters is None else [functools.partial(forward, devices.everywhere(parameters))]
    return devices.joined((sum(term(slab) for term in terms) for slab in devices.slabs(inputs)), inputs.shape[-1])
