"""The `[[data]]` entries and the logged inputs, read into tables under the problem's own names."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nablafit.arrays import Array
from nablafit.data.containers import pick_columns
from nablafit.data.files import find_files, read_columns
from nablafit.errors import ProblemError, located, nearest
from nablafit.notation.names import Names
from nablafit.problem.schema import Data, Spec, Step


@dataclass(frozen=True)
class Table:
    name: str
    use: str
    columns: Mapping[str, Array]
    noise: Mapping[str, float | str]
    weight: Mapping[str, float]
    step: float | None
    """The time step, if the entry or the file states it as one number."""
    first_row: int
    entry: int = 0
    """The number of its entry in the problem."""

    @property
    def length(self) -> int:
        return len(next(iter(self.columns.values())))


def read_tables(
    entry: Data, folder: Path, required: Sequence[str], optional: Sequence[str], axes: Sequence[str]
) -> Iterator[Table]:
    """Names in `required`, `optional` and `axes` are looked for as they are, unless the entry gives them a column."""
    if (entry.file is None) == (entry.table is None):
        raise ProblemError("give either `file`, or in Python `table`.")
    sources = {key: key for key in required} | {k: v for k, v in entry.columns.items() if isinstance(v, str)}
    own = [key for key in (*optional, *axes) if key not in entry.columns and key not in sources.values()]
    for key in entry.columns.keys() - sources.keys() - {"t"}:
        raise ProblemError(f"`step` stands for a missing time column, and cannot go with `{key}`. Name its column.")
    found: list[tuple[str, str | None, dict[str, Array]]]
    if entry.file is None:
        with located("table"):
            found = [("table", None, pick_columns(entry.table, list(sources.values()), [*own, "dt"]))]
    else:
        files = find_files(folder, entry.file)
        found = [
            (str(path), use, read_columns(path, [*sources.values()], [*own, "dt"], entry.sheet)) for path, use in files
        ]
    for name, use, raw in found:
        with located(name):
            columns = {key: raw[column] for key, column in sources.items()} | {k: raw[k] for k in own if k in raw}
            stated = entry.columns.get("t")
            step = stated.step if isinstance(stated, Step) else stated_step(raw)
            measured = [key for key in columns if key not in (*required, *axes)]
            if optional and not measured:
                raise ProblemError('no column holds a field. Name the columns, as in columns = { x = "position" }.')
            noise, weight = _each("noise", entry.noise, measured), _each("weight", entry.weight, measured)
            yield Table(
                name, use or entry.use, _rows(columns, entry.rows), noise, weight, step, (entry.rows or (0,))[0]
            )


def read_data(spec: Spec, names: Names, folder: Path, logged: Container[str]) -> Iterator[Table]:
    """Inputs that are not `logged` in files of their own are columns of the data."""
    own = [name for name, arguments in names.unknowns.items() if arguments and spec.domain]
    for name, field in names.fields.items():
        marks = ["'", "''", "'''"] if len(field.axes) == 1 else [f"_{axis}" for axis in field.axes]
        own += [name + mark for mark in ("", *marks)]
    for index, entry in enumerate(spec.data, 1):
        with located(f"data {index}"):
            tables = read_tables(entry, folder, [name for name in names.inputs if name not in logged], own, names.axes)
            yield from (replace(table, entry=index) for table in tables)


def read_logs(spec: Spec, names: Names, folder: Path) -> Iterator[tuple[str, tuple[Table, ...]]]:
    for field, known in zip(names.inputs.values(), spec.inputs.values(), strict=True):
        if known.file is not None or known.table is not None:
            with located(f"inputs.{field}"):
                columns = {field.name if key == str(field) else key: own for key, own in known.columns.items()}
                for key in columns.keys() - {field.name, *field.axes}:
                    raise ProblemError(f"`columns` names `{key}`. Its keys here are {field.name} and {field.axes[0]}.")
                entry = Data(file=known.file, sheet=known.sheet, table=known.table, columns=columns)
                yield field.name, tuple(read_tables(entry, folder, [field.name], (), field.axes))


def _each(setting: str, given: Any, measured: Sequence[str]) -> dict[str, Any]:
    if not isinstance(given, dict):
        return {} if given is None else dict.fromkeys(measured, given)
    for key in given.keys() - measured:
        raise ProblemError(f"`{setting}` names `{key}`, which is not measured. {nearest(key, measured, 'Remove it.')}")
    return given


def share_of(noise: str) -> float:
    """The fraction in a text such as "5%"."""
    return float(noise.strip().removesuffix("%")) / 100


def _rows(columns: Mapping[str, Array], rows: tuple[int, int] | None) -> dict[str, Array]:
    lengths = {key: len(values) for key, values in columns.items()}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{key} has {length}" for key, length in lengths.items())
        raise ProblemError(f"the columns differ in length ({sizes}). Pick columns that belong together.")
    length = max(lengths.values())
    start, stop = rows or (0, length)
    if not start < stop <= length:
        raise ProblemError(f"rows [{start}, {stop}] are wanted, and there are {length}. Change `rows`, or add data.")
    for key, values in columns.items():
        if len(infinite := np.flatnonzero(np.isinf(values[start:stop]))):
            raise ProblemError(f"data row {start + infinite[0] + 1}: `{key}` is infinite. Leave the cell empty.")
    return {key: values[start:stop] for key, values in columns.items()}


def stated_step(columns: Mapping[str, Any]) -> float | None:
    """A single number called `dt`, as HDF5 datasets often have."""
    return float(np.ravel(columns["dt"])[0]) if "dt" in columns and np.size(columns["dt"]) == 1 else None


def sampling_step(times: Array, first_row: int = 0) -> float | None:
    """The step of evenly spaced times, allowing for the rounding of a logger's clock. None for a single time."""
    if len(times) < 2:
        return None
    steps = np.diff(times)
    usual, mean = np.nanmedian(steps), (times[-1] - times[0]) / len(steps)
    uneven = ~(np.abs(steps - usual) <= 0.35 * usual) | (usual <= 0)
    if not uneven.any():
        uneven = np.abs(times[1:] - times[0] - mean * np.arange(1, len(times))) > 0.35 * mean
    if uneven.any():
        row = int(np.argmax(uneven))
        raise ProblemError(
            f"the sampling is uneven at data row {first_row + row + 2}, where t goes from {times[row]:.8g} to "
            f"{times[row + 1]:.8g}. A recurrent model takes one fixed step a row: resample, or split the file there."
        )
    return float(mean)


def check_complete(columns: Mapping[str, Array], names: Sequence[str], first_row: int = 0) -> None:
    for name in names:
        if len(gaps := np.nonzero(~np.isfinite(columns[name]))[-1]):
            raise ProblemError(f"data row {first_row + gaps[0] + 1}: the input `{name}` has no value. Fill it in.")
