"""What every stage of one solve shares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nablafit.networks.model import Model
from nablafit.networks.perceptron import Perceptron
from nablafit.notation.symbols import Field
from nablafit.solving.formulation import Formulation
from nablafit.solving.sampling import Sampler
from nablafit.training.session import Session


@dataclass(kw_only=True)
class Run(Session):
    formulation: Formulation
    earlier: Model | None = None
    """The model to go on from."""
    custom: Callable[[int], Perceptron] | None = None
    """Makes the user's network, with so many inputs."""
    optimizer: Any = None
    """The user's Optax optimizer."""
    pace: float = 0.0
    """The seconds that the last level of tangent terms took, over the cube of its number of functions."""

    @classmethod
    def of(cls, session: Session, formulation: Formulation) -> "Run":
        shared = session.settings, session.progress, session.started, session.deadline
        return cls(*shared, interruption=session.interruption, clock=session.clock, formulation=formulation)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sampler = Sampler(self.settings.sampling, self.rng)
        names = [own.name for own in self.formulation.parts]
        self.judged = np.isin(names, self.settings.judge or names)

    @property
    def judged_parts(self) -> list[Field]:
        return [own for own, flag in zip(self.formulation.parts, self.judged, strict=True) if flag]
