"""Columns from an Excel workbook, whose sheets are read like text."""

import csv
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nablafit.arrays import Array
from nablafit.data.tables import HEADER_WITHIN, has_columns, parse_table
from nablafit.errors import ProblemError, located, nearest


def read_workbook(path: Path, required: Sequence[str], optional: Sequence[str], sheet: str | None) -> dict[str, Array]:
    """Without `sheet`, from the one that has the columns."""
    import openpyxl

    try:
        with path.open("rb") as file:
            sheets = {own.title: own for own in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets}
            if sheet is not None and sheet not in sheets:
                raise ProblemError(f"there is no sheet `{sheet}`. {nearest(sheet, sheets, f'Use {_listed(sheets)}.')}")
            heads = {name: _text(own, HEADER_WITHIN) for name, own in sheets.items() if sheet in (None, name)}
            fitting = [name for name, head in heads.items() if has_columns(head, required, optional)]
            if len(fitting) > 1:
                raise ProblemError(
                    f"the sheets {_listed(fitting)} all have the columns. Name one as `sheet`, or keep one."
                )
            # If none has them, the fullest is the likeliest to hold a near miss.
            name = fitting[0] if fitting else max(heads, key=lambda own: len(heads[own]))
            text = _text(sheets[name])
    except ProblemError:
        raise
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise ProblemError(f"this cannot be read as a workbook ({error}). Check the path, or save it again.") from None
    with located(f"sheet `{name}`"):
        return parse_table(text, required, optional)


def _text(sheet: Any, rows: int | None = None) -> str:
    """Tab-separated, row for row."""
    text = io.StringIO()
    sheet.reset_dimensions()
    for row in sheet.iter_rows(max_row=rows, values_only=True):
        csv.writer(text, delimiter="\t").writerow(" ".join(own.split()) if isinstance(own, str) else own for own in row)
    return text.getvalue()


def _listed(names: Any) -> str:
    return ", ".join(f"`{own}`" for own in names)
