"""A problem as `solve` sees it."""

from collections.abc import Mapping
from dataclasses import dataclass

from nablafit.errors import ProblemError
from nablafit.notation.signals import Signal
from nablafit.problem.observations import Observation, observations_of, signals_of
from nablafit.problem.problem import Problem


@dataclass(frozen=True)
class Posed:
    problem: Problem
    observations: tuple[Observation, ...]
    signals: Mapping[str, Signal]

    @property
    def training(self) -> tuple[Observation, ...]:
        return tuple(own for own in self.observations if own.use == "train")

    @property
    def is_inverse(self) -> bool:
        return bool(self.training or self.problem.spec.unknowns)


def pose(problem: Problem) -> Posed:
    """Refuses what `solve` cannot take."""
    spec = problem.spec
    if not spec.domain:
        raise ProblemError("`solve` needs a [domain]. Add one, or for a driven system use `learn`.")
    if not spec.equations:
        raise ProblemError("`solve` needs `equations`. Add them, or use `learn`.")
    observations = observations_of(problem)
    posed = Posed(problem, observations, signals_of(problem, observations))
    if spec.unknowns and spec.data and not posed.training:
        raise ProblemError('data: the unknowns need measurements to fit. Set `use = "train"` on some.')
    if posed.is_inverse and spec.training.optimizer != "gauss-newton":
        raise ProblemError("training.optimizer: only Gauss-Newton fits data and unknowns. Leave the key out.")
    return posed
