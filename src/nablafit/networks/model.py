"""A trained model: networks for consecutive time windows, and the unknowns that go with them."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nablafit.arrays import Array, Points, count, take
from nablafit.geometry.box import Box
from nablafit.networks.estimates import Estimates
from nablafit.networks.network import Networks, owner, spans
from nablafit.notation.algebra import slope
from nablafit.notation.formula import Inputs, evaluate, locate
from nablafit.notation.imaginary import parts
from nablafit.notation.integrals import summed
from nablafit.notation.signals import Signal, with_signals
from nablafit.notation.symbols import Expr, Field, FieldValue, Lacking, UnknownFunction, field_values, unknowns_in

_CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Deviations:
    """Independent moves of one standard deviation each. Their squares add up to the variance of anything."""

    windows: tuple[Array, ...]
    """As (move, tangent term, weight)."""
    unknowns: Array
    """As (move, entry of the estimates' vector)."""


@dataclass(frozen=True, eq=False)
class Model:
    domain: Box
    """Where the model has an answer. This ends early if marching did."""
    windows: tuple[Networks, ...]
    axis: str | None = None
    """The axis along which the windows follow each other."""
    joints: tuple[float, ...] = ()
    """Where each window but the first starts."""
    estimates: Estimates = field(default_factory=Estimates)
    signals: Mapping[str, Signal] = field(default_factory=dict)
    deviations: Deviations | None = None
    reach: float | None = None
    """Ends of the domain that lie this far out stand for infinity. Past them each field goes on level, or straight."""

    def boxes(self) -> list[Box]:
        """Each window's part of the domain."""
        if self.axis is None:
            return [self.domain]
        ends = np.insert(self.domain.ranges[self.axis], 1, self.joints).tolist()
        return [self.domain.cut(self.axis, low, high) for low, high in itertools.pairwise(ends)]

    def evaluate(self, expression: Expr, points: Points) -> Array:
        """Any expression. It is NaN where it needs something that the model does not cover."""
        expression = self._written(expression)
        values, is_missing = self._inputs(expression, points)
        return np.where(is_missing, np.nan, evaluate(expression, points, values))

    def stderr(self, expression: Expr, points: Points) -> Array:
        """The standard error that the noise of the measurements leaves in an expression."""
        assert self.deviations
        if parts(expression)[1] != 0:
            return np.hypot(*(self.stderr(part, points) for part in parts(expression)))
        expression, found = self._written(expression), np.empty(count(points))
        rises = {node: slope(expression, node) for node in (*field_values(expression), *unknowns_in(expression))}
        for start in range(0, len(found), _CHUNK):
            rows = slice(start, start + _CHUNK)
            part = take(points, rows)
            values, is_missing = self._inputs(expression, part)
            slopes = {node: evaluate(rise, part, values) for node, rise in rises.items()}
            moved = np.zeros((len(self.deviations.unknowns), count(part)))
            for value in field_values(expression):
                moved += slopes.pop(value) * self._moved(value, locate(value, part), count(part))
            gradient = np.zeros((len(self.estimates.vector), count(part)))
            self.estimates.gradient(slopes, part, values, gradient)
            moved += self.deviations.unknowns @ gradient
            found[rows] = np.where(is_missing, np.nan, np.linalg.norm(moved, axis=0))
        return found

    def _written(self, expression: Expr) -> Expr:
        return self.estimates.expanded(with_signals(summed(expression), self.signals))

    def _inputs(self, expression: Expr, points: Points) -> tuple[Inputs, Array]:
        """What the expression needs, and where some of that is missing."""
        values = {value: self._value(value, locate(value, points), count(points)) for value in field_values(expression)}
        inputs: dict[Any, Any] = {**self.estimates.given}
        inputs.update({**values, **{own.name: np.nan for own in expression.atoms(Lacking)}})
        missing = [np.zeros(count(points), bool), *(np.isnan(found) for found in values.values())]
        for call in expression.atoms(UnknownFunction):
            arguments = [evaluate(argument, points, inputs) for argument in call.args]
            missing.append(~self.estimates.functions[call.unknown].covers(arguments))
        return inputs, np.any(missing, axis=0)

    def _value(self, value: FieldValue, points: Points, size: int) -> Array:
        found, near = np.full(size, np.nan), dict(points)
        for axis in points if self.reach else ():
            low, high = self.domain.ranges[axis]
            near[axis] = points[axis].clip(
                low if -low == self.reach else -np.inf, high if high == self.reach else np.inf
            )
        for window, piece, rows, own in self._sorted(value.field, near):
            network = owner(self.windows[window], piece)
            found[rows] = network.derivative(piece, value.orders, own)
            for axis in (axis for axis in points if self.reach and not any(value.orders)):
                rise, past = (
                    network.derivative(piece, piece.orders_along(axis, 1), own),
                    (points[axis] - near[axis])[rows],
                )
                is_level = np.abs(rise) * self.domain.length(axis) < 0.05 * network.scales[network.fields.index(piece)]
                found[rows] += np.where(is_level | (past == 0), 0, rise * past)
        return found

    def _moved(self, value: FieldValue, points: Points, size: int) -> Array:
        assert self.deviations
        found = np.zeros((len(self.deviations.unknowns), size))
        for window, piece, rows, own in self._sorted(value.field, points):
            networks = self.windows[window]
            network = owner(networks, piece)
            moves = self.deviations.windows[window][..., spans(networks)[networks.index(network)]]
            found[:, rows] = network.deviations(piece, value.orders, own, moves)
        return found

    def _sorted(self, whole: Field, points: Points) -> Iterator[tuple[int, Field, Array, Points]]:
        """Each window's number and each piece of a field, with the rows and the points that lie in both."""
        pieces = [own for network in self.windows[0] for own in network.fields if own.title == whole.title]
        is_left = np.ones(count(points), bool)
        for piece in [whole] if whole in pieces else pieces:
            box = self.domain.of(piece)
            rows = np.flatnonzero(is_left & box.contains(points))
            is_left[rows] = False
            windows = np.searchsorted(self.joints, points[self.axis][rows]) if self.axis else np.zeros(len(rows), int)
            order = np.argsort(windows, kind="stable")
            used, starts = np.unique(windows[order], return_index=True)
            for window, chosen in zip(used, np.split(rows[order], starts[1:]), strict=False):
                yield window, piece, chosen, box.clip(take(points, chosen))
