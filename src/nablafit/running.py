"""A training command from start to end: the time limit, the checkpoint, the run folder and the summary."""

import contextlib
import signal
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import nablafit
from nablafit.errors import ConvergenceWarning, ProblemError, located
from nablafit.training import cluster
from nablafit.training.interrupts import interruptible

_SECONDS_TO_SAVE = 0.3
_SECONDS_TO_PLOT = 2.0


def train(
    verb: str, file: Path, out: Path | None, time_limit: float | None, report: bool, resume: bool, **options: Any
) -> bool:
    """Whether the run converged. Of several processes, the first one saves and speaks for all."""
    started, is_first = time.monotonic(), not cluster.rank()
    from nablafit.results import folder

    problem, out = nablafit.Problem.load(file), out or Path(file.stem)
    limit = problem.training(time_limit=time_limit, tolerance=options["tolerance"], seed=options["seed"]).time_limit
    if is_first:
        folder.check_writable(out, report, verb)
    checkpoint = out / "checkpoint"
    if checkpoint.is_symlink():
        raise ProblemError(f"{checkpoint} is a link, which is not followed. Move it, or choose another folder.")
    earlier = nablafit.load(checkpoint if folder.holds_a_run(checkpoint) else out) if resume else None
    options |= {} if verb == "discover" else {"resume": earlier, "checkpoint": checkpoint}
    function = getattr(nablafit, verb)
    left = limit - (time.monotonic() - started) - _SECONDS_TO_SAVE - _SECONDS_TO_PLOT * report
    with interruptible(signal.SIGINT, signal.SIGTERM):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), located(str(file)):
            result = function(problem, time_limit=max(left, 1e-3), **options)
        if is_first:
            _save(result, out, report)
            folder.remove(checkpoint)
    if is_first and (not options["quiet"] or result.status != "converged"):
        can_resume = result.status == "unconverged" and verb != "discover"
        print(
            f"{result}\nSaved in {out}"
            + ", where --resume goes on" * can_resume
            + f"; see {out / 'report.html'}" * report
        )
    return bool(result.status == "converged")


def _save(result: "nablafit.Result", out: Path, report: bool) -> None:
    """If the folder fails, as when the disk has filled up, the training is not to be lost with it."""
    try:
        # The model is safe before anything is drawn.
        result.save(out, report=False)
        if report:
            result.save(out)
    except ProblemError as error:
        with contextlib.suppress(OSError, ProblemError):
            result.save(spare := tempfile.mkdtemp(prefix="nablafit-"), report=False)
            error = ProblemError(f"{error} This run is in {spare} meanwhile.")
        raise error from None
