"""Physics-informed neural networks that need no tuning and say how good their answer is."""

import importlib
from typing import TYPE_CHECKING, Any

from nablafit.errors import ConvergenceWarning, DomainWarning, ProblemError

if TYPE_CHECKING:
    from nablafit.discovery.discover import discover
    from nablafit.discovery.functions import formulas
    from nablafit.learning.learn import learn
    from nablafit.problem.problem import Problem
    from nablafit.results.result import Result, load
    from nablafit.solving.solve import solve

__all__ = [
    "ConvergenceWarning",
    "DomainWarning",
    "Problem",
    "ProblemError",
    "Result",
    "discover",
    "formulas",
    "learn",
    "load",
    "solve",
]

# Imported on first use, so that `check` and `predict` do not wait for JAX.
_HOMES = {
    "Problem": "problem.problem",
    "Result": "results.result",
    "load": "results.result",
    "solve": "solving.solve",
    "learn": "learning.learn",
    "discover": "discovery.discover",
    "formulas": "discovery.functions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nablafit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"nablafit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
