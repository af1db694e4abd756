"""The route of a fit: from smoothing the measurements to meeting the equations as constraints.

While the equations are soft, the networks follow the data whatever the guesses are, and the unknowns follow by
regression. The equations are then made harder until that changes nothing, and richer networks must confirm it.
"""

from dataclasses import dataclass, replace

import numpy as np

from nablafit.arrays import rms
from nablafit.networks.network import tangents_of
from nablafit.optimize.chain import ChainSolver
from nablafit.optimize.gauss_newton import FIRST_DAMPING
from nablafit.problem.posed import Posed
from nablafit.solving import architecture
from nablafit.solving.formulation import formulate
from nablafit.solving.inverse import spaces
from nablafit.solving.inverse.comparing import Snapshot
from nablafit.solving.inverse.joint import Joint, Stage
from nablafit.solving.inverse.partition import MOST_WINDOWS
from nablafit.solving.inverse.settling import Settled, covering, descend, reweighed, settle, smoothed
from nablafit.solving.run import Run
from nablafit.solving.shaping import Fit, move_points, rescale, training_counts

HARD = 30.0
_HARDEST = 1e6
_FASTER = 5.0
_STEPS_PER_MOVE = 4
_LADDER = (1, 2, 3, 5, 8)
_MOST_FUNCTIONS = 4500
_MOST_ENTRIES = 1.2e8
"""For the Jacobians of all windows together: a gigabyte."""
_STILL = 0.2
"""A change of this many standard errors is none."""


@dataclass(frozen=True)
class Fitted:
    settled: Settled
    snapshot: Snapshot | None = None
    coarser: Snapshot | None = None
    """The fit in a poorer space, if this one confirms it."""


def _remaining(richer: Snapshot, poorer: Snapshot) -> float:
    """How far the richer fit may still be from the exact one. That goes with the faults that are left."""
    return richer.distance(poorer) * float(np.clip(2 * richer.faults / (poorer.faults + 1e-300), 0.25, 1))


