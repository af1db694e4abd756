"""What the rows of a Jacobian are made from, and the matrix itself."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.networks import kernels
from nablafit.networks.perceptron import Perceptron
from nablafit.networks.taylor import Channels


@dataclass(frozen=True)
class Part:
    """A network, as far as compiling depends on it."""

    perceptron: Perceptron
    channels: Channels
    start: int
    """Where its parameters lie in the joint vector."""

    def of(self, vector: AnyArray) -> AnyArray:
        return vector[self.start : self.start + self.perceptron.size]


@dataclass(frozen=True)
class Strip:
    """One network at one place for each of some rows. A row gains the gradient of sum(cotangents * outputs) there."""

    part: Part
    rows: Array
    inputs: Array
    cotangents: Array

    def filled(self, size: int) -> "Strip":
        """For all of so many rows, with zeros in those that it lacks."""
        if len(self.rows) == size:
            return self
        inputs, cotangents = (np.zeros((*own.shape[:-1], size)) for own in (self.inputs, self.cotangents))
        inputs[..., self.rows], cotangents[..., self.rows] = self.inputs, self.cotangents
        return Strip(self.part, np.arange(size), inputs, cotangents)

    def sampled(self, rows: Array, factors: Array) -> "Strip":
        """Some rows of a filled strip, scaled and numbered afresh."""
        return Strip(self.part, np.arange(len(rows)), self.inputs[..., rows], self.cotangents[..., rows] * factors)


def assembled(strips: Iterable[Strip], bases: Sequence[Array], size: int) -> Array:
    """The Jacobian with so many rows, for the tangent functions at each base, as (function, row)."""
    matrix, written = np.zeros((len(bases), len(bases[0]), size)), set[Part]()
    for strip in strips:
        part, is_first = strip.part, strip.part not in written and len(strip.rows) == size
        written.add(part)
        for base, out in zip(bases, map(part.of, matrix), strict=True):
            block = out if is_first else np.empty((len(out), len(strip.rows)))
            kernels.gradients(part.perceptron, part.channels, part.of(base), strip.inputs, strip.cotangents, block)
            for start, stop, first in () if is_first else _runs(strip.rows):
                out[:, first : first + stop - start] += block[:, start:stop]
    return matrix.reshape(-1, size)


def _runs(rows: Array) -> Iterator[tuple[int, int, int]]:
    """Each stretch of consecutive rows: where it starts and stops in the list, and its first row."""
    ends = [0, *(np.flatnonzero(np.diff(rows) > 1) + 1).tolist(), len(rows)]
    return ((start, stop, int(rows[start])) for start, stop in itertools.pairwise(ends) if stop > start)
