"""Choosing terms from the library, while the networks learn the fields.

Every term is in the equations, most of them held at zero. Linearising with all of them free, and the networks free to
follow, says what any other choice would gain. The equations stay soft, so a wrong choice can still be left.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nablafit.arrays import Array
from nablafit.discovery.subsets import Quadratic, Subset
from nablafit.solving.inverse.hardening import Hardening
from nablafit.solving.inverse.joint import Joint, Stage
from nablafit.solving.run import Run
from nablafit.verdict.agreement import Agreement

_HARDNESSES = 0.1, 0.3, 0.3, 1.0, 1.0, 3.0, 3.0, 3.0, 3.0, 3.0
_CONFIRMING = 3.0, 10.0, 30.0, 30.0, 30.0
_TERMS_PER_TARGET = 6
_SYSTEMATIC = 0.7
"""Where residuals have a pattern, a term must lower the logarithm of the loss by this: it must halve it."""
_DRAWS, _BLOCKS = 100, 40
_TELLING = 4.0
"""The least gain in chi-square that singles a term out from another."""


@dataclass(frozen=True)
class Choice:
    stage: Stage
    subset: Subset
    is_steady: bool
    survival: dict[int, float]
    """How often each coefficient is kept when the residuals are resampled."""
    rivals: list[tuple[dict[int, float], float]]
    """The best coefficients of each size nearby, with their RMS residual over that of the choice."""
    twins: list[tuple[int, int]]
    """Each coefficient that is kept although another would do as well, with that other."""


@dataclass(frozen=True)
class _Linearised:
    quadratic: Quadratic
    remainder: Array
    residuals: Array
    """With the networks having followed, at coefficients of zero."""
    measurements: int
    price: float
    """What a term must take off the logarithm of the loss."""

    def cheapest(self, subsets: Iterable[Subset]) -> Subset:
        return min(subsets, key=lambda own: self.quadratic.cost(own, self.price))


def select(run: Run, hardening: Hardening, stage: Stage, targets: int) -> Choice | None:
    """None if the residuals are not finite."""
    size, is_ode = len(stage.estimates.numbers), run.formulation.dimension == 1
    stage = hardening.relax(replace(stage, held=tuple(range(size))))
    if (found := _linearised(run, stage)) is None:
        return None
    subset, is_confirming = Subset(), False
    ladder = iter(_HARDNESSES)
    while True:
        path = found.quadratic.path(subset, _TERMS_PER_TARGET * targets)
        best = found.cheapest(path.values())
        if (
            best == subset
            and is_ode
            and stage.hardness >= 1
            and not is_confirming
            and found.price < _SYSTEMATIC
            and best
        ):
            # Soft equations let the networks hide a small term. Where the residuals are plain noise, hard ones show it.
            ladder, is_confirming = iter(_CONFIRMING), True
        enough = _CONFIRMING[-1] if is_confirming else 1 if is_ode else _HARDNESSES[-1]
        if (best == subset and stage.hardness >= enough) or run.is_over or (hardness := next(ladder, None)) is None:
            break
        values = np.zeros(size)
        values[list(best)] = found.quadratic.solve(best)
        formulation = replace(stage.formulation, estimates=stage.estimates.with_vector(values))
        held = tuple(own for own in range(size) if own not in best)
        subset, stage = best, hardening.relax(replace(stage, formulation=formulation, held=held, hardness=hardness))
        if (found := _linearised(run, stage, is_confirming)) is None:
            return None
    quadratic = found.quadratic
    rivals = [
        (
            dict(zip(own, quadratic.solve(own).tolist(), strict=True)),
            float(np.sqrt(quadratic.loss(own) / quadratic.loss(best))),
        )
        for count, own in sorted(path.items())
        if count and abs(count - len(best)) <= 2
    ]
    return Choice(stage, best, best == subset, _survival(run, found, best), rivals, list(_twins(found, best)))


def _linearised(run: Run, stage: Stage, is_noise: bool = False) -> _Linearised | None:
    joint = Joint(run, replace(stage, held=()))
    residuals, solver = joint.linearize(joint.start)
    least = 1e-13 if joint.links[0].bases else 1e-10
    if not np.isfinite(residuals).all() or not any(solver.factor(least * 100**power) for power in range(4)):
        return None
    left = (
        residuals
        - solver.apply(solver.solve_links(residuals[:, None]))[:, 0]
        - stage.estimates.vector @ solver.remainder
    )
    remainder, model, measurements = solver.remainder, stage.model, int(joint.is_measured.sum())
    is_patterned = not is_noise and any(
        Agreement.of(model, sensor.observation).pattern()[0] for sensor in stage.sensors
    )
    # The extended Bayesian criterion, which also pays for the choice among so many.
    price = (np.log(measurements) + 2 * np.log(len(remainder)) + 2) / measurements
    quadratic = Quadratic(remainder @ remainder.T, -remainder @ left, float(left @ left))
    misfit = np.sum(
        (left + quadratic.solve(everything := tuple(range(len(remainder)))) @ remainder)[joint.is_physics] ** 2
    )
    # The networks take some rounds to follow the data, and those of a PDE leave a pattern for longer.
    is_late = stage.hardness == _HARDNESSES[-1] and misfit > 0.3 * quadratic.loss(everything)
    is_systematic = is_patterned and (stage.hardness >= 1 if joint.links[0].bases else bool(is_late))
    return _Linearised(quadratic, remainder, left, measurements, max(price, _SYSTEMATIC * is_systematic))


def _survival(run: Run, found: _Linearised, subset: Subset) -> dict[int, float]:
    """A multiplier bootstrap: each block of neighbouring rows counts twice or not at all, at random.

    It is centred on the data. Centred on the chosen terms, it would confirm them over a rival that fits as well.
    """
    quadratic, kept = found.quadratic, Counter[int]()
    residuals = found.residuals + quadratic.solve(subset) @ found.remainder[list(subset)]
    for _ in range(_DRAWS):
        signs = run.rng.choice([-1, 1], _BLOCKS)[np.arange(len(residuals)) * _BLOCKS // len(residuals)]
        drawn = replace(quadratic, load=quadratic.load - found.remainder @ (signs * residuals))
        explained = float(drawn.load[list(subset)] @ drawn.solve(subset))
        kept.update(replace(drawn, rest=explained + quadratic.loss(subset)).best_near(subset, found.price))
    return {index: times / _DRAWS for index, times in kept.items()}


def _twins(found: _Linearised, subset: Subset) -> Iterator[tuple[int, int]]:
    quadratic = found.quadratic
    for own in subset if len(subset) < len(quadratic.load) else ():
        rival = quadratic.extended(tuple(other for other in subset if other != own), barred=(own,))
        if found.measurements * np.log(quadratic.loss(rival) / quadratic.loss(subset)) < _TELLING:
            yield own, next(other for other in rival if other not in subset)
