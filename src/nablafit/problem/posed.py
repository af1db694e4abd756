"""A problem as `solve` sees it."""

from collections.abc import Mapping
from dataclasses import dataclass

from nablafit.errors import ProblemError
from nablafit.notation.functions import Inside, Smaller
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
        raise ProblemError("`solve` needs `equations`. Add them, or use `learn` or `discover`.")
    observations = observations_of(problem)
    posed = Posed(problem, observations, signals_of(problem, observations))
    if spec.unknowns and spec.data and not posed.training:
        raise ProblemError('data: the unknowns need measurements to fit. Set `use = "train"` on some.')
    if not spec.data:
        _check_spare(problem)
    if spec.training.optimizer != "gauss-newton" and any(term.residual.has(Inside) for term in problem.terms):
        raise ProblemError("training.optimizer: only Gauss-Newton takes delays across regions. Leave the key out.")
    if posed.is_inverse and spec.training.optimizer != "gauss-newton":
        raise ProblemError("training.optimizer: only Gauss-Newton fits data and unknowns. Leave the key out.")
    return posed


def _check_spare(problem: Problem) -> None:
    """Without data, each unknown number takes a condition at a point that the equations do not need."""
    spare = sum(not term.place.free and not isinstance(term.residual, Smaller) for term in problem.terms)
    if len(problem.domain.axes) == 1:
        values = [value for term in problem.terms if term.is_equation for value in term.values]
        spare -= sum(
            max((own.orders[0] for own in values if own.field == piece), default=0) for piece in problem.pieces
        )
        spare += len(problem.domain.periodic) * sum(own.orders[0] > 0 for own in set(values))
    for number, (name, arguments) in enumerate(problem.names.unknowns.items()):
        if arguments or number >= spare:
            raise ProblemError(
                f"unknowns.{name}: with no measurements and no spare condition, every value fits. "
                "Add [[data]] or a condition, or make it a constant."
            )
