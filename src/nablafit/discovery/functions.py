"""A formula for an unknown function that `solve` or `learn` has fitted."""

import warnings
from typing import Any

import numpy as np

from nablafit.arrays import Array, Points, count, join, take
from nablafit.discovery.formulas import candidates
from nablafit.errors import DomainWarning, ProblemError, nearest
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import symbol, unknown_function
from nablafit.problem.library import spelled
from nablafit.results.result import Result
from nablafit.results.solution import Solution

_SAMPLES = 300


def formulas(result: Result, name: str) -> dict[str, float]:
    """Formulas for the unknown function `name`, shortest first, each with its relative RMS distance from the fit.

    Each is closer than all before it. The distance is taken over the values that the arguments had in the run.
    """
    functions = [own for own, arguments in result.problem.names.unknowns.items() if arguments]
    if name not in functions:
        raise ProblemError(f"`{name}` is not an unknown function. {nearest(name, functions, 'Name one of the run.')}")
    variables, values = _solved(result, name) if isinstance(result, Solution) else _simulated(result, name)
    found: dict[str, float] = {}
    for own in sorted(candidates(variables, values, "<k>"), key=lambda own: (len(own.terms), own.error)):
        if own.error < 0.7 * min(found.values(), default=np.inf):
            found[spelled(own.terms).replace("<k>", f"{own.constant:.6g}")] = own.error
    return found


def _solved(result: Solution, name: str) -> tuple[Points, Array]:
    model, reader, arguments = result.model, Reader(result.problem.names), result.problem.names.unknowns[name]
    points = model.domain.spread(_SAMPLES, np.random.default_rng(0))
    variables = {text: model.evaluate(reader.scalar(text), points) for text in arguments}
    values = model.evaluate(unknown_function(name, (0,) * len(arguments))(*map(symbol, arguments)), variables)
    return {text: own[np.isfinite(values)] for text, own in variables.items()}, values[np.isfinite(values)]


def _simulated(result: Any, name: str) -> tuple[Points, Array]:
    """Along the runs that a grey box was validated on."""
    machine, arguments = result.machine, result.problem.names.unknowns[name]
    inputs, call, runs = machine.dynamics.inputs, f"{name}({', '.join(arguments)})", []
    for table in result.shown.values():
        columns = np.delete(table, slice(len(inputs), len(inputs) + len(machine.outputs)), axis=1)
        signals = dict(zip((*inputs, *machine.outputs), columns.T, strict=True))
        with warnings.catch_warnings(action="ignore", category=DomainWarning):
            runs.append(result.predict(signals, [*arguments, call]))
    found = take(join(*runs), slice(None, None, max(1, sum(map(count, runs)) // _SAMPLES)))
    return {text: found[text] for text in arguments}, found[call]
