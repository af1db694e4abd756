"""A user's Equinox network, between two linear layers of ours, in the place of a perceptron."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from nablafit.arrays import AnyArray, Array
from nablafit.errors import ProblemError, optional, shorten
from nablafit.networks.perceptron import Layer, Perceptron
from nablafit.networks.taylor import Channels

_POINTS = 256
"""NumPy arrays are passed in pieces of this length, so that one compilation serves them all."""


class Body:
    """A module as a function of its flattened weights."""

    @jax.enable_x64(True)
    def __init__(self, module: Any, inputs: int, outputs: int) -> None:
        equinox = optional("equinox")
        weights, rest = equinox.partition(module, equinox.is_inexact_array)
        flat, unravel = ravel_pytree(jax.tree.map(lambda own: jnp.asarray(own, float), weights))
        self.inputs, self.weights = inputs, np.asarray(flat)
        self.call = lambda weights, signal: equinox.combine(unravel(weights), rest)(signal).reshape(outputs)
        try:
            jax.eval_shape(self.call, flat, jnp.zeros(inputs))
        except (TypeError, ValueError) as error:
            raise ProblemError(
                f"network: it must take a vector of {inputs} (one for each axis, and two for a periodic one) and "
                f"return one of {outputs}, but: {shorten(str(error))}"
            ) from None


@dataclass(frozen=True)
class Custom(Perceptron):
    """Our layers take up every change of scale and of window. `hidden` only says how wide to assume that it is."""

    body: Body = field(kw_only=True)

    @classmethod
    def around(cls, body: Body, inputs: int, outputs: int) -> "Custom":
        return cls(inputs, (round(math.sqrt(len(body.weights))),), outputs, (), body=body)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(self.body.inputs, self.inputs), (self.outputs, self.outputs)]

    @property
    def size(self) -> int:
        return super().size + len(self.body.weights)

    def initial(self, rng: np.random.Generator, sharpness: Array | float, loudness: float) -> Array:
        parameters = np.append(np.zeros(super().size), self.body.weights)
        for (weights, _), size in zip(self.layers(parameters), (1, loudness), strict=True):
            np.fill_diagonal(weights, size)
        return parameters

    def widened(
        self, parameters: Array, hidden: tuple[int, ...], inputs: int, rng: np.random.Generator, sharpness: float
    ) -> tuple[Perceptron, Array]:
        """Only the inputs can grow."""
        first = self.layers(parameters)[0][0]
        grown = np.append(np.pad(first, ((0, 0), (0, inputs - self.inputs))), parameters[first.size :])
        return replace(self, inputs=inputs), grown

    def forward(self, xp: ModuleType, channels: Channels, parameters: AnyArray, inputs: AnyArray) -> AnyArray:
        return _applied(xp, _kernels(self, channels)[0], (parameters,), inputs)

    def tangent(
        self, xp: ModuleType, channels: Channels, parameters: AnyArray, direction: AnyArray, inputs: AnyArray
    ) -> AnyArray:
        return _applied(xp, _kernels(self, channels)[1], (parameters, direction), inputs)

    def gradients(
        self, xp: ModuleType, channels: Channels, parameters: AnyArray, inputs: AnyArray, cotangents: AnyArray
    ) -> list[AnyArray]:
        return [_applied(xp, _kernels(self, channels)[2], (parameters,), inputs, cotangents)]


@functools.lru_cache(maxsize=64)
def _kernels(custom: Custom, channels: Channels) -> list[Any]:
    def affine(layer: Layer, signal: AnyArray) -> AnyArray:
        return layer[0] @ signal + layer[1]

    def jet(parameters: AnyArray, inputs: AnyArray) -> AnyArray:
        """Near one point the inputs are their Taylor polynomial, through which the network is differentiated."""
        (first, last), weights = custom.layers(parameters), parameters[len(parameters) - len(custom.body.weights) :]

        def near(*steps: AnyArray) -> AnyArray:
            terms = [math.prod(s**n / math.factorial(n) for s, n in zip(steps, own, strict=True)) for own in channels]
            return affine(last, custom.body.call(weights, affine(first, inputs @ jnp.array(terms))))

        orders = ([axis for axis, order in enumerate(own) for _ in range(order)] for own in channels)
        derivatives = (functools.reduce(jax.jacfwd, own, near) for own in orders)
        return jnp.stack([own(*np.zeros(len(channels[0]))) for own in derivatives], axis=1)

    def tangent(parameters: AnyArray, direction: AnyArray, inputs: AnyArray) -> AnyArray:
        return jax.jvp(lambda at: jet(at, inputs), (parameters,), (direction,))[1]

    def gradient(parameters: AnyArray, inputs: AnyArray, cotangents: AnyArray) -> AnyArray:
        return jax.vjp(lambda at: jet(at, inputs), parameters)[1](cotangents)[0]

    mapped: list[tuple[Any, Any]] = [(jet, (None, -1)), (tangent, (None, None, -1)), (gradient, (None, -1, -1))]
    return [jax.jit(jax.vmap(function, axes, -1)) for function, axes in mapped]


def _applied(xp: ModuleType, kernel: Callable[..., AnyArray], shared: tuple[Any, ...], *jets: AnyArray) -> AnyArray:
    if xp is not np:
        return kernel(*shared, *jets)
    size = jets[0].shape[-1]
    padded = (np.pad(own, ((0, 0), (0, 0), (0, -size % _POINTS))) for own in jets)
    with jax.enable_x64(True):
        pieces = zip(*(np.split(own, own.shape[-1] // _POINTS, axis=-1) for own in padded), strict=True)
        return np.concatenate([kernel(*shared, *own) for own in pieces], axis=-1)[..., :size]
