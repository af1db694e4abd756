"""Relative errors: the L2 norm of the error over that of the field's variation about its mean."""

from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, rms

ROUNDING = 1e-12


def relative_error(found: Array, truth: Array) -> float:
    """For a constant truth, the error is relative to its size, and for zero it is absolute."""
    variation, size = float(np.std(truth)), float(np.abs(np.mean(truth)))
    return rms(found - truth) / (variation if variation > ROUNDING * size else size or 1.0)


@dataclass(frozen=True)
class Tally:
    """Weighted sums over part of the domain, which add up from window to window.

    The arrays start with the axes (clock, field). One clock is plain time. The other is the logarithm of time,
    under which an early transient counts at its own scale.
    """

    weight: Array
    mean: Array
    scatter: Array
    """The sum of squares about the mean."""
    error: Array
    """The sum of squares of the estimated error."""
    blame: Array
    """The same for the part of the error that was made in each stretch of time, with that axis in front."""

    @classmethod
    def of(cls, weights: Array, values: Array, errors: Array) -> "Tally":
        """From weights (clock, field, point), values (field, point) and errors (stretch, field, point)."""
        weight = weights.sum(axis=2)
        mean = np.sum(weights * values, axis=2) / weight
        scatter = np.sum(weights * (values - mean[..., None]) ** 2, axis=2)
        blame = np.einsum("cfp,sfp->scf", weights, errors**2)
        # Errors of different origin do cancel, but their estimates are not good enough to count on it fully.
        error = np.maximum(np.sum(weights * errors.sum(axis=0) ** 2, axis=2), blame.sum(axis=0) / 4)
        return cls(weight, mean, scatter, error, blame)

    def __add__(self, other: "Tally") -> "Tally":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        scatter = self.scatter + other.scatter + gap**2 * self.weight * other.weight / weight
        mean = self.mean + gap * other.weight / weight
        return Tally(weight, mean, scatter, self.error + other.error, self.blame + other.blame)

    @property
    def rms_error(self) -> Array:
        return np.sqrt(self.error / self.weight)

    def yardstick(self, natural: Array, tolerance: float) -> Array:
        """What each field's error is relative to: its variation, or its size if it is constant.

        A field counts as constant when it varies by no more than rounding, or by no more than its own error while
        that is far below the `natural` scale at which the field would matter to the others.
        """
        variation, size = np.sqrt(self.scatter / self.weight), np.abs(self.mean)
        is_flat = (variation <= 3 * self.rms_error) & (variation <= np.maximum(tolerance * natural, 1e-9 * size))
        is_flat |= variation <= ROUNDING * size
        fallback = np.maximum(size, natural)
        return np.where(is_flat, np.where(fallback > 0, fallback, 1.0), variation)
