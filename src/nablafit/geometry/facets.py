"""Solids that are bounded by flat pieces: polygons, and closed meshes of triangles."""

import functools
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, Points
from nablafit.geometry.sequences import crowded, even_fractions
from nablafit.geometry.solids import AbstractPrimitive

_TILT = np.linalg.qr(np.array([[1, 0.013, 0.0057], [-0.0093, 1, 0.0171], [0.0031, -0.0119, 1]]))[0]
"""A slight turn, so that no ray runs along an edge of a mesh that is drawn along the axes."""


@dataclass(frozen=True, eq=False)
class _Facets(AbstractPrimitive):
    facets: Array
    """As (facet, corner, axis)."""

    @functools.cached_property
    def bounds(self) -> dict[str, tuple[float, float]]:
        ends = zip(self.facets.min(axis=(0, 1)).tolist(), self.facets.max(axis=(0, 1)).tolist(), strict=True)
        return dict(zip(self.axes, ends, strict=True))

    def _picked(self, sizes: Array, fractions: Array) -> tuple[Array, Array]:
        """A facet for each fraction, and what is left of the fraction. Small facets get more than their share."""
        ends = np.cumsum(np.append(0, sizes**0.8)) / np.sum(sizes**0.8)
        chosen = np.searchsorted(ends[1:-1], fractions, side="right")
        return chosen, (fractions - ends[chosen]) / np.diff(ends)[chosen]


class Polygon(_Facets):
    @classmethod
    def through(cls, axes: tuple[str, ...], corners: Array) -> "Polygon":
        edges = np.stack([corners, np.roll(corners, -1, axis=0)], axis=1)
        return cls(axes, edges[np.any(edges[:, 0] != edges[:, 1], axis=1)])

    def inside(self, points: Points) -> Array:
        x, y = (points[axis] for axis in self.axes)
        found = np.zeros(len(x), bool)
        for (a, b), (c, d) in self.facets.tolist():
            if b != d:
                found ^= ((b > y) != (d > y)) & (x < a + (y - b) * (c - a) / (d - b))
        return found

    def surface(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        along = self.facets[:, 1] - self.facets[:, 0]
        lengths = np.linalg.norm(along, axis=1)
        edges, shares = self._picked(lengths, even_fractions(1, size, rng)[0])
        points = self.facets[edges, 0] + crowded(shares, 0.8)[:, None] * along[edges]
        return points, (along[:, ::-1] * [1, -1] / lengths[:, None])[edges]


class Mesh(_Facets):
    @classmethod
    def box(cls, axes: tuple[str, ...], low: Array, high: Array) -> "Mesh":
        half = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 1]])
        face = np.array([half, [0, 1, 1] - half])
        unit = np.concatenate(
            [np.roll(face + np.array([side, 0, 0]), turn, axis=2) for side in (0, 1) for turn in range(3)]
        )
        return cls(axes, low + (high - low) * unit)

    @functools.cached_property
    def _columns(self) -> tuple[Array, Array, Array, Array]:
        """The tilted triangles, the lines of a grid under them, and the triangles over its cells, with their ends."""
        tilted = self.facets @ _TILT
        size = int(np.clip(np.sqrt(len(tilted)), 4, 200))
        lines = np.linspace(tilted[..., :2].min(axis=(0, 1)), tilted[..., :2].max(axis=(0, 1)), size + 1)[1:-1].T
        first, last = (_cells(lines, ends(tilted, axis=1)) for ends in (np.min, np.max))
        widths = last - first + 1
        owners, ranks = _expanded(widths[0] * widths[1])
        cells = (first[0][owners] + ranks // widths[1][owners]) * size + first[1][owners] + ranks % widths[1][owners]
        order = np.argsort(cells, kind="stable")
        return tilted, lines, owners[order], np.searchsorted(cells[order], np.arange(size * size + 1))

    @np.errstate(all="ignore")
    def inside(self, points: Points) -> Array:
        """By the parity of the triangles that lie above each point."""
        tilted, lines, members, ends = self._columns
        everywhere, found = self._matrix(points) @ _TILT, [np.zeros(0, bool)]
        for start in range(0, len(everywhere), 16_384):
            at = everywhere[start : start + 16_384]
            cells = np.ravel_multi_index(tuple(_cells(lines, at)), (lines.shape[1] + 1,) * 2)
            owners, ranks = _expanded(np.diff(ends)[cells])
            corners = tilted[members[ends[cells][owners] + ranks]] - at[owners, None]
            ahead, behind = np.roll(corners, 1, axis=1), np.roll(corners, -1, axis=1)
            shares = ahead[..., 0] * behind[..., 1] - ahead[..., 1] * behind[..., 0]
            shares /= shares.sum(axis=1, keepdims=True)
            is_hit = (shares >= 0).all(axis=1) & (np.sum(shares * corners[..., 2], axis=1) > 0)
            found.append(np.bincount(owners[is_hit], minlength=len(at)) % 2 == 1)
        return np.concatenate(found)

    @functools.cached_property
    def _normals(self) -> Array:
        return np.cross(self.facets[:, 1] - self.facets[:, 0], self.facets[:, 2] - self.facets[:, 0])

    def surface(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        areas, (which, across, along) = np.linalg.norm(self._normals, axis=1), even_fractions(3, size, rng)
        chosen, reach = self._picked(areas, which)[0], np.sqrt(across)
        shares = np.column_stack([1 - reach, reach * (1 - along), reach * along]) ** 1.3
        points = np.einsum("pc,pca->pa", shares / shares.sum(axis=1, keepdims=True), self.facets[chosen])
        return points, self._normals[chosen] / areas[chosen, None]


def _cells(lines: Array, at: Array) -> Array:
    return np.array([np.searchsorted(own, at[:, axis]) for axis, own in enumerate(lines)])


def _expanded(counts: Array) -> tuple[Array, Array]:
    """Each index as often as its count, and the number of each repeat."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
