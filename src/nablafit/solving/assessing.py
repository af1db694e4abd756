"""One window's estimated error, and what its witness says about the problem."""

from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, Points
from nablafit.geometry.box import Box
from nablafit.networks.kernels import Tangent
from nablafit.networks.network import Networks, tangents_of
from nablafit.solving.refining import Refinement
from nablafit.solving.run import Run
from nablafit.solving.sampling import Survey
from nablafit.solving.shaping import Fit, natural
from nablafit.verdict.measure import Tally
from nablafit.verdict.witness import STRETCHES, Errors

_EARLIEST = 1e-4
"""The fraction of the time span below which the logarithmic clock stops resolving."""
_GAUGE_ENTRIES = 2e7


@dataclass(frozen=True)
class Past:
    """What the windows so far leave to the next."""

    tally: Tally | None = None
    errors: Errors | None = None
    natural: Array | float = 0.0


@dataclass(frozen=True)
class Assessment:
    """All errors are relative, and those of the worst field that is judged."""

    fit: Fit
    finest: Networks
    """The better of the solution and its witness. The next window starts from this."""
    past: Past
    """With this window included."""
    local: float
    """The error that was made in this window."""
    present: float
    """The error in this window, wherever it was made."""
    overall: float
    """The error of all windows up to this one."""
    blame: Array
    """The part of the overall error that was made in each stretch of time."""
    unexplained: float
    """The witness's residual over the solution's. Near 1, a richer space does not help."""
    gain: float
    """The largest ratio of a scaled function to the residuals that it causes."""
    loose: tuple[str, ...]
    """The fields in that function."""


def stretch_of(run: Run, box: Box) -> int:
    time, domain = run.formulation.time, run.formulation.domain
    return int(STRETCHES * (box.ranges[time][0] - domain.ranges[time][0]) / domain.length(time)) if time else 0


def assess(run: Run, fit: Fit, refinement: Refinement, past: Past) -> Assessment:
    witness, fields, box = refinement.witness, run.formulation.parts, fit.survey.window.box
    layout = run.formulation.layout
    points, clocks = _gauge(run, box, len(witness.correction))
    values, functions = witness.space.at([layout.piecewise(own.value()) for own in fields], points)
    exists = np.array([box.of(own).contains(points) | (own.region is None) for own in fields])
    weights = clocks[:, None] * exists
    for corner in run.formulation.corners:
        # A field that is not square-integrable there has no error in the plain norm.
        weights = weights * np.minimum(corner.nearness(points), 1) ** 2
    scales = np.array([max(map(fit.survey.scaling.scales.__getitem__, layout.pieces(own))) for own in fields])[:, None]
    scaled = np.multiply(functions, exists / scales, out=functions).reshape(len(functions), -1)

    def tally(coefficients: Array) -> Tally:
        return Tally.of(weights, values, (coefficients.T @ scaled).reshape(-1, *values.shape) * scales)

    mode = witness.loosest(scaled, run.rng)
    shares = np.mean((mode @ scaled).reshape(values.shape) ** 2, axis=1)
    loose = tuple(
        own.title for own, flag in zip(fields, (shares > 0.01 * shares.max()) & run.judged, strict=True) if flag
    )
    gain = 1 / max(_response(refinement.fit.survey, mode), 1e-300)

    # The correction misses the error behind the residual that it leaves, so some of that residual always counts.
    # Where it leaves most of it, all of it is taken to drive the loosest function.
    before, after = fit.survey.norm, refinement.fit.survey.norm
    unexplained = after / before if 0 < before < np.inf else 1.0
    doubt = max(0.3, np.clip(2 * unexplained - 1, 0, 1) ** 2 * np.clip(gain, 1, 1e6)) * min(before, after, 1.0)
    # Residuals are in units of the scales, which tangent terms can leave far behind, as at resonance.
    doubt *= max(1.0, float(np.max(np.std(values, axis=1, where=exists) / scales[:, 0])) / 3)
    made = -witness.correction / (1 - min(unexplained, 0.5))
    made += np.copysign(doubt, (made @ scaled) @ (mode @ scaled)) * mode

    inherited, own = witness.inherit(past.errors), np.outer(made, np.arange(STRETCHES) == stretch_of(run, box))
    # An error far beyond the field itself only needs to stay so, without overflowing.
    inherited /= max(1.0, 1e-6 * np.max(np.abs(inherited.T @ scaled)))
    here = tally(inherited + own)
    total = here if past.tally is None else past.tally + here
    by_field = natural(fit.survey)
    naturals = np.maximum(past.natural, [max(by_field[piece] for piece in layout.pieces(own)) for own in fields])
    yardstick = total.yardstick(naturals, run.settings.tolerance)
    # The two parts of a complex field share one yardstick.
    is_kin = np.array([[one.name == other.name for other in fields] for one in fields])
    yardstick = np.sqrt(yardstick**2 @ is_kin / is_kin.sum(axis=0))
    # A field that has hardly begun to move is not yet held to its own tiny variation. The overall error is.
    lenient = np.maximum(yardstick, 0.1 * naturals) if run.formulation.time else yardstick

    def worst(errors: Array) -> Array:
        return np.nan_to_num(np.max(errors[..., run.judged], axis=(-2, -1)), nan=np.inf, posinf=np.inf)

    # The witness's own error is what goes on. It is taken to be like the solution's, and somewhat smaller.
    passed_on = Errors(witness.space, inherited + own * np.clip(3 * unexplained, 0.3, 1))
    return Assessment(
        fit=fit,
        finest=refinement.fit.networks if unexplained < 1 else fit.networks,
        past=Past(total, passed_on, naturals),
        local=float(worst(tally(own).rms_error / lenient)),
        present=float(worst(here.rms_error / lenient)),
        overall=float(worst(total.rms_error / yardstick)),
        blame=worst(np.sqrt(total.blame / total.weight) / yardstick),
        unexplained=unexplained,
        gain=gain if loose else 0.0,
        loose=loose,
    )


def _gauge(run: Run, box: Box, functions: int) -> tuple[Points, Array]:
    """Points at which to measure errors, and their weights under the plain and the logarithmic clock."""
    formulation, time = run.formulation, run.formulation.time
    size = 256 if formulation.is_initial_value_ode and run.settings.optimizer == "gauss-newton" else 3072
    size = max(128, int(min(size, _GAUGE_ENTRIES / functions)) // len(formulation.parts))
    points = box.spread(size, run.rng)
    if time is None:
        return points, np.ones((1, size))
    start, length = box.ranges[time][0], box.length(time)
    first = start - formulation.domain.ranges[time][0] + _EARLIEST * formulation.domain.length(time)
    # Half of the points are spread evenly under each clock.
    log_length, ages = np.log1p(length / first), points[time] - start
    ages[size // 2 :] = first * np.expm1(log_length * ages[size // 2 :] / length)
    density = size / 2 * (1 / length + 1 / ((first + ages) * log_length))
    return points | {time: start + ages}, np.array([1 / density, 1 / (density * (first + ages))])


def _response(survey: Survey, mode: Array) -> float:
    """The size of the residuals that a function causes, on points that it was not chosen by."""
    bases = [base for base, _ in tangents_of(survey.system.networks)]
    response = survey.system.response(list(map(Tangent, bases, mode.reshape(len(bases), -1))))
    return float(np.nan_to_num(np.linalg.norm(response), nan=1.0))
