"""Choosing terms from the library, while the networks learn the fields.

Every term is in the equations, most of them held at zero. Linearising with all of them free, and the networks free to
follow, says what any other choice would gain. The equations stay soft, so a wrong choice can still be left.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from nablafit.arrays import Array
from nablafit.discovery.subsets import Quadratic, Subset
from nablafit.solving.inverse.hardening import Hardening
from nablafit.solving.inverse.joint import Joint, Stage
from nablafit.solving.run import Run
from nablafit.verdict.agreement import Agreement

_HARDNESSES = 0.1, 0.3, 0.3, 1.0, 1.0, 3.0, 3.0, 3.0, 3.0, 3.0
_TERMS_PER_TARGET = 6
_SYSTEMATIC = 0.7
"""Where residuals have a pattern, a term must lower the logarithm of the loss by this: it must halve it."""
_DRAWS, _BLOCKS = 50, 40


@dataclass(frozen=True)
class Choice:
    stage: Stage
    subset: Subset
    is_steady: bool
    survival: dict[int, float]
    """How often each coefficient is kept when the residuals are resampled."""
    rivals: list[tuple[dict[int, float], float]]
    """The best coefficients of each size nearby, with their RMS residual over that of the choice."""


@dataclass(frozen=True)
class _Linearised:
    quadratic: Quadratic
    remainder: Array
    residuals: Array
    """With the networks having followed, at coefficients of zero."""
    price: float


def select(run: Run, hardening: Hardening, stage: Stage, targets: int) -> Choice | None:
    """None if the residuals are not finite."""
    size, subset, steady = len(stage.estimates.numbers), Subset(), 0
    stage = hardening.relax(replace(stage, held=tuple(range(size))))
    for hardness in (*_HARDNESSES, None):
        if (found := _linearised(run, stage)) is None:
            return None
        path = found.quadratic.path(subset, _TERMS_PER_TARGET * targets)
        best = min(path.values(), key=lambda own: np.log(found.quadratic.loss(own)) + found.price * len(own))
        steady = steady + 1 if best == subset else 0
        if (
            hardness is None
            or run.is_over
            or (steady and stage.hardness >= (1 if run.formulation.dimension == 1 else _HARDNESSES[-1]))
        ):
            break
        subset, values = best, np.zeros(size)
        values[list(subset)] = found.quadratic.solve(subset)
        formulation = replace(stage.formulation, estimates=stage.estimates.with_vector(values))
        held = tuple(own for own in range(size) if own not in subset)
        stage = hardening.relax(replace(stage, formulation=formulation, held=held, hardness=hardness))
    assert found
    quadratic = found.quadratic
    rivals = [
        (
            dict(zip(own, quadratic.solve(own).tolist(), strict=True)),
            float(np.sqrt(quadratic.loss(own) / quadratic.loss(best))),
        )
        for count, own in sorted(path.items())
        if count and abs(count - len(best)) <= 2
    ]
    return Choice(stage, best, bool(steady), _survival(run, found, best), rivals)


def _linearised(run: Run, stage: Stage) -> _Linearised | None:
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
    is_patterned = any(Agreement.of(model, sensor.observation).pattern()[0] for sensor in stage.sensors)
    # The extended Bayesian criterion, which also pays for the choice among so many.
    price = (np.log(measurements) + 2 * np.log(len(remainder)) + 2) / measurements
    quadratic = Quadratic(remainder @ remainder.T, -remainder @ left, float(left @ left))
    misfit = np.sum(
        (left + quadratic.solve(everything := tuple(range(len(remainder)))) @ remainder)[joint.is_physics] ** 2
    )
    # The networks take some rounds to follow the data, and those of a PDE leave a pattern for longer.
    is_late = stage.hardness == _HARDNESSES[-1] and misfit > 0.3 * quadratic.loss(everything)
    is_systematic = is_patterned and (stage.hardness >= 1 if joint.links[0].bases else bool(is_late))
    return _Linearised(quadratic, remainder, left, max(price, _SYSTEMATIC * is_systematic))


def _survival(run: Run, found: _Linearised, subset: Subset) -> dict[int, float]:
    """A wild bootstrap: the residuals of each block of neighbouring rows change sign at random."""
    quadratic, kept = found.quadratic, Counter[int]()
    explained = quadratic.solve(subset) @ found.remainder[list(subset)]
    residuals = found.residuals + explained
    for _ in range(_DRAWS):
        signs = run.rng.choice([-1, 1], _BLOCKS)[np.arange(len(residuals)) * _BLOCKS // len(residuals)]
        left = signs * residuals - explained
        kept.update(
            Quadratic(quadratic.information, -found.remainder @ left, float(left @ left)).best_near(subset, found.price)
        )
    return {index: times / _DRAWS for index, times in kept.items()}
