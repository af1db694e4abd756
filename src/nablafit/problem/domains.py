"""The domain, its shapes and its regions, from what was written."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy

from nablafit.arrays import Array, count, take
from nablafit.errors import ProblemError, located, nearest, shorten
from nablafit.geometry.box import Box
from nablafit.geometry.facets import Mesh, Polygon
from nablafit.geometry.solids import AbstractSolid, Ball, Level, combined
from nablafit.notation.functions import AtMost, Below, Both, Either, Inside
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, axes_in, field_values, symbol, unknowns_in
from nablafit.notation.syntax import parse
from nablafit.problem.schema import Shape, Spec

REST = "the rest"
_PROBES = 20_000
Solids = Mapping[str, AbstractSolid]


def axes_of(spec: Spec) -> list[str]:
    """The keys of the domain, of which one may list several axes."""
    return [axis.strip() for key in spec.domain for axis in key.split(",")]


def read_shapes(spec: Spec, reader: Reader, meshes: Mapping[str, Array]) -> dict[str, AbstractSolid]:
    """They lie along the axes that the domain gives a shape, or else along the space axes."""
    keys = [key for key, value in spec.domain.items() if isinstance(value, str)]
    if len(keys) > 1:
        raise ProblemError(f"domain: both `{keys[0]}` and `{keys[1]}` take a shape. Give one of them two ends.")
    axes = tuple(axis.strip() for axis in keys[0].split(",")) if keys else reader.names.space
    solids = {}
    for name, shape in spec.shapes.items():
        with located(f"shapes.{name}"):
            if name in ("boundary", *spec.regions) and spec.regions.get(name, "").strip() != name:
                raise ProblemError("this name is taken. Choose another.")
            solids[name] = _primitive(shape, axes, reader, meshes.get(name))
    return solids


def _primitive(shape: Shape, axes: tuple[str, ...], reader: Reader, triangles: Array | None) -> AbstractSolid:
    if triangles is not None:
        _check_dimension(axes, 3)
        return Mesh(axes, triangles)
    rows = shape.box or shape.polygon or (shape.ball or (),)
    for row in rows:
        _check_dimension(axes, len(row))
    points = np.array([[reader.number(text) for text in row] for row in rows])
    if shape.ball or (shape.box and len(axes) == 1):
        radius = reader.number(shape.radius or 0) if shape.ball else float(points[1, 0] - points[0, 0]) / 2
        if radius <= 0:
            raise ProblemError("it is empty. Give it a size above zero.")
        return Ball(axes, points.mean(axis=0), radius)
    if not np.ptp(points, axis=0).all():
        raise ProblemError("it is flat. Give it a size along each axis.")
    if shape.polygon:
        return Polygon.through(axes, points)
    if len(axes) > 3:
        raise ProblemError("a box has at most 3 axes here. Give the axes their ends under [domain].")
    (low, high), corners = np.sort(points, axis=0), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    return Mesh.box(axes, low, high) if len(axes) == 3 else Polygon.through(axes, low + corners * (high - low))


def _check_dimension(axes: tuple[str, ...], size: int) -> None:
    if size != len(axes):
        raise ProblemError(
            f"it has {size} coordinate(s), and the space has {', '.join(axes) or 'none'}. Make them agree."
        )


def _solid(node: Any, solids: Solids) -> AbstractSolid:
    if node.data == "name":
        if (name := str(node.children[0])) not in solids:
            raise ProblemError(
                f"`{shorten(name, 40)}` is not a shape. {nearest(name, solids, 'Add it under [shapes].')}"
            )
        return solids[name]
    if len(node.children) > 200:
        raise ProblemError("this joins too many shapes. Use at most 100.")
    first, *rest = node.children
    steps = zip(rest[::2], rest[1::2], strict=True) if node.data == "shape" else (("&", own) for own in rest)
    return functools.reduce(
        lambda one, step: combined(str(step[0]), one, _solid(step[1], solids)), steps, _solid(first, solids)
    )


def first_reach(spec: Spec, reader: Reader) -> float | None:
    """Where to cut off infinite ranges for a start; None if there are none."""
    ends = {}
    for key, given in spec.domain.items():
        with located(f"domain.{key}"):
            ends[key] = [] if isinstance(given, str) else [abs(reader.limit(end)) for end in given]
    open_ends = [end for key, own in ends.items() if np.inf in own for end in own]
    if open_ends and any(np.inf in ends.get(axis, ()) for axis in spec.periodic):
        raise ProblemError("periodic: an infinite axis cannot wrap around. Give it two ends.")
    return 4 * (max((end for end in open_ends if end < np.inf), default=0) or 1.0) if open_ends else None


def read_domain(spec: Spec, reader: Reader, solids: Solids) -> Box:
    ranges, shape = dict[str, tuple[float, float]](), None
    for key, given in spec.domain.items():
        with located(f"domain.{key}"):
            if isinstance(given, str):
                shape = _solid(parse(given, "shape"), solids)
                ranges |= shape.bounds
                continue
            if "," in key:
                raise ProblemError("several axes take a shape, not two ends. Give each axis a line of its own.")
            low, high = ranges[key] = reader.limit(given[0]), reader.limit(given[1])
            if low >= high:
                raise ProblemError(f"the range runs from {low:g} to {high:g}. Put the smaller end first.")
            if not 1e-150 < high - low < 1e150:
                raise ProblemError("the range must be between 1e-150 and 1e150 long. Change the units, or write inf.")
    # A driven system runs for any time; its terms are checked on this stand-in.
    domain = Box(ranges or {"t": (0.0, 1.0)}, spec.periodic, shape)
    if shape and not count(_probe(domain)):
        raise ProblemError("domain: the shape is empty. Check its parts and the order of `-`.")
    return replace(domain, parts=_regions(spec, reader, domain, solids))


def _probe(box: Box) -> dict[str, Array]:
    if any(low >= high for low, high in box.ranges.values()):
        return {axis: np.empty(0) for axis in box.axes}
    points = Box(box.ranges).spread(_PROBES, np.random.default_rng(0))
    return take(points, box.contains(points, strictly=True))


def _regions(spec: Spec, reader: Reader, domain: Box, solids: Solids) -> dict[str, Box]:
    """What the named ones leave over is a region too."""
    parts, own_solids = {}, []
    for name, text in spec.regions.items():
        with located(f"regions.{name}"):
            is_test = any(sign in text for sign in "<>≤≥")
            test = reader.test(text) if is_test else None
            own_solids.append(_solid(parse(text, "shape"), solids) if test is None else _level(test, domain))
            slab = None if test is None else _slab(test, domain)
            parts[name] = slab or _within(domain, own_solids[-1])
            if not count(_probe(parts[name])):
                raise ProblemError("no part of the domain lies in it. Check it, or remove it.")
    if not parts:
        return {}
    for (first, one), (second, other) in itertools.permutations(parts.items(), 2):
        if np.mean(other.contains(_probe(one), strictly=True)) > 1e-3:
            raise ProblemError(f"regions: {first} and {second} overlap. Take one from the other.")
    points = _probe(domain)
    if np.mean(np.any([own.contains(points, strictly=True) for own in parts.values()], axis=0)) < 1 - 1e-4:
        everything = Level(domain.axes[:1], sympy.S.NegativeOne, (domain.ranges[domain.axes[0]],))
        rest = functools.reduce(functools.partial(combined, "-"), own_solids, domain.shape or everything)
        parts[REST] = _remaining_slab(domain, list(parts.values())) or replace(domain, shape=rest)
    return parts


def _within(domain: Box, solid: AbstractSolid) -> Box:
    box = replace(domain, shape=combined("&", solid, domain.shape) if domain.shape else solid)
    for axis, (low, high) in solid.bounds.items():
        if axis not in domain.periodic:
            box = box.cut(axis, max(low, domain.ranges[axis][0]), min(high, domain.ranges[axis][1]))
    return box


def _remaining_slab(domain: Box, parts: list[Box]) -> Box | None:
    axes = {axis for own in parts for axis in domain.axes if own.ranges[axis] != domain.ranges[axis]}
    if len(axes) != 1 or any(own.shape is not domain.shape for own in parts):
        return None
    (axis,) = axes
    ends = [domain.ranges[axis][0], *sorted(end for own in parts for end in own.ranges[axis]), domain.ranges[axis][1]]
    gaps = [(low, high) for low, high in zip(ends[::2], ends[1::2], strict=True) if high - low > domain.rounding(axis)]
    return domain.cut(axis, *gaps[0]) if len(gaps) == 1 else None


def _level(test: Expr, domain: Box) -> AbstractSolid:
    if isinstance(test, Both | Either):
        return combined("&" if isinstance(test, Both) else "+", *(_level(own, domain) for own in test.args))
    axes = domain.only(axes_in(test)).axes
    if (
        not isinstance(test, Below | AtMost)
        or field_values(test)
        or unknowns_in(test)
        or set(axes) != axes_in(test)
        or not axes
    ):
        raise ProblemError('a region is an inequality of the axes, such as "x < 0.5". Use only those and constants.')
    return Level(axes, test.args[0] - test.args[1], tuple(domain.ranges[axis] for axis in axes))


def _slab(test: Expr, box: Box) -> Box | None:
    """The test as a box, if it only bounds single axes."""
    if isinstance(test, Both):
        first = _slab(test.args[0], box)
        return first and _slab(test.args[1], first)
    if isinstance(test, Either) or len(axes_in(test)) != 1:
        return None
    (axis,), level = axes_in(test), test.args[0] - test.args[1]
    if not (rise := level.diff(symbol(axis))).is_Number or rise == 0:
        return None
    if axis in box.periodic:
        raise ProblemError(
            f"a periodic axis cannot be cut into regions. Give conditions on the ends of {axis} instead."
        )
    (low, high), at = box.ranges[axis], float(-level.xreplace({symbol(axis): 0}) / rise)
    return box.cut(axis, low, min(high, at)) if rise > 0 else box.cut(axis, max(low, at), high)


def inside(domain: Box, region: str) -> Expr:
    """The test for lying in a region, over the axes that matter to it."""
    part = domain.parts[region]
    shaped = part.shape.axes if part.shape and part.shape is not domain.shape else ()
    axes = [axis for axis in domain.axes if axis in shaped or part.ranges[axis] != domain.ranges[axis]]

    def holds(*columns: Array) -> Array:
        arrays = np.broadcast_arrays(*map(np.atleast_1d, columns))
        return part.contains(dict(zip(axes, arrays, strict=True)))

    return type(f"in {region}", (Inside,), {"region": region, "holds": staticmethod(holds)})(*map(symbol, axes))
