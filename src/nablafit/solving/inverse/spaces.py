"""The networks of a fit: how they start, and how they get richer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nablafit.arrays import Array, take
from nablafit.geometry.box import Box
from nablafit.networks.model import Model
from nablafit.networks.network import parameters_of, tangents_of, with_parameters
from nablafit.notation.formula import locate
from nablafit.notation.symbols import Field, FieldValue
from nablafit.optimize.linear import DampedSolver
from nablafit.residuals.scaling import Scaling
from nablafit.solving import architecture
from nablafit.solving.attempts import SHORTEST, Guess, guesses_from, kept_fit, start_fit
from nablafit.solving.imitation import imitate
from nablafit.solving.inverse.joint import UNFELT, Joint, Stage
from nablafit.solving.inverse.partition import first_boxes, scatter
from nablafit.solving.inverse.sensors import Sensor
from nablafit.solving.refining import more_tangents
from nablafit.solving.run import Run
from nablafit.solving.sampling import Survey
from nablafit.solving.shaping import Fit, affordable_rows, begin, rescale
from nablafit.solving.window import Window

_FIRST_NOISE = 0.05
"""Where nothing tells the noise, it starts as this share of the measurements' spread."""
_DRIFT = 10.0


def first_stage(run: Run, sensors: tuple[Sensor, ...], hardness: float, finer: int = 0) -> Stage:
    formulation = run.formulation
    whole = Window(formulation, formulation.domain)
    everywhere = _samples(sensors, whole)
    levels = start_fit(run, whole, samples=everywhere).survey.scaling.offsets
    windows = [Window(formulation, box) for box in first_boxes(formulation, sensors, finer)]
    fits = tuple(start_fit(run, own, levels=levels, samples=everywhere | _samples(sensors, own)) for own in windows)
    return Stage(formulation, fits, sensors, np.array([_first_noise(sensor) for sensor in sensors]), hardness)


def resumed_stage(run: Run, sensors: tuple[Sensor, ...], model: Model) -> Stage:
    formulation = run.formulation = replace(run.formulation, estimates=model.estimates)
    fits = tuple(kept_fit(run, Window(formulation, own.scaling.box), own) for own in guesses_from(run, model))
    return Stage(formulation, fits, sensors, np.array([_first_noise(sensor) for sensor in sensors]), 1.0)


def _samples(sensors: Sequence[Sensor], window: Window) -> dict[Field, Array]:
    """The values of each field that is measured as it is, if the window has a few."""
    found: dict[Field, Array] = {}
    for sensor in sensors:
        value, rows = sensor.observation.expression, sensor.rows_in(window)
        if isinstance(value, FieldValue) and not any(value.orders):
            for piece in window.formulation.layout.pieces(value.field):
                is_here = window.box.of(piece).contains(locate(value, take(sensor.observation.points, rows)))
                found[piece] = np.append(found.get(piece, []), sensor.observation.values[rows][is_here])
    return {field: values for field, values in found.items() if len(values) > 2}


def _first_noise(sensor: Sensor) -> float:
    own = sensor.observation
    if own.weight:
        return float(np.sqrt(sensor.size / own.weight))
    return own.noise or max(scatter(sensor) or _FIRST_NOISE * own.spread, sensor.least_noise)


def refined(run: Run, fit: Fit, terms: int) -> Fit:
    """The same functions with at least so many tangent terms, and with points to match."""
    window, tangents = fit.survey.window, more_tangents(run, fit.networks, terms)
    counts = window.counts(affordable_rows(run, 3 if run.formulation.dimension > 1 else 2, len(tangents) * fit.size))
    networks = with_parameters(fit.networks, parameters_of(fit.networks), tangents)
    survey = Survey(window, networks, fit.survey.scaling, window.draw([2 * size for size in counts], run.rng))
    return Fit(run.sampler.extend(fit.blocks, counts, survey, networks), survey)


