"""The second stage of training: tangent terms, which are linear in their weights.

Steps on all weights must stay short because the network is curved in them. Tangent terms take the whole step at
once. Each level adds more of them and more points, and is the witness of the level before.
"""

from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array
from nablafit.networks.kernels import Tangent
from nablafit.networks.network import Networks, parameters_of, tangents_of, with_parameters
from nablafit.solving.run import Run
from nablafit.solving.sampling import Survey
from nablafit.solving.shaping import Fit, affordable_rows
from nablafit.verdict.witness import Space, Witness

_ROWS_PER_FUNCTION = 3
_SMALL = 700
"""With no more functions than this, a level can afford QR factors and several Newton steps."""
_NEWTON_STEPS = 5
_PRECISE_BELOW = 1e-7
_SURVEY_POINTS = 20_000
_JITTER = 0.1


@dataclass(frozen=True)
class Refinement:
    fit: Fit
    witness: Witness


def refine(run: Run, fit: Fit, terms: int, coarser: Fit, target: float) -> Refinement | None:
    """Train `terms` tangent terms, the ones that `fit` has among them. None if its residuals are not finite."""
    window, scaling, networks = fit.survey.window, fit.survey.scaling, fit.networks
    counts = window.counts(affordable_rows(run, _ROWS_PER_FUNCTION, terms * fit.size))
    survey = fit.survey if tangents_of(networks) else _survey(run, fit, networks, counts)
    blocks = run.sampler.extend(fit.blocks, counts, survey, coarser.networks)
    system = window.system(networks, blocks, scaling)
    parameters, tangents = system.parameters, more_tangents(run, networks, terms)
    bases = [tangent.base for tangent in tangents]

    def corrected(by: Array) -> list[Tangent]:
        return [Tangent(base, old + new) for (base, old), new in zip(tangents, by.reshape(terms, -1), strict=True)]

    is_small = terms * fit.size <= _SMALL
    correction, residuals = np.zeros(terms * fit.size), system.residuals(parameters)
    is_marched_pde = run.formulation.time and run.formulation.dimension > 1
    for turn in range(1 if is_marched_pde and not is_small else _NEWTON_STEPS):
        solver = system.solver(parameters, bases, corrected(correction) if turn else None)
        if not np.isfinite(residuals).all() or not solver.factor_least(precise=is_small or target < _PRECISE_BELOW):
            return None
        step = solver.solve(-residuals)
        linear = np.linalg.norm(residuals + solver.apply(step))
        limit = np.inf if is_small or run.formulation.time else 10 * np.linalg.norm(residuals)
        for share in (1, 0.5, 0.25):
            trial = correction + share * step
            if np.linalg.norm(found := system.residuals(parameters, corrected(trial))) <= limit:
                break
        correction, residuals = trial, found
        # Further steps with the same factor take up the equations' curvature, and what the damping held back.
        for _ in range(3):
            trial = correction + solver.solve(-residuals)
            found = system.residuals(parameters, corrected(trial))
            ratio = np.linalg.norm(found) / np.linalg.norm(residuals)
            if ratio < 1:
                correction, residuals = trial, found
            if not ratio < 0.7:
                break
        if not 3 * linear < np.linalg.norm(residuals) < 1e3 or run.is_over:
            break
    if run.settings.optimizer == "gauss-newton":
        run.log(system.losses(residuals))
    refined = with_parameters(networks, parameters, corrected(correction))
    witness = Witness(Space(networks, run.formulation.channels, bases), system, solver, correction)
    return Refinement(Fit(blocks, _survey(run, fit, refined, counts), fit.damping), witness)


def more_tangents(run: Run, networks: Networks, terms: int) -> list[Tangent]:
    """The networks' tangent terms, and new ones that are still zero."""
    parameters, tangents = parameters_of(networks), tangents_of(networks)
    while len(tangents) < terms:
        # Weights near the trained ones give new functions that vary where the solution does.
        base = parameters * (1 + _JITTER * run.rng.normal(size=len(parameters)) * bool(tangents))
        tangents.append(Tangent(base, np.zeros(len(parameters))))
    return tangents


def _survey(run: Run, fit: Fit, networks: Networks, counts: list[int]) -> Survey:
    """A survey dense enough to find narrow features, whichever window they fall in."""
    window, time = fit.survey.window, run.formulation.time
    share = window.box.length(time) / run.formulation.domain.length(time) if time else 1.0
    dense = [max(2 * size, least) for size, least in zip(counts, window.counts(_SURVEY_POINTS * share), strict=True)]
    sizes = [size if source.place.free else 1 for size, source in zip(dense, window.sources, strict=True)]
    return Survey(window, networks, fit.survey.scaling, window.draw(sizes, run.rng))
