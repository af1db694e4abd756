"""The fixed functions of the coordinates that a network takes as its inputs."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import sympy

from nablafit.arrays import Array, Points, count
from nablafit.geometry.box import Box
from nablafit.networks.taylor import Channels
from nablafit.notation.formula import Formula
from nablafit.notation.symbols import Expr, Orders, symbol

_A, _B = symbol("a"), symbol("b")
_WIDTH = sympy.sqrt(_B + sympy.Float(1e-24))


def _step(distance: Expr) -> Expr:
    return sympy.erf(distance / _WIDTH)


def _kink(distance: Expr) -> Expr:
    return distance * _step(distance) + _WIDTH * sympy.exp(-((distance / _WIDTH) ** 2)) / math.sqrt(math.pi)


def _tail(order: int) -> Expr:
    """The repeated integrals of erfc: what a face sends into the domain when its value or a derivative jumps."""
    if order <= 0:
        return 1 - _step(_A) if order == 0 else 2 * sympy.exp(-((_A / _WIDTH) ** 2)) / (math.sqrt(math.pi) * _WIDTH)
    return (_WIDTH**2 * _tail(order - 2) / 2 - _A * _tail(order - 1)) / order


_KINDS: dict[str, Expr] = {
    "line": _A,
    "cos": sympy.cos(_A),
    "sin": sympy.sin(_A),
    "exp": sympy.exp(_A),
    # What diffusion makes of sign(a) and of |a| in the time b, on a line and on a circle.
    "step": _step(_A),
    "kink": _kink(_A),
    "ring-step": sympy.cos(_A) * _step(sympy.sin(_A)),
    "ring-kink": _kink(sympy.sin(_A)),
    **{f"tail{order}": 2**order * _tail(order) for order in range(3)},
}


@dataclass(frozen=True)
class Feature:
    """A function of one or two scaled coordinates, (axis - origin)/unit."""

    kind: str
    axes: tuple[str, ...]
    origins: tuple[float, ...]
    units: tuple[float, ...]

    def jet(self, axes: tuple[str, ...], channels: Channels, points: Points) -> Array:
        """The derivatives along `axes` that `channels` lists, as (channel, point)."""
        own = {
            index: orders
            for index, channel in enumerate(channels)
            if sum(orders := tuple(channel[axes.index(axis)] for axis in self.axes)) == sum(channel)
        }
        scaled = zip("ab", self.axes, self.origins, self.units, strict=False)
        inputs = {name: (points[axis] - origin) / unit for name, axis, origin, unit in scaled}
        jet = np.zeros((len(channels), count(points)))
        for (index, orders), values in zip(own.items(), _derivatives(self.kind, *own.values())(inputs), strict=True):
            jet[index] = values / np.prod(np.power(self.units, orders))
        return jet


@functools.cache
def _derivatives(kind: str, *wanted: Orders) -> Formula:
    return Formula([_KINDS[kind].diff(*zip((_A, _B), orders, strict=False)) for orders in wanted])


def axis_features(box: Box) -> tuple[Feature, ...]:
    """Each axis scaled to [-1, 1], or wrapped on a circle if it is periodic."""
    features: list[Feature] = []
    for axis, (low, high) in box.ranges.items():
        kinds, turns = (("cos", "sin"), 2 * np.pi) if axis in box.periodic else (("line",), 2)
        features += [Feature(kind, (axis,), ((low + high) / 2,), ((high - low) / turns,)) for kind in kinds]
    return tuple(features)
