"""A problem as `learn` sees it: a state that inputs drive, sampled at a fixed step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from nablafit.arrays import Array
from nablafit.errors import ProblemError, located, nearest, shorten
from nablafit.notation.algebra import slope, solved
from nablafit.notation.printing import show
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, FieldValue, UnknownFunction, axes_in, field_values, symbol
from nablafit.problem.measurements import Table, check_complete, sampling_step, share_of
from nablafit.problem.problem import Problem

_WARMUP = 20
STEP_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Dynamics:
    problem: Problem
    states: tuple[FieldValue, ...]
    """Each field and its lower derivatives. Without equations, the fields alone."""
    formulas: Mapping[FieldValue, Expr]
    """Each field's highest derivative in terms of the states and inputs."""

    @property
    def state_names(self) -> tuple[str, ...]:
        return tuple(map(show, self.states))

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.problem.names.inputs)

    @property
    def rates(self) -> tuple[Expr, ...]:
        following = (state.diff(symbol("t")) for state in self.states if self.formulas)
        return tuple(self.formulas.get(value, value) for value in following)

    def expression(self, text: str) -> Expr:
        """A text in terms of the states and inputs."""
        with located(f'"{shorten(text)}"'):
            return self.reduced(Reader(self.problem.names).scalar(text))

    def reduced(self, expression: Expr) -> Expr:
        reduced = expression.xreplace(dict(self.formulas))
        known = [*self.states, *(own.value() for own in self.problem.names.inputs.values())]
        for value in field_values(reduced):
            if value not in known:
                raise ProblemError(f"`{show(value)}` is not known at a sample. Use {', '.join(map(show, known))}.")
        if axes_in(reduced.xreplace({value: sympy.Dummy("state") for value in known})) - {"state"}:
            raise ProblemError("a recurrent model has no clock, so `t` cannot appear. Make that part an input.")
        return reduced


def dynamics_of(problem: Problem) -> Dynamics:
    spec, fields = problem.spec, problem.fields
    if any(own.axes != ("t",) for own in fields):
        raise ProblemError('fields: `learn` takes functions of time alone, such as "x(t)".')
    for key in (
        key for key in ("conditions", "reference", "periodic", "guess", "regions", "shapes") if getattr(spec, key)
    ):
        raise ProblemError(f"`learn` does not use `{key}`: its model starts from any state. Remove the key.")
    if any(own.file or own.table is not None for own in spec.inputs.values()):
        raise ProblemError("inputs: `learn` reads its inputs from the columns of the data. Remove `file`.")
    if any(entry.weight for entry in spec.data):
        raise ProblemError("data: `learn` takes no `weight` here. Give `noise`, or `weights` under [recurrent].")
    if problem.names.is_complex or "integral" in problem.operators:
        raise ProblemError("equations: `learn` takes no complex values and no integrals. Give each a real field.")
    for name, known in spec.unknowns.items():
        if not spec.data:
            raise ProblemError(f"unknowns.{name}: with no measurements, every value fits. Add [[data]].")
        if "(" in name and known.is_bounded:
            raise ProblemError(f"unknowns.{name}: in `learn` a function takes no bounds. Write exp(f) or max(f, 0).")
    residuals = [term.residual for term in problem.terms]
    if any(any(call.orders) for residual in residuals for call in residual.atoms(UnknownFunction)):
        raise ProblemError("equations: `learn` cannot differentiate an unknown function. Fit its derivative instead.")
    if not residuals:
        return Dynamics(problem, tuple(own.value() for own in fields), {})
    if len(residuals) != len(fields):
        raise ProblemError(f"there are {len(residuals)} equations for {len(fields)} fields. `learn` needs one each.")
    orders = {own: max(v.orders[0] for v in field_values(*residuals) if v.field == own) for own in fields}
    highest = [own.value((order,)) for own, order in orders.items()]
    matrix = sympy.Matrix([[slope(residual, value) for value in highest] for residual in residuals])
    is_linear = all(solved(r, value) is not None for r in residuals for value in highest if r.has(value))
    states = tuple(own.value((k,)) for own, order in orders.items() for k in range(order))
    if not (states and is_linear and not matrix.has(*highest) and matrix.det(method="berkowitz") != 0):
        raise ProblemError(
            f"the equations must fix the highest derivatives ({', '.join(map(show, highest))}), and be linear in "
            "them. Rearrange them, or differentiate a constraint."
        )
    rest = sympy.Matrix([residual.xreplace(dict.fromkeys(highest, sympy.S.Zero)) for residual in residuals])
    dynamics = Dynamics(problem, states, dict(zip(highest, matrix.LUsolve(-rest), strict=True)))
    with located("equations"):
        for formula in dynamics.formulas.values():
            dynamics.reduced(formula)
    return dynamics


