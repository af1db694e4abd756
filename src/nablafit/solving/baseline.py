"""The same network trained on the conditions alone, to show what the equations add."""

from dataclasses import replace

from nablafit.networks.model import Model
from nablafit.networks.network import with_parameters
from nablafit.optimize import gauss_newton
from nablafit.report.progress import Progress
from nablafit.solving.attempts import start_fit
from nablafit.solving.run import Run
from nablafit.solving.shaping import begin
from nablafit.solving.window import Window

_STEPS = 40


def train_baseline(run: Run) -> tuple[Model, float]:
    """The model and its final loss. It may take a quarter of the time, and leaves `run` as it was."""
    run = replace(run, progress=Progress(), history=[], deadline=run.started + run.elapsed + run.seconds_left / 4)
    formulation = run.formulation
    full = start_fit(run, Window(formulation, formulation.domain))
    conditions = replace(formulation, terms=tuple(term for term in formulation.terms if not term.is_equation))
    window = Window(conditions, formulation.domain)
    fit = begin(run, window, full.networks, full.survey.scaling)
    if run.settings.optimizer != "gauss-newton":
        from nablafit.solving.textbook import descend

        fit, _ = descend(run, fit)
        return Model(formulation.domain, (fit.networks,)), fit.survey.norm**2
    system = window.system(fit.networks, fit.blocks, fit.survey.scaling)
    parameters, damping = system.parameters, gauss_newton.FIRST_DAMPING
    for _ in range(_STEPS):
        step = gauss_newton.step(system, parameters, damping)
        parameters, damping = step.parameters, step.damping
        if run.is_over:
            break
    return Model(formulation.domain, (with_parameters(fit.networks, parameters),)), float(
        step.residuals @ step.residuals
    )
