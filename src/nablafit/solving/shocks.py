"""Conservation laws whose solutions jump: the entropy solution as the limit of vanishing viscosity.

Each conserved quantity is given a small diffusion, which keeps the shocks at their right speeds. It is lowered, with
new networks each time, until two solutions lie so close in L1 that the error of the later is within the tolerance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy

from nablafit.geometry.places import Place
from nablafit.networks.model import Model
from nablafit.notation.algebra import slope, substituted
from nablafit.notation.formula import evaluate
from nablafit.notation.functions import AtMost, Below, Both, Either, Sign, Where
from nablafit.notation.symbols import Expr, Field, FieldValue, axes_in, field_values, number, symbol
from nablafit.problem.posed import Posed
from nablafit.problem.terms import Term
from nablafit.solving.attempts import Guess, start_fit
from nablafit.solving.formulation import Formulation, formulate
from nablafit.solving.run import Run
from nablafit.solving.shaping import Fit, shape
from nablafit.solving.training import train
from nablafit.solving.window import Window, handover
from nablafit.verdict.status import Evidence

_RATIO = 2.5
_ORDER = 0.7
"""The error goes with the diffusion to a power between 1/2, at a contact, and 1, at a shock."""
_FIRST = 12
"""The first diffusion is the tolerance over this, times the fastest speed and the domain's width."""
_GENTLEST, _SHARPEST_FIRST = 3e-3, 1.5e-3
_POINTS, _STEPS = 1500, 64
_RESIDUAL = 0.03
"""A window's residual is to be this times the root of the diffusion's share."""
_DIRECT = 0.15
"""The share of the time in which a smooth solution may turn up."""


def is_conservation_law(posed: Posed, formulation: Formulation) -> bool:
    problem, equations = posed.problem, [term for term in formulation.terms if term.is_equation]
    return (
        "flux" in problem.operators
        and formulation.time == "t"
        and bool(problem.names.space)
        and not (problem.domain.shape or problem.domain.parts)
        and len(equations) == len(formulation.fields)
        and all(sum(value.orders) <= 1 for term in equations for value in term.values)
        and all(any(value.order_along("t") for value in term.values) for term in equations)
    )


def train_law(run: Run, posed: Posed) -> tuple[Model, Evidence]:
    plain, settings, space = run.formulation, run.settings, posed.problem.names.space
    starts = [term for term in plain.terms if "t" not in term.place.free]
    if not any(term.residual.has(Where, Sign) for term in starts):
        with run.within(_DIRECT * run.seconds_left):
            model, evidence = train(run)
        if evidence.free or (
            model.domain == plain.domain and evidence.error < max(settings.tolerance, _SHARPEST_FIRST)
        ):
            run.earlier = model
            return (model, evidence) if evidence.free or evidence.error <= settings.tolerance else train(run)
    width, speed = min(map(plain.domain.length, space)), _speed(plain, starts, space)
    share = float(np.clip(settings.tolerance / _FIRST, _SHARPEST_FIRST, _GENTLEST))
    run.settings = settings.model_copy(update={"points": settings.points or _POINTS * len(space)})
    models, best = list[Model](), None
    while True:
        began, terms = run.elapsed, tuple(_viscous(plain, space, share * speed * width, 2 * share * width))
        run.formulation = formulate(posed, plain.estimates, terms)
        model, losses = _marched(run, _RESIDUAL * np.sqrt(share))
        is_whole = model.domain == plain.domain
        error = _distance(run, model, models[-1]) / (_RATIO**_ORDER - 1) if models and is_whole else np.inf
        if best is None or error < best[1].error:
            best = model, Evidence(error, settings.tolerance, run.stop, losses)
        if (
            error <= settings.tolerance / 2
            or not is_whole
            or run.seconds_left < run.elapsed - began
            or error > 2 * best[1].error
        ):
            break
        models.append(model)
        share /= _RATIO
    run.formulation, run.settings = plain, settings
    return best[0], replace(best[1], stop=run.stop if run.seconds_left > run.elapsed - began else run.cut_short)


