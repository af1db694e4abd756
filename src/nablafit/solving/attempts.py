"""Training one window: shape, refine until the witness agrees, and failing that shorten the window or grow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nablafit.geometry.box import Box
from nablafit.networks.network import Networks
from nablafit.residuals.scaling import Scaling, first_scaling
from nablafit.solving.lengths import waviness
from nablafit.solving import architecture
from nablafit.solving.assessing import Assessment, Past, assess
from nablafit.solving.refining import refine
from nablafit.solving.run import Run
from nablafit.solving.shaping import Fit, begin, shape
from nablafit.solving.window import Start, Window
from nablafit.X import X

_LADDER = X("ladder", (2, 3, 5, 8, 12))
_FUNCTIONS = X("caps", (2100, 3400, 4500, 4500))
"""For each effort, how many tangent functions a witness may have."""
_HOPELESS = X("hopeless", 0.03)
SHORTEST = 1e-12
"""The shortest window, as a fraction of the time span."""


@dataclass(frozen=True)
class Guess:
    """Networks to start from, and the scaling that they were trained under."""

    networks: Networks
    scaling: Scaling


@dataclass(frozen=True)
class Outcome:
    assessment: Assessment
    effort: int
    is_met: bool
    was_easy: bool
    is_contradictory: bool = False


def _ladder(run: Run, fit: Fit, effort: int) -> list[int]:
    most = _FUNCTIONS[effort] // fit.size
    if run.formulation.dimension == 1 and run.formulation.time:
        return X("odel", [2, 3])
    return sorted({max(1, min(terms, most)) for terms in _LADDER})


def _climb(run: Run, fit: Fit, effort: int, past: Past, target: float) -> Iterator[Assessment]:
    """Assess ever finer solutions, while there is time and the target is within reach."""
    coarser, ladder = fit, _ladder(run, fit, effort)
    for rung, terms in enumerate(ladder):
        began = run.clock()
        refinement = refine(run, fit, terms, coarser, target)
        if refinement is None:
            return
        if rung == 0 and run.formulation.dimension == 1 and run.formulation.time:
            coarser, fit = fit, refinement.fit
            continue
        assessment = assess(run, fit, refinement, past)
        yield assessment
        rungs_left = len(ladder) - rung - 1
        is_too_far = rung and assessment.local > target * X("reach", 20) ** rungs_left
        if not rungs_left or is_too_far or run.steps_left <= 0:
            return
        if (run.clock() - began) * (ladder[rung + 1] / terms) ** 3 > run.seconds_left:
            return
        coarser, fit = fit, refinement.fit


def start_fit(run: Run, window: Window, guess: Guess | None, effort: int) -> Fit:
    if guess is None:
        blocks = window.draw(window.counts(512), run.rng)
        scaling = first_scaling(blocks, window.box, window.levels)
        return begin(run, window, architecture.fresh(run, scaling, waviness(blocks, scaling.offsets, window.box, run.formulation.time), effort), scaling)
    scaling = Scaling(window.box, guess.scaling.offsets, guess.scaling.scales, guess.scaling.seen)
    return begin(run, window, architecture.carried(run, guess.networks, window.box), scaling)


def train_window(
    run: Run, box: Box, start: Start | None, guess: Guess | None, effort: int, past: Past, target: float, tolerate_free: bool
) -> Outcome | None:
    """Train on `box`, or on as much of it as meets the target. None if no attempt had finite residuals."""
    time, is_ode = run.formulation.time, run.formulation.dimension == 1
    most_effort = 0 if is_ode and time else len(_FUNCTIONS) - 1
    fit = start_fit(run, Window(run.formulation, box, start), guess, effort)
    best: Outcome | None = None
    patience_ends = run.clock() + (run.seconds_left / 2 if time else np.inf)
    last_error, last_norm, has_shrunk = np.inf, np.inf, False
    fruitless = free_attempts = 0
    for attempt in range(1000):
        steps = X("odesteps", 32) if is_ode and time else int(X("steps", 64) * X("stepgrow", 1.5) ** effort)
        first_step = run.steps
        fit = shape(run, fit, steps, enough=(attempt == 0 or is_ode) * min(X("en", 1e-3), target * (X("odeen", 1e3) if is_ode else X("pdeen", 30))))
        box = fit.survey.window.box
        can_shrink = time is not None and box.length(time) > SHORTEST * run.formulation.domain.length(time)
        is_last = run.is_over or run.clock() > patience_ends
        is_hopeless = fit.survey.norm > _HOPELESS
        if X("debug", 0):
            print(f"   {box.ranges.get(time)} effort {effort} steps {run.steps-first_step} norm {fit.survey.norm:.1e} target {target:.1e} t={run.clock()-run.started:.1f}")
        error, is_contradictory = np.inf, False
        if not (is_hopeless and can_shrink and not is_last and attempt < 12):
            for rung, assessment in enumerate(_climb(run, fit, effort, past, target)):
                error = min(error, assessment.local)
                if rung == 0:
                    is_contradictory = assessment.unexplained > 0.95 and abs(fit.survey.norm / last_norm - 1) < 0.1
                # Fast growth in a long window looks like freedom, but goes away with the length.
                is_doubtful = bool(assessment.free) and can_shrink and not tolerate_free and free_attempts < 2
                outcome = Outcome(assessment, effort, assessment.local <= target, attempt == 0 and rung <= 1, is_contradictory)
                run.progress.update(assessment.overall)
                if outcome.is_met and not is_doubtful:
                    return outcome
                if best is None or assessment.local < best.assessment.local:
                    fruitless = 0 if best is None or assessment.local < best.assessment.local / 2 else fruitless
                    best = outcome
                if is_doubtful:
                    free_attempts += 1
                    break
            is_hopeless |= error > 0.1 and error < np.inf
            fruitless += not (is_hopeless and can_shrink)
        if run.is_over or (is_last and best) or fruitless > (8 if can_shrink else 3 if effort == most_effort else 99):
            break
        shrinking_helps = is_hopeless or not has_shrunk or error < last_error / 3
        has_shrunk = can_shrink and (shrinking_helps or effort == most_effort)
        last_error, last_norm = error, fit.survey.norm
        if is_hopeless and not is_ode and attempt % 3 == 2 and effort < most_effort:
            has_shrunk = False
        if has_shrunk:
            low = box.ranges[time][0]
            box = box.cut(time, low, low + box.length(time) / (4 if is_hopeless else 2))
            guess = None if is_hopeless or is_ode else Guess(fit.networks, fit.survey.scaling)
            fit = start_fit(run, Window(run.formulation, box, start), guess, effort)
        elif is_hopeless and attempt % 2 == 0 and attempt < 8:
            fit = start_fit(run, fit.survey.window, None, effort)
        elif effort < most_effort:
            effort += 1
            fit = begin(run, fit.survey.window, architecture.grown(run, fit.networks, effort), fit.survey.scaling)
    return best
