"""Windows one after another, with control of their length, and again with tighter targets if errors grow."""

import bisect
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nablafit.networks.model import Model
from nablafit.solving.assessing import Past, stretch_of
from nablafit.solving.attempts import SHORTEST, USELESS, Guess, Outcome, Search, guesses_from
from nablafit.solving.run import Run
from nablafit.solving.window import Start, Window, handover

_LEAST_TARGET = 1e-11


@dataclass(frozen=True)
class Stage:
    """A trained window, with its error: what it added, and what it has in all."""

    guess: Guess
    local: float
    present: float

    def span(self, time: str) -> tuple[float, float]:
        return self.guess.scaling.box.ranges[time]


@dataclass
class Sweep:
    """One pass over the domain, or over as much of it as could be trained."""

    stages: list[Stage] = field(default_factory=list)
    last: Outcome | None = None
    free: tuple[str, ...] = ()
    is_whole: bool = False

    @property
    def error(self) -> float:
        return self.last.assessment.overall if self.last and self.is_whole else np.inf

    def model(self, run: Run, earlier: Sequence[Guess] = ()) -> Model:
        """With the `earlier` windows past its end, if one of them starts there."""
        guesses, axis = [stage.guess for stage in self.stages], str(run.formulation.axis)
        for own in earlier:
            guesses += [own] * (own.scaling.box.ranges[axis][0] == guesses[-1].scaling.box.ranges[axis][1])
        return run.formulation.model([own.scaling.box for own in guesses], (own.networks for own in guesses))

    def add(self, outcome: Outcome, is_last_resort: bool = False) -> None:
        """As a last resort the witness is kept, which is likely to be better than its estimate says."""
        assessment = outcome.assessment
        guess = Guess(
            assessment.finest if is_last_resort else assessment.fit.networks,
            assessment.fit.survey.scaling,
            outcome.effort,
        )
        self.stages.append(Stage(guess, assessment.local, assessment.present))
        self.last, self.free = outcome, self.free or outcome.free


def march(run: Run) -> Sweep:
    """The best of as many sweeps as keep improving."""
    tolerance = run.settings.tolerance
    # Further digits are cheap for an ODE, and spare most of them a second sweep.
    target = tolerance * (0.02 if run.formulation.dimension == 1 else 0.3)
    kept = list(guesses_from(run, run.earlier)) if run.earlier else []
    best = sweep = _sweep(run, kept, [target] * max(1, len(kept)))
    while sweep.is_whole and sweep.error > tolerance and not (sweep.free or run.is_over):
        targets = _tighter(run, sweep)
        if all(target > stage.local / 2 for target, stage in zip(targets, sweep.stages, strict=True)):
            break
        sweep = _sweep(run, [stage.guess for stage in sweep.stages], targets)
        is_stuck = not sweep.error < best.error / 1.5
        best = sweep if sweep.error < best.error else best
        if is_stuck:
            break
    return best


def _tighter(run: Run, sweep: Sweep) -> list[float]:
    """A target for each stage, lower by as much as the errors made in its stretch of time have grown too large."""
    assert sweep.last
    blame, tolerance = sweep.last.assessment.blame, run.settings.tolerance
    allowed = 0.3 * tolerance / np.sqrt(np.sum(blame > 0.1 * blame.max()))
    stretches = [stretch_of(run, stage.guess.scaling.box) for stage in sweep.stages]
    worst = np.zeros(len(blame))
    np.maximum.at(worst, stretches, [stage.local for stage in sweep.stages])
    return np.clip(worst * allowed / blame.clip(1e-300), _LEAST_TARGET, 0.3 * tolerance)[stretches].tolist()


def _sweep(run: Run, earlier: Sequence[Guess], targets: Sequence[float]) -> Sweep:
    """`targets` go with the `earlier` windows, which are also where training starts. Without those there is one."""
    formulation, time = run.formulation, str(run.formulation.time)
    (origin, end), span = formulation.domain.ranges[time], formulation.domain.length(time)
    starts = [own.scaling.box.ranges[time][0] for own in earlier]
    stops = sorted({*formulation.events(), *(own.scaling.box.ranges[time][1] for own in earlier), end})
    sweep, past = Sweep(free=formulation.open_fields), Past()
    start: Start | None = None
    guess: Guess | None = None
    now, length, effort, slack = origin, span, 0, 1.0
    while True:
        began, index = run.elapsed, max(0, bisect.bisect(starts, now) - 1)
        stop = stops[min(bisect.bisect(stops, now + SHORTEST * span), len(stops) - 1)]
        if earlier and starts[index] == now:
            guess, effort, length = earlier[index], earlier[index].effort, span
        # Equal windows up to the stop leave no sliver before it.
        pieces = math.ceil((stop - now) / length - 0.2)
        box = formulation.domain.cut(time, now, stop if pieces <= 1 else now + (stop - now) / pieces)
        target = float(np.clip(slack * targets[index], _LEAST_TARGET, USELESS / 10))
        outcome = Search(run, past, target, effort, bool(sweep.free)).train(Window(formulation, box, start), guess)
        is_useless = outcome is None or (outcome.assessment.local > USELESS and not outcome.free)
        if outcome is None or (is_useless and sweep.stages):
            return sweep
        sweep.add(outcome)
        assessment, effort = outcome.assessment, outcome.effort
        box = assessment.fit.survey.window.box
        now, length, past = box.ranges[time][1], box.length(time), assessment.past
        sweep.is_whole = now >= end
        run.progress.update(assessment.overall, (now - origin) / span)
        run.offer(functools.partial(sweep.model, run, earlier))
        if sweep.is_whole or run.is_over or is_useless or length < 10 * SHORTEST * span:
            return sweep
        # Better a rough answer for the whole span than a fine one for part of it.
        needed = (run.elapsed - began) * (end - now) / length
        is_late = formulation.dimension > 1 and run.seconds_left < min(needed, (run.deadline - run.started) / 3)
        if is_late or not outcome.is_met:
            slack *= 2 * max(1, assessment.local / target)
        else:
            slack = max(1.0, slack / 2)
        length *= 1.6 if outcome.was_easy else 1.1
        start = handover(formulation, assessment.finest, now, run.rng)
        guess = None if formulation.dimension == 1 else sweep.stages[-1].guess
