"""Measurements and logged inputs as `solve` sees them: values at points of the domain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from nablafit.arrays import Array, Points, count, join, rms, take
from nablafit.errors import ProblemError, located, shorten
from nablafit.geometry.box import Box
from nablafit.notation.formula import evaluate, locate
from nablafit.notation.integrals import summed
from nablafit.notation.printing import show
from nablafit.notation.reader import Reader
from nablafit.notation.signals import Signal
from nablafit.notation.symbols import Expr, Field, Lacking, axes_in, field_values, unknowns_in
from nablafit.problem.measurements import Table, share_of
from nablafit.problem.problem import Problem


@dataclass(frozen=True)
class Observation:
    """One quantity of one `[[data]]` entry, from all of its files, without the missing values."""

    name: str
    """Such as "data 1 x"."""
    text: str
    use: str
    expression: Expr
    points: Points
    values: Array
    noise: float | None = None
    is_relative: bool = False
    weight: float | None = None

    @property
    def spread(self) -> float:
        """The size of the values' variation, in the units of the noise."""
        return 1.0 if self.is_relative else float(np.std(self.values)) or rms(self.values) or 1.0

    def noise_units(self, fitted: Array, measured: Array) -> Array:
        """What relative noise is relative to in some rows: the model's value, unless that comes near zero."""
        sizes = np.abs(self.values)
        floor = np.min(sizes, where=sizes > 0, initial=np.max(sizes) or 1.0)
        return np.maximum(np.abs(fitted), np.maximum(np.abs(measured) / 2, floor))

    def only(self, rows: Array | slice) -> "Observation":
        return replace(self, points=take(self.points, rows), values=self.values[rows])

    def thinned(self, most: int) -> "Observation":
        if len(self.values) <= most:
            return self
        return self.only(np.sort(np.random.default_rng(0).choice(len(self.values), most, replace=False)))

    def spans(self, field: Field, points: Points) -> Array:
        """Which points lie within the box around the places where this measures a field."""
        is_inside = np.zeros(count(points), bool)
        for value in (value for value in field_values(self.expression) if value.field == field):
            places = locate(value, self.points)
            is_inside |= np.all([(at.min() <= points[a]) & (points[a] <= at.max()) for a, at in places.items()], axis=0)
        return is_inside


def observations_of(problem: Problem) -> tuple[Observation, ...]:
    found: dict[tuple[str, str], Observation] = {}
    for table in problem.tables:
        with located(table.name):
            for own in _observations(problem, table):
                if old := found.get((own.name, own.use)):
                    own = replace(own, points=join(old.points, own.points), values=np.append(old.values, own.values))
                found[own.name, own.use] = own
    return tuple(found.values())


def _coordinates(table: Table, domain: Box) -> Points:
    points = {axis: table.columns[axis] for axis in domain.axes if axis in table.columns}
    if "t" in domain.axes and "t" not in points and table.step:
        points["t"] = domain.ranges["t"][0] + table.step * (table.first_row + np.arange(table.length))
    return points


def _observations(problem: Problem, table: Table) -> Iterator[Observation]:
    domain, reader = problem.domain, Reader(problem.names)
    coordinates = _coordinates(table, domain)
    for text, values in table.columns.items():
        if text in (*domain.axes, *problem.names.inputs):
            continue
        with located(f'"{shorten(text)}"'):
            expression = summed(reader.scalar(text), 32)
            if expression.has(sympy.I) or expression.atoms(Lacking):
                raise ProblemError(
                    "this is not a real number everywhere. Use `real`, `imag` or `abs`, and full constants."
                )
            fields = [value for value in field_values(expression) if not value.field.is_input]
            if not fields and not unknowns_in(expression):
                raise ProblemError("this holds no field and no unknown. Check the name, or remove it.")
            for axis in sorted(axes_in(expression) - coordinates.keys()):
                if axis not in domain.axes:
                    raise ProblemError("`normal` and `dn` need a face. Use a derivative like `u_x`.")
                raise ProblemError(f'no column gives {axis}. Name it, as in columns = {{ {axis} = "..." }}.')
            # A quantity at one fixed place still needs as many points as it has values.
            points = {axis: coordinates[axis] for axis in domain.only(axes_in(expression)).axes} or {
                domain.axes[0]: np.full(len(values), domain.ranges[domain.axes[0]][0])
            }
            rows = np.flatnonzero(np.isfinite([values, *points.values()]).all(axis=0))
            if not len(rows):
                raise ProblemError("its column has no number. Check the column, or remove it.")
            points = take(points, rows)
            for box, place in ((domain, points), *((domain.of(own.field), locate(own, points)) for own in fields)):
                _check_inside(
                    box, {a: at for a, at in place.items() if a not in problem.open_axes}, table.first_row + rows
                )
        noise = table.noise.get(text)
        yield Observation(
            name=f"data {table.entry} {text}",
            text=text,
            use=table.use,
            expression=expression,
            points=domain.clip(points),
            values=values[rows],
            noise=share_of(noise) if isinstance(noise, str) else noise,
            is_relative=isinstance(noise, str),
            weight=table.weight.get(text),
        )


