"""A GRU or LSTM with its encoders.

The network adds an increment to a state vector, from its last hidden layer and, by a linear path, from the state and
the inputs themselves. The linear path takes the linear part of a system exactly, and keeps long runs stable.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.recurrent.machine import AbstractMachine

_ENCODED_SAMPLES = 20


@dataclass(frozen=True, eq=False)
class Neural(AbstractMachine):
    cell: str
    hidden: int
    depth: int
    encoder: int
    increments: Array
    """The typical change of each component of the scaled state vector in one step.

    The vector starts with the physical state. Without equations, further components have no names.
    """
    state_units: Array
    input_units: Array
    output_units: Array
    """Each is a row of means and a row of scales."""

    @property
    def encoded(self) -> int:
        """How many samples of a warm-up the sequence encoder reads."""
        return min(self.warmup, _ENCODED_SAMPLES)

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """The matrices in the parameter vector. The last column of each is a bias."""
        holds = self.degrees.tolist()
        size, gates = len(self.increments), {"gru": 3, "lstm": 4}[self.cell]
        given = size + len(holds) * (1 + max(holds, default=0))
        shapes = {
            "readout": (size, given + self.hidden),
            **{
                f"layer {n}": (gates * self.hidden, (self.hidden if n else given) + self.hidden)
                for n in range(self.depth)
            },
            "state in": (self.encoder, size),
            "state out": (self.depth * self.hidden * (gates - 2), self.encoder),
            "sequence": (size, self.encoded * (len(self.outputs) + len(holds))),
            "sequence in": (self.encoder, size),
            "sequence out": (size, self.encoder),
        }
        return {name: (rows, columns + 1) for name, (rows, columns) in shapes.items()}

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def matrices(self, parameters: AnyArray) -> dict[str, AnyArray]:
        """Views of the parameters."""
        matrices, end = {}, 0
        for name, shape in self.shapes.items():
            matrices[name] = parameters[end : (end := end + math.prod(shape))].reshape(shape)
        return matrices

    def initial(self, rng: np.random.Generator) -> Array:
        """Random hidden layers that nothing listens to yet."""
        parameters = np.zeros(self.size)
        for name, matrix in self.matrices(parameters).items():
            if name.startswith("layer") or name.endswith(" in"):
                matrix[:] = 0.7 * rng.normal(size=matrix.shape) / np.sqrt(matrix.shape[1])
        return parameters

    def scaled_drive(self, drive: AnyArray) -> AnyArray:
        mean, scale = self.input_units
        return ((drive - mean * np.eye(drive.shape[-2], 1)) / scale).reshape(
            *drive.shape[:-2], math.prod(drive.shape[-2:])
        )

    def scaled_samples(self, samples: AnyArray) -> AnyArray:
        """The last axis has the inputs and then the outputs."""
        mean, scale = np.append(self.input_units, self.output_units, axis=1)
        return (samples - mean) / scale

    def scaled_warmup(self, inputs: Array, measured: Array) -> Array:
        """What the sequence encoder reads, from arrays of (record, sample, component). Gaps are interpolated."""
        scaled = self.scaled_samples(np.append(inputs[:, : self.encoded], measured[:, : self.encoded], axis=2))
        for record, column in zip(*np.nonzero(np.isnan(scaled).any(axis=1)), strict=True):
            values = scaled[record, :, column]
            known = np.flatnonzero(np.isfinite(values))
            values[:] = np.interp(np.arange(len(values)), known, values[known]) if len(known) else 0
        return scaled.reshape(len(scaled), -1)

    def encode_sequence(self, parameters: AnyArray, warmup: AnyArray) -> AnyArray:
        """The state vector at the first sample of a scaled warm-up."""
        matrices = self.matrices(parameters)
        linear = _affine(matrices["sequence"], warmup)
        return linear + _affine(matrices["sequence out"], jnp.tanh(_affine(matrices["sequence in"], linear)))

    def encode_state(self, parameters: AnyArray, vector: AnyArray) -> AnyArray:
        """The memory for a state vector. The sequence encoder leads here too, so the two cannot disagree on it."""
        matrices = self.matrices(parameters)
        return jnp.append(vector, _affine(matrices["state out"], jnp.tanh(_affine(matrices["state in"], vector))))

    def remember(self, parameters: AnyArray, state: AnyArray) -> AnyArray:
        if not self.dynamics.formulas:
            # Without equations, a state stands for a system that has rested there.
            inputs = jnp.broadcast_to(-self.input_units[0] / self.input_units[1], len(self.dynamics.inputs))
            sample = jnp.append(inputs, (state - self.output_units[0]) / self.output_units[1])
            return self.recall(parameters, jnp.tile(sample, self.encoded))
        return self.encode_state(parameters, (state - self.state_units[0]) / self.state_units[1])

    def state(self, memory: AnyArray) -> AnyArray:
        return self.state_units[0] + self.state_units[1] * memory[: self.state_units.shape[1]]

    def step(self, parameters: AnyArray, memory: AnyArray, drive: AnyArray) -> AnyArray:
        matrices, size = self.matrices(parameters), len(self.increments)
        given = signal = jnp.append(memory[:size], self.scaled_drive(drive))
        kept = []
        for index, old in enumerate(memory[size:].reshape(self.depth, -1)):
            kept.append((_gru if self.cell == "gru" else _lstm)(matrices[f"layer {index}"], signal, old))
            signal = kept[-1][: self.hidden]
        increment = self.increments * _affine(matrices["readout"], jnp.append(given, signal))
        return jnp.concatenate([memory[:size] + increment, *kept])

    def recall(self, parameters: AnyArray, warmup: AnyArray) -> AnyArray:
        """The memory at the first sample of a scaled warm-up."""
        return self.encode_state(parameters, self.encode_sequence(parameters, warmup))

    @functools.cached_property
    def _warm(self) -> Any:
        return jax.jit(jax.vmap(self.recall, (None, 0)))

    def warm(self, parameters: Array, drive: Array, measured: Array) -> Array:
        return np.asarray(self._warm(parameters, self.scaled_warmup(drive[:, :, 0], measured)))


def _affine(matrix: AnyArray, vector: AnyArray) -> AnyArray:
    return jnp.sum(matrix * jnp.append(vector, 1.0), axis=1)


def _gate(signal: AnyArray) -> AnyArray:
    return 0.5 + 0.5 * jnp.tanh(0.5 * signal)


def _gru(matrix: AnyArray, signal: AnyArray, hidden: AnyArray) -> AnyArray:
    size = len(hidden)
    update, reset = _gate(_affine(matrix[: 2 * size], jnp.append(signal, hidden))).reshape(2, size)
    candidate = jnp.tanh(_affine(matrix[2 * size :], jnp.append(signal, reset * hidden)))
    return hidden + update * (candidate - hidden)


def _lstm(matrix: AnyArray, signal: AnyArray, memory: AnyArray) -> AnyArray:
    hidden, cell = memory.reshape(2, -1)
    let_in, keep, let_out, candidate = _affine(matrix, jnp.append(signal, hidden)).reshape(4, -1)
    cell = _gate(keep) * cell + _gate(let_in) * jnp.tanh(candidate)
    return jnp.append(_gate(let_out) * jnp.tanh(cell), cell)
