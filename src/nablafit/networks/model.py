"""A trained model: networks for consecutive time windows."""

from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, Points, count, take
from nablafit.geometry.box import Box
from nablafit.networks.network import Networks, owner
from nablafit.notation.formula import evaluate, locate
from nablafit.notation.symbols import Expr, FieldValue, field_values


@dataclass(frozen=True)
class Model:
    domain: Box
    """Where the model has an answer. This ends early if marching did."""
    windows: tuple[Networks, ...]
    axis: str | None = None
    """The axis along which the windows follow each other."""
    joints: tuple[float, ...] = ()
    """Where each window but the first starts."""

    def evaluate(self, expression: Expr, points: Points) -> Array:
        """Any expression of the fields. It is NaN where it needs a field outside the domain."""
        values = {value: self._value(value, locate(value, points), count(points)) for value in field_values(expression)}
        missing = np.any([np.isnan(found) for found in values.values()], axis=0)
        return np.where(missing, np.nan, evaluate(expression, points, values))

    def _value(self, value: FieldValue, points: Points, size: int) -> Array:
        found = np.full(size, np.nan)
        rows = np.flatnonzero(self.domain.contains(points))
        windows = np.searchsorted(self.joints, points[self.axis][rows]) if self.axis else np.zeros(len(rows), int)
        order = np.argsort(windows, kind="stable")
        used, starts = np.unique(windows[order], return_index=True)
        for window, chosen in zip(used, np.split(rows[order], starts[1:]), strict=False):
            network = owner(self.windows[window], value.field)
            found[chosen] = network.derivative(value.field, value.orders, self.domain.clip(take(points, chosen)))
        return found
