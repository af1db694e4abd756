"""The same network trained on the conditions and the data alone, to show what the equations add."""

from dataclasses import replace

from nablafit.arrays import Array
from nablafit.networks.model import Model
from nablafit.networks.network import with_parameters
from nablafit.notation.symbols import unknowns_in
from nablafit.optimize import gauss_newton
from nablafit.problem.posed import Posed
from nablafit.report.progress import Progress
from nablafit.solving.attempts import start_fit
from nablafit.solving.inverse.joint import Joint
from nablafit.solving.inverse.sensors import Sensor
from nablafit.solving.inverse.spaces import first_stage
from nablafit.solving.run import Run
from nablafit.solving.shaping import begin
from nablafit.solving.window import Window

_STEPS = 40


def train_baseline(run: Run, posed: Posed) -> tuple[Model, float]:
    """The model and its final loss. It may take a quarter of the time, and leaves `run` as it was."""
    run = replace(run, progress=Progress(), history=[], deadline=run.started + run.elapsed + run.seconds_left / 4)
    formulation = run.formulation
    kept = tuple(term for term in formulation.terms if not (term.is_equation or unknowns_in(term.residual)))
    bare = replace(formulation, terms=kept)
    if posed.training:
        stage = first_stage(run, tuple(Sensor.of(run, own) for own in posed.training), hardness=1.0)
        fits = (begin(run, Window(bare, own.survey.window.box), own.networks, own.survey.scaling) for own in stage.fits)
        joint = Joint(run, replace(stage, formulation=bare, fits=tuple(fits)), is_frozen=True)
        step = _descend(run, joint, joint.start)
        return joint.staged(run, step.parameters, step.damping).model, sum(joint.losses(step.residuals).values())
    full, window = start_fit(run, Window(formulation, formulation.domain)), Window(bare, formulation.domain)
    fit = begin(run, window, full.networks, full.survey.scaling)
    if run.settings.optimizer != "gauss-newton":
        from nablafit.solving.textbook import descend

        fit, _ = descend(run, fit)
        return bare.model([window.box], [fit.networks]), fit.survey.norm**2
    system = window.system(fit.networks, fit.blocks, fit.survey.scaling)
    step = _descend(run, system, system.parameters)
    networks = with_parameters(fit.networks, step.parameters)
    return bare.model([window.box], [networks]), float(step.residuals @ step.residuals)


def _descend(run: Run, problem: gauss_newton.LeastSquares, parameters: Array) -> gauss_newton.Step:
    step = gauss_newton.step(problem, parameters, gauss_newton.FIRST_DAMPING)
    for _ in range(_STEPS):
        step = step if run.is_over else gauss_newton.step(problem, step.parameters, step.damping)
    return step
