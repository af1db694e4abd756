"""Columns of numbers from delimited text, as people and spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

import numpy as np

from nablafit.arrays import Array
from nablafit.errors import ProblemError, nearest, shorten

# The comma comes last so that a single column of decimal commas is not split.
_SEPARATORS = ("\t", ";", ",")
HEADER_WITHIN = 100
# A spreadsheet's error value, such as #DIV/0!, is a bad cell and no comment.
_COMMENT = re.compile(r"#(?![A-Z][A-Z/0]+[!?]?$|#+$)")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

_MISSING = frozenset({"NA", "N/A", "n/a", "n.a."})

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""


def parse_table(text: str, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Array]:
    """The named columns of CSV or TSV text. An empty cell is NaN.

    The header is the first row that holds the required names, which also settles the separator.
    """
    try:
        header, rows = _split(text, required, optional)
    except csv.Error as error:
        raise ProblemError(f"this is not a table ({error}). Save it as CSV.") from None
    names = [*required, *(name for name in optional if name in header)]
    for name in names:
        if header.count(name) > 1:
            raise ProblemError(f"two columns are called `{name}`. Rename one of them.")
    for line, cells in rows:
        if len(cells) > len(header) and any(map(str.strip, cells[len(header) :])):
            raise ProblemError(f"line {line} has more cells than the header. Look for a stray separator.")
    columns = {name: _cells(rows, header.index(name)) for name in names}
    lines = [line for line, _ in rows]
    if _has_decimal_commas(columns, lines):
        return {name: _numbers(name, cells, lines, ",") for name, cells in columns.items()}
    return {name: _numbers(name, cells, lines, ".") for name, cells in columns.items()}


def write_columns(file: TextIO, columns: Mapping[str, Array]) -> None:
    """Write CSV with every digit. NaN becomes an empty cell."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*map(_written, columns.values()), strict=True))


def _written(values: Array) -> list[Any]:
    cells = np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
    return (
        [None if cell is None else f"{cell.real!r}{cell.imag:+}j" for cell in cells]
        if np.iscomplexobj(values)
        else cells
    )


def _split(text: str, required: Sequence[str], optional: Sequence[str]) -> tuple[list[str], list[Row]]:
    closest: list[str] = []
    wanted = {" ".join(name.split()): name for name in (*required, *optional)}
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for cells in itertools.islice(reader, HEADER_WITHIN):
            header = [_spelled(cell, wanted) for cell in cells]
            if set(required) <= set(header) and (required or set(optional) & set(header)):
                while not header[-1]:
                    header.pop()
                rows = ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
                return header, [row for row in rows if not _COMMENT.match(row[1][0])]
            closest = max(closest, header, key=lambda names: (len(set(required) & set(names)), len(names)))
    required = required or optional[:1]
    missing = next(name for name in required if name not in closest)
    fix = nearest(missing, closest, f"Start the table with a header row that names {', '.join(required)}.")
    raise ProblemError(f"there is no column `{missing}`. {fix}")


def has_columns(text: str, required: Sequence[str], optional: Sequence[str]) -> bool:
    try:
        return bool(_split(text, required, optional))
    except ProblemError:
        return False


def _spelled(heading: str, wanted: Mapping[str, str]) -> str:
    """A heading as it was asked for, however it is padded or wrapped."""
    plain = " ".join(heading.strip().removeprefix("#").split())
    return wanted.get(plain, plain)


def _cells(rows: list[Row], index: int) -> list[str]:
    found = (cells[index].strip() if index < len(cells) else "" for _, cells in rows)
    return ["" if cell in _MISSING else cell for cell in found]


def _has_decimal_commas(columns: dict[str, list[str]], lines: list[int]) -> bool:
    found = [(line, cell) for cells in columns.values() for line, cell in zip(lines, cells, strict=True) if "," in cell]
    if found and all(_GROUPED.fullmatch(cell) for _, cell in found):
        line, cell = found[0]
        raise ProblemError(
            f"line {line}: the comma in `{cell}` could mark decimals or thousands. "
            "Save the numbers with a decimal point and no grouping."
        )
    return bool(found)


def _numbers(name: str, cells: list[str], lines: list[int], mark: str) -> Array:
    # Swapping the two marks makes a point among decimal commas, which would group thousands, unreadable.
    spelling = str.maketrans({"−": "-", "_": "?"} | ({",": ".", ".": ","} if mark == "," else {}))
    values: list[float] = []
    try:
        # Translating all cells at once is ten times as fast as one by one.
        for cell in "\n".join(own.replace("\n", "?") for own in cells).translate(spelling).split("\n")[: len(cells)]:
            values.append(float(cell or "nan"))
    except ValueError:
        raise ProblemError(
            f"line {lines[len(values)]}, column `{name}`: `{shorten(cells[len(values)], 40)}` is not a number. "
            f"Write it like 1234{mark}5, or leave the cell empty."
        ) from None
    return np.array(values)