def _marched(run: Run, enough: float) -> tuple[Model, dict[str, float]]:
    """Windows that are judged by their residual alone: a linearised witness cannot follow a moving front."""
    formulation, fits = run.formulation, list[Fit]()
    (now, end), start, guess = formulation.domain.ranges["t"], None, None
    length = end - now
    while now < end:
        box = formulation.domain.cut("t", now, end if now + 1.2 * length >= end else now + length)
        fit, before = start_fit(run, Window(formulation, box, start), guess), np.inf
        while enough < fit.survey.norm < 0.6 * before and not run.is_over:
            before, fit = fit.survey.norm, shape(run, fit, _STEPS, enough)
        if not fit.survey.norm < 2 * enough:
            if run.is_over or length < 1e-3 * formulation.domain.length("t"):
                fits = fits or [fit] * (box.ranges["t"][1] < end) or [start_fit(run, fit.survey.window.shortened(2))]
                break
            length, guess = (
                box.length("t") / 2,
                Guess(fit.networks, fit.survey.scaling) if fit.survey.norm < 0.03 else None,
            )
            continue
        fits.append(fit)
        now, length = box.ranges["t"][1], box.length("t") * (1.5 if fit.survey.norm < enough else 1)
        start, guess = handover(formulation, fit.networks, now, run.rng), Guess(fit.networks, fit.survey.scaling)
        run.progress.update(done=(now - formulation.domain.ranges["t"][0]) / formulation.domain.length("t"))
    return formulation.model(
        [own.survey.window.box for own in fits], (own.networks for own in fits)
    ), fit.survey.losses()


def _distance(run: Run, model: Model, other: Model) -> float:
    points, errors = model.domain.spread(50_000, run.rng), []
    for own in run.judged_parts:
        values, others = (one.evaluate(own.value(), points) for one in (model, other))
        size = max(np.mean(np.abs(values - values.mean())), 1e-3 * abs(values.mean()))
        errors.append(np.mean(np.abs(values - others)) / (size or 1.0))
    return float(max(errors))


def _speed(formulation: Formulation, starts: Sequence[Term], space: Sequence[str]) -> float:
    """That of the fastest wave at the start, and at least a tenth of what crosses the domain in the time."""
    domain, fields = formulation.domain, formulation.fields
    shapes = dict.fromkeys(fields, sympy.S.One) | {own[0].field: own[1] for term in starts if (own := term.given())}
    points, equations = (
        domain.spread(512, np.random.default_rng(0)),
        [own for own in formulation.terms if own.is_equation],
    )

    def factors(axis: str) -> np.ndarray:
        slopes = [[slope(term.residual, _along(own, axis)) for own in fields] for term in equations]
        return np.array([[evaluate(substituted(own, shapes), points) for own in row] for row in slopes]).transpose(
            2, 0, 1
        )

    speeds = [
        np.linalg.eigvals(np.linalg.pinv(np.nan_to_num(factors("t"))) @ np.nan_to_num(factors(axis))) for axis in space
    ]
    return float(max(np.max(np.abs(speeds)), 0.1 * min(map(domain.length, space)) / domain.length("t")))


def _along(field: Field, axis: str) -> FieldValue:
    return field.value(field.orders_along(axis, 1))


def _viscous(formulation: Formulation, space: Sequence[str], diffusion: float, width: float) -> Iterator[Term]:
    domain, fields = formulation.domain, formulation.fields
    for term in formulation.terms:
        if not term.is_equation:
            yield replace(term, residual=term.residual if "t" in term.place.free else _blurred(term.residual, width))
            continue
        # The factors on the time derivatives are those of the conserved quantity's gradient too.
        rises = [sum(slope(term.residual, _along(own, "t")) * _along(own, axis) for own in fields) for axis in space]
        spreading = sum(sympy.diff(rise, symbol(axis)) for rise, axis in zip(rises, space, strict=True))
        yield replace(term, residual=term.residual - diffusion * spreading)
    for axis in (axis for axis in space if axis not in domain.periodic):
        for end in domain.ranges[axis]:
            held = {v.field for term in formulation.terms if (axis, end) in term.place.pinned for v in term.values}
            for own in (own for own in fields if own not in held):
                place = Place(tuple(other for other in domain.only(own.axes).axes if other != axis), ((axis, end),))
                yield Term("outflow", _along(own, axis).xreplace({symbol(axis): number(end)}), place)


def _blurred(expression: Expr, width: float) -> Expr:
    """With each jump spread over a width."""

    def step(level: Expr) -> Expr:
        return sympy.tanh(
            level / width / sympy.sqrt(sum(level.diff(symbol(axis)) ** 2 for axis in axes_in(level)) + 1e-300)
        )

    def truth(test: Expr) -> Expr:
        if isinstance(test, Below | AtMost) and not field_values(test):
            return (1 + step(test.args[1] - test.args[0])) / 2
        if isinstance(test, Both | Either):
            first, second = map(truth, test.args)
            return first * second if isinstance(test, Both) else first + second - first * second
        return Where(test, 1, 0)

    return expression.replace(Sign, step).replace(Where, lambda test, a, b: b + (a - b) * truth(test))
