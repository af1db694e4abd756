"""Steps on the joint problem, and what is learned between them: the noise, the smoothness and the scales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nablafit.arrays import Array
from nablafit.networks.series import Series
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, UnknownFunction
from nablafit.optimize import gauss_newton
from nablafit.optimize.chain import ChainSolver
from nablafit.problem.posed import Posed
from nablafit.solving.inverse.condensing import condense
from nablafit.solving.inverse.joint import Joint, Stage
from nablafit.solving.inverse.smoothness import most_evident
from nablafit.solving.run import Run

LEAST_DAMPING = 1e-14
_PROBES = 16
_COEFFICIENTS = 48, 18, 8, 4, 3
"""How many a series starts with along each argument, by their number."""
_MOST_COEFFICIENTS = 1000
_MARGIN = 0.15


@dataclass(frozen=True)
class Settled:
    """A joint problem at its lowest point, with its solver there."""

    joint: Joint
    vector: Array
    stage: Stage
    is_stationary: bool

    def solver(self) -> ChainSolver | None:
        """With as little damping as rounding allows. None if the residuals are not finite."""
        residuals, solver = self.joint.linearize(self.vector)
        is_finite = bool(np.isfinite(residuals).all())
        return solver if is_finite and any(solver.factor(LEAST_DAMPING * 100**power) for power in range(4)) else None


def descend(
    run: Run, joint: Joint, vector: Array, damping: float, steps: int, enough: float
) -> tuple[Array, float, bool]:
    """Step until less than `enough` is left to gain. Returns the vector, the damping, and whether that happened."""
    is_linear, residuals = bool(joint.links[0].bases), joint.residuals(vector)
    for _ in range(steps):
        if run.is_over:
            break
        step = gauss_newton.step(joint, vector, damping, enough)
        if step.parameters is vector:
            # Heavy damping also promises little.
            if not is_linear or damping <= LEAST_DAMPING or step.damping > damping:
                return vector, min(step.damping, damping * 100), True
            damping = max(damping * 1e-4, LEAST_DAMPING)
            continue
        run.log(joint.losses(step.residuals))
        # At the limit of rounding, steps go on shaving the networks' own faults, which moves nothing of interest.
        change, gain = (
            (step.residuals - residuals)[~joint.is_physics],
            residuals @ residuals - step.residuals @ step.residuals,
        )
        is_shaving = change @ change < enough and gain < 0.3 * np.sum(residuals[joint.is_physics] ** 2)
        vector, residuals = joint.inside(step.parameters), step.residuals
        if is_linear and is_shaving and damping < 10 * LEAST_DAMPING:
            return vector, damping, True
        damping = max(step.damping * (0.1 if is_linear and step.damping < 0.3 * damping else 1), LEAST_DAMPING)
    return vector, damping, False


def settle(run: Run, stage: Stage, steps: int, is_final: bool) -> Settled:
    """Train the tangent terms and the unknowns. Only a `final` fit looks at every one of very many measurements."""
    joint = Joint(run, stage)
    vector, damping = joint.start, stage.damping
    for _ in range(8):
        is_condensed = is_final and condense(joint, vector)
        before, excess = joint.residuals(vector), joint.excess(vector)
        enough = (0.002 if is_final else 0.1) * excess**2
        vector, damping, is_stationary = descend(run, joint, vector, damping, steps, enough)
        moved = (joint.residuals(vector) - before)[joint.is_measured]
        if not is_condensed or moved @ moved < 0.5 * excess**2 or run.is_over:
            break
    return Settled(joint, vector, joint.staged(run, vector, damping), is_stationary)


def freedom(run: Run, joint: Joint, solver: ChainSolver) -> Array:
    """For each sensor, how many of its measurements the fit uses up: the trace of the hat matrix, by random probes."""
    probes = run.rng.choice([-1.0, 1.0], (joint.size, _PROBES)) * joint.is_measured[:, None]
    followed = np.mean(probes * solver.apply(solver.solve(probes)), axis=1)
    return np.bincount(joint.sensor_of[joint.is_measured], followed[joint.is_measured], len(joint.stage.sensors))


def reweighed(run: Run, settled: Settled, solver: ChainSolver) -> Array:
    """Each sensor's noise: as stated, or else as its residuals show it."""
    joint, stage = settled.joint, settled.stage
    if all(sensor.observation.noise and not sensor.observation.weight for sensor in stage.sensors):
        return stage.noise
    owners, sensors = joint.sensor_of[joint.is_measured], stage.sensors
    squares = np.bincount(owners, joint.misses(settled.vector) ** 2, len(sensors))
    spare = np.maximum(np.bincount(owners, minlength=len(sensors)) - freedom(run, joint, solver), 0.5)
    # Measurements with weights of the user's keep their proportions.
    is_weighted = np.array([bool(sensor.observation.weight) for sensor in sensors])
    ratios = np.where(is_weighted, squares[is_weighted].sum() / spare[is_weighted].sum(), squares / spare)
    floors = np.array([sensor.least_noise for sensor in sensors]) / stage.noise
    factors = np.maximum(
        np.sqrt(ratios).clip(0.1, 10), np.where(is_weighted, floors[is_weighted].max(initial=0), floors)
    )
    is_stated = np.array([bool(sensor.observation.noise) for sensor in sensors]) & ~is_weighted
    return stage.noise * np.where(is_stated, 1, factors)


