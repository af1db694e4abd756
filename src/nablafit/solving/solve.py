"""The verb `solve`."""

import os
from collections.abc import Mapping

import numpy as np

from nablafit.errors import ProblemError
from nablafit.networks.model import Model
from nablafit.problem.problem import Problem
from nablafit.problem.reference import Known
from nablafit.results.solution import Solution
from nablafit.solving.architecture import check_size
from nablafit.solving.baseline import train_baseline
from nablafit.solving.formulation import formulate
from nablafit.solving.run import Run
from nablafit.solving.training import train
from nablafit.training.session import training_session, warn_unless_converged
from nablafit.verdict.measure import relative_error
from nablafit.verdict.status import judge


def solve(
    problem: Problem | str | os.PathLike[str],
    *,
    tolerance: float | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    baseline: bool = False,
    quiet: bool = False,
) -> Solution:
    """Train a network of the coordinates that solves `problem`, which may be the path of a problem file.

    `tolerance`, `time_limit` (in seconds) and `seed` override the problem's `training` settings. `baseline` also
    trains the same network without the equations. `quiet` turns off the progress bar and the log lines.
    A result that is not `converged` is returned with a `ConvergenceWarning`.
    """
    problem = problem if isinstance(problem, Problem) else Problem.load(problem)
    settings = problem.training(tolerance=tolerance, time_limit=time_limit, seed=seed)
    if problem.is_driven:
        raise ProblemError(
            "`solve` needs a [domain], and takes no [inputs], [unknowns], [[data]] or [recurrent]. "
            "For a driven system, use `learn`."
        )
    if baseline and not problem.spec.conditions:
        raise ProblemError("a baseline is trained on the conditions, and there are none. Add some, or leave it out.")
    with training_session(settings, quiet) as session:
        run = Run(settings, session.progress, session.started, session.deadline, formulation=formulate(problem))
        check_size(run)
        unphysical, loss = train_baseline(run) if baseline else (None, 0.0)
        model, evidence = train(run)
        verdict = judge(problem, model, evidence)
        messages, baseline_error = list(verdict.messages), None
        if unphysical:
            baseline_error = _score(problem, unphysical, problem.reference or _sample(problem, model))
            messages.append(_worth(loss, baseline_error, "reference" if problem.reference else "solution"))
        result = Solution(
            status=verdict.status,
            estimated_error=verdict.estimated_error,
            reference_error=_score(problem, model, problem.reference),
            baseline_error=baseline_error,
            tolerance=settings.tolerance,
            messages=tuple(messages),
            seconds=run.elapsed,
            history=run.columns(),
            problem=problem,
            model=model,
            baseline=unphysical,
        )
    warn_unless_converged(result)
    return result


def _score(problem: Problem, model: Model, truths: Mapping[str, Known]) -> float | None:
    """The worst field's relative error. None without a truth, or if the model does not cover it."""
    errors = [
        relative_error(model.evaluate(problem.names.fields[name].value(), known.points), known.values)
        for name, known in truths.items()
    ]
    return max(errors) if errors and np.isfinite(errors).all() else None


def _sample(problem: Problem, model: Model) -> dict[str, Known]:
    points = model.domain.spread(2000, np.random.default_rng(0))
    return {field.name: Known(points, model.evaluate(field.value(), points)) for field in problem.fields}


def _worth(loss: float, error: float | None, truth: str) -> str:
    distance = "" if error is None else f", yet its error against the {truth} is {error:,.0%}"
    return (
        f"Without the equations, the same network reaches a loss of {loss:.1e} on the conditions{distance}. "
        "That loss shows only that it passes through the given values. It says nothing about the rest of the domain."
    )
