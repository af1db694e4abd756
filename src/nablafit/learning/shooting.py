"""Multiple shooting over measured records, on ever longer windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nablafit.arrays import Array
from nablafit.learning.outcome import Outcome
from nablafit.learning.records import JACOBIAN_ENTRIES, Reel, spreads_of, units_of
from nablafit.problem.driven import Record, Task
from nablafit.recurrent.grey import GreyBox, Shooting
from nablafit.recurrent.unknowns import Unknowns
from nablafit.training.session import Session

_SHORTEST, _LONGEST, _LENGTHENING = 8, 1024, 6
_SHORT_WINDOWS = 1000


@dataclass(frozen=True)
class Fit:
    box: GreyBox
    shooting: Shooting
    variables: Array
    starts: Array
    length: int

    @property
    def parameters(self) -> Array:
        return self.shooting.split(self.variables)[0]

    @property
    def misfits(self) -> Array:
        """The root mean square of each output's scaled residuals."""
        known = self.shooting.is_measured
        squares = self.shooting.residuals(self.variables)[: known.size].reshape(known.shape) ** 2
        return np.nan_to_num(np.sqrt(squares.sum(axis=(0, 1)) / known.sum(axis=(0, 1))), nan=np.inf)


class Fitter:
    def __init__(self, session: Session, task: Task, records: Sequence[Record]) -> None:
        self._session, self._settings = session, task.dynamics.problem.spec.recurrent
        states, means = task.dynamics.states, units_of(np.concatenate([record.outputs for record in records]))[0]
        typical = np.array(
            [0.0 if any(state.orders) or state in task.dynamics.rates else np.abs(means).mean() for state in states]
        )
        spreads, unknowns = spreads_of(records, task.outputs, task.noise), Unknowns.of(task.dynamics.problem)
        self.box = GreyBox(task.dynamics, task.dt, task.warmup, task.outputs, unknowns, 1, typical, spreads)
        self.first = np.zeros(unknowns.size)
        """The parameters to start from."""
        self._reel = Reel(self.box, records)
        self.longest = min(self._settings.window or _LONGEST, self._reel.longest)

    def _watch(self, size: int, residuals: Array) -> bool:
        data, prior = np.split(residuals**2 / size, [size])
        self._session.log({"data": data.sum()} | ({"smoothness": prior.sum()} if len(prior) else {}))
        return not self._session.is_over

    def descend(self, fit: Fit, steps: int, settled: float) -> Fit:
        self._session.offer(lambda: Outcome(fit.box, fit.parameters, "interrupt"))
        size = fit.shooting.is_measured.size
        start = fit.shooting.revived(fit.variables)
        return replace(fit, variables=fit.shooting.fit(start, steps, settled, lambda rows: self._watch(size, rows)))

    def runs(self, fit: Fit) -> tuple[Array, Array]:
        """The states and the inputs at the windows' samples, as (sample, component)."""
        drive, _ = self._reel.cut(fit.starts, fit.length)
        states = fit.box.run(*fit.shooting.split(fit.variables), np.nan_to_num(drive))
        is_real = np.isfinite(drive).all(axis=(2, 3)) & np.isfinite(states).all(axis=2)
        stride = 1 + is_real.sum() // 4000
        return states[is_real][::stride], drive[:, :, 0][is_real][::stride]

    def windows(self, length: int, earlier: Fit | None) -> Fit:
        """Windows of a new length, whose states start from those of the earlier windows that start with them."""
        box, parameters = (earlier.box, earlier.parameters) if earlier else (self.box, self.first)
        is_last = length == self.longest
        starts = self._reel.starts((is_last and self._settings.stride) or length, min(length, _SHORTEST))
        columns = len(box.outputs) * (box.estimates.size + len(box.typical) + 64 * len(box.estimates.guesses))
        most = self._settings.batch or max(1, int(JACOBIAN_ENTRIES / (length * columns)))
        starts = starts[:: -(-len(starts) // (most if is_last else min(most, _SHORT_WINDOWS)))]
        drive, measured = self._reel.cut(starts, length)
        if earlier is None:
            box = self.resolved(box, parameters, box.first_guess(measured), drive[:, 0, 0])
            # Hidden states that are far off would be blamed on the numbers.
            states = box.warm(parameters, drive[:, :_SHORTEST], measured[:, :_SHORTEST])
        else:
            visited, inputs = self.runs(earlier)
            box = self.resolved(box, parameters, visited, inputs)
            states, (_, known) = box.first_guess(measured), earlier.shooting.split(earlier.variables)
            _, mine, theirs = np.intersect1d(starts, earlier.starts, return_indices=True)
            states[mine] = known[theirs]
            if len(mine) < len(starts):
                early = slice(max(_SHORTEST, box.warmup))
                fresh = np.setdiff1d(np.arange(len(starts)), mine)
                states[fresh] = box.warm(parameters, drive[fresh, early], measured[fresh, early])
        return Fit(box, Shooting(box, drive, measured), np.append(parameters, states), starts, length)

    def resolved(self, box: GreyBox, parameters: Array, states: Array, inputs: Array) -> GreyBox:
        """The box with as many substeps as these parameters need."""
        substeps = box.plant.substeps(states, inputs, box.unknowns(np, parameters))
        return box if substeps == box.substeps else replace(box, substeps=substeps)

    def changed(self, fit: Fit, box: GreyBox, prior: Array | None = None, hidden: Array | None = None) -> Fit:
        """The same windows and values for a box with other weights or more parameters, less any `hidden` samples."""
        parameters, states = fit.shooting.split(fit.variables)
        variables = np.concatenate([parameters, np.zeros(box.estimates.size - len(parameters)), states.ravel()])
        drive, measured = self._reel.cut(fit.starts, fit.length)
        if hidden is not None:
            measured[hidden] = np.nan
        return replace(fit, box=box, shooting=Shooting(box, drive, measured, prior), variables=variables)

    def fit_numbers(self) -> Fit:
        """Short windows forgive a poor guess, and long ones are what a simulation is judged on."""
        fit, length = None, _SHORTEST
        while length * 2 < self.longest:
            fit = self.descend(self.windows(length, fit), 40, 3e-3)
            length *= _LENGTHENING
        fits = [self.descend(self.windows(self.longest, fit), 60, 1e-5)]
        if fit and len(self._reel) < 4 * _LONGEST:
            # Short windows can mislead about a slow hidden state, and a small record makes a second opinion cheap.
            fits.append(self.descend(self.windows(self.longest, None), 100, 1e-5))
        return min(fits, key=lambda fit: np.sum(fit.misfits**2))
