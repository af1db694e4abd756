"""Measured records: their splits, their windows, and a model's free runs over them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nablafit.arrays import Array
from nablafit.problem.driven import Record, Task
from nablafit.recurrent.machine import AbstractMachine

JACOBIAN_ENTRIES = 3e7
"""The most numbers in one Jacobian over windows, when the product chooses how many windows there are."""
_HELD_OUT = 0.15


def splits_of(task: Task) -> dict[str, Sequence[Record]]:
    """The records by use. Without validation data, the tail of each training record is held out."""
    splits = dict(task.records)
    if "train" in splits and "valid" not in splits:
        heads, tails = [], []
        for record in splits["train"]:
            length = len(record.inputs)
            cut = length - int(np.clip(_HELD_OUT * length, 3, length - task.warmup - 5))
            heads.append(replace(record, inputs=record.inputs[:cut], outputs=record.outputs[:cut]))
            # The tail's warm-up is the end of the head, and is not scored.
            part = slice(cut - task.warmup, None)
            tails.append(Record(f"{record.name}, the end", record.inputs[part], record.outputs[part]))
        splits |= {"train": heads, "valid": tails}
    return splits


def spreads_of(records: Sequence[Record], outputs: Sequence[str], noise: Mapping[str, float]) -> Array:
    """Each output's stated noise if all have one, and else its variation."""
    if noise.keys() >= set(outputs):
        return np.array([noise[name] for name in outputs])
    return units_of(np.concatenate([record.outputs for record in records]))[1]


def units_of(samples: Array) -> Array:
    """The mean and the scale of each last component."""
    flat = samples.reshape(np.prod(samples.shape[:-1], dtype=int), samples.shape[-1])
    mean, scale = np.nanmean(flat, axis=0), np.nanstd(flat, axis=0)
    return np.array([mean, np.where(scale > 1e-12 * np.abs(mean), scale, np.where(mean, np.abs(mean), 1.0))])


class Reel:
    """Records end to end, from which windows are cut. A window that passes its record's end is NaN from there."""

    def __init__(self, machine: AbstractMachine, records: Sequence[Record]) -> None:
        self._drive = np.concatenate([machine.drive(record.inputs) for record in records])
        self._outputs = np.concatenate([record.outputs for record in records])
        self._ends = np.cumsum([len(record.inputs) for record in records])
        self.longest = int(np.diff(self._ends, prepend=0).max())

    def __len__(self) -> int:
        return len(self._outputs)

    def starts(self, stride: int, least: int) -> Array:
        """Where windows start, with `least` samples left in their record if it is that long."""
        pairs = zip([0, *self._ends[:-1]], self._ends, strict=True)
        return np.concatenate([np.arange(first, max(first, end - least) + 1, stride) for first, end in pairs])

    def cut(self, starts: Array, length: int) -> tuple[Array, Array]:
        """The drives and the outputs of windows."""
        rows = starts[:, None] + np.arange(length)
        is_past = rows >= self._ends[np.searchsorted(self._ends, starts, side="right")][:, None]
        drive, outputs = (np.take(own, rows, axis=0, mode="clip") for own in (self._drive, self._outputs))
        drive[is_past], outputs[is_past] = np.nan, np.nan
        return drive, outputs


class Trial:
    """Free runs over whole records, each from its known start or from its warm-up."""

    def __init__(self, machine: AbstractMachine, records: Sequence[Record]) -> None:
        self.records, reel = records, Reel(machine, records)
        drive, self.measured = reel.cut(reel.starts(len(reel), 1), reel.longest)
        self.drive = np.nan_to_num(drive)
        self._starts = None if records[0].start is None else np.array([record.start for record in records])
        self._scored = slice(machine.warmup if self._starts is None else 0, None)

    def states(self, machine: AbstractMachine, parameters: Array) -> Array:
        if self._starts is None:
            memories = machine.warm(parameters, self.drive[:, : machine.warmup], self.measured[:, : machine.warmup])
        else:
            memories = machine.start(parameters, self._starts)
        return machine.run(parameters, memories, self.drive)

    def outputs(self, machine: AbstractMachine, parameters: Array) -> Array:
        return machine.evaluate(parameters, machine.outputs, self.states(machine, parameters), self.drive[:, :, 0])

    def rmse(self, simulated: Array) -> Array:
        """For each output. It is infinite if a run blew up."""
        is_known = np.isfinite(self.measured[:, self._scored])
        errors = np.where(is_known, (simulated - self.measured)[:, self._scored], 0)
        return np.nan_to_num(
            np.sqrt(np.sum(errors**2, axis=(0, 1)) / is_known.sum(axis=(0, 1))), nan=np.inf, posinf=np.inf
        )

    def error(self, machine: AbstractMachine, parameters: Array) -> float:
        """The worst output's relative error."""
        return float(np.max(self.rmse(self.outputs(machine, parameters)) / units_of(self.measured)[1]))
