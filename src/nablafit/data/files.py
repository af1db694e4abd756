"""From a path to files, and from a file of any supported kind to columns."""

import glob
from collections.abc import Sequence
from pathlib import Path

from nablafit.arrays import Array
from nablafit.data import containers
from nablafit.data.tables import parse_table
from nablafit.data.text import check_size, read_text
from nablafit.data.workbooks import read_workbook
from nablafit.errors import ProblemError, located, nearest

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", *containers.SUFFIXES)
_LARGEST_TABLE, _LARGEST_CONTAINER = 500_000_000, 8_000_000_000
SPLITS = ("train", "valid", "test")


def find_files(folder: Path, pattern: str) -> list[tuple[Path, str | None]]:
    """The files that a path, a glob or a folder stands for, each with the split that its subfolder gives it."""
    path = folder / pattern
    if path.is_file():
        return [(path, None)]
    found: list[tuple[Path, str | None]]
    if (path / "train").is_dir():
        found = [(file, split) for split in SPLITS for file in sorted((path / split).rglob("*")) if _is_data(file)]
    elif path.is_dir():
        found = [(file, None) for file in sorted(path.iterdir()) if _is_data(file)]
    else:
        found = [(folder / name, None) for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]  # noqa: PTH207
    if not found:
        beside = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        fix = nearest(path.name, beside, "Paths are relative to the problem file.")
        raise ProblemError(f"no data file matches `{pattern}`. {fix}")
    return found


def _is_data(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES and not file.name.startswith((".", "~$"))


def read_columns(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), sheet: str | None = None
) -> dict[str, Array]:
    """The named columns of a file. An empty cell is NaN. A file with an unknown suffix is taken for text."""
    with located(str(path)):
        is_container = path.suffix.lower() in containers.SUFFIXES
        check_size(path, _LARGEST_CONTAINER if is_container else _LARGEST_TABLE)
        if path.suffix.lower() == ".xlsx":
            return read_workbook(path, required, optional, sheet)
        if sheet is not None:
            raise ProblemError("only an .xlsx file has sheets. Remove `sheet`.")
        if is_container:
            return containers.read_container(path, required, optional)
        return parse_table(read_text(path), required, optional)
