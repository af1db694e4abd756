"""Checkpoints, and going on from an earlier run."""

import os
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from nablafit.errors import ProblemError
from nablafit.problem.problem import Problem
from nablafit.results.folder import check_writable
from nablafit.results.result import Result, load

SECONDS_BETWEEN_CHECKPOINTS = 20.0
UNFINISHED = "This is a checkpoint of a run that had not ended. Go on with --resume."

Earlier = Result | str | os.PathLike[str] | None
Kind = TypeVar("Kind", bound=Result)


class Keeper:
    """Saves what training offers, now and then, and when training fails. `finish` makes a result of it."""

    def __init__(self, folder: str | os.PathLike[str], finish: Callable[[Any], Result]) -> None:
        self._folder, self._finish = Path(folder), finish
        self._due = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        self._unsaved: Callable[[], Any] | None = None
        check_writable(self._folder, report=False)

    def __call__(self, make: Callable[[], Any]) -> None:
        self._unsaved = make
        if (began := time.monotonic()) >= self._due:
            self._save()
            self._due = time.monotonic() + max(SECONDS_BETWEEN_CHECKPOINTS, 20 * (time.monotonic() - began))

    def __enter__(self) -> "Keeper":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, Exception):
            self._save()

    def _save(self) -> None:
        make, self._unsaved = self._unsaved, None
        try:
            if make:
                self._finish(make()).save(self._folder, report=False)
        except ProblemError as error:
            warnings.warn(f"no checkpoint was saved. {error}", stacklevel=1)


def earlier_run(resume: Earlier, problem: Problem, kind: type[Kind], network: Any = None) -> Kind | None:
    """The run to go on from, if it is of the same fields, domain and unknowns. Constants and data may differ."""
    if resume is None:
        return None
    earlier = resume if isinstance(resume, Result) else load(resume, network)
    if not isinstance(earlier, kind):
        raise ProblemError(f"the run to resume is one of `{earlier.verb}`. Use that command, or start afresh.")
    old, new = earlier.problem, problem
    keys = ("fields", "domain", "shapes", "regions", "periodic", "unknowns", "recurrent")
    changed = [key for key in keys if getattr(old.spec, key) != getattr(new.spec, key)]
    changed += ["domain"] * (not new.kept.reach and (old.domain != new.domain or old.pieces != new.pieces))
    if changed:
        raise ProblemError(f"the run to resume differs in `{changed[0]}`. Restore that, or start afresh.")
    return earlier


def no_worse(result: Kind, earlier: Kind | None) -> Kind:
    """A resumed run that falls short of the earlier one, on the same problem, gives the earlier model back."""
    if earlier is None or result.status == "converged" or result.rank() <= earlier.rank():
        return result
    if len({own.problem.spec.model_dump_json(exclude={"training"}) for own in (result, earlier)}) > 1:
        return result
    messages = ("Going on did no better, so the earlier model is kept.", *result.messages[:1])
    return replace(earlier, status="unconverged", tolerance=result.tolerance, messages=messages)
