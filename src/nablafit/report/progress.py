"""A progress bar and log lines, on standard error."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import rich.progress


class Progress:
    """The base shows nothing."""

    def update(self, error: float | None = None, done: float | None = None) -> None:
        """Note the latest error estimate, and the share of the work that is done if that is known."""

    def log(self, step: int, losses: Mapping[str, float]) -> None:
        """Note each loss term."""


class _Lines(Progress):
    def log(self, step: int, losses: Mapping[str, float]) -> None:
        print(f"step {step:>6}", *(f"{name} {loss:.3e}" for name, loss in losses.items()), sep="  ", file=sys.stderr)


class _Bar(_Lines):
    def __init__(self, bar: "rich.progress.Progress", tolerance: float, deadline: float) -> None:
        self._bar, self._tolerance, self._deadline = bar, tolerance, deadline
        self._began = time.monotonic()
        self._task = bar.add_task("compiling", total=1.0, left="")
        self._error: float | None = None
        self._done: float | None = None

    def update(self, error: float | None = None, done: float | None = None) -> None:
        self._error = self._error if error is None else error
        self._done = self._done if done is None else done
        digits = np.log(max(self._error or 1, self._tolerance)) / np.log(self._tolerance)
        share = float(np.clip(digits if self._done is None else self._done, 0, 1))
        now = time.monotonic()
        limit, expected = max(0, self._deadline - now), (now - self._began) * (1 - share) / max(share, 1e-9)
        self._bar.update(
            self._task,
            completed=share,
            description="training" if self._error is None else f"estimated error {self._error:.1e}",
            left=f"about {expected:.0f} s left" if expected < limit else f"at most {limit:.0f} s left",
        )


@contextmanager
def showing_progress(quiet: bool, tolerance: float, deadline: float) -> Iterator[Progress]:
    """A bar on a terminal; elsewhere only the log lines that were asked for."""
    if quiet or not sys.stderr.isatty():
        yield Progress() if quiet else _Lines()
        return
    from rich import console, progress

    columns = progress.SpinnerColumn(), "{task.description}", progress.BarColumn(), "{task.fields[left]}"
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        yield _Bar(bar, tolerance, deadline)
