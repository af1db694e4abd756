"""Windows one after another, with control of their length, and again with tighter targets if errors grow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nablafit.arrays import Array
from nablafit.notation.breaks import breakpoints
from nablafit.solving.assessing import Assessment, Past
from nablafit.solving.attempts import SHORTEST, Guess, Outcome, train_window
from nablafit.solving.run import Run
from nablafit.solving.window import Start, handover
from nablafit.verdict.witness import STRETCHES
from nablafit.X import X

_LEAST_TARGET = 1e-11
_USELESS = 0.1
"""A window with a larger error of its own is nothing to build on."""


@dataclass(frozen=True)
class Stage:
    """A trained window."""

    guess: Guess
    effort: int
    error: float


@dataclass
class Sweep:
    """One pass over the domain."""

    stages: list[Stage] = field(default_factory=list)
    last: Outcome | None = None
    free: tuple[str, ...] = ()
    is_whole: bool = False
    met_targets: bool = True

    @property
    def error(self) -> float:
        return self.last.assessment.overall if self.last and self.is_whole else np.inf

    def add(self, outcome: Outcome) -> None:
        fit = outcome.assessment.fit
        self.stages.append(Stage(Guess(fit.networks, fit.survey.scaling), outcome.effort, outcome.assessment.present))
        self.last = outcome
        self.free = self.free or outcome.assessment.free
        self.met_targets &= outcome.is_met


def train(run: Run) -> Sweep:
    tolerance, sweep = run.settings.tolerance, Sweep()
    if run.formulation.time is None:
        if outcome := train_window(run, run.formulation.domain, None, None, 0, Past(), 0.7 * tolerance, False):
            sweep.add(outcome)
            sweep.is_whole = True
        return sweep
    # Further digits are cheap for an ODE, and spare most of them a second pass.
    targets = np.full(STRETCHES, tolerance * (X("odet", 0.02) if run.formulation.dimension == 1 else X("pdet", 0.3)))
    best = sweep = _march(run, targets, [])
    while sweep.last and sweep.is_whole and sweep.error > tolerance and not (sweep.free or run.is_over):
        tighter = _tighten(run, targets, sweep.last.assessment)
        if np.all(tighter > targets / 2) or not sweep.met_targets:
            break
        targets = tighter
        sweep = _march(run, targets, sweep.stages)
        best = sweep if sweep.error < best.error else best
    return best


def _tighten(run: Run, targets: Array, assessment: Assessment) -> Array:
    """Lower the target of each stretch of time by as much as its errors have grown too large."""
    tally, tolerance = assessment.past.tally, run.settings.tolerance
    assert tally is not None
    yardstick = tally.yardstick(assessment.past.natural, tolerance)
    blame = np.max((np.sqrt(tally.blame / tally.weight[..., None]) / yardstick[..., None])[:, run.judged], axis=(0, 1))
    allowed = X("allow", 0.3) * tolerance / np.sqrt(np.sum(blame > 0.1 * blame.max()))
    if X("debug", 0):
        print("TIGHTEN", assessment.overall, np.array2string(blame, precision=1))
    return np.maximum(targets * np.minimum(1, allowed / np.maximum(blame, 1e-300)), _LEAST_TARGET)


def _march(run: Run, targets: Array, earlier: Sequence[Stage]) -> Sweep:
    formulation, time = run.formulation, str(run.formulation.time)
    (origin, end), span = formulation.domain.ranges[time], formulation.domain.length(time)
    events = [at for term in formulation.terms for at in breakpoints(term.residual, time) if at < end]
    sweep, past = Sweep(), Past()
    start: Start | None = None
    now, length, effort, slack = origin, span, 0, 1.0
    guess: Guess | None = None
    old = {stage.guess.scaling.box.ranges[time][0]: stage for stage in earlier}
    length = min((stage.guess.scaling.box.length(time) for stage in earlier[:1]), default=span)
    while not sweep.is_whole:
        began = run.clock()
        stop = min([at for at in events if at > now + SHORTEST * span], default=end)
        # Equal windows up to the stop leave no sliver before it.
        pieces = math.ceil((stop - now) / length - 0.2)
        until = stop if pieces <= 1 else now + (stop - now) / pieces
        if now in old:
            guess, effort = old[now].guess, old[now].effort
            until = guess.scaling.box.ranges[time][1]
        stretches = slice(int((now - origin) / span * STRETCHES), int((now - origin) / span * STRETCHES) + 1)
        target = float(np.clip(slack * targets[stretches].min(), _LEAST_TARGET, 0.1 * _USELESS))
        # In a stiff problem one window's error is a fast transient in the next, which need not be resolved.
        if sweep.last and sweep.last.assessment.local <= target:
            target = max(target, X("lee", 5) * sweep.last.assessment.local * (formulation.dimension == 1))
        box = formulation.domain.cut(time, now, until)
        outcome = train_window(run, box, start, guess, effort, past, target, bool(sweep.free))
        if outcome is None or (sweep.stages and outcome.assessment.local > _USELESS):
            break
        sweep.add(outcome)
        fit, past, effort = outcome.assessment.fit, outcome.assessment.past, outcome.effort
        box = fit.survey.window.box
        now, length = box.ranges[time][1], box.length(time)
        sweep.is_whole = now >= end
        run.progress.update(outcome.assessment.overall, (now - origin) / span)
        if run.is_over or outcome.assessment.local > _USELESS or length < 10 * SHORTEST * span:
            break
        # Better a rough answer for the whole span than a fine one for part of it.
        is_late = run.seconds_left < min((run.deadline - run.started) / 3, (run.clock() - began) * (end - now) / length)
        if (is_late and formulation.dimension > 1) or not outcome.is_met:
            slack = max(slack * 2, 2 * outcome.assessment.local / target * slack)
            sweep.met_targets = False
        length *= X("grow", 1.6) if outcome.was_easy else X("grow2", 1.1)
        start = handover(formulation, fit.networks, now, run.rng) if not sweep.is_whole else None
        guess = None if formulation.dimension == 1 or X("cold", 0) else sweep.stages[-1].guess
    return sweep
