"""What every stage of one solve shares: settings, random numbers, the clock and the log."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from nablafit.arrays import Array
from nablafit.problem.schema import Training
from nablafit.report.progress import Progress
from nablafit.solving.formulation import Formulation
from nablafit.solving.sampling import Sampler


@dataclass
class Run:
    formulation: Formulation
    settings: Training
    progress: Progress
    started: float
    deadline: float
    clock: Callable[[], float] = time.monotonic
    steps: int = 0
    history: list[dict[str, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.settings.seed)
        self.sampler = Sampler(self.settings.sampling, self.rng)
        names = [own.name for own in self.formulation.fields]
        self.judged = np.isin(names, self.settings.judge or names)

    @property
    def seconds_left(self) -> float:
        return self.deadline - self.clock()

    @property
    def steps_left(self) -> float:
        return (self.settings.steps or np.inf) - self.steps

    @property
    def is_over(self) -> bool:
        return self.seconds_left <= 0 or self.steps_left <= 0

    def columns(self) -> dict[str, Array]:
        """The history. A term that is absent from a step, as an initial condition is from later windows, is NaN."""
        names = dict.fromkeys(("step", "seconds", "loss", *(name for row in self.history for name in row)))
        return {name: np.array([row.get(name, np.nan) for row in self.history], dtype=float) for name in names}

    def log(self, losses: Mapping[str, float]) -> None:
        """Count one step of the optimizer."""
        self.steps += 1
        total = sum(losses.values())
        self.history.append({"step": self.steps, "seconds": self.clock() - self.started, "loss": total, **losses})
        if self.settings.log_every and self.steps % self.settings.log_every == 0:
            self.progress.log(self.steps, {"loss": total, **losses})
