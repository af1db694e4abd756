"""Where a term holds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Points, count, take
from nablafit.geometry.box import Box
from nablafit.geometry.solids import AbstractPrimitive
from nablafit.notation.formula import evaluate
from nablafit.notation.symbols import Expr, normal

Pattern = Callable[[Box, int], Points]
"""Lays out a number of points in a box."""

_PROBES = 4096
_HAIR = 1e-7


@dataclass(frozen=True)
class Place:
    """A part of the domain: some axes are pinned to values, others are free, and a test may narrow it.

    It lies in all of its `regions`. With a `surface`, it is where that parts the first region from the second, or the
    domain from the outside; its points then carry the normal, which points away from the first.
    """

    free: tuple[str, ...]
    pinned: tuple[tuple[str, float], ...] = ()
    test: Expr | None = None
    regions: tuple[str, ...] = ()
    surface: AbstractPrimitive | None = None

    @property
    def dimension(self) -> int:
        return len(self.free) - (self.surface is not None)

    def passing(self, points: Points) -> Points:
        return points if self.test is None else take(points, evaluate(self.test, points).astype(bool))

    def lay(self, box: Box, size: int, rng: np.random.Generator, pattern: Pattern) -> Points:
        """Those of so many points that turn out to lie here, with the pinned axes."""
        own = box.part(self.regions[0] if self.regions else None)
        plain = Box(own.ranges, own.periodic) if self.surface else own
        points = pattern(plain.only(self.free), size)
        points |= {axis: np.full(count(points), at) for axis, at in self.pinned}
        if self.surface:
            return self.passing(self._on_surface(box, own, points, rng))
        if self.pinned:
            for part in [box.part(name) for name in self.regions] or [box] * bool(box.shape):
                points = take(points, part.contains(points))
        return self.passing(points)

    def _on_surface(self, box: Box, inner: Box, points: Points, rng: np.random.Generator) -> Points:
        assert self.surface
        axes, (at, normals) = self.surface.axes, self.surface.surface(count(points), rng)
        points, hair = take(points, slice(len(at))), _HAIR * self.surface.extent * normals
        behind, ahead = (points | dict(zip(axes, (at + side * hair).T, strict=True)) for side in (-1, 1))
        outer = box.part(self.regions[1]) if len(self.regions) > 1 else box
        is_out, is_in = (
            inner.contains(one, strictly=True) & (outer.contains(other, strictly=True) == (outer is not box))
            for one, other in ((behind, ahead), (ahead, behind))
        )
        points |= {normal(axis).name: np.zeros(len(at)) for axis in self.free}
        for axis, column, rise in zip(axes, at.T, normals.T, strict=True):
            points |= {axis: column, normal(axis).name: np.where(is_out, rise, -rise)}
        return take(points, is_out | is_in)

    def share(self, box: Box) -> float:
        """How many of the points that are laid turn out to lie here."""
        if self.test is None and self.surface is None and not (self.pinned and (self.regions or box.shape)):
            return 1.0
        return count(self.probe(box)) / (_PROBES if self.free else 1)

    def probe(self, domain: Box, size: int = _PROBES) -> Points:
        """Fixed points that cover the place, for checks and for first estimates."""
        rng, is_whole = np.random.default_rng(0), self.test is None and self.surface is None and not self.pinned
        return take(
            self.lay(domain, size if is_whole else _PROBES, rng, lambda box, n: box.spread(n, rng)), slice(size)
        )
