"""Generated signals, and where the equations take the state under them.

An integrator's runs say which states to train on and score the free runs. The loss is the equations' residual.
"""

from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array
from nablafit.errors import ProblemError
from nablafit.learning.signals import frequencies, generate
from nablafit.problem.driven import Record, Task
from nablafit.recurrent.grey import GreyBox
from nablafit.recurrent.unknowns import Unknowns


@dataclass(frozen=True)
class Runs:
    """As (run, sample, component)."""

    inputs: Array
    states: Array
    outputs: Array

    def records(self) -> list[Record]:
        runs = enumerate(zip(self.inputs, self.outputs, self.states[:, 0], strict=True), 1)
        return [Record(f"generated signal {number}", *run) for number, run in runs]


class Generator:
    def __init__(self, task: Task, window: int, rng: np.random.Generator) -> None:
        self._task, self._rng, spec = task, rng, task.dynamics.problem.spec
        slowest = min((frequencies(own, task.dt)[0] for own in spec.inputs.values()), default=np.inf)
        self._samples = max(int(np.clip(2 / (slowest * task.dt), 500, 2000)), 2 * window + task.warmup)
        self._ranges = np.array([spec.recurrent.states.get(name, (0, 0)) for name in task.dynamics.state_names])
        self._box = self._integrator(8)
        runs = self.runs(8)
        states, inputs = (np.concatenate(own[:, ::20]) for own in (runs.states, runs.inputs))
        substeps = self._box.plant.substeps(states, inputs, {})
        self._box = self._box if substeps <= 2 else self._integrator(min(4 * substeps, 64))

    def _integrator(self, substeps: int) -> GreyBox:
        task, unknowns = self._task, Unknowns({}, {}, {})
        return GreyBox(task.dynamics, task.dt, 1, task.outputs, unknowns, substeps, np.zeros(0), np.zeros(0))

    def starts(self, number: int) -> Array:
        return self._rng.uniform(self._ranges[:, 0], self._ranges[:, 1], (number, len(self._ranges)))

    def runs(self, number: int) -> Runs:
        """Runs on fresh signals from random starting states, less any that blow up."""
        task, box = self._task, self._box
        inputs = np.zeros((number, self._samples, len(task.dynamics.inputs)))
        for signals in inputs:
            for column, described in zip(signals.T, task.dynamics.problem.spec.inputs.values(), strict=True):
                column[:] = generate(described, task.dt, self._samples, self._rng)
        states = box.run(np.zeros(0), self.starts(number), box.drive(inputs))
        is_finite = np.all(np.abs(states) < 1e100, axis=(1, 2))
        if is_finite.mean() < 0.5:
            raise ProblemError(
                "under the generated signals the state does not stay finite. Check the signs in the equations, the "
                "inputs' `amplitude` and `mean`, and `states` under [recurrent]; a stiff system needs a smaller `dt`."
            )
        inputs, states = inputs[is_finite], states[is_finite]
        return Runs(inputs, states, box.evaluate(np.zeros(0), task.outputs, states, inputs))
