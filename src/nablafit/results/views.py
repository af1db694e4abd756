"""The curves and maps that show a solution."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from nablafit.arrays import Array, Points, count
from nablafit.networks.model import Model
from nablafit.notation.formula import evaluate
from nablafit.notation.symbols import Expr, Field, symbol, unknown_function
from nablafit.problem.observations import Observation
from nablafit.problem.problem import Problem
from nablafit.report.plot import Curve, Curves, Map

_CURVE_POINTS = 400
_MAP_POINTS = 161
_MOST_OBSERVATIONS = 9
_MOST_MISSES = 3
Ranges = Mapping[str, tuple[float, float]]


def panels(
    problem: Problem, model: Model, baseline: Model | None, shown: Sequence[Observation]
) -> Iterator[Curves | Map]:
    for field in problem.parts:
        yield from _field(problem, model, baseline, field, shown)
    yield from _flows(problem, model)
    for name, series in model.estimates.functions.items():
        yield from _function(model, name, dict(zip(problem.names.unknowns[name], series.ranges, strict=True)))
    for own in shown[:_MOST_OBSERVATIONS]:
        yield from (replace(panel, section="Fit to the data") for panel in _observation(problem, model, own))
    for panel in itertools.islice(_misses(problem, model), _MOST_MISSES):
        yield replace(panel, section="Where the error lies")


def _misses(problem: Problem, model: Model) -> Iterator[Curves | Map]:
    """The distance from a reference formula, and then each equation's residual, on a line or a slice."""
    box = model.domain
    axes = _ordered(problem, box.axes)
    cut = {axis: box.ranges[axis][1] if axis == "t" else float(np.mean(box.ranges[axis])) for axis in axes[2:]}
    sizes: dict[str, list[tuple[Expr, Expr | None]]] = {}
    for name, known in problem.reference.items():
        if known.expression is not None:
            sizes[f"error of {name}"] = [(problem.names.value(problem.names.fields[name]) - known.expression, None)]
    for term in problem.terms:
        if term.is_equation and term.place.dimension == len(axes) and term.name in problem.entries:
            sizes.setdefault(f"residual of {term.name}", []).append((term.residual, term.place.test))
    for title, parts in sizes.items():

        def size(points: Points, parts: list[tuple[Expr, Expr | None]] = parts) -> Array:
            found = [
                np.where(True if test is None else evaluate(test, points), np.abs(model.evaluate(own, points)), np.nan)
                for own, test in parts
            ]
            return np.where(box.contains(points), np.fmax.reduce(found), np.nan)

        if len(axes) == 1:
            line = _line(model, axes[0])
            yield Curves(
                title, axes[0], [Curve("error", line, size({axes[0]: line}))], _logarithmic_from(model, axes[0])
            )
        else:
            yield _map(size, title, {axis: box.ranges[axis] for axis in axes[:2]}, cut, _MAP_POINTS // 2)


def _ordered(problem: Problem, axes: Sequence[str]) -> list[str]:
    """Space first and time last, so that maps are of space where there is enough of it."""
    return sorted(axes, key=lambda axis: (axis not in problem.names.space, axis == "t"))


def _field(
    problem: Problem, model: Model, baseline: Model | None, field: Field, shown: Sequence[Observation]
) -> Iterator[Curves | Map]:
    axes = _ordered(problem, field.axes)
    if len(axes) == 1:
        panel = _curves(problem, model, baseline, field, axes[0], [{}])
        marks = [_marks(own, own.points[axes[0]], own.values) for own in shown if own.expression == field.value()]
        yield replace(panel, curves=[*panel.curves, *marks])
        return
    if axes[-1] == "t" and len(axes) == 2 and not any(v.order_along(axes[0]) for t in problem.terms for v in t.values):
        axes.reverse()
    box = model.domain.of(field)
    middle = {axis: float(np.mean(box.ranges[axis])) for axis in axes[1:]}
    # A shape may hardly touch the ends of its range, so its slices stay off them.
    shares = np.linspace(0, 1, 7)[1:-1] if box.shape and axes[-1] in box.shape.axes else np.linspace(0, 1, 5)
    cuts = [middle | {axes[-1]: at} for at in np.interp(shares, (0, 1), box.ranges[axes[-1]]).tolist()]
    planes = [{axis: cut[axis] for axis in axes[2:]} for cut in (cuts[:1] if len(axes) == 2 else cuts[::2])]
    maps = [
        _map(partial(model.evaluate, field.value()), field.title, {axis: box.ranges[axis] for axis in axes[:2]}, own)
        for own in planes
    ]
    values = np.nan_to_num([own.values for own in maps], nan=np.nan, posinf=np.nan, neginf=np.nan)
    # A singular corner would otherwise take up the whole scale of colours.
    limits = tuple(np.quantile(values[np.isfinite(values)], [5e-4, 1 - 5e-4])) if np.isfinite(values).any() else None
    yield from (replace(own, limits=limits) for own in maps)
    if len(axes) == 2 or baseline or field.name in problem.reference:
        yield _curves(problem, model, baseline, field, axes[0], cuts)


def _flows(problem: Problem, model: Model) -> Iterator[Curves | Map]:
    """Streamlines over the speed, for each vector that the equations carry things along with."""
    space = problem.names.space
    for name in problem.names.vectors if len(space) > 1 and problem.operators & {"advect", "div"} else ():
        parts = problem.names.components(name)
        if len(parts) == len(space) and not problem.names.is_complex:
            box = model.domain.of(parts[0])
            cut = {
                axis: high if axis == "t" else (low + high) / 2
                for axis, (low, high) in box.ranges.items()
                if axis not in space[:2]
            }
            plane = {axis: model.domain.part(parts[0].region).ranges[axis] for axis in space[:2]}
            maps = [
                _map(partial(model.evaluate, own.value()), f"speed and streamlines of {name}", plane, cut)
                for own in parts
            ]
            yield replace(
                maps[0],
                values=np.linalg.norm([own.values for own in maps], axis=0),
                flow=(maps[0].values, maps[1].values),
            )


def _function(model: Model, name: str, ranges: Ranges) -> Iterator[Curves | Map]:
    """An unknown function over its own arguments, with any past the second at the middle of their ranges."""
    call, (first, *others) = unknown_function(name, (0,) * len(ranges))(*map(symbol, ranges)), ranges
    if not others:
        points = {first: np.linspace(*ranges[first], _CURVE_POINTS)}
        yield Curves(name, first, [_curve(model, "estimate", call, points, first)])
        return
    plane, cut = dict([*ranges.items()][:2]), {own: float(np.mean(ranges[own])) for own in others[1:]}
    yield _map(partial(model.evaluate, call), name, plane, cut)
    if model.deviations:
        yield _map(partial(model.stderr, call), f"standard error of {name}", plane, cut)


def _observation(problem: Problem, model: Model, own: Observation) -> Iterator[Curves | Map]:
    """The residuals, and the fit itself unless a field's panel has it."""
    axis = "t" if "t" in own.points else next(iter(own.points))
    if len(own.points) == 1 and not any(own.expression == field.value() for field in problem.fields):
        line = _curve(model, "solution", own.expression, {axis: _line(model, axis)}, axis)
        yield Curves(own.text, axis, [line, _marks(own, own.points[axis], own.values)])
    residuals = own.values - model.evaluate(own.expression, own.points)
    yield Curves(f"measured less fitted {own.text}", axis, [_marks(own, own.points[axis], residuals)])


def _marks(own: Observation, x: Array, y: Array) -> Curve:
    return Curve("sample" if own.use == "train" else "held out", x, y)


def _curve(model: Model, role: str, expression: Expr, points: Points, axis: str) -> Curve:
    stderr = model.stderr(expression, points) if model.deviations else None
    return Curve(role, points[axis], model.evaluate(expression, points), stderr=stderr)


def _label(cut: Mapping[str, float]) -> str:
    return ", ".join(f"{axis} = {at:.4g}" for axis, at in cut.items())


def _filled(points: Points, cut: Mapping[str, float]) -> Points:
    return points | {axis: np.full(count(points), at) for axis, at in cut.items()}


def _map(
    function: Callable[[Points], Array], name: str, plane: Ranges, cut: Mapping[str, float], side: int = _MAP_POINTS
) -> Map:
    (across, up), (x, y) = plane, (np.linspace(*ends, side) for ends in plane.values())
    points = {axis: grid.ravel() for axis, grid in zip(plane, np.meshgrid(x, y), strict=True)}
    values = function(_filled(points, cut)).reshape(len(y), len(x))
    is_to_scale = {across, up} <= {"x", "y", "z"} and 0.2 < np.ptp(x) / np.ptp(y) < 5
    return Map(f"{name} at {_label(cut)}" if cut else name, across, up, x, y, values, is_to_scale=bool(is_to_scale))


def _ends(model: Model, axis: str) -> Array:
    low, high = model.domain.ranges[axis]
    return np.array([low, *(model.joints if axis == model.axis else ()), high])


def _logarithmic_from(model: Model, axis: str) -> float | None:
    """Where a logarithmic axis is to start, if the windows show a fast transient."""
    ends = _ends(model, axis)
    return ends[1] / 10 if len(ends) > 8 and ends[0] == 0 and ends[len(ends) // 4] < 0.01 * ends[-1] else None


def _line(model: Model, axis: str) -> Array:
    """Each window gets its share of the points, so that a fast transient is drawn too."""
    ends = _ends(model, axis)
    steps = np.linspace(0, len(ends) - 1, max(_CURVE_POINTS, 40 * len(ends)))
    return np.union1d(np.interp(steps, np.arange(len(ends)), ends), np.linspace(ends[0], ends[-1], _CURVE_POINTS))


def _curves(
    problem: Problem, model: Model, baseline: Model | None, field: Field, axis: str, cuts: list[dict[str, float]]
) -> Curves:
    x, known, curves = _line(model, axis), problem.reference.get(field.name), []
    part = np.imag if field.part == "imag" else np.real
    for group, cut in enumerate(cuts):
        points, label = _filled({axis: x}, cut), _label(dict([*cut.items()][-1:]))
        curves.append(replace(_curve(model, "solution", field.value(), points, axis), group=group, label=label))
        if baseline:
            curves.append(Curve("baseline", x, baseline.evaluate(field.value(), points), group))
        if known and known.expression is not None:
            curves.append(Curve("reference", x, part(evaluate(known.expression, points)), group))
    if len(field.axes) == 1:
        if known and known.expression is None:
            order = np.argsort(known.points[axis])
            curves.append(Curve("reference", known.points[axis][order], part(known.values[order])))
        curves += [Curve("given", at, value) for at, value in _given(problem, model, field)]
    fixed = _label(dict([*cuts[0].items()][:-1]))
    return Curves(f"{field.title} at {fixed}" if fixed else field.title, axis, curves, _logarithmic_from(model, axis))


def _given(problem: Problem, model: Model, field: Field) -> Iterator[tuple[Array, Array]]:
    for term in problem.terms:
        if (
            (given := term.given())
            and given[0].field.title == field.title
            and not term.place.free
            and not any(given[0].orders)
        ):
            yield evaluate(given[0].args[0], {}), model.evaluate(given[1], {})
