"""The verb `solve`."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nablafit.errors import ProblemError
from nablafit.networks.estimates import Estimates
from nablafit.networks.model import Model
from nablafit.problem.posed import Posed, pose
from nablafit.problem.problem import Problem
from nablafit.problem.reference import Known
from nablafit.results.solution import SHOWN, Solution
from nablafit.solving.architecture import check_size, customised, effort_of
from nablafit.solving.baseline import train_baseline
from nablafit.solving.formulation import formulate
from nablafit.solving.inverse.fitting import fit
from nablafit.solving.reaching import first_cut, reach_out
from nablafit.solving.run import Run
from nablafit.solving.shocks import is_conservation_law, train_law
from nablafit.solving.training import train
from nablafit.training import cluster
from nablafit.training.resuming import UNFINISHED, Earlier, Keeper, earlier_run, no_worse
from nablafit.training.session import training_session, warn_unless_converged
from nablafit.verdict.agreement import scores
from nablafit.verdict.measure import relative_error
from nablafit.verdict.status import Findings, Verdict, judge


def solve(
    problem: Problem | str | os.PathLike[str],
    *,
    tolerance: float | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    baseline: bool = False,
    resume: Earlier = None,
    checkpoint: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    network: Any = None,
    optimizer: Any = None,
) -> Solution:
    """Train a network that solves `problem`, which may be a path, and fits its data and unknowns.

    `tolerance`, `time_limit` (in seconds) and `seed` override the problem's `training` settings. `baseline` also
    trains the same network without the equations. `quiet` turns off the progress bar and the log lines.
    `resume` is a result or a run folder to go on from, and `checkpoint` a folder in which a long run keeps its best
    model so far. Ctrl-C ends training and returns that model.
    `network` is an Equinox module to train in place of our perceptron, and `optimizer` an Optax one to train with.
    A result that is not `converged` is returned with a `ConvergenceWarning`.
    """
    problem = problem if isinstance(problem, Problem) else Problem.load(problem)
    if optimizer is not None:
        if not hasattr(optimizer, "update"):
            raise ProblemError(
                "optimizer: give one of Optax's, such as optax.adamw(1e-3), or name one under `training`."
            )
        problem = problem.changed(training=problem.training(optimizer="adam"))
    settings = problem.training(tolerance=tolerance, time_limit=time_limit, seed=seed)
    earlier = earlier_run(resume, problem, Solution, network)
    problem = first_cut(problem)
    posed = pose(problem)
    if posed.is_inverse and cluster.rank() is not None:
        raise ProblemError("a fit to data or of unknowns runs in one process. Start it without the others.")
    if baseline and not (problem.spec.conditions or posed.training):
        raise ProblemError("a baseline is trained on conditions and data, and there are none. Leave the option out.")
    with training_session(settings, quiet, is_shared=True) as session, ExitStack() as keeping:
        run = Run.of(session, formulate(posed, Estimates.guessed(problem)))
        run.earlier = earlier.model if earlier and not problem.kept.reach else None
        run.custom, run.optimizer = None if network is None else customised(run.formulation, network), optimizer
        check_size(run, is_streamed=settings.optimizer == "gauss-newton" and not posed.is_inverse)
        for networks in run.earlier.windows if run.earlier else ():
            effort_of(run, networks)
        unphysical = train_baseline(run, posed) if baseline else None
        if checkpoint and not cluster.rank():
            unfinished = Verdict("unconverged", 1.0, (UNFINISHED,))
            keeper = Keeper(checkpoint, lambda model: _result(run, posed, Findings(model, unfinished), None))
            run.offer = keeping.enter_context(keeper)

        def attempt(cut: Problem, guess: Model | None) -> Findings:
            nonlocal posed
            if cut is not posed.problem:
                posed = pose(cut)
                run.formulation = formulate(posed, Estimates.guessed(cut))
            if guess:
                shapes = {own: partial(guess.evaluate, replace(own, region=None).value()) for own in cut.pieces}
                run.formulation = replace(run.formulation, guesses=shapes, estimates=guess.estimates)
            return fit(run, posed) if posed.is_inverse else _forward(run, posed)

        # The error bars of a fit need some of the time.
        run.deadline -= min(0.1 * settings.time_limit, 10) * posed.is_inverse
        problem, found = reach_out(run, problem, attempt)
        posed = posed if problem is posed.problem else pose(problem)
        result = no_worse(_result(run, posed, found, unphysical), earlier)
    warn_unless_converged(result)
    return result


def _result(run: Run, posed: Posed, found: Findings, baseline: tuple[Model, float] | None) -> Solution:
    problem, model, messages, baseline_error = posed.problem, found.model, list(found.verdict.messages), None
    if baseline:
        truths = problem.reference or _sample(problem, model)
        baseline_error = _score(problem, baseline[0], truths)
        messages.append(_worth(posed, *baseline, truths))
    return Solution(
        status=found.verdict.status,
        estimated_error=found.verdict.estimated_error,
        reference_error=_score(problem, model, problem.reference),
        baseline_error=baseline_error,
        tolerance=run.settings.tolerance,
        rmse=scores(model, posed.observations) or None,
        **found.record,
        messages=tuple(messages),
        seconds=run.elapsed,
        seed=run.settings.seed,
        history=run.columns(),
        problem=problem,
        model=model,
        baseline=baseline[0] if baseline else None,
        shown=tuple(own.thinned(SHOWN) for own in posed.observations),
    )


def _forward(run: Run, posed: Posed) -> Findings:
    is_law = run.settings.optimizer == "gauss-newton" and is_conservation_law(posed, run.formulation)
    model, evidence = train_law(run, posed) if is_law else train(run)
    verdict = judge(posed.problem, model, evidence)
    hints = (doubt.message for doubt in run.formulation.doubts if verdict.status != "converged")
    return Findings(model, replace(verdict, messages=(*verdict.messages, *hints)))


def _score(problem: Problem, model: Model, truths: Mapping[str, Known]) -> float | None:
    """The worst field's relative error. None without a truth, or if the model does not cover it."""
    errors = [
        relative_error(model.evaluate(problem.names.value(problem.names.fields[name]), known.points), known.values)
        for name, known in truths.items()
    ]
    return max(errors) if errors and np.isfinite(errors).all() else None


