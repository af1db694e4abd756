"""Random batches of windows for a recurrent network."""

from collections.abc import Sequence

import numpy as np

from nablafit.arrays import Array
from nablafit.learning.generated import Generator, Runs
from nablafit.learning.objective import Batch
from nablafit.learning.records import Reel
from nablafit.problem.driven import Record
from nablafit.recurrent.neural import Neural

_ANCHORED = 10
"""How many samples the `initial` term covers."""
_OUTLIER = 3.0


class Batches:
    """Each term's weights add up to the user's weight for it, so that the term is a weighted mean square."""

    def __init__(
        self,
        machine: Neural,
        length: int,
        records: Sequence[Record],
        generator: Generator | None,
        rng: np.random.Generator,
    ) -> None:
        self._machine, self._length, self._generator, self._rng = machine, length, generator, rng
        self._settings = machine.dynamics.problem.spec.recurrent
        self._reel = Reel(machine, records) if records else None
        self._starts = self._reel.starts(self._settings.stride or 1, length) if self._reel else np.zeros(0)
        self._runs: Runs | None = None

    def renew(self) -> None:
        """Generate fresh signals."""
        if self._generator:
            self._runs = self._generator.runs(32)
            self._drive = self._machine.drive(self._runs.inputs)

    def draw(self, windows: int, parameters: Array, stacked: int = 1) -> Batch:
        """`stacked` batches, one after the other."""
        kinds = [*[self._measured] * bool(self._reel), *[self._generated] * bool(self._runs)]
        sizes = [len(part) for part in np.array_split(np.arange(max(windows, len(kinds))), len(kinds))]
        parts = [kind(size, stacked, parameters) for kind, size in zip(kinds, sizes, strict=True)]
        return Batch(
            *(np.concatenate([_stack(own, stacked) for own in arrays], axis=1) for arrays in zip(*parts, strict=True))
        )

    def _measured(self, windows: int, stacked: int, _: Array) -> Batch:
        assert self._reel
        machine, weights, total = self._machine, self._settings.weights, windows * stacked
        # One window from each of equal parts of the data leaves no part out.
        fractions = (np.tile(np.arange(windows), stacked) + self._rng.random(total)) / windows
        drive, outputs = self._reel.cut(
            self._starts[(fractions * len(self._starts)).astype(int)], self._length + machine.encoded
        )
        warmups = machine.scaled_warmup(drive[:, :, 0], outputs)
        is_present = np.asarray(np.isfinite(drive[:, 1 : self._length + 1]).all(axis=(2, 3)))
        drive, outputs = drive[:, : self._length], outputs[:, : self._length]
        is_known = np.isfinite(outputs)
        is_early = is_known & (np.arange(self._length) < _ANCHORED)[:, None]
        return Batch(
            is_generated=np.zeros(total, bool),
            vectors=np.zeros((total, len(machine.increments))),
            warmups=warmups,
            encoder_weights=np.zeros(total),
            drive=np.nan_to_num(drive),
            targets=np.nan_to_num(outputs),
            data_weights=_shares(is_known, weights.data * stacked),
            initial_weights=_shares(is_early, weights.initial * stacked),
            physics_weights=_shares(is_present, weights.physics * stacked),
        )

    def _generated(self, windows: int, stacked: int, parameters: Array) -> Batch:
        assert self._runs and self._generator
        machine, rng, total = self._machine, self._rng, windows * stacked
        length = max(self._length, machine.encoded)
        mean, scale = machine.state_units
        run, first = rng.integers(len(self._drive), size=total), rng.integers(self._drive.shape[1] - length, size=total)
        drive = self._drive[run[:, None], first[:, None] + np.arange(length)]
        # Most windows start near a state that the signal leads to, and the rest anywhere in the stated ranges.
        states = mean + (self._runs.states[run, first] - mean) * rng.uniform(0.8, 1.25, (total, len(mean)))
        states[::8] = self._generator.starts(total)[::8]
        # The sequence encoder learns to read the starting state back from the network's own run.
        early = drive[:, : machine.encoded]
        own = machine.run(parameters, machine.start(parameters, states), early)
        outputs = machine.evaluate(parameters, machine.outputs, own, early[:, :, 0])
        silent = np.zeros((total, self._length, len(machine.outputs)))
        return Batch(
            is_generated=np.ones(total, bool),
            vectors=(states - mean) / scale,
            warmups=machine.scaled_warmup(early[:, :, 0], outputs),
            encoder_weights=np.full(total, 1 / windows),
            drive=drive[:, : self._length],
            targets=silent,
            data_weights=silent,
            initial_weights=silent,
            physics_weights=np.full((total, self._length), self._settings.weights.generated / (windows * self._length)),
        )


def _shares(mask: Array, total: float) -> Array:
    return total * mask / max(1, mask.sum())


def _stack(array: Array, stacked: int) -> Array:
    return array.reshape(stacked, len(array) // stacked, *array.shape[1:])


def discounted(batch: Batch, misfits: Array) -> Batch:
    """The batch with less weight on windows that fit far worse than most of their kind.

    A measured one holds a glitch, or a jump in an input that its hold cannot follow. A generated one starts where
    the equations are singular, as a root is at zero.
    """
    factors = np.ones(len(misfits))
    for kind in (~batch.is_generated, batch.is_generated):
        if kind.any():
            factors[kind] = np.fmin(1, _OUTLIER**2 * np.quantile(misfits[kind], 0.7) / misfits[kind])
    return batch._replace(
        data_weights=batch.data_weights * factors[:, None, None],
        initial_weights=batch.initial_weights * factors[:, None, None],
        physics_weights=batch.physics_weights * np.where(batch.is_generated, factors, 1)[:, None],
    )
