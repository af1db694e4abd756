"""Unknown numbers and functions, from a flat vector of unconstrained parameters."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.problem.problem import Problem
from nablafit.problem.schema import Estimate

_CENTRES = (16, 36, 64)
"""How many bumps a function of one, two, or more arguments gets."""


@dataclass(frozen=True, eq=False)
class Bumps:
    """A function as its guess plus Gaussian bumps, so that far from the data it returns to the guess."""

    centres: Array
    widths: Array

    @classmethod
    def covering(cls, samples: Array) -> "Bumps":
        """Bumps over samples of the arguments, given as (sample, argument), each as far as it can be from the rest."""
        spans = np.where(np.ptp(samples, axis=0) > 0, np.ptp(samples, axis=0), 1.0)
        scaled, chosen = samples / spans, [int(np.argmax(samples[:, 0]))]
        distances = np.full(len(samples), np.inf)
        for _ in range(_CENTRES[min(samples.shape[1], len(_CENTRES)) - 1] - 1):
            distances = np.minimum(distances, np.linalg.norm(scaled - scaled[chosen[-1]], axis=1))
            chosen.append(int(np.argmax(distances)))
        return cls(samples[chosen], spans * max(2.5 * distances.max(), 0.05))

    def norm(self) -> Array:
        """The matrix that takes the heights to a vector as long as the function is rough, in the kernel's own norm."""
        kernel = np.exp(-0.5 * np.sum(((self.centres[:, None] - self.centres) / self.widths) ** 2, axis=-1))
        return np.linalg.cholesky(kernel + 1e-6 * np.eye(len(kernel))).T

    def __call__(self, xp: ModuleType, guess: float, heights: AnyArray, *arguments: AnyArray) -> AnyArray:
        parts = zip(arguments, self.centres.T, self.widths, strict=True)
        distance = sum(((xp.asarray(argument)[..., None] - at) / width) ** 2 for argument, at, width in parts)
        return guess + xp.sum(xp.exp(-0.5 * distance) * heights, axis=-1)


@dataclass(frozen=True, eq=False)
class Unknowns:
    """The parameters are one for each number, then the heights of each function's bumps. All zeros is the guess."""

    numbers: Mapping[str, Estimate]
    guesses: Mapping[str, float]
    """For the functions."""
    bumps: Mapping[str, Bumps]
    """A function that is absent from this stays at its guess."""

    @classmethod
    def of(cls, problem: Problem, bumps: Mapping[str, Bumps] | None = None) -> "Unknowns":
        declared = list(zip(problem.names.unknowns.items(), problem.spec.unknowns.values(), strict=True))
        numbers = {name: known for (name, arguments), known in declared if not arguments}
        return cls(numbers, {name: known.guess or 0.0 for (name, args), known in declared if args}, bumps or {})

    @property
    def spans(self) -> dict[str, slice]:
        spans, end = {}, len(self.numbers)
        for name, bumps in self.bumps.items():
            spans[name] = slice(end, end := end + len(bumps.centres))
        return spans

    @property
    def size(self) -> int:
        return len(self.numbers) + sum(len(bumps.centres) for bumps in self.bumps.values())

    @property
    def is_bounded(self) -> Array:
        flags = [known.is_bounded for known in self.numbers.values()]
        return np.append(flags, np.zeros(self.size - len(flags)))

    def values(self, xp: ModuleType, parameters: AnyArray) -> dict[str, Any]:
        """Numbers and callables by name, as a formula takes them."""
        found = {name: known.bounded(xp.exp, parameters[i]) for i, (name, known) in enumerate(self.numbers.items())}
        found |= {name: lambda *_, guess=guess: guess for name, guess in self.guesses.items()}
        for name, span in self.spans.items():
            found[name] = functools.partial(self.bumps[name], xp, self.guesses[name], parameters[span])
        return found
