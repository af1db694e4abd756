"""Runs the command as a whole process and scores what it saved."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import nablafit
from nablafit.verdict.measure import relative_error

EXAMPLES = Path(nablafit.__file__).parent / "examples"
PROBLEMS = Path(__file__).parent / "problems"
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float
    status: str
    estimated: float
    error: float


def run_command(*arguments):
    """Seconds and peak resident megabytes."""
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "nablafit", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.monotonic() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(problem, answer, *options):
    with tempfile.TemporaryDirectory() as run:
        seconds, megabytes = run_command("solve", problem, "--out", run, "--quiet", "--no-report", *options)
        result = nablafit.load(run)
    error = np.max([relative_error(values, answer[name]) for name, values in result.predict(answer).items()])
    return Measurement(seconds, megabytes, result.status, result.estimated_error, error)


def print_row(name, runs):
    """A line of Markdown: the median time and its range, and the worst of the other figures."""
    times = sorted(run.seconds for run in runs)
    cells = [
        name,
        f"{times[len(times) // 2]:.1f} ({times[0]:.1f}–{times[-1]:.1f})",
        f"{max(run.estimated for run in runs):.0e}",
        f"{np.max([run.error for run in runs]):.0e}",
        f"{sum(run.status == 'converged' for run in runs)} of {len(runs)}",
        f"{max(run.megabytes for run in runs):.0f}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def print_header(subject):
    print(f"| {subject} | Seconds | Estimated error | True error | Converged | Peak MB |\n|---|---|---|---|---|---|")
