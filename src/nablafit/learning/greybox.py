"""Fitting a grey box: first the numbers, then the functions, as smooth as held-out data ask."""

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nablafit.arrays import Array
from nablafit.learning.outcome import Outcome
from nablafit.learning.records import Trial
from nablafit.learning.shooting import Fit, Fitter
from nablafit.notation.symbols import UnknownFunction
from nablafit.problem.driven import Record, Task
from nablafit.recurrent.plant import Expressions
from nablafit.recurrent.unknowns import Bumps
from nablafit.results.simulator import Simulator
from nablafit.training.session import Session
from nablafit.verdict.errorbars import standard_errors
from nablafit.verdict.status import Stop

_STIFFNESSES = 10.0 ** np.arange(-1, -8, -0.5)
"""The weights to try on a function's norm, relative to the data's hold on the function."""
_PATIENCE = 3
_SCARCE, _FOLDS, _STRETCHES = 3000, 6, 3
"""Below this many samples, each of so many folds hides so many stretches."""


def fit_grey_box(
    session: Session, task: Task, splits: Mapping[str, Sequence[Record]], earlier: Simulator | None
) -> Outcome:
    everything, has_functions = task.records["train"], any(task.dynamics.problem.names.unknowns.values())
    # One short tail says too little about a function, and scarce data cannot spare it.
    is_scarce = has_functions and "valid" not in task.records and sum(len(own.inputs) for own in everything) < _SCARCE
    fitter = Fitter(session, task, everything if is_scarce else splits["train"])
    if earlier:
        fitter.first = earlier.parameters[: len(fitter.first)]
    fit, held_out = fitter.fit_numbers(), None
    states, inputs = fitter.runs(fit)
    if len(states):
        box = replace(fit.box, typical=np.median(states, axis=0))
        if len(task.outputs) > 1 and not task.noise:
            # The likelihood weighs each output by its own residual.
            box = replace(box, spreads=box.spreads * np.maximum(fit.misfits / fit.misfits.max(), 1e-3))
        fit = fitter.descend(fitter.changed(fit, box), 20, 1e-5)
    unknowns = _report(fit)
    if len(states) and has_functions:
        path = _Path(session, fitter, fit, states, inputs)
        fit, held_out = path.cross_validated() if is_scarce else (path.validated(Trial(box, splits["valid"])), None)
        # The functions' smoothness would seem to pin down numbers that the data cannot separate even without them.
        unknowns = _report(fit, loose={name for name, own in unknowns.items() if not own["identifiable"]})
    stop: Stop | None = session.cut_short if session.seconds_left <= 0 else "steps" if session.steps_left <= 0 else None
    return Outcome(fit.box, fit.parameters, stop, unknowns=unknowns, cross_validated=held_out)


class _Path:
    """Fits in which the functions start at their guesses and are loosened step by step."""

    def __init__(self, session: Session, fitter: Fitter, fit: Fit, states: Array, inputs: Array) -> None:
        self._session, self._fitter = session, fitter
        box, samples = fit.box, dict[str, list[Array]]()
        for call in sorted({call for rate in box.dynamics.rates for call in rate.atoms(UnknownFunction)}, key=str):
            arguments = Expressions(box.dynamics, call.args, np)(states.T, inputs.T, box.unknowns(np, fit.parameters))
            samples.setdefault(call.unknown, []).append(arguments.T)
        bumps = {name: Bumps.covering(np.concatenate(parts)) for name, parts in samples.items()}
        self._plain, self._box = fit, replace(box, estimates=replace(box.estimates, bumps=bumps))
        self._start = fitter.changed(fit, self._box)
        solver, norm = self._start.shooting.linearize(self._start.variables)[1], np.eye(self._box.estimates.size)
        for name, span in self._box.estimates.spans.items() if solver.factor(0) else ():
            root = bumps[name].norm()
            norm[span, span] = root * np.sqrt(np.trace(solver.reduced[span, span]) / np.sum(root**2))
        self._norm = norm[len(box.estimates.numbers) :]

    def _fits(self, hidden: Array | None = None) -> Iterator[Fit]:
        fit = self._plain
        yield (
            fit if hidden is None else self._fitter.descend(self._fitter.changed(fit, fit.box, None, hidden), 30, 1e-2)
        )
        for stiffness in itertools.takewhile(lambda _: not self._session.is_over, _STIFFNESSES):
            fit = self._fitter.changed(fit, self._box, np.sqrt(stiffness) * self._norm, hidden)
            yield (fit := self._fitter.descend(fit, 30, 1e-2))

    def _best(self, scores: Iterator[float]) -> int:
        """Where along the path the held-out error is least."""
        errors: list[float] = []
        for error in scores:
            errors.append(error)
            self._session.note(valid=error)
            self._session.progress.update(min(errors))
            if len(errors) > np.argmax(np.array(errors) <= 1.01 * min(errors)) + _PATIENCE:
                break
        return int(np.argmin(errors))

    def validated(self, trial: Trial) -> Fit:
        scored, kept = itertools.tee(self._fits())
        return next(itertools.islice(kept, self._best(trial.error(fit.box, fit.parameters) for fit in scored), None))

    def cross_validated(self) -> tuple[Fit, Array]:
        """Hide each fold of the measurements in turn. Returns the fit to them all, and the RMSE on hidden ones."""
        is_known = self._plain.shooting.is_measured
        can_hide = is_known.any(axis=2) & (np.arange(self._plain.length) >= self._box.warmup)
        folds = np.where(
            can_hide,
            (np.cumsum(can_hide).reshape(can_hide.shape) - 1) * _FOLDS * _STRETCHES // can_hide.sum() % _FOLDS,
            -1,
        )
        found: list[Array] = []

        def scores() -> Iterator[float]:
            for fits in zip(*(self._fits(folds == fold) for fold in range(_FOLDS)), strict=False):
                squares = np.zeros(len(self._box.outputs))
                for fold, fit in enumerate(fits):
                    whole = (self._plain if fit.box is self._plain.box else self._start).shooting
                    squares += np.sum(
                        whole.residuals(fit.variables).reshape(is_known.shape)[folds == fold] ** 2, axis=0
                    )
                found.append(np.nan_to_num(np.sqrt(squares / is_known[can_hide].sum(axis=0)), nan=np.inf))
                yield float(found[-1].max())

        best = self._best(scores())
        *_, fit = itertools.islice(self._fits(), best + 1)
        return fit, found[best] * self._box.spreads


def _report(fit: Fit, loose: Container[str] = ()) -> dict[str, dict[str, Any]]:
    estimates, parameters = fit.box.estimates, fit.parameters
    values = estimates.values(np, parameters)
    residuals, solver = fit.shooting.linearize(fit.variables)
    freedom = max(1, int(fit.shooting.is_measured.sum()) - len(fit.variables))
    errors = np.full(len(parameters), np.inf)
    if solver.factor(0):
        errors = standard_errors(solver.reduced, solver.norms) * np.sqrt(residuals @ residuals / freedom)
    ahead, behind = (estimates.values(np, parameters + step) for step in (1e-5, -1e-5))
    report = {}
    for name, error in zip(estimates.numbers, errors, strict=False):
        stderr = float(error * abs(ahead[name] - behind[name]) / 2e-5)
        is_known = bool(np.isfinite(stderr)) and name not in loose
        report[name] = {"value": float(values[name]), "stderr": stderr if is_known else None, "identifiable": is_known}
    return report
