"""The fixed functions of the coordinates that a network takes as its inputs."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import sympy

from nablafit.arrays import AnyArray, Array, Points, count
from nablafit.geometry.box import Box
from nablafit.geometry.solids import Ball
from nablafit.networks.taylor import Channels
from nablafit.notation.formula import Formula
from nablafit.notation.symbols import Expr, Orders, symbol

_A, _B, _C, _POWER, _TURN = map(symbol, ("a", "b", "c", "power", "turn"))
_MOST_HOLES = 12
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


def _around() -> tuple[Expr, Expr]:
    """The logarithm of the size, and the angle, of z/(z + 1) in a turned plane. Only between 0 and -1 is it cut."""
    a = _A * sympy.cos(_TURN) + _B * sympy.sin(_TURN) + sympy.Float(1e-13)
    b = _B * sympy.cos(_TURN) - _A * sympy.sin(_TURN)
    return (sympy.log(a**2 + b**2) - sympy.log((a + 1) ** 2 + b**2)) / 2, sympy.atan2(b, a**2 + a + b**2)


_LOG, _ANGLE = _around()
_KINDS: dict[str, Expr] = {
    "line": _A,
    "cos": sympy.cos(_A),
    "sin": sympy.sin(_A),
    "exp": sympy.exp(_A),
    "logarithm": _POWER * sympy.log(_A),
    # What diffusion makes of sign(a) and of |a| in the time b, on a line and on a circle.
    "step": _step(_A),
    "kink": _kink(_A),
    "ring-step": sympy.cos(_A) * _step(sympy.sin(_A)),
    "ring-kink": _kink(sympy.sin(_A)),
    **{f"tail{order}": 2**order * _tail(order) for order in range(3)},
    # Around a round or a spherical hole.
    "log": sympy.log(_A**2 + _B**2) / 4,
    "inverted": _A / (_A**2 + _B**2),
    "far": 1 / sympy.sqrt(_A**2 + _B**2 + _C**2),
    "inverted3": _A / (_A**2 + _B**2 + _C**2),
    # Around a corner.
    "angle": _ANGLE,
    # A bare logarithm would let a network put a source into the corner, closer to it than any point.
    "depth": sympy.log(sympy.exp(_LOG) + 2e-3) / 4,
    "cone": sympy.exp(_LOG),
    "wedge-cos": sympy.exp(_POWER * _LOG) * sympy.cos(_POWER * _ANGLE),
    "wedge-sin": sympy.exp(_POWER * _LOG) * sympy.sin(_POWER * _ANGLE),
}


@dataclass(frozen=True)
class Feature:
    """A function of up to three scaled coordinates, (axis - origin)/unit."""

    kind: str
    axes: tuple[str, ...]
    origins: tuple[float, ...]
    units: tuple[float, ...]
    turn: float = 0.0
    power: float = 0.0

    def jet(self, axes: tuple[str, ...], channels: Channels, points: Points) -> Array:
        """The derivatives along `axes` that `channels` lists, as (channel, point)."""
        own = {
            index: orders
            for index, channel in enumerate(channels)
            if sum(orders := tuple(channel[axes.index(axis)] for axis in self.axes)) == sum(channel)
        }
        inputs, jet = self._inputs(np, points), np.zeros((len(channels), count(points)))
        for (index, orders), values in zip(own.items(), _derivatives(self.kind, *own.values())(inputs), strict=True):
            jet[index] = values / np.prod(np.power(self.units, orders))
        return jet

    def value(self, xp: ModuleType, points: Mapping[str, AnyArray]) -> AnyArray:
        return Formula([_KINDS[self.kind]], xp)(self._inputs(xp, points))[0]

    def _inputs(self, xp: ModuleType, points: Mapping[str, AnyArray]) -> dict[str, AnyArray]:
        scaled = zip("abc", self.axes, self.origins, self.units, strict=False)
        inputs = {name: (points[axis] - origin) / unit for name, axis, origin, unit in scaled}
        return inputs | {"turn": xp.asarray(self.turn), "power": xp.asarray(self.power)}


@functools.cache
def _derivatives(kind: str, *wanted: Orders) -> Formula:
    return Formula([_KINDS[kind].diff(*zip((_A, _B, _C), orders, strict=False)) for orders in wanted])


def axis_features(box: Box) -> tuple[Feature, ...]:
    """Each axis scaled to [-1, 1], or wrapped on a circle if it is periodic."""
    features: list[Feature] = []
    for axis, (low, high) in box.ranges.items():
        kinds, turns = (("cos", "sin"), 2 * np.pi) if axis in box.periodic else (("line",), 2)
        features += [Feature(kind, (axis,), ((low + high) / 2,), ((high - low) / turns,)) for kind in kinds]
    return tuple(features)


def hole_features(box: Box) -> tuple[Feature, ...]:
    """The space inverted in each round hole, in which what falls off from a hole is a polynomial."""
    balls = [
        own for own in (box.shape.primitives if box.shape else ()) if isinstance(own, Ball) and len(own.axes) in (2, 3)
    ]
    features: list[Feature] = []
    for ball in balls if len(balls) <= _MOST_HOLES else ():
        size = len(ball.axes)
        near = dict(
            zip(ball.axes, (ball.centre + np.outer([0, 0.3, -0.3], np.ones(size)) * ball.radius).T, strict=True)
        )
        if not box.contains(near).any():
            for index, kind in enumerate(
                ["log" if size == 2 else "far", *["inverted" if size == 2 else "inverted3"] * size]
            ):
                axes, centre = (tuple(np.roll(own, -index).tolist()) for own in (ball.axes, ball.centre))
                features.append(Feature(kind, axes, centre, (ball.radius,) * size))
    return tuple(features)
