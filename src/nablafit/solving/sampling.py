"""Where the collocation points go."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nablafit.arrays import Array, join, take
from nablafit.geometry.box import Box
from nablafit.networks.network import Networks, parameters_of, tangents_of
from nablafit.problem.schema import Sampling
from nablafit.residuals.scaling import Scaling
from nablafit.residuals.system import Block
from nablafit.solving.window import Window

_MOVED = 0.25


class Survey:
    """The networks' residuals on fresh points: the only ones that they are judged on, and candidates for training."""

    def __init__(self, window: Window, networks: Networks, scaling: Scaling, blocks: Sequence[Block]) -> None:
        self.window, self.scaling = window, scaling
        self.system = window.system(networks, blocks, scaling)
        self.residuals = self.system.residuals(self.system.parameters)
        self.norm = float(np.nan_to_num(np.linalg.norm(self.residuals), nan=np.inf, posinf=np.inf))

    def with_(self, networks: Networks, scaling: Scaling | None = None) -> "Survey":
        """Other networks or scales on the same points."""
        return Survey(self.window, networks, scaling or self.scaling, self.system.blocks)

    def losses(self) -> dict[str, float]:
        return self.system.losses(self.residuals)

    def residual_sizes(self) -> list[Array]:
        return [np.linalg.norm(rows, axis=0) for rows in self.system.by_block(self.residuals)]

    def gradient_sizes(self) -> list[Array]:
        return [
            np.sqrt(
                sum((found / self.scaling.size(value)) ** 2 * (sum(value.orders) == 1) for value, found in own.items())
            )
            for own in self.system.values(self.system.parameters)
        ]

    def distances(self, rival: Networks) -> list[Array]:
        """How far the fields lie from those of the same perceptrons with other tangent terms."""
        own = self.system.values(self.system.parameters)
        other = self.system.values(parameters_of(rival), tangents_of(rival))
        distances = []
        for mine, theirs in zip(own, other, strict=True):
            lowest = min(sum(value.orders) for value in mine)
            gaps = [(mine[v] - theirs[v]) / self.scaling.size(v) for v in mine if sum(v.orders) == lowest]
            distances.append(np.linalg.norm(gaps, axis=0))
        return distances


@dataclass(frozen=True)
class Sampler:
    kind: Sampling
    rng: np.random.Generator

    def first(self, window: Window, counts: Sequence[int]) -> list[Block]:
        """Points laid out with no knowledge of the solution."""
        # A grid stays a hair inside the faces, where an equation may be singular.
        patterns = {"uniform": partial(Box.grid, margin=1e-12), "random": partial(Box.random, rng=self.rng)}
        return window.draw(counts, self.rng, patterns.get(self.kind))

    def opening(self, window: Window, counts: Sequence[int]) -> list[Block]:
        """The points that training starts on."""
        return self.first(window, [-(-size // 4) for size in counts] if self.kind == "coarse-to-fine" else counts)

    def move(self, blocks: Sequence[Block], counts: Sequence[int], survey: Survey, rival: Networks) -> list[Block]:
        """Replace some of the points. Left in place, they would be fitted perfectly and the equation not at all."""
        if self.kind == "uniform":
            return list(blocks)
        if self.kind == "coarse-to-fine":
            finer = [min(size, int(np.ceil(1.2 * block.shape[1]))) for block, size in zip(blocks, counts, strict=True)]
            return self.first(survey.window, finer)
        kept = [Block(block.terms, take(block.points, slice(int(_MOVED * block.shape[1]), None))) for block in blocks]
        return self.extend(kept, counts, survey, rival)

    def extend(self, blocks: Sequence[Block], counts: Sequence[int], survey: Survey, rival: Networks) -> list[Block]:
        """Add points until there are `counts`. `rival` is a second solution, whose distance estimates the error."""
        if self.kind in ("uniform", "coarse-to-fine"):
            return self.first(survey.window, counts)
        missing = [max(0, size - block.shape[1]) for block, size in zip(blocks, counts, strict=True)]
        if self.kind == "random":
            added = self.first(survey.window, [max(1, size) for size in missing])
        else:
            measures: dict[str, Callable[[], list[Array]]] = {
                "residual": survey.residual_sizes,
                "gradient": survey.gradient_sizes,
                "error": partial(survey.distances, rival),
            }
            added = list(map(self._choose, survey.system.blocks, measures[self.kind](), missing))
        parts = zip(blocks, added, missing, strict=True)
        return [Block(old.terms, join(old.points, new.points)) if size else old for old, new, size in parts]

    def _choose(self, candidates: Block, sizes: Array, wanted: int) -> Block:
        """Draw in proportion to size/mean + 1, with evenly spread numbers in place of random ones."""
        sizes = np.nan_to_num(sizes, nan=0.0, posinf=0.0)
        density = sizes / (np.mean(sizes) or 1.0) + 1
        luck = (self.rng.random() + np.sqrt(2) * np.arange(len(sizes))) % 1
        chosen = np.sort(np.argsort(luck / density)[:wanted])
        return Block(candidates.terms, take(candidates.points, chosen))
