"""What nablafit raises and warns about."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class ProblemError(ValueError):
    """Bad input. The message gives the place, the cause and the fix."""


class ConvergenceWarning(UserWarning):
    """A result was returned whose status is not `converged`."""


class DomainWarning(UserWarning):
    """A prediction was asked for where the model has no answer."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any `ProblemError` raised inside."""
    try:
        yield
    except ProblemError as error:
        raise ProblemError(f"{place}: {error}") from None


def nearest(word: str, known: Iterable[str], otherwise: str) -> str:
    """The fix for an unknown word: the closest known one if any is close, else the advice given."""
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.7)
    return f"Did you mean `{spellings[close[0]]}`?" if close else otherwise


def shorten(text: str, width: int = 100) -> str:
    """`text` on one line of at most `width` characters."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."


def optional(module: str, packages: str = "") -> ModuleType:
    """Import what an extra provides, or say what to install."""
    try:
        return importlib.import_module(module)
    except ImportError:
        packages = packages or module.partition(".")[0]
        raise ProblemError(f"this needs an extra. Install it with `pip install {packages}`.") from None
