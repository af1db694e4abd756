"""A network for a task: its units, and parameters to start from."""

from collections.abc import Sequence

import numpy as np

from nablafit.arrays import Array
from nablafit.errors import ProblemError
from nablafit.learning.generated import Runs
from nablafit.learning.records import Reel, units_of
from nablafit.problem.driven import Record, Task
from nablafit.recurrent.grey import GreyBox
from nablafit.recurrent.neural import Neural
from nablafit.recurrent.unknowns import Unknowns

_LAGS = 4
"""Without equations, the state vector has this many components for each output."""
_SAMPLES = 20_000


def build(task: Task, records: Sequence[Record], runs: Runs | None, rng: np.random.Generator) -> tuple[Neural, Array]:
    settings, everything = task.dynamics.problem.spec.recurrent, [*records, *(runs.records() if runs else ())]
    inputs, outputs = (
        units_of(np.concatenate(own)) for own in zip(*((r.inputs, r.outputs) for r in everything), strict=True)
    )

    def network(increments: Array, states: Array) -> Neural:
        sizes = settings.hidden, settings.depth, settings.encoder
        return Neural(
            task.dynamics, task.dt, task.warmup, task.outputs, task.cell, *sizes, increments, states, inputs, outputs
        )

    if not task.dynamics.formulas:
        machine = network(np.ones(len(task.outputs) * min(_LAGS, task.warmup)), outputs)
        return machine, _from_autoregression(machine, records, rng)
    runs = runs or _fitted_runs(task, records, outputs[1])
    units = units_of(runs.states)
    increments = np.sqrt(np.mean(np.diff(runs.states, axis=1) ** 2, axis=(0, 1))) / units[1]
    machine = network(np.where(increments > 0, increments, 1.0), units)
    parameters = machine.initial(rng)
    first = np.arange(0, runs.states.shape[1] - machine.encoded + 1, 7)
    rows = first[:, None] + np.arange(machine.encoded)
    warmups = machine.scaled_warmup(*(np.concatenate(own[:, rows]) for own in (runs.inputs, runs.outputs)))
    machine.matrices(parameters)["sequence"][:] = _regress(
        warmups, (np.concatenate(runs.states[:, first]) - units[0]) / units[1]
    )
    return machine, parameters


def _regress(given: Array, wanted: Array) -> Array:
    """The affine map that fits best, over the samples that have no gaps."""
    given = np.column_stack([given, np.ones(len(given))])
    is_whole = np.isfinite(given).all(axis=1) & np.isfinite(wanted).all(axis=1)
    return np.linalg.lstsq(given[is_whole], wanted[is_whole], rcond=1e-6)[0].T


def _fitted_runs(task: Task, records: Sequence[Record], spreads: Array) -> Runs:
    """The equations' runs through windows of the data, which show the sizes of the states that are not measured."""
    typical = np.ones(len(task.dynamics.states))
    box = GreyBox(task.dynamics, task.dt, task.warmup, task.outputs, Unknowns({}, {}, {}), 4, typical, spreads)
    reel, length = Reel(box, records), min(max(task.warmup, 20), *(len(record.inputs) for record in records))
    drive, measured = reel.cut(reel.starts(max(1, len(reel) // 200), length), length)
    states = box.run(np.zeros(0), box.warm(np.zeros(0), drive, measured), drive)
    if not np.isfinite(states).all():
        raise ProblemError("from the measured states, the equations do not stay finite. Check them, and `dt`.")
    return Runs(drive[:, :, 0], states, measured)


def _from_autoregression(machine: Neural, records: Sequence[Record], rng: np.random.Generator) -> Array:
    """Start the linear path from a linear model of each output on the last few samples, in observer form."""
    reel, outputs = Reel(machine, records), len(machine.outputs)
    size, lags = len(machine.increments), len(machine.increments) // outputs
    drive, measured = reel.cut(reel.starts(1 + len(reel) // _SAMPLES, machine.encoded + 1), machine.encoded + 1)
    y, d = (measured - machine.output_units[0]) / machine.output_units[1], machine.scaled_drive(drive)
    signals = np.append(y, d, axis=2)
    fit = _regress(signals[:, lags - 1 :: -1].reshape(len(y), -1), y[:, lags])
    gains = np.concatenate(np.split(fit[:, :-1], lags, axis=1))
    transition = np.eye(size, k=outputs)
    transition[:, :outputs] = gains[:, :outputs]
    if (radius := np.abs(np.linalg.eigvals(transition)).max()) > 1:
        transition[:, :outputs] /= np.repeat(radius ** np.arange(1, lags + 1), outputs)[:, None]

    parameters = machine.initial(rng)
    matrices = machine.matrices(parameters)
    matrices["readout"][:, : size + d.shape[-1]] = np.append(transition - np.eye(size), gains[:, outputs:], axis=1)
    matrices["readout"][:outputs, -1] = fit[:, -1]
    # Each block of the state is what the block before it still lacks one sample later.
    blocks = [y]
    for lag, gain in enumerate(np.split(gains, lags)[:-1]):
        blocks.append(blocks[-1][:, 1:] - signals[:, : -1 - lag] @ gain.T - fit[:, -1] * (lag == 0))
    vectors = np.concatenate([block[:, 0] for block in blocks], axis=1)
    matrices["sequence"][:] = _regress(machine.scaled_warmup(drive[:, :, 0], measured), vectors)
    return parameters
