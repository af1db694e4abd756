"""A file's text."""

import io
from pathlib import Path

import charset_normalizer

from nablafit.errors import ProblemError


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