class Hardening:
    def __init__(self, run: Run, posed: Posed) -> None:
        self._run, self._posed, self._effort = run, posed, 0
        self._is_ode = run.formulation.dimension == 1

    def fit(self, stage: Stage) -> Fitted:
        # With the unknowns held at their guesses, the least residual picks out the nearest eigenfunction.
        stage = self._shape(stage, 3 if stage.sensors else 16, is_frozen=True)
        stage = stage if stage.sensors else replace(stage, hardness=HARD / _FASTER)
        while True:
            stage = self._shaped(stage)
            fitted = self._harden(stage)
            if fitted.coarser or self._is_ode or self._run.is_over or not self._can_enlarge(stage):
                return fitted
            stage = self._enlarged(self._bare(fitted.settled.stage, stage))

    def relax(self, stage: Stage) -> Stage:
        """Train at the present hardness only, and learn the noise."""
        run = self._run
        if not self._is_ode:
            stage = self._shape(replace(stage, damping=max(stage.damping, 1e-6)), 12)
            joint = Joint(run, stage)
            damped, here = joint.linearize(joint.start)[1], Settled(joint, joint.start, stage, True)
            return replace(stage, noise=reweighed(run, here, damped)) if damped.factor(stage.damping) else stage
        if not tangents_of(stage.fits[0].networks):
            stage = replace(self._with_terms(self._shape(stage, 3, is_frozen=True), 1), damping=1e-6)
        for _ in range(3):
            settled = settle(run, stage, 15, is_final=False)
            if run.is_over or (solver := settled.solver()) is None:
                return settled.stage
            stage, is_known = self._learned(settled, solver)
            split = self._split(stage, settled, 2.0)
            if is_known and not split:
                break
            stage = split or stage
        return stage

    def resume(self, stage: Stage) -> Fitted:
        """Go on from a stage that already follows the measurements."""
        stage = replace(stage, hardness=HARD / _FASTER, damping=1e-9)
        return self._harden(self._with_priors(covering(stage, self._posed)) if stage.estimates.functions else stage)

    def _shaped(self, stage: Stage) -> Stage:
        """Steps on all weights. An ODE needs few, since its windows can be halved until tangent terms do."""
        if self._is_ode:
            return self._shape(stage, 3)
        while True:
            for hardness in sorted({stage.hardness, *(own for own in (1.0, 3.0) if own > stage.hardness)}):
                stage = self._with_seams(self._shape(replace(stage, hardness=hardness), 12))
            is_hopeless = max(fit.survey.norm for fit in stage.fits) > 0.03
            if not is_hopeless or self._run.is_over or not self._can_enlarge(stage) or self._effort:
                return stage
            stage = self._enlarged(stage)

    def _shape(self, stage: Stage, moves: int, is_frozen: bool = False) -> Stage:
        run, losses = self._run, list[float]()
        for move in range(moves):
            if not is_frozen and stage.estimates.functions and move % 4 == 0:
                stage = self._with_priors(covering(stage, self._posed))
            joint = Joint(run, stage, is_frozen)
            vector, damping, _ = descend(run, joint, joint.start, stage.damping, _STEPS_PER_MOVE, 0.0)
            stage = joint.staged(run, vector, damping)
            stage = replace(stage, fits=tuple(map(self._moved, stage.fits)))
            losses.append(sum(joint.losses(joint.residuals(vector)).values()))
            run.offer(lambda stage=stage: stage.model)  # type: ignore[misc]
            if run.is_over or (move > 2 and losses[-1] > 0.9 * losses[-3]):
                break
        return stage

    def _moved(self, fit: Fit) -> Fit:
        run, window, scaling = self._run, fit.survey.window, rescale(fit.survey)
        blocks = move_points(run, fit.blocks, training_counts(run, window, fit.networks), fit.survey)
        networks = tuple(network.rescaled(scaling.offsets, scaling.scales) for network in fit.networks)
        return Fit(blocks, fit.survey.with_(networks, scaling))

    def _with_priors(self, stage: Stage) -> Stage:
        joint = Joint(self._run, stage)
        here = Settled(joint, joint.start, stage, False)
        solver = here.solver()
        return smoothed(here, solver) if solver else stage

    def _with_seams(self, stage: Stage) -> Stage:
        """The shapes of known layers depend on the unknowns, and so follow them."""
        old = stage.formulation
        if not (old.seams and old.estimates.known):
            return stage
        seams = formulate(self._posed, old.estimates).seams
        if [replace(seam, diffusivity=0) for seam in seams] != [replace(seam, diffusivity=0) for seam in old.seams]:
            return stage
        formulation = self._run.formulation = replace(old, seams=seams)
        fits = (
            Fit(fit.blocks, fit.survey.with_(architecture.refeatured(self._run, fit.networks, fit.survey.window.box)))
            for fit in stage.fits
        )
        return replace(stage, formulation=formulation, fits=tuple(fits))

    def _can_enlarge(self, stage: Stage) -> bool:
        settings = self._run.settings
        can_grow = self._effort < architecture.MOST_EFFORT and not (settings.layers or settings.points)
        return can_grow or (spaces.can_halve(stage.fits[0]) and len(stage.fits) < 8)

    def _enlarged(self, stage: Stage) -> Stage:
        """Halve the worst windows while they are few, and otherwise widen the networks."""
        run, worst = self._run, max(fit.survey.norm for fit in stage.fits)
        if spaces.can_halve(stage.fits[0]) and len(stage.fits) < 2 ** (self._effort + 2):
            parts = (spaces.halved(run, fit) if fit.survey.norm > worst / 4 else [fit] for fit in stage.fits)
            fits = tuple(fit for part in parts for fit in part)
        else:
            self._effort += 1
            fits = tuple(spaces.grown(run, fit, self._effort) for fit in stage.fits)
        return replace(stage, fits=fits, hardness=min(stage.hardness, 1.0), damping=1e-3 * FIRST_DAMPING)

    @staticmethod
    def _bare(latest: Stage, shaped: Stage) -> Stage:
        """Networks without tangent terms, under the latest estimates."""
        return replace(latest, fits=shaped.fits, hardness=shaped.hardness)

    def _with_terms(self, stage: Stage, terms: int) -> Stage:
        fits = tuple(spaces.refined(self._run, fit, terms) for fit in stage.fits)
        return replace(stage, fits=fits)

    def _next_terms(self, stage: Stage) -> int | None:
        terms = min(len(tangents_of(fit.networks)) for fit in stage.fits)
        size = max(fit.size for fit in stage.fits)
        most = min(_MOST_FUNCTIONS, np.sqrt(_MOST_ENTRIES / 3 / len(stage.fits))) // size
        # A level takes three steps or so, and none can be cut short.
        most = (
            most
            if self._is_ode
            else min(most, np.cbrt(max(self._run.seconds_left, 0) / 3 / self._run.pace) // (size * len(stage.fits)))
        )
        return next((int(min(own, most)) for own in _LADDER if terms < min(own, most)), None)

    def _harden(self, stage: Stage) -> Fitted:
        run = self._run
        stage = replace(self._with_terms(stage, 1), damping=min(stage.damping, 1e-6))
        softer: Snapshot | None = None
        poorer: Snapshot | None = None
        is_hard, repeats = not stage.sensors, 0
        for _ in range(100):
            began, steps = run.elapsed, run.steps
            settled = settle(run, stage, 30 if self._is_ode else 8, is_final=stage.hardness >= HARD)
            run.pace = (run.elapsed - began) / (run.steps - steps + 1) / len(settled.vector) ** 3
            run.offer(lambda settled=settled: settled.stage.model)  # type: ignore[misc]
            if run.is_over or (solver := settled.solver()) is None:
                break
            now, terms = Snapshot.of(run, settled, solver), self._next_terms(stage)
            stage, is_known = self._learned(settled, solver)
            is_steady = settled.is_stationary and (is_known or repeats > 3)
            is_confirmed = poorer is not None and _remaining(now, poorer) < _STILL
            repeats += 1
            if self._is_ode and (split := self._split(stage, settled, 0.2 if poorer and not is_confirmed else 1.0)):
                stage, poorer = split, None
                continue
            is_coarse = not (self._is_ode or is_confirmed) and now.faults > (2 if stage.hardness >= HARD else 10)
            if is_coarse and terms and stage.hardness >= 10:
                stage, poorer = self._with_terms(stage, terms), now
                continue
            if stage.hardness >= HARD and not is_steady:
                if repeats > 12:
                    break
                continue
            if softer and stage.hardness >= HARD:
                is_still = now.distance(softer) < _STILL * (1 if self._is_ode else 3)
                is_hard |= is_still and (now.is_as_sure_as(softer) or stage.hardness > 20 * HARD)
            if is_hard and is_confirmed and poorer:
                return Fitted(settled, now, poorer)
            if is_hard and terms:
                stage, poorer = self._with_terms(stage, terms), now
            elif is_hard or stage.hardness >= _HARDEST or (is_coarse and not terms):
                break
            else:
                stage, softer, poorer, repeats = replace(stage, hardness=stage.hardness * _FASTER), now, None, 0
        return Fitted(settled)

    def _learned(self, settled: Settled, solver: ChainSolver) -> tuple[Stage, bool]:
        """The stage with the noise, priors and scales that the fit shows, and whether it had those already."""
        run, old = self._run, settled.stage
        noise = reweighed(run, settled, solver) if old.hardness >= 1 else old.noise
        stage = covering(smoothed(settled, solver), self._posed) if old.estimates.functions else old
        is_known = bool(np.all(np.abs(np.log(noise / old.noise)) < 0.03))
        is_known &= len(stage.estimates.vector) == len(old.estimates.vector) and stage.priors == old.priors
        return replace(stage, noise=noise, fits=tuple(spaces.rescaled(run, fit) for fit in stage.fits)), is_known

    def _split(self, stage: Stage, settled: Settled, allowance: float) -> Stage | None:
        """Halve the windows of an ODE whose networks' own faults add up to more than so many standard deviations."""
        if stage.hardness < 1:
            return None
        run, joint = self._run, settled.joint
        allowed = allowance * joint.excess(settled.vector)
        limit = joint.firmness * np.clip(allowed / joint.firmness / np.sqrt(len(stage.fits)), 3e-7, 1e-3)
        found = spaces.floors(joint, settled.vector)
        is_coarse = [
            floor > max(limit, found.max() / 30) and spaces.can_halve(fit)
            for floor, fit in zip(found, stage.fits, strict=True)
        ]
        # A window may take more than its share, as long as all together stay within theirs.
        if not rms(found) > limit or not any(is_coarse) or len(stage.fits) + sum(is_coarse) > MOST_WINDOWS:
            return None
        parts = (spaces.halved(run, fit) if flag else [fit] for fit, flag in zip(stage.fits, is_coarse, strict=True))
        return replace(stage, fits=tuple(fit for part in parts for fit in part))
