"""Whether a model agrees with measurements, and where it does not."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, rms
from nablafit.networks.model import Model
from nablafit.problem.observations import Observation

_MOST_ROWS = 20_000
_CHANCE = 1e-4
_EXCESS = 1.3
"""Stated noise is seldom known better than this factor."""
_POOR = 0.2
"""With no noise stated, patterned residuals of this share of the measurements' spread are a misfit."""


def is_logarithmic(observation: Observation) -> bool:
    """Relative noise is fitted on logarithms where there are any."""
    return observation.is_relative and bool((observation.values > 0).all() or (observation.values < 0).all())


@dataclass(frozen=True)
class Agreement:
    observation: Observation
    """Thinned at random, if it is very long."""
    fitted: Array

    @classmethod
    def of(cls, model: Model, observation: Observation) -> "Agreement":
        observation = observation.thinned(_MOST_ROWS)
        return cls(observation, model.evaluate(observation.expression, observation.points))

    @property
    def residuals(self) -> Array:
        """In the units of the noise: relative if that is."""
        measured = self.observation.values
        if is_logarithmic(self.observation):
            return np.log(np.maximum(self.fitted / measured, 1e-30))
        units = self.observation.noise_units(self.fitted, measured) if self.observation.is_relative else 1
        return (self.fitted - measured) / units

    def noise(self, used: float) -> float:
        """As the residuals show it, if the fit has `used` up so many of the measurements."""
        return float(np.sqrt(np.sum(self.residuals**2) / max(len(self.fitted) - used, 0.5)))

    def surprise(self) -> float:
        """The negative logarithm of the likelihood, less a constant."""
        size, stated = rms(self.residuals), self.observation.noise
        return float(len(self.fitted) * ((size / stated) ** 2 / 2 if stated else np.log(size + 1e-300)))

    def excess(self, used: float) -> float:
        """The residuals over the stated noise, or 1 if chance explains that."""
        from scipy.special import chdtrc

        stated, spare = self.observation.noise, max(len(self.fitted) - used, 0.5)
        if not stated or self.observation.weight:
            return 1.0
        ratio = self.noise(used) / stated
        return ratio if not chdtrc(spare, spare * ratio**2) > _CHANCE else 1.0

    def findings(self, used: float, tolerance: float) -> Iterator[tuple[bool, str]]:
        """Messages, each with whether it makes the fit a misfit."""
        own, size, spread = self.observation, self.noise(used), self.observation.spread
        if size <= 3 * tolerance * spread and not own.noise:
            return
        is_patterned, place = self.pattern()
        name, amount = f"`{own.text}`", f"{size:.1%}" if own.is_relative else f"{size:.3g}"
        advice = "Look for a missing term, a wrong constant, condition or unit, or a guess that is far off"
        if not self.excess(used) <= _EXCESS:
            times = f"{self.excess(used):.3g} times the stated noise"
            cause = "" if is_patterned else ", or state a larger noise: the residuals show no pattern"
            yield (
                True,
                f"The model cannot explain {name}: it misses by {amount}, {times}, most near {place}. {advice}{cause}.",
            )
        elif (own.noise == 0 and size > 10 * tolerance * spread) or (
            is_patterned and not own.noise and size > _POOR * spread
        ):
            yield True, f"The model cannot explain {name}: it misses by {amount}, most near {place}. {advice}."
        elif is_patterned:
            yield (
                False,
                (
                    f"The residuals of {name}, of size {amount}, have a pattern, most near {place}. The model lacks "
                    "something or the noise is correlated, so the standard errors are too small."
                ),
            )

    def pattern(self) -> tuple[bool, str]:
        """Whether the residuals resemble those of their neighbours, and where their local mean is largest."""
        from scipy.spatial import KDTree

        points, residuals = self.observation.points, np.nan_to_num(self.residuals)
        places = np.column_stack([at / (np.ptp(at) or 1) for at in points.values()])
        # A few neighbours show a quick pattern, and many a faint one.
        sizes = [min(int(own), len(places) - 1) for own in (2, np.clip(len(places) // 20, 2, 30))]
        tree, likeness, local = KDTree(places), 0.0, np.zeros(len(places))
        for neighbours in filter(None, sizes):
            nearest = tree.query(places, neighbours + 1)[1]
            is_other = nearest != np.arange(len(places))[:, None]
            local = np.sum(residuals[nearest] * is_other, axis=1) / is_other.sum(axis=1)
            likeness = max(likeness, residuals @ local / (np.linalg.norm(residuals) * np.linalg.norm(local) or 1))
        worst = np.argmax(np.abs(sizes[-1] * local + residuals))
        place = ", ".join(f"{axis} = {at[worst]:.4g}" for axis, at in points.items())
        return bool(likeness * np.sqrt(len(places) / 2) > 3.2), place


def scores(model: Model, observations: Iterable[Observation]) -> dict[str, dict[str, float | None]]:
    """The RMSE of each measured quantity, by split."""
    found: dict[str, dict[str, list[Array]]] = {}
    for observation in observations:
        agreement = Agreement.of(model, observation)
        misses = agreement.fitted - agreement.observation.values
        found.setdefault(observation.use, {}).setdefault(observation.text, []).append(misses)
    figures = {use: {text: rms(np.concatenate(parts)) for text, parts in own.items()} for use, own in found.items()}
    return {
        use: {text: size if np.isfinite(size) else None for text, size in own.items()} for use, own in figures.items()
    }
