"""The verb `learn`."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import numpy as np

from nablafit.arrays import Array
from nablafit.errors import ProblemError
from nablafit.learning.greybox import fit_grey_box
from nablafit.learning.networks import train_network
from nablafit.learning.outcome import Outcome
from nablafit.learning.records import Trial, splits_of, units_of
from nablafit.problem.driven import Record, Task, task_of
from nablafit.problem.problem import Problem
from nablafit.recurrent.extent import Extent
from nablafit.results.simulator import Simulator
from nablafit.training.resuming import Earlier, Keeper, earlier_run, no_worse
from nablafit.training.session import Session, training_session, warn_unless_converged
from nablafit.verdict.status import ADVICE

_SHOWN_RECORDS, _SHOWN_SAMPLES = 3, 2000
_WORST_FROM_EQUATIONS = 0.03
"""Exact equations leave no excuse for a larger error, however settled it is."""
_WORST_FROM_DATA = 0.5


def learn(
    problem: Problem | str | os.PathLike[str],
    *,
    tolerance: float | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    resume: Earlier = None,
    checkpoint: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Simulator:
    """Train a recurrent model of a driven system from equations, data or both. `problem` may be a path.

    The options are those of `solve`. A result that is not `converged` is returned with a `ConvergenceWarning`.
    """
    problem = problem if isinstance(problem, Problem) else Problem.load(problem)
    task, settings = task_of(problem), problem.training(tolerance=tolerance, time_limit=time_limit, seed=seed)
    if settings.optimizer == "lbfgs" or (settings.optimizer == "adam" and task.cell == "ode"):
        raise ProblemError(f'training.optimizer: "{settings.optimizer}" does not train this cell. Leave the key out.')
    earlier = earlier_run(resume, problem, Simulator)
    if earlier and (earlier.machine.dt, earlier.machine.outputs, earlier.machine.dynamics.states) != (
        task.dt,
        task.outputs,
        task.dynamics.states,
    ):
        raise ProblemError("the run to resume differs in its time step, outputs or states. Start afresh.")
    with jax.enable_x64(True), training_session(settings, quiet) as session:
        # The closing free runs over all the data need some of the time.
        session.deadline -= min(0.15 * settings.time_limit, 10)
        splits = splits_of(task)
        finish = functools.partial(_result, session, task, splits)
        session.offer = Keeper(checkpoint, finish) if checkpoint else session.offer
        outcome = (fit_grey_box if task.cell == "ode" else train_network)(session, task, splits, earlier)
        result = no_worse(finish(outcome), earlier)
    warn_unless_converged(result)
    return result


def _result(session: Session, task: Task, splits: Mapping[str, Sequence[Record]], outcome: Outcome) -> Simulator:
    machine, parameters, tolerance = outcome.machine, outcome.parameters, session.settings.tolerance
    records = {name: own for name, own in (*splits.items(), ("generated", outcome.fresh)) if own}
    trials = {name: Trial(machine, own) for name, own in records.items()}
    states = {name: trial.states(machine, parameters) for name, trial in trials.items()}
    simulated = {
        name: machine.evaluate(parameters, task.outputs, states[name], trial.drive[:, :, 0])
        for name, trial in trials.items()
    }
    rmse = {name: trial.rmse(simulated[name]) for name, trial in trials.items()}
    rmse |= {} if outcome.cross_validated is None else {"valid": outcome.cross_validated}
    judged = "valid" if "valid" in trials else "generated"
    # A record's tail may hardly vary, so the yardstick is the variation of all the measurements.
    measured = [*splits.get("train", ()), *splits["valid"]] if judged == "valid" else outcome.fresh
    error = float(np.max(rmse[judged] / units_of(np.concatenate([record.outputs for record in measured]))[1]))
    status, messages = _judge(task, outcome, rmse[judged], error, judged, tolerance)
    trained = [name for name in ("train", "generated") if name in trials]
    return Simulator(
        status=status,
        estimated_error=min(error, 1.0),
        tolerance=tolerance,
        rmse={name: dict(zip(task.outputs, map(_finite, own), strict=True)) for name, own in rmse.items()},
        unknowns=outcome.unknowns or None,
        messages=messages,
        seconds=session.elapsed,
        seed=session.settings.seed,
        history=session.columns(),
        problem=task.dynamics.problem,
        machine=machine,
        parameters=parameters,
        extent=_extent(task, [(trials[name], states[name]) for name in trained]),
        shown=_shown(records[judged], simulated[judged]),
    )


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _extent(task: Task, runs: Sequence[tuple[Trial, Array]]) -> Extent:
    samples = np.concatenate(
        [
            np.append(record.inputs, own[: len(record.inputs)], axis=1)
            for trial, states in runs
            for record, own in zip(trial.records, states, strict=True)
        ]
    )
    names = (*task.dynamics.inputs, *task.dynamics.state_names)
    return Extent(names, np.array([np.fmin.reduce(samples), np.fmax.reduce(samples)]))


def _shown(records: Sequence[Record], simulated: Array) -> Mapping[str, Array]:
    chosen = list(zip(records, simulated, strict=True))[:_SHOWN_RECORDS]
    return {
        f"{number}: {Path(record.name).name}": np.column_stack(
            [record.inputs, record.outputs, own[: len(record.inputs)]]
        )[:_SHOWN_SAMPLES]
        for number, (record, own) in enumerate(chosen, 1)
    }


def _judge(
    task: Task, outcome: Outcome, rmse: Array, error: float, split: str, tolerance: float
) -> tuple[str, tuple[str, ...]]:
    loose = ", ".join(name for name, found in outcome.unknowns.items() if not found["identifiable"])
    note = f"The data cannot separate {loose}: other values fit as well. Fix one of them, or measure more."
    notes = [note] if loose else []
    if outcome.stop and error > tolerance:
        return "unconverged", (f"The free-run error had not settled. {ADVICE[outcome.stop]}", *notes)
    if error > max(tolerance, _WORST_FROM_DATA if split == "valid" else _WORST_FROM_EQUATIONS):
        advice = "Check the equations and the guesses." if task.cell == "ode" else "Raise `hidden` or `window`."
        message = f"The free runs stay far from the {'held-out data' if split == 'valid' else 'equations'}. {advice}"
        return "unconverged", (f"{message} A chaotic or drifting system cannot be followed for long.", *notes)
    for name, found in zip(task.outputs, rmse, strict=True):
        if found > 2 * task.noise.get(name, np.inf):
            message = (
                f"The free-run RMSE of {name} is {found:.3g}, well above its stated noise of {task.noise[name]:.3g}."
            )
            return "misfit", (f"{message} Check the model, the inputs' holds and the noise.", *notes)
    return "converged", tuple(notes)
