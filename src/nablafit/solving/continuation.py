"""Fast steady flows, which are reached by way of slower ones: from afar, training ends in a false minimum."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nablafit.arrays import count
from nablafit.notation.algebra import slope
from nablafit.notation.formula import evaluate
from nablafit.notation.symbols import Expr, FieldValue
from nablafit.problem.terms import Term
from nablafit.residuals.scaling import Scaling
from nablafit.solving.attempts import Guess, new_corners, start_fit
from nablafit.solving.formulation import Formulation
from nablafit.solving.run import Run
from nablafit.solving.shaping import shape
from nablafit.solving.window import Window

_EASY, _HARD = 100.0, 300.0
"""Péclet numbers: one that training reaches directly, and one past which it is led there."""
_RATIO = 3.2
_EFFORT, _STEPS = 1, 64


def led_up(run: Run) -> Guess | None:
    """Networks for a flow with a few times the diffusion, if this one is fast. They may bring corners with them."""
    plain = run.formulation
    if plain.dimension < 2 or plain.guesses or not any(_carriers(plain)):
        return None
    scaling = start_fit(run, Window(plain, plain.domain)).survey.scaling
    if not _HARD < (peclet := max(_peclet(*own, scaling) for own in _carriers(plain))) < np.inf:
        return None
    guess, stages = None, int(np.ceil(np.log(peclet / _EASY) / np.log(_RATIO)))
    with run.within(run.seconds_left / 2):
        for factor in np.geomspace(peclet / _EASY, 1, stages + 1)[:-1].tolist():
            # Layers were placed for a fluid at rest, and say nothing of this flow.
            terms = tuple(_diffused(term, factor) for term in plain.terms)
            run.formulation = replace(run.formulation, terms=terms, layers=())
            while True:
                fit = shape(run, start_fit(run, Window(run.formulation, plain.domain), guess, _EFFORT), _STEPS, 0.0)
                if guess or run.is_over or not (corners := new_corners(run, fit)):
                    break
                run.formulation = replace(run.formulation, corners=(*run.formulation.corners, *corners))
            guess = Guess(fit.networks, fit.survey.scaling, _EFFORT)
    run.formulation = replace(run.formulation, terms=plain.terms)
    return guess


def _carriers(formulation: Formulation) -> Iterator[tuple[Term, str, Expr]]:
    """Each equation and axis along which the fields carry one of themselves, with the speed over the diffusivity."""
    for term in (term for term in formulation.terms if term.is_equation):
        for value in (value for value in term.values if sum(value.orders) == max(value.orders) == 2):
            axis = value.field.axes[value.orders.index(2)]
            speed = slope(term.residual, value.field.value(value.field.orders_along(axis, 1), value.args))
            if any(not any(own.orders) for own in speed.atoms(FieldValue)):
                yield term, axis, speed / slope(term.residual, value)


def _peclet(term: Term, axis: str, rate: Expr, scaling: Scaling) -> float:
    points = term.place.probe(scaling.box, 64)
    sizes = {
        own: (abs(scaling.offsets[own.field]) + scaling.scales[own.field]) * (not any(own.orders))
        for own in term.values
    }
    values = {own: np.full(count(points), size) for own, size in sizes.items()}
    return float(np.median(np.abs(evaluate(rate, points, values)))) * scaling.box.length(axis)


def _diffused(term: Term, factor: float) -> Term:
    """With the diffusion of what is carried so many times as strong."""
    is_carried = any(slope(term.residual, own).has(FieldValue) for own in term.values if sum(own.orders) == 1)
    stronger = {own: factor * own for own in term.values if sum(own.orders) == 2 and term.is_equation and is_carried}
    return replace(term, residual=term.residual.xreplace(stronger))
