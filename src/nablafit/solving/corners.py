"""Corners at which the solution of a plane problem is singular.

They show as residual that gathers there. Their polar coordinates then become inputs of the networks, points are graded
toward them, and residuals are weighted by the distance, since the terms themselves grow without bound.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, Points, count
from nablafit.geometry.box import Box
from nablafit.geometry.facets import Polygon
from nablafit.networks.features import Feature
from nablafit.notation.breaks import breakpoints
from nablafit.problem.terms import Term
from nablafit.residuals.system import Block

_REACH = 0.1
"""The radius of a corner's surroundings, as a share of the domain's width."""
_DEEPEST = 1e-3
"""Points come as close as this share of that radius."""
_MOST = 8
_SHARE = 0.08
_ANGLES = np.linspace(-np.pi, np.pi, 14_400, endpoint=False) + 1e-4


@dataclass(frozen=True)
class Corner:
    axes: tuple[str, ...]
    at: tuple[float, ...]
    turn: float
    """The direction that halves its opening."""
    opening: float
    behind: float
    """How far back the outside of the domain reaches for certain."""
    radius: float

    def features(self) -> Iterator[Feature]:
        is_flat, is_sharp = abs(self.opening - np.pi) < 0.01, self.opening < np.pi - 0.01
        power = 0.5 if is_flat else np.pi / self.opening
        for kind in ("angle", "depth", *(["cone"] if is_sharp else ["wedge-cos", "wedge-sin"])):
            yield Feature(kind, self.axes, self.at, (self.behind,) * 2, self.turn, power)

    def nearness(self, points: Points) -> Array:
        """The distance in radii."""
        return np.hypot(*(points[axis] - at for axis, at in zip(self.axes, self.at, strict=True))) / self.radius

    def graded(self, size: int, axes: Sequence[str], rng: np.random.Generator) -> Points:
        """Points that are spread evenly in the logarithm of the distance: in the plane, or along one of its axes."""
        distances = self.radius * _DEEPEST ** rng.random(size)
        angles = self.turn + self.opening * rng.uniform(-0.5, 0.5, size)
        steps = (np.cos(angles), np.sin(angles)) if set(self.axes) <= set(axes) else (rng.choice([-1, 1], size),) * 2
        return {
            axis: at + distances * by for axis, at, by in zip(self.axes, self.at, steps, strict=True) if axis in axes
        }


def singular_corners(
    domain: Box, terms: Sequence[Term], blocks: Sequence[Block], squares: Sequence[Array], known: Sequence[Corner]
) -> list[Corner]:
    """Those that are not `known` yet, and around which a good share of the `squares` of the residual lies."""
    shares = dict.fromkeys(_candidates(domain, terms), 0.0)
    # The faces have more of their points near corners, so a larger share of theirs means as little.
    for is_equation, discount in ((True, 1), (False, 2)):
        own = [
            (block.points, at)
            for block, at in zip(blocks, squares, strict=True)
            if block.terms[0].is_equation == is_equation
        ]
        total = max(sum(at.sum() for _, at in own), 0.1 * sum(at.sum() for at in squares)) * discount
        for corner in shares:
            near = (at[corner.nearness(points) < 0.5].sum() for points, at in own if set(corner.axes) <= points.keys())
            shares[corner] = max(shares[corner], sum(near) / total)
    # A value that is fixed at a corner would hold nothing down once the networks could change it there alone.
    pins = [tuple(at for _, at in term.place.pinned) for term in terms if not term.place.free]
    least = {own: _SHARE * (1 + bool(known) + 3 * (own.at in pins)) for own in shares}
    found = [
        own for own in sorted(shares, key=lambda own: -shares[own]) if shares[own] > least[own] and own not in known
    ]
    return found[: _MOST - len(known)]


def _candidates(domain: Box, terms: Sequence[Term]) -> Iterator[Corner]:
    """The corners of the outline, and the places along it where a condition changes."""
    axes = domain.shape.axes if domain.shape else domain.axes
    if len(axes) != 2 or "t" in axes:
        return
    places = [*itertools.product(*(domain.ranges[axis] for axis in axes))]
    for polygon in domain.shape.primitives if domain.shape else ():
        places += map(tuple, polygon.facets[:, 0].tolist()) if isinstance(polygon, Polygon) else ()
    for term in terms:
        for (pinned, end), along in itertools.product(term.place.pinned, term.place.free):
            bends = (
                at for own in (term.residual, term.place.test) if own is not None for at in breakpoints(own, along)
            )
            places += [
                (end, at) if axes == (pinned, along) else (at, end) for at in bends if {pinned, along} == set(axes)
            ]
    width = min(map(domain.length, axes))
    for at in list(dict.fromkeys(places))[:200]:
        if not any(axis in domain.periodic for axis in axes) and (corner := _corner(domain, axes, at, width)):
            yield corner


def _corner(domain: Box, axes: tuple[str, ...], at: tuple[float, ...], width: float) -> Corner | None:
    def is_inside(distances: Array | float, angles: Array | float) -> Array:
        steps = np.broadcast_arrays(distances * np.cos(angles), distances * np.sin(angles))
        return domain.contains({axis: own + by for axis, own, by in zip(axes, at, steps, strict=True)}, strictly=True)

    flags = is_inside(1e-5 * width, _ANGLES)
    if not 0.01 < flags.mean() < 0.999:
        return None
    turn = float(np.angle(np.sum(np.exp(1j * _ANGLES[flags]))))
    distances = width * np.linspace(0.002, 2, 1000)
    behind = min([*distances[is_inside(distances, turn + np.pi)], 2 * width]) / 2
    return Corner(axes, at, turn, float(2 * np.pi * flags.mean()), float(behind), _REACH * width)


def grade(points: Points, box: Box, corners: Sequence[Corner], rng: np.random.Generator) -> None:
    """Move a quarter of the points toward the corners."""
    for index, corner in enumerate(corners):
        rows = np.arange(1 + 4 * index, count(points), 4 * len(corners))
        near = corner.graded(len(rows), box.axes, rng)
        if near and len(rows):
            is_inside = box.contains(near, strictly=True)
            for axis, column in near.items():
                points[axis][rows[is_inside]] = column[is_inside]
