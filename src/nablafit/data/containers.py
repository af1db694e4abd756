"""Columns from files that hold named arrays: npz, MATLAB, HDF5 and Parquet."""

import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nablafit.arrays import Array
from nablafit.errors import ProblemError, nearest, optional

SUFFIXES = (".npz", ".mat", ".h5", ".hdf5", ".parquet")
_STEP = re.compile(r"\[(\d+)\]|[./]?([^./\[\]]+)")


def read_container(path: Path, required: Sequence[str], optional: Sequence[str]) -> dict[str, Array]:
    try:
        with _opened(path) as root:
            return pick_columns(root, required, optional)
    except ProblemError:
        raise
    except FileNotFoundError:
        raise ProblemError("cannot be read (No such file or directory). Check the path.") from None
    except (OSError, ValueError, TypeError, EOFError, IndexError, zipfile.BadZipFile) as error:
        raise ProblemError(f"this cannot be read as a {path.suffix} file ({error}). Save it again.") from None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            yield arrays
    elif suffix == ".parquet":
        table = optional("pyarrow.parquet").read_table(path)
        yield {name: table[name].to_numpy() for name in table.column_names}
    else:
        import h5py

        # A MATLAB v7.3 file is an HDF5 file.
        if suffix == ".mat" and not h5py.is_hdf5(path):
            from scipy.io import matlab

            try:
                variables = matlab.loadmat(str(path), simplify_cells=True)
            except matlab.MatReadError as error:
                raise ValueError(error) from None
            yield {name: value for name, value in variables.items() if not name.startswith("__")}
        else:
            with h5py.File(path, "r") as file:
                yield _Node(file, file)


class _Node(Mapping[str, Any]):
    """An HDF5 group with its attributes, whose datasets are read on demand and whose references are followed."""

    def __init__(self, file: Any, group: Any) -> None:
        self._file, self._group = file, group

    def __getitem__(self, name: str) -> Any:
        return self._value(self._group[name]) if name in self._group else self._group.attrs[name]

    def _value(self, item: Any) -> Any:
        if not hasattr(item, "dtype"):
            return _Node(self._file, item)
        if item.dtype.metadata and "ref" in item.dtype.metadata:
            cells = [self._value(self._file[reference]) for reference in item[()].flat]
            return cells if len(cells) > 1 else cells[0]
        return item[()]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._group, *self._group.attrs])

    def __len__(self) -> int:
        return len(self._group) + len(self._group.attrs)


def pick_columns(root: Any, required: Sequence[str], optional: Sequence[str]) -> dict[str, Array]:
    """Columns from anything that maps names to arrays, a DataFrame included."""
    return {name: _column(root, name) for name in (*required, *(name for name in optional if name in root))}


def _column(root: Any, name: str) -> Array:
    """Follow a name such as `log.speed` or `runs[0][1]`."""
    node = root
    for index, key in [("", name)] if name in root else _STEP.findall(name):
        if key:
            known = [str(own) for own in node.keys()] if hasattr(node, "keys") else []  # noqa: SIM118
            if key not in known:
                fix = nearest(key, known, f"Those there are {', '.join(known[:20]) or 'none'}.")
                raise ProblemError(f"there is no column `{name}`. {fix}")
            node = node[key]
        else:
            is_matrix = isinstance(node, np.ndarray) and node.ndim == 2
            # A matrix holds one signal for each entry of its shorter side.
            parts = node.T if is_matrix and node.shape[0] > node.shape[1] else node
            if not isinstance(parts, list | np.ndarray) or int(index) >= len(parts):
                raise ProblemError(f"`{name}` has no entry [{index}]. Entries count from 0.")
            node = parts[int(index)]
    return _numbers(name, node)


def _numbers(name: str, node: Any) -> Array:
    values = np.atleast_1d(np.squeeze(np.asarray(node, dtype=object if isinstance(node, list) else None)))
    if values.ndim > 1 or isinstance(node, Mapping) or (values.size and np.ndim(values[0])):
        raise ProblemError(f"`{name}` holds more than one signal. Pick one, as in `{name}[0]` or `{name}.speed`.")
    if values.dtype.kind in "fiub":
        return values.astype(float)
    numbers = np.empty(len(values))
    for row, cell in enumerate(values.tolist() if values.dtype.kind == "O" else map(str, values)):
        try:
            numbers[row] = np.nan if cell is None else float(cell)
        except (TypeError, ValueError):
            raise ProblemError(f"row {row + 1}, column `{name}`: `{cell}` is not a real number. Correct it.") from None
    return numbers
