"""The `[[data]]` entries, read into tables under the problem's own names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nablafit.arrays import Array
from nablafit.data.containers import pick_columns
from nablafit.data.files import find_files, read_columns
from nablafit.errors import ProblemError, located, nearest
from nablafit.problem.schema import Data, Step


@dataclass(frozen=True)
class Table:
    name: str
    use: str
    columns: Mapping[str, Array]
    noise: Mapping[str, float]
    step: float | None
    """The time step, if the entry or the file states it as one number."""
    first_row: int


def read_tables(entry: Data, folder: Path, required: Sequence[str], optional: Sequence[str]) -> Iterator[Table]:
    """Names in `required` and `optional` are looked for as they are, unless the entry gives them a column."""
    if (entry.file is None) == (entry.table is None):
        raise ProblemError("give either `file`, or in Python `table`.")
    sources = {key: key for key in required} | {k: v for k, v in entry.columns.items() if isinstance(v, str)}
    own = [key for key in optional if key not in entry.columns and key not in sources.values()]
    found: list[tuple[str, str | None, dict[str, Array]]]
    if entry.file is None:
        with located("table"):
            found = [("table", None, pick_columns(entry.table, list(sources.values()), [*own, "dt"]))]
    else:
        files = find_files(folder, entry.file)
        found = [(str(path), use, read_columns(path, list(sources.values()), [*own, "dt"])) for path, use in files]
    for name, use, raw in found:
        with located(name):
            columns = {key: raw[column] for key, column in sources.items()} | {k: raw[k] for k in own if k in raw}
            stated = entry.columns.get("t")
            step = stated.step if isinstance(stated, Step) else stated_step(raw)
            noise = _noise(entry, [key for key in columns if key not in required and key != "t"])
            yield Table(name, use or entry.use, _rows(columns, entry.rows), noise, step, (entry.rows or (0,))[0])


def _noise(entry: Data, measured: Sequence[str]) -> Mapping[str, float]:
    if not measured:
        raise ProblemError('no column holds a field. Name the columns, as in columns = { x = "position" }.')
    if not isinstance(entry.noise, Mapping):
        return dict.fromkeys(measured, entry.noise) if entry.noise else {}
    for key in entry.noise.keys() - measured:
        raise ProblemError(f"`noise` names `{key}`, which is not measured. {nearest(key, measured, 'Remove it.')}")
    return entry.noise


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