def rescaled(run: Run, fit: Fit) -> Fit:
    """With weights that follow the fields. Networks that were made for quite other scales are made anew."""
    scaling, window = rescale(fit.survey), fit.survey.window
    ratios = [
        scaling.scales[own] / scale for net in fit.networks for own, scale in zip(net.fields, net.scales, strict=True)
    ]
    if run.formulation.dimension == 1 and not 1 / _DRIFT < min(ratios) <= max(ratios) < _DRIFT:
        return _copied(run, fit, window.box, scaling.scales)
    return Fit(fit.blocks, fit.survey.with_(fit.networks, scaling))


def can_halve(fit: Fit) -> bool:
    formulation, box = fit.survey.window.formulation, fit.survey.window.box
    axis = formulation.axis
    return axis is not None and box.length(axis) > 1e3 * SHORTEST * formulation.domain.length(axis)


def halved(run: Run, fit: Fit) -> Iterator[Fit]:
    """Two windows in place of one, cut at an event if one lies near the middle."""
    window = fit.survey.window
    axis = str(window.formulation.axis)
    low, high = window.box.ranges[axis]
    middle = (low + high) / 2
    cut = min(
        (at for at in window.formulation.events() if low < at < high), key=lambda at: abs(at - middle), default=middle
    )
    cut = cut if abs(cut - middle) < 0.45 * (high - low) else middle
    for box in (window.box.cut(axis, low, cut), window.box.cut(axis, cut, high)):
        if tangents_of(fit.networks) and run.formulation.dimension == 1:
            yield _copied(run, fit, box, {own: scale / 8 for own, scale in fit.survey.scaling.scales.items()})
        else:
            yield start_fit(run, Window(window.formulation, box), Guess(fit.networks, fit.survey.scaling))


def grown(run: Run, fit: Fit, effort: int) -> Fit:
    return begin(
        run, fit.survey.window, architecture.grown(run, fit.networks, fit.survey.window.box, effort), fit.survey.scaling
    )


def _copied(run: Run, fit: Fit, box: Box, least: Mapping[Field, float]) -> Fit:
    """Fresh networks on a box, trained to the same functions."""
    formulation = fit.survey.window.formulation
    points = box.spread(128, run.rng, crowding=0.7)
    model = formulation.model([formulation.domain], [fit.networks])
    values = {own: model.evaluate(own.value(), points) for own in formulation.fields}
    scales = {own: max(2 * float(np.std(at)), least[own]) for own, at in values.items()}
    scaling = Scaling(box, {own: float(np.mean(at)) for own, at in values.items()}, scales, fit.survey.scaling.seen)
    fresh = architecture.fresh(run, scaling, dict.fromkeys(box.axes, 0.0))
    start = begin(run, Window(formulation, box), fresh, scaling)
    networks = imitate(run, fresh, points, values, steps=6, tangent=True)
    return refined(run, replace(start, survey=start.survey.with_(networks)), len(tangents_of(fit.networks)))


def floors(joint: Joint, vector: Array) -> Array:
    """For each window, the residual that would be left if it had only to follow the equations from its own start.

    The measurements bend the fields against the equations. This is what remains without that: the networks' fault.
    """
    residuals, found = joint.linearize(vector)[0], []
    for index, (link, rows, matrix) in enumerate(zip(joint.links, joint.rows, joint.matrices, strict=True)):
        is_equation = np.zeros(matrix.shape[1], bool)
        for block, flags in zip(link.system.blocks, link.system.by_block(is_equation), strict=True):
            flags[:] = [[term.is_equation] for term in block.terms]
        head = matrix[:, : joint.overlap] / (1 if index else UNFELT)
        solver = DampedSolver(np.concatenate([head, matrix[:, is_equation]], axis=1))
        target = np.append(np.zeros(joint.overlap), residuals[rows][is_equation])
        found.append(np.linalg.norm(target - solver.apply(solver.solve(target))) if solver.factor_least() else np.inf)
    return np.array(found)
