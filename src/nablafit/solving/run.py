"""What every stage of one solve shares."""

from dataclasses import dataclass

import numpy as np

from nablafit.solving.formulation import Formulation
from nablafit.solving.sampling import Sampler
from nablafit.training.session import Session
from nablafit.verdict.status import Stop


@dataclass(kw_only=True)
class Run(Session):
    formulation: Formulation
    pace: float = 0.0
    """The seconds that the last level of tangent terms took, over the cube of its number of functions."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sampler = Sampler(self.settings.sampling, self.rng)
        names = [own.name for own in self.formulation.fields]
        self.judged = np.isin(names, self.settings.judge or names)

    @property
    def stop(self) -> Stop:
        """Why training has ended, if it fell short. Its last steps are left out when they would not fit in the time."""
        is_late = self.seconds_left < (self.deadline - self.started) / 4
        return "steps" if self.steps_left <= 0 else "time" if is_late else "stall"
