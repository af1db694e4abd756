"""The status that follows from the evidence, and the messages that explain it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import sympy

from nablafit.errors import shorten
from nablafit.networks.model import Model
from nablafit.notation.printing import show
from nablafit.problem.problem import Problem
from nablafit.residuals.linearization import radicands
from nablafit.verdict.inflow import open_faces

Status = Literal["converged", "misfit", "unconverged"]
Stop = Literal["time", "steps", "patience", "stall", "interrupt"]

ADVICE: dict[Stop, str] = {
    "time": "The time limit was reached. Raise it, or the tolerance.",
    "interrupt": "Training was interrupted.",
    "steps": "The steps ran out. Raise `steps` under [training], or leave it and `optimizer` out.",
    "patience": "Early stopping ended the training. Raise `patience`, lower `min_delta`, or leave `optimizer` out.",
    "stall": "Training stopped making progress. Look for a jump, a singular corner or a very narrow feature, "
    "or raise the tolerance.",
}


@dataclass(frozen=True)
class Evidence:
    error: float
    """The estimate for the part of the domain that the model covers."""
    tolerance: float
    stop: Stop
    """Why training ended, if it did not meet the tolerance."""
    losses: dict[str, float]
    """Each entry's squared residual on fresh points, in the last window."""
    free: Sequence[str] = ()
    is_contradictory: bool = False
    holds_until: float | None = None
    """The time up to which each window's error is within the tolerance."""


@dataclass(frozen=True)
class Verdict:
    status: Status
    estimated_error: float
    messages: tuple[str, ...]


@dataclass(frozen=True)
class Findings:
    model: Model
    verdict: Verdict
    record: dict[str, Any] = field(default_factory=dict)
    """The keys of the result that only a fit has."""
    misfit: float = np.inf
    """For a fit that has settled, the negative logarithm of its likelihood."""


def judge(problem: Problem, model: Model, evidence: Evidence) -> Verdict:
    """An error of 1 stands for no correct digit, which is all that is known of a partial or arbitrary answer."""
    faults = [
        *_unfinished(problem, model, evidence),
        *_undetermined(problem, model, evidence),
        *undefined(problem, model, evidence.tolerance),
    ]
    error = 1.0 if faults or not evidence.error < 1 else evidence.error
    if error <= evidence.tolerance:
        return Verdict("converged", error, ())
    if evidence.is_contradictory and not evidence.free:
        message = (
            f"No solution was found near this one that meets every term, and larger networks do no better. "
            f"{_worst(problem, evidence)} Check them for a contradiction, or for a jump where two of them meet."
        )
        return Verdict("misfit", error, (message, *faults))
    if not faults:
        faults.append(
            f"The estimated error is above the tolerance. {ADVICE[evidence.stop]} {_worst(problem, evidence)}"
        )
    if evidence.holds_until is not None and not evidence.free:
        faults.append(f"The tolerance holds up to {model.axis} = {evidence.holds_until:.6g}.")
    return Verdict("unconverged", error, tuple(message.strip() for message in faults))


def _worst(problem: Problem, evidence: Evidence) -> str:
    losses = {name: loss for name, loss in evidence.losses.items() if name in problem.entries}
    broken = [name for name, loss in losses.items() if not np.isfinite(loss)]
    largest = [
        name for name in sorted(losses, key=lambda name: -losses[name]) if losses[name] > 0.1 * max(losses.values())
    ]
    entries = " and ".join(f'{name} ("{shorten(problem.entries[name], 60)}")' for name in (broken or largest)[:3])
    return f"The residual is {'not finite' if broken else 'largest'} in {entries}." if entries else ""


def _unfinished(problem: Problem, model: Model, evidence: Evidence) -> Iterator[str]:
    if model.axis and (end := model.domain.ranges[model.axis][1]) < problem.domain.ranges[model.axis][1]:
        cause = ADVICE[evidence.stop]
        if evidence.stop == "stall":
            cause = "Training could not go on. The solution may blow up or jump there, or a term may be undefined."
        yield f"The model ends at {model.axis} = {end:.6g}. {cause} {_worst(problem, evidence)}"


def undetermined(free: Sequence[str], advice: str) -> Iterator[str]:
    if free:
        yield (
            f"The problem does not determine {', '.join(free)}: other solutions meet every term as well as "
            f"this one. {advice}"
        )


def _undetermined(problem: Problem, model: Model, evidence: Evidence) -> Iterator[str]:
    if evidence.free:
        yield from undetermined(
            evidence.free, "Add the missing initial or boundary condition, or fix a value at one point."
        )
    elif evidence.error < 0.1 and (faces := " and ".join(open_faces(problem, model))):
        names = ", ".join(problem.names.fields)
        yield f"The problem does not determine {names}: more flows in at {faces} than is given. Add a condition there."


def undefined(problem: Problem, model: Model, tolerance: float) -> Iterator[str]:
    """Training takes the root of a negative as zero, and sums integrals coarsely. The answer may rely on neither."""
    for term in problem.terms:
        if term.finer is not None:
            points = term.place.probe(model.domain, 64)
            gap = np.nanmax(np.abs(model.evaluate(term.finer, points) - model.evaluate(term.residual, points)))
            parts = (np.abs(model.evaluate(part, points)) for part in sympy.Add.make_args(term.residual))
            if gap > tolerance * np.nanmax(sum(parts)):
                yield f"The integral in {term.name} is too rough for its nodes. Split it at its bends and peaks."
        for radicand in radicands(term.residual):
            values = model.evaluate(radicand, term.place.probe(model.domain))
            values = values[np.isfinite(values)]
            if np.min(values, initial=0) < -100 * tolerance * np.max(np.abs(values), initial=0):
                yield f"In {term.name}, `{shorten(show(radicand))}` turns negative under a root. Check the signs."
