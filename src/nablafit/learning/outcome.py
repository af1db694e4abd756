"""What training hands to the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nablafit.arrays import Array
from nablafit.problem.driven import Record
from nablafit.recurrent.machine import AbstractMachine
from nablafit.verdict.status import Stop


@dataclass(frozen=True)
class Outcome:
    machine: AbstractMachine
    parameters: Array
    stop: Stop | None
    """Why training ended, unless it settled."""
    fresh: Sequence[Record] = ()
    """Runs of the equations on signals that were not trained on."""
    unknowns: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    cross_validated: Array | None = None
    """Each output's RMSE on stretches that were hidden in turn, if the final fit held nothing out."""
