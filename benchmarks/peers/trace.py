"""A peer's arguments, and the errors that it reports as it trains."""

import sys
import time

import numpy as np


class Trace:
    """The clock started with the process. It stands still while a prediction is scored."""

    def __init__(self):
        self.problem, self.method, seed, seconds, self.folder, started = sys.argv[1:]
        self.seed, self.seconds, self._started = int(seed), float(seconds), float(started)
        self.answer = dict(np.load(f"{self.folder}/answer.npz"))

    @property
    def elapsed(self):
        return time.time() - self._started

    @property
    def is_over(self):
        return self.elapsed > self.seconds

    def report(self, predict):
        """`predict` gives arrays by the names of the answer."""
        began, found = self.elapsed, predict()
        errors = [
            np.sqrt(np.mean((own - self.answer[name]) ** 2)) / spread(self.answer[name]) for name, own in found.items()
        ]
        print("\ntrace", began, np.max(errors), flush=True)
        self._started += self.elapsed - began


def spread(values):
    return np.std(values) or np.abs(np.mean(values))
