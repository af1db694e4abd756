"""The textbook recipe: one network for the whole domain, trained by Adam or L-BFGS on a weighted sum of losses."""

from typing import Any

import jax
import jax.numpy as jnp

from nablafit.arrays import AnyArray
from nablafit.networks.network import spans, with_parameters
from nablafit.notation.formula import Formula
from nablafit.optimize.descent import BURST, Descent, Recipe
from nablafit.residuals.linearization import extended
from nablafit.residuals.system import System
from nablafit.solving.run import Run
from nablafit.solving.sampling import Survey
from nablafit.solving.shaping import Fit, move_points, training_counts
from nablafit.verdict.status import Stop

_STEPS = 50_000
_BURSTS_PER_MOVE = 4


class _Loss:
    """A system's loss terms as one JAX function, with the points as its argument."""

    def __init__(self, system: System) -> None:
        self.names = list(dict.fromkeys(term.name for block in system.blocks for term in block.terms))
        self.move_to(system)

    def move_to(self, system: System) -> None:
        """Take the same terms at other points. If their number differs, JAX compiles again."""
        self._system = system
        self.data = (
            [feed.inputs for feed in system.feeds],
            [block.points for block in system.blocks],
            system.by_block(system.weights),
        )

    def __call__(self, parameters: AnyArray, data: Any, _step: AnyArray) -> AnyArray:
        (inputs, points, weights), system = data, self._system
        jets = [
            feed.jets(feed.network.perceptron.forward(jnp, feed.channels, parameters[span], own))
            for feed, span, own in zip(system.feeds, spans(system.networks), inputs, strict=True)
        ]
        losses = dict.fromkeys(self.names, jnp.zeros(()))
        for block, values, columns, factors in zip(system.blocks, system.pick(jets), points, weights, strict=True):
            residuals = Formula([extended(term.residual) for term in block.terms], jnp)(columns | values)
            for term, residual, factor in zip(block.terms, residuals, factors, strict=True):
                losses[term.name] += jnp.sum((factor * residual) ** 2)
        return jnp.array(list(losses.values()))


@jax.enable_x64(True)
def descend(run: Run, fit: Fit) -> tuple[Fit, Stop]:
    """Train until the steps, the patience or the time run out, and return the weights with the lowest loss."""
    settings, window, scaling = run.settings, fit.survey.window, fit.survey.scaling
    steps = settings.steps or _STEPS
    recipe = Recipe(
        run.optimizer or settings.optimizer,
        settings.learning_rate,
        settings.schedule,
        steps,
        settings.patience or steps,
        settings.min_delta,
    )
    counts, blocks = training_counts(run, window, fit.networks), fit.blocks
    system = window.system(fit.networks, blocks, scaling)
    loss = _Loss(system)
    descent = Descent(loss, system.parameters, recipe)

    def survey() -> Survey:
        networks = with_parameters(fit.networks, descent.best)
        return Survey(window, networks, scaling, window.draw([2 * size for size in counts], run.rng))

    # The error estimate needs some of the time.
    reserve, burst, moved = min(run.seconds_left / 4, 5.0), 10, 0
    while run.steps < steps and run.seconds_left > reserve and not descent.has_stopped:
        if run.steps - moved >= _BURSTS_PER_MOVE * BURST and settings.sampling != "uniform":
            moved, surveyed = run.steps, survey()
            blocks = move_points(run, blocks, counts, surveyed)
            system = window.system(surveyed.system.networks, blocks, scaling)
            loss.move_to(system)
            descent.forget()
        began = run.elapsed
        for terms in descent.advance(loss.data, min(burst, steps - run.steps)).tolist():
            run.log(dict(zip(loss.names, terms, strict=True)))
        burst = max(10, min(BURST, int(burst / (run.elapsed - began + 1e-3))))
        run.progress.update(done=run.steps / steps)
        run.offer(lambda: run.formulation.model([window.box], [with_parameters(fit.networks, descent.best)]))
    return Fit(
        blocks, survey()
    ), "patience" if descent.has_stopped else "steps" if run.steps >= steps else run.cut_short
