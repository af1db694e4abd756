"""Training one window: shape, refine until the witness agrees, and failing that shorten the window or grow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from nablafit.arrays import Array
from nablafit.networks.model import Model
from nablafit.networks.network import Networks, tangents_of
from nablafit.notation.symbols import Field
from nablafit.residuals.scaling import Scaling, first_scaling
from nablafit.solving import architecture
from nablafit.solving.assessing import Assessment, Past, assess
from nablafit.solving.corners import Corner, singular_corners
from nablafit.solving.imitation import imitate
from nablafit.solving.lengths import waviness
from nablafit.solving.refining import refine
from nablafit.solving.run import Run
from nablafit.solving.shaping import Fit, begin, rescale, shape
from nablafit.solving.window import Window

SHORTEST = 1e-12
"""The shortest window, as a fraction of the time span."""
USELESS = 0.1
"""A window with a larger error of its own is nothing to build on."""

_LADDER = (2, 3, 5, 8, 12)
"""The number of tangent terms at each level."""
_FUNCTIONS = (2100, 3400, 4500, 4500)
"""For each effort, how many tangent functions a level may have."""
_MOST_FUNCTIONS = 5500
_BEST_GAIN_PER_LEVEL = 20
_HOPELESS_RESIDUAL = 0.03


@dataclass(frozen=True)
class Guess:
    """Networks to start from, and the scaling that they were trained under."""

    networks: Networks
    scaling: Scaling
    effort: int = 0
    is_kept: bool = False
    """Whether they come from an earlier run, and are to be judged as they are before any training."""


def guesses_from(run: Run, model: Model) -> Iterator[Guess]:
    for box, networks in zip(model.boxes(), model.windows, strict=True):
        offsets = {own: float(at) for net in networks for own, at in zip(net.fields, net.offsets, strict=True)}
        scales = {own: float(at) for net in networks for own, at in zip(net.fields, net.scales, strict=True)}
        yield Guess(networks, Scaling(box, offsets, scales), architecture.effort_of(run, networks), is_kept=True)


def kept_fit(run: Run, window: Window, guess: Guess) -> Fit:
    """The guess as it is, tangent terms included."""
    bare = begin(run, window, guess.networks, guess.scaling)
    survey = bare.survey.with_(guess.networks)
    return Fit(bare.blocks, survey.with_(guess.networks, replace(guess.scaling, seen=rescale(survey).seen)))


@dataclass(frozen=True)
class Outcome:
    assessment: Assessment
    effort: int
    """How often the networks have grown."""
    is_met: bool = False
    was_easy: bool = False
    is_contradictory: bool = False
    free: tuple[str, ...] = ()


def start_fit(
    run: Run,
    window: Window,
    guess: Guess | None = None,
    effort: int = 0,
    levels: Mapping[Field, float] | None = None,
    samples: Mapping[Field, Array] | None = None,
) -> Fit:
    """Without `guess`, fresh networks. Their scaling takes in any known `levels` and `samples` of fields."""
    if guess:
        scaling = replace(guess.scaling, box=window.box)
        return begin(run, window, architecture.carried(run, guess.networks, window.box), scaling)
    formulation = run.formulation
    blocks = formulation.frozen(window.draw(window.counts(512), run.rng))
    points = window.box.spread(256 * formulation.dimension, run.rng)
    shapes = {} if window.start else {own: shape(points) for own, shape in formulation.guesses.items()}
    shapes = {own: np.nan_to_num(values) for own, values in shapes.items()}
    levels, samples = {**window.levels, **(levels or {})}, {**shapes, **(samples or {})}
    scaling = first_scaling(blocks, window.box, levels, samples=samples)
    is_marching = run.settings.optimizer == "gauss-newton"
    radians = waviness(blocks, scaling.offsets, window.box, formulation.time if is_marching else None)
    if not is_marching:
        # Adam and L-BFGS keep their first scales, so the frequency that the equations announce must go into them.
        scaling = first_scaling(blocks, window.box, levels, radians, samples)
    networks = architecture.fresh(run, scaling, radians, effort)
    return begin(run, window, imitate(run, networks, points, shapes), scaling)


def climb(
    run: Run, fit: Fit, past: Past, target: float, effort: int = 0, skip_first: bool = False, is_optional: bool = False
) -> Iterator[Assessment]:
    """Assess `fit` and then ever finer solutions, while there is time and the target is within reach.

    Unless it `is_optional`, one assessment is made however late it is.
    """
    # Each cell's functions touch only its own rows, so more of them can be afforded.
    functions = min(int(_FUNCTIONS[effort] * len(run.formulation.layout.cells) ** 0.6), _MOST_FUNCTIONS)
    most = min(max(functions // fit.size, 1), 3 if run.formulation.is_initial_value_ode else _LADDER[-1])
    had = len(tangents_of(fit.networks))
    ladder = sorted({min(terms, most) for terms in _LADDER if min(terms, most) > had}) or [had + 1]
    # With no window to shorten, a level that could not be confirmed by a second would be wasted.
    ladder = (
        [1, 2]
        if ladder[-1] <= 2 and not had and not run.formulation.time and fit.size < _MOST_FUNCTIONS / 2
        else ladder
    )

    def fits_in_time(terms: int) -> bool:
        return run.pace * (terms * fit.size) ** 3 < run.seconds_left

    if is_optional and not fits_in_time(ladder[0]):
        return
    coarser = fit
    for rung, terms in enumerate(ladder):
        began, following = run.elapsed, ladder[rung + 1 :]
        if (refinement := refine(run, fit, terms, coarser, target)) is None:
            return
        run.pace = (run.elapsed - began) / (terms * fit.size) ** 3
        is_last = not following or not fits_in_time(following[0])
        if rung or had or is_last or not skip_first:
            assessment = assess(run, fit, refinement, past)
            yield assessment
            # With no window to shorten, one more level is cheaper than new networks for as long as levels gain much.
            is_gaining = not run.formulation.time and assessment.unexplained < (
                0.6 if assessment.local < 20 * target else 0.35
            )
            if not following and is_gaining and (terms + 1) * fit.size <= _MOST_FUNCTIONS and fits_in_time(terms + 1):
                ladder.append(terms + 1)
                is_last = False
            is_beyond = assessment.local > target * _BEST_GAIN_PER_LEVEL ** (len(ladder) - rung - 1)
            if is_last or (rung and is_beyond and not is_gaining):
                return
        coarser, fit = fit, refinement.fit


def new_corners(run: Run, fit: Fit) -> list[Corner]:
    formulation, survey = run.formulation, fit.survey
    if formulation.time or not np.isfinite(survey.norm):
        return []
    squares = [sizes**2 for sizes in survey.residual_sizes()]
    return singular_corners(formulation.domain, formulation.terms, survey.system.blocks, squares, formulation.corners)


class Search:
    """Attempts at one window, each changed by what the last one showed.

    `is_free` says that the problem is already known to have many solutions, so that any one of them will do.
    """

    def __init__(self, run: Run, past: Past, target: float, effort: int, is_free: bool = False) -> None:
        self._run, self._past, self._target, self._effort, self._is_free = run, past, target, effort, is_free
        self._is_ode = run.formulation.is_initial_value_ode
        # A shorter window always serves an ODE, and needs no compiling.
        self._most_effort = 0 if self._is_ode else architecture.MOST_EFFORT
        self._best: Outcome | None = None
        self._attempts = self._fruitless = self._suspicions = 0
        self._errors: list[float] = [np.inf]
        self._residuals: list[float] = [np.inf]
        self._has_shrunk = self._is_contradictory = False

    def train(self, window: Window, guess: Guess | None) -> Outcome | None:
        """Train on the window, or on as much of it as meets the target. None if no attempt had finite residuals."""
        run = self._run
        if guess and guess.is_kept and tangents_of(guess.networks):
            if (outcome := self._assess(kept_fit(run, window, guess), can_shrink=False)) and outcome.is_met:
                return outcome
            self._suspicions, self._is_contradictory = 0, False
        fit = start_fit(run, window, guess, self._effort)
        patience_ends = run.elapsed + run.seconds_left / (3 if run.formulation.time else 1)
        while True:
            fit = self._shape(fit)
            if not run.formulation.time:
                best = self._best.assessment.fit if self._best else fit
                run.offer(lambda best=best: run.formulation.model([window.box], [best.networks]))  # type: ignore[misc]
            is_late = run.is_over or run.elapsed > patience_ends
            can_shrink = self._share(fit) > SHORTEST
            self._errors.append(np.inf)
            self._residuals.append(fit.survey.norm)
            is_hopeless = not fit.survey.norm < _HOPELESS_RESIDUAL
            # Newton's steps on the tangent terms often rescue a stiff ODE that shaping could not move.
            has_a_chance = not is_hopeless or (self._is_ode and fit.survey.norm < 10)
            if has_a_chance or is_late or not can_shrink or self._attempts % 8 == 7:
                if outcome := self._assess(fit, can_shrink):
                    return outcome
                is_hopeless |= self._errors[-1] > USELESS
            self._attempts += 1
            self._fruitless += not (is_hopeless and can_shrink)
            patience = 8 if can_shrink else 3 if self._effort == self._most_effort else 12
            # A window of a PDE is not worth much more work for a target that it nearly meets and has stopped nearing.
            is_near = self._best is not None and self._best.assessment.local < 2.5 * self._target
            patience = 1 if is_near and can_shrink and not self._is_ode else patience
            if run.is_over or (is_late and self._best) or self._fruitless > patience:
                return self._best and replace(self._best, is_contradictory=self._is_contradictory)
            fit = self._next(fit, can_shrink, is_hopeless)

    def _share(self, fit: Fit) -> float:
        time, domain = self._run.formulation.time, self._run.formulation.domain
        return fit.survey.window.box.length(time) / domain.length(time) if time else 0.0

    def _shape(self, fit: Fit) -> Fit:
        """Shape until tangent terms can be expected to do the rest. After a failure, use all the steps."""
        steps = 32 if self._is_ode else int(64 * 1.5**self._effort)
        enough = self._target * (1e3 if self._run.formulation.dimension == 1 else 30)
        return shape(self._run, fit, steps, min(1e-3, enough) if self._is_ode or not self._attempts else 0.0)

    def _assess(self, fit: Fit, can_shrink: bool) -> Outcome | None:
        """The first level that will do, if there is one."""
        # An ODE's first level is so cheap and gains so much that the bare network is never worth keeping.
        levels = climb(self._run, fit, self._past, self._target, self._effort, self._is_ode, bool(self._best))
        for rung, assessment in enumerate(levels):
            self._run.progress.update(assessment.overall)
            outcome = Outcome(assessment, self._effort, was_easy=not self._attempts and rung + self._is_ode <= 1)
            if self._is_free or assessment.gain > self._free_gain():
                # Fast growth and stiffness also look like freedom, but fade in a shorter window.
                self._suspicions += 1
                outcome = replace(outcome, free=assessment.loose)
                if assessment.fit.survey.norm < 1e-3 and (self._is_free or not can_shrink or self._suspicions > 2):
                    return outcome
                if can_shrink and not self._is_free:
                    self._best = self._best or outcome
                    return None
            elif assessment.local <= self._target:
                return replace(outcome, is_met=True)
            if rung == 0:
                is_settled = np.ptp(self._residuals[-2:]) < 0.1 * self._residuals[-1]
                self._is_contradictory = is_settled and abs(assessment.unexplained - 1) < 0.05 and not can_shrink
            self._keep(outcome)
        return None

    def _free_gain(self) -> float:
        """The ratio of a function to its residuals past which the terms are taken not to hold it down."""
        if self._is_ode:
            # Its conditions are all in the first window.
            return np.inf if self._past.tally else 3e7
        # A missing boundary condition frees less and less of a shorter window.
        return 1e5 if self._run.formulation.time is None else 2e3 if self._suspicions else 5e3

    def _keep(self, outcome: Outcome) -> None:
        error, record = outcome.assessment.local, self._best.assessment.local if self._best else np.inf
        self._errors[-1] = min(self._errors[-1], error)
        if error < record / 2:
            self._fruitless = 0
        if error < record or not self._best:
            self._best = outcome

    def _next(self, fit: Fit, can_shrink: bool, is_hopeless: bool) -> Fit:
        run, window = self._run, fit.survey.window
        if corners := new_corners(run, fit):
            run.formulation = replace(run.formulation, corners=(*run.formulation.corners, *corners))
            self._fruitless = 0
            if not fit.survey.norm < _HOPELESS_RESIDUAL:
                return start_fit(run, window.under(run.formulation), None, self._effort)
            networks = architecture.grown(run, fit.networks, window.box, self._effort)
            return begin(run, window.under(run.formulation), networks, fit.survey.scaling)
        can_grow = self._effort < self._most_effort
        if is_hopeless:
            prefers_shorter = self._attempts % 4 != 0
        else:
            # Growing a second time makes every later window several times dearer, so shrinking need gain less then.
            prefers_shorter = not self._has_shrunk or self._errors[-1] < self._errors[-2] / (1.3 if self._effort else 3)
        self._has_shrunk = can_shrink and (prefers_shorter or not can_grow)
        if self._has_shrunk:
            guess = None if is_hopeless or self._is_ode else Guess(fit.networks, fit.survey.scaling)
            return start_fit(run, window.shortened(4 if is_hopeless else 2), guess, self._effort)
        if is_hopeless and not can_shrink and self._attempts in (1, 3, 5):
            # This may be a false minimum, which other random weights would miss.
            return start_fit(run, window, None, self._effort)
        if not can_grow:
            return fit
        self._effort += 1
        return begin(run, window, architecture.grown(run, fit.networks, window.box, self._effort), fit.survey.scaling)