def _sample(problem: Problem, model: Model) -> dict[str, Known]:
    places = {field: model.domain.of(field).spread(2000, np.random.default_rng(0)) for field in problem.fields}
    return {own.name: Known(at, model.evaluate(problem.names.value(own), at)) for own, at in places.items()}


def _worth(posed: Posed, baseline: Model, loss: float, truths: Mapping[str, Known]) -> str:
    problem, against = posed.problem, "reference" if posed.problem.reference else "solution"
    if not posed.training:
        error = _score(problem, baseline, truths)
        distance = "" if error is None else f", yet its error against the {against} is {error:,.0%}"
        return (
            f"Without the equations, the same network reaches a loss of {loss:.1e} on the conditions{distance}. That "
            "loss shows only that it passes through the given values. It says nothing about the rest of the domain."
        )
    worst: dict[str, float] = {}
    for name, known in truths.items():
        field = problem.names.fields[name]
        misses = np.abs(baseline.evaluate(problem.names.value(field), known.points) - known.values)
        is_between = np.any([own.spans(field, known.points) for own in posed.training], axis=0)
        for place, rows in {"between": is_between, "beyond": ~is_between}.items():
            if rows.mean() > 0.05:
                error = relative_error(known.values + misses * rows / np.sqrt(rows.mean()), known.values)
                worst[place] = max(error, worst.get(place, 0))
    figures = " and ".join(
        f"{float(f'{100 * error:.2g}'):g}% {place} the measurements" for place, error in worst.items()
    )
    return f"Without the equations, the same network is off the {against} by {figures}."
