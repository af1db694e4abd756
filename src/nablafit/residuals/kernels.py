"""The compiled functions behind training: a network's jets, their tangents, and their gradients point by point.

All take a fixed number of points and know nothing of the equations. So one compilation serves any number of
points, every time window, and every problem that needs the same derivatives of the same network.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nablafit.arrays import Array
from nablafit.networks.network import Tangent
from nablafit.networks.perceptron import Perceptron
from nablafit.networks.taylor import Channels


@dataclass(frozen=True)
class Kernels:
    chunk: int
    _gradients: Any
    _tangent: Any
    _forward: Any

    def split(self, jets: Array) -> list[Array]:
        """Jets cut into chunks of points, the last one filled up with zeros."""
        whole, rest = divmod(jets.shape[-1], self.chunk)
        chunks = np.zeros((whole + bool(rest), *jets.shape[:-1], self.chunk))
        for index, chunk in enumerate(chunks):
            part = jets[..., index * self.chunk : (index + 1) * self.chunk]
            chunk[..., : part.shape[-1]] = part
        return list(chunks)

    def forward(self, parameters: Array, tangents: Sequence[Tangent], inputs: list[Array]) -> Array:
        outputs = np.concatenate([self._forward(parameters, chunk) for chunk in inputs], axis=-1)
        for tangent in tangents:
            outputs += np.concatenate([self._tangent(*tangent, chunk) for chunk in inputs], axis=-1)
        return outputs

    def gradients(self, parameters: Array, inputs: list[Array], cotangents: Array, out: Array) -> None:
        """Write one gradient into each column of `out`."""
        for index, chunks in enumerate(zip(inputs, self.split(cotangents), strict=True)):
            columns = out[:, index * self.chunk : (index + 1) * self.chunk]
            blocks = self._gradients(parameters, *chunks)
            np.concatenate([np.asarray(block)[:, : columns.shape[1]] for block in blocks], out=columns)


@functools.lru_cache(maxsize=64)
def kernels(perceptron: Perceptron, channels: Channels) -> Kernels:
    chunk = 256 if perceptron.size < 200 or perceptron.size > 10_000 else 512
    parameters = np.zeros(perceptron.size)
    inputs, cotangents = (np.zeros((units, len(channels), chunk)) for units in (perceptron.inputs, perceptron.outputs))
    signatures: list[tuple[Any, ...]] = [
        (perceptron.gradients, parameters, inputs, cotangents),
        (perceptron.tangent, parameters, parameters, inputs),
        (perceptron.forward, parameters, inputs),
    ]

    def build(signature: tuple[Any, ...]) -> Any:
        with jax.enable_x64(True):
            function = jax.jit(functools.partial(signature[0], jnp, channels))
            jax.block_until_ready(function(*signature[1:]))
            return function

    with ThreadPoolExecutor() as compilers:
        return Kernels(chunk, *compilers.map(build, signatures))
