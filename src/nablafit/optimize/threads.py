"""Our own threads, and BLAS held to one meanwhile."""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Found = TypeVar("Found")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, "nablafit")


class _SerialBlas:
    """Holds BLAS to one thread while any solve runs, and gives the host program its setting back afterwards.

    BLAS's own threads spin after each call and starve the others. The threads of our pool sleep instead.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = ThreadpoolController().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


serial_blas = _SerialBlas()


def shared_out(function: Callable[[Part], Found], parts: Sequence[Part]) -> list[Found]:
    """The function of each part, on a core each. This pays for NumPy calls, which release the interpreter."""
    others = [_pool().submit(contextvars.copy_context().run, function, part) for part in parts[1:]]
    return [*map(function, parts[:1]), *(other.result() for other in others)]