def _check_inside(domain: Box, points: Points, rows: Array) -> None:
    for row in np.flatnonzero(~domain.contains(points))[:1]:
        place = ", ".join(f"{axis} = {at[row]:.8g}" for axis, at in points.items())
        raise ProblemError(
            f"data row {rows[row] + 1}, at {place}, lies outside the domain. Widen the range, or choose `rows`."
        )


def signals_of(problem: Problem, observations: Sequence[Observation]) -> dict[str, Signal]:
    """Each input, from its own file or else from its column in the data."""
    signals = {}
    for field, known in zip(problem.names.inputs.values(), problem.spec.inputs.values(), strict=True):
        with located(f"inputs.{field}"):
            tables = problem.logs.get(field.name) or [own for own in problem.tables if field.name in own.columns]
            signals[field.name] = _signal(field, known.hold, tables, problem.domain)
    uses = [(term.residual, _ends(problem.domain)) for term in problem.terms]
    for expression, points in (*uses, *((own.expression, own.points) for own in observations)):
        _check_covered(expression, points, signals, problem.domain)
    return signals


def _signal(field: Field, hold: str, tables: Sequence[Table], domain: Box) -> Signal:
    (axis,), parts = field.axes, []
    for table in tables:
        at, values = _coordinates(table, domain).get(axis), table.columns[field.name]
        if at is None:
            raise ProblemError(f'no column of {table.name} gives {axis}. Name it: columns = {{ {axis} = "..." }}.')
        parts.append(np.array([at, values])[:, np.isfinite(at + values)])
    at, values = np.concatenate([np.empty((2, 0)), *parts], axis=1)
    order = np.argsort(at, kind="stable")
    at, values = at[order], values[order]
    is_new = np.append(True, (np.diff(at) > 0) | (np.diff(values) != 0))[: len(at)]
    at, values = at[is_new], values[is_new]
    if len(np.unique(at)) < 2:
        raise ProblemError('it needs two samples or more. Give them with file = "...".')
    is_repeated = np.diff(at) == 0
    for row in np.flatnonzero(is_repeated if hold == "cubic" else is_repeated[1:] & is_repeated[:-1])[:1]:
        raise ProblemError(
            f"it has several values at {axis} = {at[row]:.8g}. Keep one, or two for a linear hold's jump."
        )
    return Signal.through(at, values, hold)


def _ends(domain: Box) -> Points:
    return {axis: np.linspace(*ends, 64) for axis, ends in domain.ranges.items()}


def _check_covered(expression: Expr, points: Points, signals: Mapping[str, Signal], domain: Box) -> None:
    for value in field_values(expression):
        if value.field.is_input and not unknowns_in(value):
            (axis,), at, knots = value.field.axes, evaluate(value.args[0], points), signals[value.field.name].knots
            if at.min() < knots[0] - domain.rounding(axis) or at.max() > knots[-1] + domain.rounding(axis):
                raise ProblemError(
                    f"inputs.{value.field}: its samples cover {axis} from {knots[0]:.8g} to {knots[-1]:.8g}, and "
                    f"`{show(value)}` needs {at.min():.8g} to {at.max():.8g}. Add samples, or shorten the range."
                )
