"""A perceptron over any number of points, in chunks that stay in the processor's cache.

This is NumPy alone. On networks of the usual size it is as fast as XLA, and there is nothing to import or compile.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nablafit.arrays import Array
from nablafit.networks.perceptron import Perceptron
from nablafit.networks.taylor import Channels
from nablafit.optimize.threads import CORES, shared_out

_ENTRIES = 14_000
"""Units times points in one chunk."""
_WORK_PER_THREAD, _MOST_THREADS = 2e6, 4


class Tangent(NamedTuple):
    """The perceptron's derivative with respect to its parameters, at `base` and along `direction`.

    This is linear in `direction`, so training it is a linear problem, which one Gauss-Newton step solves.
    """

    base: Array
    direction: Array


def _in_chunks(perceptron: Perceptron, points: int, work: Callable[[slice], object]) -> None:
    threads = int(np.clip(points * perceptron.size / _WORK_PER_THREAD, 1, min(CORES, _MOST_THREADS)))
    # Threads take turns at the interpreter between NumPy's calls, so they need longer calls.
    pieces = -(-points // max(128, _ENTRIES * threads // max(perceptron.hidden)))
    parts = [slice(points * index // pieces, points * (index + 1) // pieces) for index in range(pieces)]
    shared_out(lambda own: [*map(work, own)], [parts[first::threads] for first in range(threads)])


def outputs(
    perceptron: Perceptron, channels: Channels, parameters: Array | None, tangents: Sequence[Tangent], inputs: Array
) -> Array:
    """The jets of the perceptron plus its tangent terms, or without `parameters` those of the terms alone."""
    found = np.zeros((perceptron.outputs, *inputs.shape[1:]))

    def work(part: slice) -> None:
        if parameters is not None:
            found[..., part] = perceptron.forward(np, channels, parameters, inputs[..., part])
        for tangent in tangents:
            found[..., part] += perceptron.tangent(np, channels, *tangent, inputs[..., part])

    _in_chunks(perceptron, inputs.shape[-1], work)
    return found


def gradients(
    perceptron: Perceptron, channels: Channels, parameters: Array, inputs: Array, cotangents: Array, out: Array
) -> Array:
    """Write into each column of `out` the gradient of that point's sum(cotangents * outputs)."""

    def work(part: slice) -> None:
        blocks = perceptron.gradients(np, channels, parameters, inputs[..., part], cotangents[..., part])
        np.concatenate(blocks, out=out[:, part])

    _in_chunks(perceptron, inputs.shape[-1], work)
    return out
