"""The curves and maps that show a solution."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from nablafit.arrays import Array, Points, count
from nablafit.networks.model import Model
from nablafit.notation.formula import evaluate
from nablafit.notation.symbols import Field
from nablafit.problem.problem import Problem
from nablafit.report.plot import Curve, Curves, Map

_CURVE_POINTS = 400
_MAP_POINTS = 161


def panels(problem: Problem, model: Model, baseline: Model | None) -> Iterator[Curves | Map]:
    for field in problem.fields:
        # Space first and time last, so that maps are of space where there is enough of it.
        axes = sorted(field.axes, key=lambda axis: (axis not in problem.names.space, axis == "t"))
        if len(axes) == 1:
            yield _curves(problem, model, baseline, field, axes[0], [{}])
            continue
        if (
            axes[-1] == "t"
            and len(axes) == 2
            and not any(v.order_along(axes[0]) for t in problem.terms for v in t.values)
        ):
            axes.reverse()
        middle = {axis: float(np.mean(model.domain.ranges[axis])) for axis in axes[1:]}
        cuts = [middle | {axes[-1]: at} for at in np.linspace(*model.domain.ranges[axes[-1]], 5).tolist()]
        planes = [{axis: cut[axis] for axis in axes[2:]} for cut in (cuts[:1] if len(axes) == 2 else cuts[::2])]
        maps = [_map(model, field, axes[0], axes[1], plane) for plane in planes]
        limits = min(np.min(own.values) for own in maps), max(np.max(own.values) for own in maps)
        yield from (replace(own, limits=limits) for own in maps)
        if len(axes) == 2 or baseline or field.name in problem.reference:
            yield _curves(problem, model, baseline, field, axes[0], cuts)


def _label(cut: Mapping[str, float]) -> str:
    return ", ".join(f"{axis} = {at:.4g}" for axis, at in cut.items())


def _filled(points: Points, cut: Mapping[str, float]) -> Points:
    return points | {axis: np.full(count(points), at) for axis, at in cut.items()}


def _map(model: Model, field: Field, across: str, up: str, cut: Mapping[str, float]) -> Map:
    x, y = (np.linspace(*model.domain.ranges[axis], _MAP_POINTS) for axis in (across, up))
    points = {axis: grid.ravel() for axis, grid in zip((across, up), np.meshgrid(x, y), strict=True)}
    values = model.evaluate(field.value(), _filled(points, cut)).reshape(len(y), len(x))
    return Map(f"{field.name} at {_label(cut)}" if cut else field.name, across, up, x, y, values)


def _curves(
    problem: Problem, model: Model, baseline: Model | None, field: Field, axis: str, cuts: list[dict[str, float]]
) -> Curves:
    low, high = model.domain.ranges[axis]
    ends = np.array([low, *(model.joints if axis == model.axis else ()), high])
    # Each window gets its share of the points, so that a fast transient is drawn too.
    steps = np.linspace(0, len(ends) - 1, max(_CURVE_POINTS, 40 * len(ends)))
    x = np.union1d(np.interp(steps, np.arange(len(ends)), ends), np.linspace(low, high, _CURVE_POINTS))
    known, curves = problem.reference.get(field.name), []
    for group, cut in enumerate(cuts):
        points = _filled({axis: x}, cut)
        curves.append(
            Curve("solution", x, model.evaluate(field.value(), points), group, _label(dict([*cut.items()][-1:])))
        )
        if baseline:
            curves.append(Curve("baseline", x, baseline.evaluate(field.value(), points), group))
        if known and known.expression is not None:
            curves.append(Curve("reference", x, evaluate(known.expression, points), group))
    if len(field.axes) == 1:
        if known and known.expression is None:
            order = np.argsort(known.points[axis])
            curves.append(Curve("reference", known.points[axis][order], known.values[order]))
        curves += [Curve("given", at, value) for at, value in _given(problem, field)]
    is_stiff = len(ends) > 8 and low == 0 and ends[len(ends) // 4] < 0.01 * high
    fixed = _label(dict([*cuts[0].items()][:-1]))
    return Curves(f"{field.name} at {fixed}" if fixed else field.name, axis, curves, ends[1] / 10 if is_stiff else None)


def _given(problem: Problem, field: Field) -> Iterator[tuple[Array, Array]]:
    for term in problem.terms:
        if (given := term.given()) and given[0].field == field and not term.place.free and not any(given[0].orders):
            yield evaluate(given[0].args[0], {}), evaluate(given[1], {})
