"""The first stage of training: damped Gauss-Newton steps on all weights, while points and scales follow the solution."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import rms
from nablafit.networks.network import Networks, Tangent, with_parameters
from nablafit.notation.symbols import Field, Orders
from nablafit.optimize import gauss_newton
from nablafit.optimize.linear import DampedSolver
from nablafit.residuals.scaling import Scaling, natural_scales
from nablafit.residuals.system import Block, System
from nablafit.solving.run import Run
from nablafit.solving.sampling import Survey
from nablafit.solving.window import Window
from nablafit.X import X

_STEPS_PER_MOVE = X("every", 4)
_ROWS_PER_PARAMETER = X("n", 2)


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
    equations = sum(term.is_equation for term in run.formulation.terms)
    rows = _ROWS_PER_PARAMETER * sum(network.perceptron.size for network in networks)
    return window.counts(equations * run.settings.points if run.settings.points else rows)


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
        rival = _linear_rival(system, networks) if run.sampler.kind == "error" else networks
        blocks = run.sampler.move(blocks, counts, survey, rival)
        # The scales have moved since older norms were taken, so only a much lower one is preferred.
        if survey.norm < 3 * best.survey.norm or best is fit:
            best = Fit(blocks, survey, damping)
        lows.append(min([survey.norm, *lows[-1:]]))
        has_stalled = len(lows) > X("stall", 6) and lows[-1] > X("stallf", 0.8) * lows[len(lows) // 2]
        if run.is_over or survey.norm < enough or has_stalled:
            break
        scaling = _rescale(survey)
        networks = tuple(network.rescaled(scaling.offsets, scaling.scales) for network in networks)
    return best


def _linear_rival(system: System, networks: Networks) -> Networks:
    """The networks after one undamped step in their tangent space."""
    parameters = np.concatenate([network.parameters for network in networks])
    residuals, transposed = system.linearize(parameters)
    solver = DampedSolver(transposed)
    if not solver.factor_least():
        return networks
    return with_parameters(networks, parameters, [Tangent(parameters, solver.solve(-residuals))])


def natural(survey: Survey) -> dict[Field, float]:
    system = survey.system
    terms = (term for block in system.blocks for term in block.terms)
    slopes = (own for block in system.slopes(system.parameters) for own in block)
    return natural_scales(zip(terms, slopes, strict=True), survey.scaling)


def _rescale(survey: Survey) -> Scaling:
    """Offsets and scales that follow what the networks now show, and the sizes of their derivatives."""
    old, system = survey.scaling, survey.system
    if not np.isfinite(survey.norm):
        return old
    seen: dict[tuple[Field, Orders], float] = {}
    offsets, scales, floors = {}, {}, natural(survey)
    for block, values in zip(system.blocks, system.values(system.parameters), strict=True):
        if block.terms[0].is_equation:
            seen |= {(value.field, value.orders): rms(found) for value, found in values.items() if any(value.orders)}
    for field, values in system.field_samples().items():
        offsets[field] = float(np.mean(values))
        # An untrained network is nearly flat, so a scale only comes down by degrees.
        least = max(old.scales[field] / 3, 1e-3 * floors[field], 1e-9 * abs(offsets[field]), 1e-100)
        scales[field] = max(X("sm", 2) * float(np.std(values)), least)
    return Scaling(old.box, offsets, scales, seen if X("seen", 1) else {})