def smoothed(settled: Settled, solver: ChainSolver) -> Stage:
    stage = settled.stage
    priors = most_evident(stage.estimates, stage.priors, solver.reduced, solver.pull, settled.joint.units)
    return replace(stage, priors=priors)


def covering(stage: Stage, posed: Posed) -> Stage:
    """The stage with each function's series over the values that its arguments now take, and as long as it needs."""
    if not stage.estimates.functions:
        return stage
    problem, model, functions = posed.problem, stage.model, {}
    uses = [(term.residual, term.place.probe(problem.domain, 1024)) for term in problem.terms]
    uses += [(sensor.observation.expression, sensor.observation.thinned(1024).points) for sensor in stage.sensors]
    for name, series in stage.estimates.functions.items():
        calls = [(call, at) for own, at in uses for call in own.atoms(UnknownFunction) if call.unknown == name]
        ranges, periodic = [], []
        for index, declared in enumerate(Reader(problem.names).scalar(name).args):
            values = np.concatenate([model.evaluate(call.args[index], at) for call, at in calls])
            ranges.append(_range(declared, values[np.isfinite(values)], series.ranges[index], stage))
            periodic.append(str(declared) in problem.domain.periodic)
        sizes = _sizes(series, name not in stage.priors or stage.priors[name].is_resolved_by(series))
        is_same = tuple(ranges) == series.ranges and sizes == series.coefficients.shape
        functions[name] = (
            series if is_same else Series(tuple(ranges), tuple(periodic), np.zeros(sizes)).imitating(series)
        )
    estimates = replace(stage.estimates, functions=functions)
    return replace(stage, formulation=replace(stage.formulation, estimates=estimates))


def _range(declared: Expr, values: Array, old: Sequence[float], stage: Stage) -> tuple[float, float]:
    domain = stage.formulation.domain
    low, high = (float(values.min()), float(values.max())) if len(values) else old
    if str(declared) in domain.axes:
        first, last = domain.ranges[str(declared)]
        return (first, last) if str(declared) in domain.periodic else (min(low, first), max(high, last))
    margin = _MARGIN * (high - low or abs(high) or 1.0)
    if low - 2 * margin <= old[0] <= low - margin / 3 and high + margin / 3 <= old[1] <= high + 2 * margin:
        return old[0], old[1]
    return low - margin, high + margin


def _sizes(series: Series, is_resolved: bool) -> tuple[int, ...]:
    sizes = series.coefficients.shape
    if series.coefficients.size == 1:
        return (_COEFFICIENTS[min(len(sizes), len(_COEFFICIENTS)) - 1],) * len(sizes)
    longer = tuple(round(size * 2 ** (1 / len(sizes))) for size in sizes)
    return sizes if is_resolved or np.prod(longer) > _MOST_COEFFICIENTS else longer
