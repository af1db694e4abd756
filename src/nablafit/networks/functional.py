"""A trained model as a pure JAX function of one point."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nablafit.arrays import AnyArray
from nablafit.geometry.box import Box
from nablafit.networks.model import Model
from nablafit.networks.network import Network
from nablafit.notation.symbols import Field

Point = Mapping[str, AnyArray]


def values_at(model: Model, parts: Sequence[Field], point: Point) -> dict[Field, AnyArray]:
    """Some real fields. Each is NaN outside the ranges, and outside its region if it has one."""
    window = jnp.sum(point[model.axis] > np.array(model.joints)) if model.axis else 0
    pieces: dict[Field, AnyArray] = {}
    for networks in zip(*model.windows, strict=True):
        if any(own.title == part.title for own in networks[0].fields for part in parts):
            pieces |= zip(networks[0].fields, _across_windows(networks, window, point), strict=True)
    found: dict[Field, AnyArray] = dict.fromkeys(parts, np.nan)
    for part in parts:
        for piece in (own for own in reversed(pieces) if own.title == part.title):
            found[part] = jnp.where(_contains(model.domain, piece, point), pieces[piece], found[part])
    return found


def _contains(domain: Box, piece: Field, point: Point) -> AnyArray:
    box, is_inside = domain.of(piece), jnp.array(True)
    for axis, (low, high) in box.ranges.items():
        if axis not in box.periodic:
            is_inside &= (low - box.rounding(axis) <= point[axis]) & (point[axis] <= high + box.rounding(axis))
    if box.shape is None or box.shape is domain.shape:
        return is_inside

    def holds(*coordinates: AnyArray) -> AnyArray:
        arrays = np.broadcast_arrays(*coordinates)
        return box.contains(dict(zip(box.axes, map(np.ravel, arrays), strict=True))).reshape(arrays[0].shape)

    # The callback's thread may not be in 64-bit mode, so the coordinates travel as their bits.
    bits = (jax.lax.bitcast_convert_type(jax.lax.stop_gradient(point[axis]), jnp.uint32) for axis in box.axes)
    return jax.pure_callback(
        lambda *own: holds(*(np.ascontiguousarray(at).view(float)[..., 0] for at in own)),
        is_inside,
        *bits,
        vmap_method="broadcast_all",
    )


def _across_windows(networks: Sequence[Network], window: AnyArray, point: Point) -> AnyArray:
    """Networks of one shape are traced once, with their numbers looked up by window."""
    shapes = [(own.perceptron, len(own.tangents), tuple((at.kind, at.axes) for at in own.features)) for own in networks]
    found = None
    for shape in dict.fromkeys(shapes):
        is_member = np.array([own == shape for own in shapes])
        members = [own for own, flag in zip(networks, is_member, strict=True) if flag]
        row = _looked_up(np.maximum(np.cumsum(is_member) - 1, 0), window)
        numbers = jax.tree.map(lambda *own, row=row: _looked_up(np.array(own), row), *map(_numbers, members))
        values = _evaluated(members[0], point, *numbers)
        found = values if found is None else jnp.where(_looked_up(is_member, window), values, found)
    return found


def _looked_up(table: AnyArray, row: AnyArray) -> AnyArray:
    return table[0] if (table == table[0]).all() else jax.lax.dynamic_index_in_dim(table, row, keepdims=False)


def _numbers(own: Network) -> tuple[Any, ...]:
    places = [{key: getattr(at, key) for key in ("origins", "units", "turn", "power")} for at in own.features]
    return places, own.parameters, own.tangents, own.offsets, own.scales


def _evaluated(
    like: Network, point: Point, places: Any, parameters: AnyArray, tangents: Any, offsets: AnyArray, scales: AnyArray
) -> AnyArray:
    features = (replace(own, **place) for own, place in zip(like.features, places, strict=True))
    inputs, channels = jnp.array([own.value(jnp, point) for own in features])[:, None, None], ((0,) * len(like.axes),)
    terms = (like.perceptron.tangent(jnp, channels, base, direction, inputs) for base, direction in tangents)
    total = functools.reduce(jnp.add, terms, like.perceptron.forward(jnp, channels, parameters, inputs))
    return offsets + scales * total[:, 0, 0]
