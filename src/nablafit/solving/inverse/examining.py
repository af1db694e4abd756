"""What a fit has found, and how far it can be trusted."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nablafit.arrays import Points, take
from nablafit.networks.model import Deviations, Model
from nablafit.notation.symbols import Field
from nablafit.problem.posed import Posed
from nablafit.solving.inverse.hardening import Fitted
from nablafit.solving.inverse.settling import freedom
from nablafit.solving.inverse.uncertainty import Uncertainty, uncertainty_of
from nablafit.solving.run import Run
from nablafit.verdict.agreement import Agreement
from nablafit.verdict.errorbars import combinations
from nablafit.verdict.measure import relative_error
from nablafit.verdict.status import ADVICE, Findings, Status, Verdict, undefined, undetermined

_GAUGE = 2000
_FREE = 3e3
_CONTRADICTION = 400


def examine(run: Run, posed: Posed, fitted: Fitted) -> Findings:
    settled = fitted.settled
    stage, model, solver = settled.stage, settled.stage.model, settled.solver()
    agreements = [Agreement.of(model, sensor.observation) for sensor in stage.sensors]
    record: dict[str, Any] = {"unknowns": _numbers(model, None)}
    if solver is None:
        message = "The residuals are not finite. Check the guesses, and bound unknowns that must keep their sign."
        return Findings(model, Verdict("unconverged", 1.0, (message,)), record)
    used = freedom(run, settled.joint, solver) * [
        len(own.fitted) / s.size for own, s in zip(agreements, stage.sensors, strict=True)
    ]
    pairs = list(zip(agreements, used.tolist(), strict=True))
    spread = uncertainty_of(run, settled, solver, max((own.excess(taken) for own, taken in pairs), default=1.0))
    points = model.domain.spread(_GAUGE, run.rng)
    noise, drift, slack = (_shares(run, model, own, points) for own in (spread.noise, spread.drift, spread.slack))
    adrift = [own.name for own, share in drift.items() if share > 0.03]
    model = replace(model, deviations=_joined(spread.noise, spread.drift) if adrift else spread.noise)
    record |= {"unknowns": _numbers(model, spread), "correlations": _correlations(model, spread)}
    record |= {"noise": {own.observation.text: own.noise(taken) for own, taken in pairs} or None}

    limit = max(_FREE, 10 * stage.hardness)
    free = [
        own.name for own in noise if slack[own] > max(limit, 10 * noise[own] * settled.joint.firmness) or noise[own] > 1
    ]
    numerical = distances(run, model, fitted.coarser.model if fitted.coarser else model)
    error = max(float(np.hypot(np.hypot(noise[own], numerical[own]), drift[own] * bool(adrift))) for own in noise)
    findings = [found for own, taken in pairs for found in own.findings(taken, run.settings.tolerance)]
    notes = [*_inseparable(model, spread, adrift), *_at_bounds(model, spread)]
    faults = [
        *undetermined(free if fitted.coarser else [], "Add a condition, or measure it."),
        *undefined(posed.problem, model, run.settings.tolerance),
    ]
    if fitted.coarser is None:
        faults.append(f"The fit had not settled. {ADVICE[run.stop]}")
        return Findings(model, Verdict("unconverged", 1.0, (*faults, *notes)), record)
    if not stage.sensors and fitted.snapshot and fitted.snapshot.faults > _CONTRADICTION:
        findings.append(
            (True, "No values were found that meet every term. Check the conditions, the guesses and the bounds.")
        )
    if not stage.sensors:
        model, error = replace(model, deviations=None), max(numerical.values())
        for name, own in record["unknowns"].items():
            own["stderr"] = own["stderr"] and abs(own["value"] - fitted.coarser.model.estimates.numbers[name])
        faults += [f"The estimated error is above the tolerance. {ADVICE[run.stop]}"] * (error > run.settings.tolerance)
        record.pop("correlations")
    is_misfit = any(is_fault for is_fault, _ in findings)
    status: Status = "misfit" if is_misfit else "unconverged" if faults else "converged"
    error = 1.0 if faults or is_misfit or not error < 1 else error
    verdict = Verdict(status, error, (*(message for _, message in findings), *faults, *notes))
    return Findings(model, verdict, record, sum(own.surprise() for own in agreements))


def _shares(run: Run, model: Model, deviations: Deviations, points: Points) -> dict[Field, float]:
    """The size of some moves beside each field's own variation."""
    moving, shares = replace(model, deviations=deviations), {}
    for own in run.judged_parts:
        within = take(points, model.domain.of(own).contains(points))
        values = model.evaluate(own.value(), within)
        shares[own] = relative_error(values + moving.stderr(own.value(), within), values)
    return shares


def distances(run: Run, model: Model, coarser: Model) -> dict[Field, float]:
    within = {own: model.domain.of(own).spread(_GAUGE, run.rng) for own in run.judged_parts}
    return {
        own: relative_error(*(one.evaluate(own.value(), at) for one in (coarser, model))) for own, at in within.items()
    }


def _joined(first: Deviations, second: Deviations) -> Deviations:
    windows = tuple(np.concatenate(pair) for pair in zip(first.windows, second.windows, strict=True))
    return Deviations(windows, np.concatenate([first.unknowns, second.unknowns]))


def _numbers(model: Model, spread: Uncertainty | None) -> dict[str, dict[str, Any]] | None:
    found = {}
    for index, (name, value) in enumerate(model.estimates.numbers.items()):
        is_known = spread is not None and bool(spread.is_identifiable[index])
        stderr = float(np.sqrt(spread.covariance[index, index])) if spread and is_known else None
        found[name] = {"value": value, "stderr": stderr, "identifiable": is_known}
    return found or None


def _correlations(model: Model, spread: Uncertainty) -> dict[str, dict[str, float]] | None:
    known = {name: index for index, name in enumerate(model.estimates.numbers) if spread.is_identifiable[index]}
    errors = np.sqrt(np.diag(spread.covariance))
    matrix = spread.covariance / np.outer(errors, errors)
    rows = {name: {other: float(matrix[i, j]) for other, j in known.items() if j != i} for name, i in known.items()}
    return rows if len(rows) > 1 else None


def _inseparable(model: Model, spread: Uncertainty, adrift: list[str]) -> Iterator[str]:
    is_loose = ~spread.is_identifiable
    names = [name for name, flag in zip(model.estimates.numbers, is_loose, strict=True) if flag]
    if names:
        values = model.estimates.vector[: len(is_loose)][is_loose]
        fixed = combinations(spread.blind[is_loose], names, values if spread.is_scaling else None)
        verb = "separate" if len(names) > 1 else "tell"
        yield " ".join(
            [
                f"The data cannot {verb} {', '.join(names)}: other values fit as well.",
                *[f"They fix only {' and '.join(fixed)}."] * bool(fixed),
                *[f"With those values, {', '.join(adrift)} would change too."] * bool(adrift),
                "Make one a constant, or measure something else.",
            ]
        )


def _at_bounds(model: Model, spread: Uncertainty) -> Iterator[str]:
    for index, (name, value) in enumerate(model.estimates.numbers.items()):
        known = model.estimates.known[name]
        for bound in (own for own in (known.min, known.max) if own is not None and spread.is_identifiable[index]):
            if abs(value - bound) < 0.1 * np.sqrt(spread.covariance[index, index]):
                yield f"{name} lies at its bound of {bound:g}, where its standard error means little. Check the bound."
