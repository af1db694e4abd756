"""A file's text."""

import io
from pathlib import Path

import charset_normalizer

from nablafit.errors import ProblemError


def check_size(path: Path, most: int) -> None:
    """Refuse what is too large to read, or might never end."""
    try:
        if path.exists() and not path.is_file():
            raise ProblemError("cannot be read (it is not a file). Check the path.")
        if (size := path.stat().st_size) > most:
            raise ProblemError(
                f"{size / 1e6:,.1f} MB is past the limit of {most / 1e6:,.0f} MB. Check the path, or split the file."
            )
    except (OSError, ValueError) as error:
        raise ProblemError(f"cannot be read ({getattr(error, 'strerror', error)}). Check the path.") from None


def read_text(path: Path) -> str:
    """The text of a file saved as UTF-8, UTF-16 or Windows-1252, with plain line ends and no byte-order mark."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ProblemError(f"cannot be read ({error.strerror}). Check the path.") from None
    # Left to choose among all encodings, the library takes short Windows tables for rare code pages.
    text = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise ProblemError("this is not a text file. Save it as UTF-8 text.")
    return io.StringIO(str(text), newline=None).read()
