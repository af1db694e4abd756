"""One solve on several processes. All run the same program on the same numbers, and share out the rows."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from nablafit.arrays import Array
from nablafit.errors import ProblemError, shorten

_HEARTBEAT_SECONDS = 30


def rank() -> int | None:
    """The number of this process, if it is one of several in a `jax.distributed` job."""
    jax = sys.modules.get("jax")
    return jax.process_index() if jax and jax.distributed.is_initialized() and jax.process_count() > 1 else None


def _gathered(*numbers: float) -> Array:
    """As (number, process)."""
    import jax
    from jax.experimental.multihost_utils import process_allgather

    with jax.enable_x64(True):
        return process_allgather(np.array(numbers, float)).T


class SharedClock:
    """The first process's clock, as of the last step. Reading their own, the processes would decide differently."""

    def __init__(self, interruption: threading.Event, time_limit: float) -> None:
        self._asked, self.interruption = interruption, threading.Event()
        self._now, self.time_limit = _gathered(time.monotonic(), time_limit)[:, 0].tolist()

    def __call__(self) -> float:
        return self._now

    def tick(self, loss: float) -> None:
        times, interruptions, losses = _gathered(time.monotonic(), self._asked.is_set(), loss)
        if len(np.unique(losses)) > 1:
            raise ProblemError(
                "the processes do not compute the same numbers. Give all the same problem, seed and versions, and "
                "the same kind and number of processor cores."
            )
        self._now = float(times[0])
        if interruptions.any():
            self.interruption.set()


@contextmanager
def joined(job: str) -> Iterator[None]:
    """Join a job, which is "slurm" or "HOST:PORT/RANK/COUNT". If it breaks, the process ends with a message."""
    import jax

    parts = re.fullmatch(r"(.+:\d+)/(\d+)/(\d+)", job)
    if job != "slurm" and not (parts and int(parts[2]) < int(parts[3])):
        raise ProblemError(f"--cluster: `{shorten(job)}` cannot be read. Write slurm, or HOST:PORT/RANK/COUNT.")
    # That service would take over SIGTERM, which is how a scheduler asks us to save and stop.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        address, count, number = (parts[1], int(parts[3]), int(parts[2])) if parts else (None, None, None)
        jax.distributed.initialize(
            address,
            count,
            number,
            cluster_detection_method="deactivate" if parts else "slurm",
            coordinator_bind_address=address,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    except ValueError as error:
        raise ProblemError(f"--cluster: {error} Start the command with srun.") from None
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        is_input = isinstance(error, ProblemError)
        lost = f"the job broke off, as when a process is lost ({shorten(str(error), 200)}). Go on with --resume."
        print(f"error: {error if is_input else lost}", file=sys.stderr, flush=True)
        # A normal exit would wait for the other processes.
        os._exit(2 if is_input else 1)
