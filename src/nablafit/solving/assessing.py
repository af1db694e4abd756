"""One window's estimated error, and what its witness says about the problem."""

from dataclasses import dataclass, field

import numpy as np

from nablafit.arrays import Array, Points
from nablafit.networks.network import Tangent, tangents_of
from nablafit.solving.refining import Refinement
from nablafit.solving.run import Run
from nablafit.solving.shaping import Fit, natural
from nablafit.solving.window import Window
from nablafit.verdict.measure import Tally
from nablafit.verdict.witness import STRETCHES, Errors
from nablafit.X import X

_FREE_GAIN = X("free", 1e5)
_EARLIEST = 1e-4
"""The fraction of the time span below which the logarithmic clock stops resolving."""


@dataclass(frozen=True)
class Past:
    """What the windows so far leave to the next."""

    tally: Tally | None = None
    errors: Errors | None = None
    natural: Array | float = field(default=0.0)


@dataclass(frozen=True)
class Assessment:
    fit: Fit
    past: Past
    """With this window included."""
    local: float
    """The relative error that was made in this window."""
    present: float
    """The relative error in this window, wherever it was made."""
    overall: float
    """The relative error of all windows up to this one."""
    unexplained: float
    """The witness's residual over the solution's. Near 1, a richer space does not help."""
    free: tuple[str, ...]
    """The fields that can change at next to no cost in the residuals."""


def stretch_of(run: Run, window: Window) -> int:
    if (time := run.formulation.time) is None:
        return 0
    share = (window.box.ranges[time][0] - run.formulation.domain.ranges[time][0]) / run.formulation.domain.length(time)
    return int(share * STRETCHES)


def assess(run: Run, fit: Fit, refinement: Refinement, past: Past) -> Assessment:
    witness, fields, window = refinement.witness, run.formulation.fields, fit.survey.window
    points, weights = _gauge(run, window)
    values, functions = witness.space.at([own.value() for own in fields], points)
    flat = functions.reshape(len(functions), -1)
    scales = np.array([fit.survey.scaling.scales[own] for own in fields])[:, None]
    mode = witness.loosest((functions / scales).reshape(flat.shape), run.rng)
    gain = 1 / max(_response(refinement, mode), 1e-300)
    shares = np.mean(((mode @ flat).reshape(values.shape) / scales) ** 2, axis=1)
    is_loose = (shares > 0.01 * shares.max()) & (gain > _FREE_GAIN)

    # The correction misses the error behind the residual that it leaves. Where it leaves most of it, assume the worst.
    left = refinement.fit.survey.norm
    unexplained = left / fit.survey.norm if 0 < fit.survey.norm < np.inf else 1.0
    doubt = np.clip((unexplained - 0.5) / 0.5, 0, 1) ** 2 * min(gain, _FREE_GAIN) * min(left, fit.survey.norm, 1.0)
    made = -witness.correction / (1 - min(unexplained, 0.5))
    made = made + np.copysign(doubt, (made @ flat) @ (mode @ flat)) * mode
    coefficients = witness.inherit(past.errors)
    coefficients[:, stretch_of(run, window)] += made
    # An error far beyond the field itself only needs to stay so, without overflowing.
    coefficients /= max(1.0, 1e-6 * np.max(np.abs((coefficients.T @ flat).reshape(-1, *values.shape) / scales)))

    own, here = (Tally.of(weights, values, (c @ flat).reshape(-1, *values.shape)) for c in (made, coefficients.T))
    total = here if past.tally is None else past.tally + here
    by_field = natural(fit.survey)
    naturals = np.maximum(past.natural, [by_field[own] for own in fields])
    yardstick = total.yardstick(naturals, run.settings.tolerance)
    # A field that has hardly begun to move is not held to its own tiny variation; `overall` is, in the end.
    lenient = np.maximum(yardstick, X("len", 0.1) * naturals * bool(run.formulation.time))
    local, present, overall = (
        float(np.nan_to_num(np.max((tally.rms_error / size)[:, run.judged]), nan=np.inf))
        for tally, size in ((own, lenient), (here, lenient), (total, yardstick))
    )
    if X("debug", 0):
        print(f"      terms {len(fit.networks[0].tangents)} res {fit.survey.norm:.1e} rho {unexplained:.2f} gain {gain:.1e} doubt {doubt:.0e} local {local:.1e} present {present:.1e} t={run.clock()-run.started:.1f}")
    free = tuple(own.name for own, loose in zip(fields, is_loose & run.judged, strict=True) if loose)
    return Assessment(fit, Past(total, Errors(witness.space, coefficients), naturals), local, present, overall, unexplained, free)


def _gauge(run: Run, window: Window) -> tuple[Points, Array]:
    """Points at which to measure errors, and their weights under the plain and the logarithmic clock."""
    size = 128 if run.formulation.dimension == 1 and run.formulation.time else 3000 // len(run.formulation.fields) + 200
    points = window.box.spread(size, run.rng)
    if (time := run.formulation.time) is None:
        return points, np.ones((1, size))
    (start, end), (origin, _) = window.box.ranges[time], run.formulation.domain.ranges[time]
    offset = _EARLIEST * run.formulation.domain.length(time)
    # Half of the points are spread evenly under each clock.
    first, length = start - origin + offset, end - start
    log_length = np.log1p(length / first)
    points[time][size // 2 :] = start + first * np.expm1(log_length * (points[time][size // 2 :] - start) / length)
    age = points[time] - origin + offset
    density = size / 2 * (1 / length + 1 / (age * log_length))
    return points, np.array([1 / density, 1 / (density * age)])


def _response(refinement: Refinement, mode: Array) -> float:
    """The size of the residuals that a function causes, on points that it was not chosen by."""
    survey = refinement.fit.survey
    system, tangents = survey.system, tangents_of(survey.system.networks)
    nudge = 1e-5
    parts = zip(tangents, mode.reshape(len(tangents), -1), strict=True)
    moved = [Tangent(base, direction + nudge * extra) for (base, direction), extra in parts]
    change = np.linalg.norm(system.residuals(system.parameters, moved) - survey.residuals) / nudge
    return float(np.nan_to_num(change, nan=1.0))
