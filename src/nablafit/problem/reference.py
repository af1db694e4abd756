"""Fields that the user spells out: a reference, which training never sees, and a guess, which it starts from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nablafit.arrays import Array, Points, take
from nablafit.data.files import read_columns
from nablafit.errors import ProblemError, located, nearest
from nablafit.geometry.box import Box
from nablafit.notation.formula import evaluate
from nablafit.notation.imaginary import parts
from nablafit.notation.integrals import summed
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, Field, axes_in, field_values, unknowns_in

_SAMPLES = 4001


@dataclass(frozen=True)
class Known:
    """One field's true values at some points."""

    points: Points
    values: Array
    expression: Expr | None = None


def read_reference(
    entries: Mapping[str, float | str], reader: Reader, domain: Box, folder: Path | None
) -> dict[str, Known]:
    fields = reader.names.fields
    known = {}
    for name, text in entries.items():
        with located(f"reference.{name}"):
            if name in fields:
                known[name] = _from_expression(name, text, reader, domain.of(fields[name]))
            elif name == "file":
                known |= _from_file(folder / str(text), list(fields), domain) if folder else {}
            else:
                raise ProblemError(f"`{name}` is not a field. {nearest(name, fields, 'Name a field, or `file`.')}")
    return known


def read_guesses(entries: Mapping[str, float | str], reader: Reader, domain: Box) -> dict[Field, Expr]:
    fields, guesses = reader.names.fields, dict[Field, Expr]()
    for name, text in entries.items():
        with located(f"guess.{name}"):
            if name not in fields:
                fix = nearest(name, fields, "An unknown's guess goes under [unknowns].")
                raise ProblemError(f"`{name}` is not a field. {fix}")
            shape = _from_expression(name, text, reader, domain.of(fields[name])).expression
            guesses |= zip(reader.names.parts(fields[name]), parts(shape), strict=False)
    return guesses


def _from_expression(name: str, text: float | str, reader: Reader, box: Box) -> Known:
    expression = summed(reader.scalar(text))
    if field_values(expression) or unknowns_in(expression) or axes_in(expression) - set(box.axes):
        raise ProblemError(f"this is not a formula for {name}. Use only constants and {', '.join(box.axes)}.")
    points = (
        box.grid(_SAMPLES) if len(box.axes) == 1 and not box.shape else box.spread(_SAMPLES, np.random.default_rng(0))
    )
    return _finite_part(points, evaluate(expression, points), expression)


def _from_file(path: Path, fields: list[str], domain: Box) -> dict[str, Known]:
    columns = read_columns(path, domain.axes, fields)
    points = {axis: columns.pop(axis) for axis in domain.axes}
    if not columns:
        raise ProblemError(f"{path} has no column for a field. Name one of them {' or '.join(fields)}.")
    if len(outside := np.flatnonzero(~domain.contains(points))):
        raise ProblemError(
            f"data row {outside[0] + 1} of {path} lies outside the domain. Remove it, or widen the range."
        )
    return {name: _finite_part(points, values) for name, values in columns.items()}


def _finite_part(points: Points, values: Array, expression: Expr | None = None) -> Known:
    finite = np.isfinite(values)
    if not finite.any():
        raise ProblemError("this has no finite value in the domain. Correct it, or remove it.")
    return Known(take(points, finite), values[finite], expression)