@dataclass(frozen=True)
class Record:
    """One trajectory."""

    name: str
    inputs: Array
    """As (sample, input)."""
    outputs: Array
    """As (sample, output), with NaN where nothing was measured."""
    start: Array | None = None
    """The starting state, where it is known."""


@dataclass(frozen=True)
class Task:
    """What `learn` is to do, with the choices made that the problem leaves open."""

    dynamics: Dynamics
    cell: str
    dt: float
    warmup: int
    outputs: tuple[str, ...]
    """What is measured, or else the states."""
    noise: Mapping[str, float]
    records: Mapping[str, Sequence[Record]]
    """By split."""

    @property
    def generates(self) -> bool:
        """Whether the equations are imposed on generated signals."""
        spec = self.dynamics.problem.spec
        is_described = all(own.amplitude or own.mean for own in spec.inputs.values())
        is_described &= bool(spec.inputs or spec.recurrent.states)
        return self.cell != "ode" and bool(spec.equations) and is_described and spec.recurrent.weights.generated > 0


def task_of(problem: Problem) -> Task:
    dynamics, spec, tables = dynamics_of(problem), problem.spec, problem.tables
    cell = spec.recurrent.cell or ("ode" if spec.unknowns else "gru")
    if (cell == "ode") != bool(spec.unknowns):
        raise ProblemError('recurrent.cell: "ode" goes with [unknowns], and the other cells with none. Leave it out.')
    for name in spec.recurrent.states.keys() - set(dynamics.state_names):
        fix = nearest(name, dynamics.state_names, f"The states are {', '.join(dynamics.state_names)}.")
        raise ProblemError(f"recurrent.states: `{name}` is not a state. {fix}")
    measured = (key for table in tables for key in table.columns if key not in ("t", *dynamics.inputs))
    outputs = tuple(dict.fromkeys(measured)) or dynamics.state_names
    with located("data"):
        expressions = [dynamics.expression(text) for text in outputs]
    if not spec.equations:
        if set(expressions) != set(dynamics.states):
            raise ProblemError("data: without equations, the measured columns must be the fields, each once.")
        outputs = tuple(outputs[expressions.index(state)] for state in dynamics.states)
    is_complete = bool(spec.equations) and set(dynamics.states) <= set(expressions)
    warmup = spec.recurrent.warmup or (1 if is_complete else _WARMUP)
    if len(outputs) * warmup < len(dynamics.states):
        raise ProblemError(f"recurrent.warmup: {warmup} sample(s) cannot fix the state. Raise it.")
    noise = {
        key: share_of(value) * float(np.sqrt(np.nanmean(table.columns[key] ** 2))) if isinstance(value, str) else value
        for table in tables
        for key, value in table.noise.items()
        if value
    }
    task = Task(dynamics, cell, _step(problem), warmup, outputs, noise, _records(tables, dynamics, outputs, warmup))
    if not task.records.get("train") and not task.generates:
        raise ProblemError(
            "there is nothing to learn from. Add [[data]] to train on, or with equations give each input an "
            "`amplitude` and a `frequency` (or, with no inputs, give `states` under [recurrent])."
        )
    for name, own in spec.inputs.items():
        if own.frequency and not 0 < own.frequency[0] <= own.frequency[1] < 0.5 / task.dt:
            raise ProblemError(f"inputs.{name}: `frequency` must lie above 0 and below {0.5 / task.dt:g} Hz.")
    return task


def _step(problem: Problem) -> float:
    dt = problem.spec.recurrent.dt
    for table in problem.tables:
        with located(table.name):
            own = sampling_step(table.columns["t"], table.first_row) if "t" in table.columns else table.step
            dt = dt or own
            if own and dt and abs(own / dt - 1) > STEP_TOLERANCE:
                raise ProblemError(f"its time step is {own:.8g}, and the model's is {dt:.8g}. Make them agree.")
    if not dt:
        raise ProblemError("recurrent.dt is missing, and no data give it. Add the time step under [recurrent].")
    return float(dt)


def _records(
    tables: Sequence[Table], dynamics: Dynamics, outputs: Sequence[str], warmup: int
) -> dict[str, list[Record]]:
    records: dict[str, list[Record]] = {}
    for table in tables:
        with located(table.name):
            check_complete(table.columns, dynamics.inputs, table.first_row)
            length = table.length
            inputs, measured = (
                np.array([table.columns.get(name, np.full(length, np.nan)) for name in names]).reshape(-1, length).T
                for names in (dynamics.inputs, outputs)
            )
            if min(length - warmup, np.isfinite(measured).sum(axis=0).min()) < 10:
                raise ProblemError(
                    f"each of {', '.join(outputs)} needs 10 measurements past the warm-up of {warmup}. "
                    "Add rows or columns, or remove the file."
                )
        records.setdefault(table.use, []).append(Record(table.name, inputs, measured))
    return records
