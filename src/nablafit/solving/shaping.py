"""The first stage of training: Gauss-Newton steps on all weights, while points and scales follow the solution."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nablafit.arrays import Array
from nablafit.networks.kernels import Tangent
from nablafit.networks.network import Networks, parameters_of, with_parameters
from nablafit.notation.symbols import Field, Orders
from nablafit.optimize import gauss_newton
from nablafit.residuals.scaling import Scaling, balancing, leading_fields, natural_scales, pooled
from nablafit.residuals.solvers import MATRIX_ENTRIES
from nablafit.residuals.system import Block
from nablafit.solving.run import Run
from nablafit.solving.sampling import Survey
from nablafit.solving.window import Window

_STEPS_PER_MOVE = 4
_ROWS_PER_PARAMETER = 2


@dataclass(frozen=True)
class Fit:
    """Networks on a window, with the points that they were trained on and their residuals elsewhere."""

    blocks: Sequence[Block]
    survey: Survey
    damping: float = gauss_newton.FIRST_DAMPING

    @property
    def networks(self) -> Networks:
        return self.survey.system.networks

    @property
    def size(self) -> int:
        return len(self.survey.system.parameters)


def training_counts(run: Run, window: Window, networks: Networks) -> list[int]:
    if run.settings.points:
        return window.counts(run.formulation.equations * run.settings.points)
    return window.counts(affordable_rows(run, _ROWS_PER_PARAMETER, len(parameters_of(networks))))


def affordable_rows(run: Run, each: float, functions: int) -> float:
    """So many rows for each function, as far as memory allows and a line can use them."""
    most = max(2000, 100 * run.formulation.equations) if run.formulation.dimension == 1 else np.inf
    return min(each * functions, MATRIX_ENTRIES / functions, most)


def begin(run: Run, window: Window, networks: Networks, scaling: Scaling) -> Fit:
    networks = tuple(network.rescaled(scaling.offsets, scaling.scales) for network in networks)
    counts = training_counts(run, window, networks)
    return Fit(run.sampler.opening(window, counts), Survey(window, networks, scaling, window.draw(counts, run.rng)))


def shape(run: Run, fit: Fit, steps: int, enough: float) -> Fit:
    """Train for at most `steps`, until the residual on fresh points is below `enough` or stops falling."""
    window, scaling, networks = fit.survey.window, fit.survey.scaling, fit.networks
    blocks, damping, best = fit.blocks, fit.damping, fit
    counts = training_counts(run, window, networks)
    lows: list[float] = []
    for _ in range(steps // _STEPS_PER_MOVE):
        system = window.system(networks, blocks, scaling)
        parameters = system.parameters
        for _ in range(_STEPS_PER_MOVE):
            if run.is_over:
                break
            step = gauss_newton.step(system, parameters, damping)
            parameters, damping = step.parameters, step.damping
            run.log(system.losses(step.residuals))
        networks = with_parameters(networks, parameters)
        survey = Survey(window, networks, scaling, window.draw([2 * size for size in counts], run.rng))
        blocks = move_points(run, blocks, counts, survey)
        # The scales have moved since older norms were taken, so only a much lower one is preferred.
        if survey.norm < 3 * best.survey.norm or best is fit:
            best = Fit(blocks, survey, damping)
        lows.append(min([survey.norm, *lows[-1:]]))
        has_stalled = len(lows) > 6 and lows[-1] > 0.8 * lows[len(lows) // 2]
        if run.is_over or has_stalled:
            break
        scaling = rescale(survey)
        has_settled = all(0.5 < scale / survey.scaling.scales[own] < 2 for own, scale in scaling.scales.items())
        if survey.norm < enough and has_settled:
            break
        networks = tuple(network.rescaled(scaling.offsets, scaling.scales) for network in networks)
    return best


def move_points(run: Run, blocks: Sequence[Block], counts: Sequence[int], survey: Survey) -> list[Block]:
    rival = survey.system.networks
    if run.sampler.kind == "error":
        # One undamped step in the tangent space estimates the error.
        system = survey.window.system(rival, blocks, survey.scaling)
        residuals, solver = system.linearize(system.parameters)
        if solver.factor_least():
            rival = with_parameters(rival, system.parameters, [Tangent(system.parameters, solver.solve(-residuals))])
    return run.sampler.move(blocks, counts, survey, rival)


def _typical(values: Array) -> float:
    """A size that a thin layer does not sway, even with points crowded into it."""
    rank = int(0.7 * len(values))
    return float(np.partition(np.abs(values), rank)[rank])


def _observed(survey: Survey) -> Scaling:
    """The offsets and scales that the networks show, and the sizes of their derivatives."""
    system, samples = survey.system, survey.system.field_samples()
    if survey.window.formulation.corners:
        # A field may grow without bound toward a corner, where many points lie.
        samples = {own: values.clip(*np.quantile(values, [0.2, 0.8])) for own, values in samples.items()}
    seen: dict[tuple[Field, Orders], float] = {}
    for block, values in zip(system.blocks, system.values(system.parameters), strict=True):
        if block.terms[0].is_equation:
            seen |= {
                (value.field, value.orders): _typical(found) for value, found in values.items() if any(value.orders)
            }
    offsets = {field: float(np.mean(values)) for field, values in samples.items()}
    scales = {field: 2 * float(np.std(values)) for field, values in samples.items()}
    return Scaling(survey.scaling.box, offsets, scales, seen)


def natural(survey: Survey) -> dict[Field, float]:
    system = survey.system
    terms = (term for block in system.blocks for term in block.terms)
    slopes = (own for block in system.slopes(system.parameters) for own in block)
    return natural_scales(zip(terms, slopes, strict=True), _observed(survey))


def rescale(survey: Survey) -> Scaling:
    """Scales that follow the networks, but do not collapse while those are still flat."""
    old, system = survey.scaling, survey.system
    if not np.isfinite(survey.norm):
        return old
    observed, floors = _observed(survey), natural(survey)
    scales = {
        field: max(scale, old.scales[field] / 3, 0.1 * floors[field], 1e-9 * abs(observed.offsets[field]), 1e-100)
        for field, scale in observed.scales.items()
    }
    # A field that still misses a term has yet to grow to its true scale.
    loads = system.by_block(survey.residuals / system.weights)
    for rows, slopes in zip(loads, system.slopes(system.parameters), strict=True):
        for load, own in zip(rows, slopes, strict=True):
            for field in leading_fields(own):
                scales[field] = max(scales[field], min(old.scales[field], 2 * balancing(load, own, field, old)))
    return replace(observed, scales=pooled(scales, 1e-3))
