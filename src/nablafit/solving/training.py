"""The route from a run's settings to a model and the evidence about it."""

import numpy as np

from nablafit.networks.model import Model
from nablafit.solving.assessing import Past
from nablafit.solving.attempts import Guess, Outcome, Search, climb, guesses_from, start_fit
from nablafit.solving.continuation import led_up
from nablafit.solving.marching import Sweep, march
from nablafit.solving.run import Run
from nablafit.solving.shaping import Fit
from nablafit.solving.window import Window
from nablafit.verdict.status import Evidence, Stop

_FREE_GAIN = 1e5


def train(run: Run) -> tuple[Model, Evidence]:
    formulation, tolerance = run.formulation, run.settings.tolerance
    window = Window(formulation, formulation.domain)
    is_one_piece = run.earlier is not None and len(run.earlier.windows) == 1 and run.earlier.domain == window.box
    guess = next(guesses_from(run, run.earlier)) if run.earlier and is_one_piece else None
    if run.settings.optimizer != "gauss-newton":
        return _by_descent(run, window, guess)
    if formulation.time:
        sweep = march(run)
    else:
        sweep = Sweep(free=formulation.open_fields, is_whole=True)
        guess = guess or led_up(run)
        search = Search(run, Past(), 0.7 * tolerance, guess.effort if guess else 0, bool(sweep.free))
        if outcome := search.train(window.under(run.formulation), guess):
            assessment = outcome.assessment
            sweep.add(outcome, is_last_resort=assessment.overall > tolerance and assessment.unexplained < 0.8)
    if sweep.last is None:
        return _unassessed(run, start_fit(run, window), run.stop)
    return sweep.model(run), _evidence(run, sweep, run.stop)


def _by_descent(run: Run, window: Window, guess: Guess | None) -> tuple[Model, Evidence]:
    """The witness only judges here: the model is the network as the optimizer left it."""
    from nablafit.solving.textbook import descend

    fit, stop = descend(run, start_fit(run, window, guess))
    assessment = next(climb(run, fit, Past(), run.settings.tolerance), None)
    if assessment is None:
        return _unassessed(run, fit, stop)
    sweep = Sweep(free=run.formulation.open_fields, is_whole=True)
    sweep.add(Outcome(assessment, 0, free=assessment.loose if assessment.gain > _FREE_GAIN else ()))
    return sweep.model(run), _evidence(run, sweep, stop)


def _unassessed(run: Run, fit: Fit, stop: Stop) -> tuple[Model, Evidence]:
    evidence = Evidence(np.inf, run.settings.tolerance, stop, fit.survey.losses())
    return run.formulation.model([run.formulation.domain], [fit.networks]), evidence


def _evidence(run: Run, sweep: Sweep, stop: Stop) -> Evidence:
    assert sweep.last
    tolerance, time = run.settings.tolerance, run.formulation.time
    poor = [index for index, stage in enumerate(sweep.stages) if not stage.present <= tolerance]
    holds_until = sweep.stages[poor[0]].span(time)[0] if time and poor and poor[0] else None
    assessment = sweep.last.assessment
    losses = assessment.fit.survey.losses()
    return Evidence(assessment.overall, tolerance, stop, losses, sweep.free, sweep.last.is_contradictory, holds_until)
