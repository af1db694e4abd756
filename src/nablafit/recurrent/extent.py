"""The ranges of the inputs and states that a model was trained on."""

import warnings
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array
from nablafit.errors import DomainWarning

_MARGIN = 0.1
"""By how much of its trained range a value may pass it without a warning."""


@dataclass(frozen=True, eq=False)
class Extent:
    names: tuple[str, ...]
    """The inputs and then the states."""
    ends: Array
    """A row of the least values and a row of the greatest."""

    @property
    def limits(self) -> Array:
        return self.ends + _MARGIN * np.array([[-1], [1]]) * np.ptp(self.ends, axis=0)

    def check(self, inputs: Array, states: Array) -> None:
        """Warn of values outside the limits. The arrays have their components last."""
        signals = [*np.moveaxis(inputs, -1, 0), *np.moveaxis(states, -1, 0)]
        outside = [
            f"{name} runs from {values.min():.3g} to {values.max():.3g} (trained on {least:.3g} to {most:.3g})"
            for name, values, (low, high), (least, most) in zip(
                self.names, signals, self.limits.T, self.ends.T, strict=True
            )
            if not low <= values.min() <= values.max() <= high
        ]
        if outside:
            warnings.warn(f"outside what the model was trained on: {'; '.join(outside)}", DomainWarning, stacklevel=3)
