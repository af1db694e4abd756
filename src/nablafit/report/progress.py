"""A progress bar and log lines, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np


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
    """`show` takes the share that is done, what is going on, and the time that is left."""

    def __init__(self, show: Callable[[float, str, str], object], tolerance: float, deadline: float) -> None:
        self._show, self._tolerance, self._deadline = show, tolerance, deadline
        self._began, self._due = time.monotonic(), 0.0
        self._error: float | None = None
        self._done: float | None = None
        self.update()

    def update(self, error: float | None = None, done: float | None = None) -> None:
        self._error = self._error if error is None else error
        self._done = self._done if done is None else done
        if (now := time.monotonic()) < self._due:
            return
        digits = np.log(max(self._error or 1, self._tolerance)) / np.log(self._tolerance)
        share, self._due = float(np.clip(digits if self._done is None else self._done, 0, 1)), now + 0.1
        limit, expected = max(0, self._deadline - now), (now - self._began) * (1 - share) / max(share, 1e-9)
        self._show(
            share,
            "training" if self._error is None else f"estimated error {self._error:.1e}",
            f"about {expected:.0f} s left" if share and expected < limit else f"at most {limit:.0f} s left",
        )


@contextmanager
def _in_a_terminal() -> Iterator[Callable[[float, str, str], object]]:
    from rich import console, progress

    columns = progress.SpinnerColumn(), "{task.description}", progress.BarColumn(), "{task.fields[left]}"
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=1.0, left="")
        yield lambda share, description, left: bar.update(task, completed=share, description=description, left=left)


@contextmanager
def _in_a_notebook() -> Iterator[Callable[[float, str, str], object]]:
    from IPython.display import HTML, display

    handle = display(HTML(""), display_id=True)
    try:
        yield lambda share, *words: handle.update(HTML(f'<progress value="{share:.3f}"></progress> {", ".join(words)}'))
    finally:
        handle.update(HTML(""))


@contextmanager
def showing_progress(quiet: bool, tolerance: float, deadline: float) -> Iterator[Progress]:
    """A bar in a terminal or a notebook; elsewhere only the log lines that were asked for."""
    is_notebook = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    if quiet or not (is_notebook or sys.stderr.isatty()):
        yield Progress() if quiet else _Lines()
        return
    with _in_a_notebook() if is_notebook else _in_a_terminal() as show:
        yield _Bar(show, tolerance, deadline)
