"""Where the work is done: in NumPy with the Jacobian in memory, or streamed through JAX's devices."""

from collections.abc import Sequence

import numpy as np

from nablafit.arrays import Array
from nablafit.networks import kernels
from nablafit.networks.kernels import Tangent
from nablafit.networks.perceptron import Perceptron
from nablafit.networks.taylor import Channels
from nablafit.optimize.hardware import has_devices
from nablafit.optimize.linear import AbstractSolver
from nablafit.residuals.strips import Strip, assembled

MATRIX_ENTRIES = 6e7
"""The largest Jacobian that the product chooses by itself: half a gigabyte. Up to twice that is held in memory."""
_DEVICE_ENTRIES = 1e5
"""A smaller Jacobian is not worth sending to a device."""
_GRAM_FUNCTIONS = 6000
"""With more functions than this, their Gram matrix no longer pays."""


def outputs(
    perceptron: Perceptron, channels: Channels, parameters: Array | None, tangents: Sequence[Tangent], inputs: Array
) -> Array:
    if perceptron.size * inputs.shape[-1] > _DEVICE_ENTRIES and has_devices():
        from nablafit.residuals import streaming

        return streaming.outputs(perceptron, channels, parameters, tangents, inputs)
    return kernels.outputs(perceptron, channels, parameters, tangents, inputs)


def is_held(functions: int, rows: int) -> bool:
    is_for_devices = functions * rows > _DEVICE_ENTRIES and functions <= _GRAM_FUNCTIONS and has_devices()
    return functions * rows <= 2 * MATRIX_ENTRIES and not is_for_devices


def streamed_solver(strips: Sequence[Strip], bases: Sequence[Array], terms: Sequence[Array]) -> AbstractSolver:
    """`terms` has the rows of each term."""
    from nablafit.optimize.streamed import GramSolver, SketchedSolver
    from nablafit.residuals.streaming import StreamedJacobian

    strips = [own.filled(sum(map(len, terms))) for own in strips]
    jacobian = StreamedJacobian(strips, bases)
    if jacobian.shape[0] <= _GRAM_FUNCTIONS:
        return GramSolver(jacobian)
    rows, factors = _sample(terms, int(MATRIX_ENTRIES / jacobian.shape[0]))
    return SketchedSolver(jacobian, assembled((own.sampled(rows, factors) for own in strips), bases, len(rows)))


def _sample(terms: Sequence[Array], size: int) -> tuple[Array, Array]:
    """About so many rows, from each term by the root of its length, and factors that let them stand for all."""
    lengths = np.array([len(own) for own in terms])
    sizes = np.clip(size * np.sqrt(lengths) / np.sqrt(lengths).sum(), 1, lengths).astype(int)
    chosen = [rows[np.arange(own) * len(rows) // own] for rows, own in zip(terms, sizes, strict=True)]
    return np.concatenate(chosen), np.repeat(np.sqrt(lengths / sizes), sizes)
