"""A formula for an unknown function that `solve` has fitted."""

import numpy as np

from nablafit.arrays import Array, Points
from nablafit.discovery.formulas import candidates
from nablafit.errors import ProblemError, nearest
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
    if not isinstance(result, Solution):
        raise ProblemError("formulas are found for the functions of a `solve` run. Fit this one with `solve`.")
    functions = [own for own, arguments in result.problem.names.unknowns.items() if arguments]
    if name not in functions:
        raise ProblemError(f"`{name}` is not an unknown function. {nearest(name, functions, 'Name one of the run.')}")
    variables, values = _solved(result, name)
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
