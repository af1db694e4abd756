"""Ctrl-C as a request to stop at the next step, so that the best model so far is kept."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[threading.Event | None] = ContextVar("interruption", default=None)


@contextmanager
def interruptible(*numbers: int) -> Iterator[threading.Event]:
    """An event that the first of these signals sets. A second one acts as usual.

    A signal for which the host program has a handler of its own is left alone, and so are all outside the main thread.
    """
    event = _current.get() or threading.Event()
    usual = {number: signal.getsignal(number) for number in numbers}
    usual = {number: own for number, own in usual.items() if own in (signal.SIG_DFL, signal.default_int_handler)}
    usual = usual if threading.current_thread() is threading.main_thread() else {}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        event.set()
        restore()

    token = _current.set(event)
    for number in usual:
        signal.signal(number, handle)
    try:
        yield event
    finally:
        restore()
        _current.reset(token)
