"""One call of a verb: its settings, random numbers, clock and log."""

import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nablafit.arrays import Array
from nablafit.errors import ConvergenceWarning
from nablafit.optimize.threads import serial_blas
from nablafit.problem.schema import Training
from nablafit.report.progress import Progress, showing_progress
from nablafit.results.result import Result
from nablafit.training.cluster import SharedClock, rank
from nablafit.training.interrupts import interruptible
from nablafit.verdict.status import Stop


@dataclass
class Session:
    settings: Training
    progress: Progress
    started: float
    deadline: float
    steps: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    interruption: threading.Event = field(default_factory=threading.Event)
    clock: Callable[[], float] = time.monotonic
    offer: Callable[[Callable[[], Any]], None] = field(default=lambda make: None)
    """Takes a function that makes the best model so far, and calls it when a checkpoint is due."""

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.settings.seed)

    @property
    def elapsed(self) -> float:
        return self.clock() - self.started

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.interruption.is_set() else self.deadline - self.clock()

    @property
    def stop(self) -> Stop:
        """Why training has ended, if it fell short. Its last steps are left out when they would not fit in the time."""
        is_late = self.seconds_left < (self.deadline - self.started) / 4
        return "steps" if self.steps_left <= 0 else self.cut_short if is_late else "stall"

    @property
    def cut_short(self) -> Stop:
        return "interrupt" if self.interruption.is_set() else "time"

    @property
    def steps_left(self) -> float:
        return (self.settings.steps or np.inf) - self.steps

    @property
    def is_over(self) -> bool:
        return self.seconds_left <= 0 or self.steps_left <= 0

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Bring the deadline forward for a while."""
        deadline, self.deadline = self.deadline, min(self.deadline, self.clock() + seconds)
        try:
            yield
        finally:
            self.deadline = deadline

    def log(self, losses: Mapping[str, float]) -> None:
        """Count one step of the optimizer."""
        self.steps += 1
        total = sum(losses.values())
        if isinstance(self.clock, SharedClock):
            self.clock.tick(total)
        self.history.append({"step": self.steps, "seconds": self.elapsed, "loss": total, **losses})
        if self.settings.log_every and self.steps % self.settings.log_every == 0:
            self.progress.log(self.steps, {"loss": total, **losses})

    def note(self, **figures: float) -> None:
        """Add figures that are not part of the loss to the latest step."""
        for row in self.history[-1:]:
            row.update(figures)

    def columns(self) -> dict[str, Array]:
        """The history. A term that is absent from a step, as an initial condition is from later windows, is NaN."""
        names = dict.fromkeys(("step", "seconds", "loss", *(name for row in self.history for name in row)))
        return {name: np.array([row.get(name, np.nan) for row in self.history], dtype=float) for name in names}


@contextmanager
def training_session(settings: Training, quiet: bool, is_shared: bool = False) -> Iterator[Session]:
    """Serial BLAS, silent overflow and a gentle Ctrl-C, all undone afterwards.

    With `is_shared`, every process of a `jax.distributed` job takes part, and the first one shows the progress.
    """
    clock: Callable[[], float] = time.monotonic
    with serial_blas(), interruptible(signal.SIGINT) as interruption, np.errstate(all="ignore"):
        if is_shared and rank() is not None:
            clock = shared = SharedClock(interruption, settings.time_limit)
            settings, interruption = settings.model_copy(update={"time_limit": shared.time_limit}), shared.interruption
        started = clock()
        deadline = started + settings.time_limit
        with showing_progress(quiet or bool(is_shared and rank()), settings.tolerance, deadline) as progress:
            yield Session(settings, progress, started, deadline, interruption=interruption, clock=clock)


def warn_unless_converged(result: Result) -> None:
    if result.status != "converged":
        warnings.warn(f"{result.status}: {' '.join(result.messages)}", ConvergenceWarning, stacklevel=3)
