"""Training a GRU or LSTM, in rounds that each end with free runs on held-out signals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nablafit.arrays import Array
from nablafit.errors import ProblemError
from nablafit.learning.batches import Batches, discounted
from nablafit.learning.blueprint import build
from nablafit.learning.generated import Generator
from nablafit.learning.objective import GROUP, TERMS, Batch, BatchProblem, Objective
from nablafit.learning.outcome import Outcome
from nablafit.learning.records import JACOBIAN_ENTRIES, Trial
from nablafit.optimize import gauss_newton
from nablafit.problem.driven import Record, Task
from nablafit.recurrent.neural import Neural
from nablafit.results.simulator import Simulator
from nablafit.training.session import Session
from nablafit.verdict.status import Stop

_LARGEST_FOR_GAUSS_NEWTON = 3000
_STEPS_PER_ROUND = 4
_CANDIDATES = 5
_SETBACK = 30
_ADAM_STEPS, _ADAM_BURST = 3000, 100


def train_network(
    session: Session, task: Task, splits: Mapping[str, Sequence[Record]], earlier: Simulator | None
) -> Outcome:
    settings, records = task.dynamics.problem.spec.recurrent, splits.get("train", ())
    longest = max((len(record.inputs) for record in records), default=np.inf)
    length = settings.window or int(min(longest, 8 if not records else 48 if task.dynamics.formulas else 128))
    generator = Generator(task, length, session.rng) if task.generates else None
    runs = generator.runs(32) if generator else None
    machine, parameters = build(task, records, runs, session.rng)
    if earlier and isinstance(earlier.machine, Neural):
        machine, parameters = replace(earlier.machine, dynamics=task.dynamics), earlier.parameters
    fresh = generator.runs(32).records() if generator else []
    trials = [Trial(machine, own) for own in (splits.get("valid"), fresh) if own]
    batches, objective = Batches(machine, length, records, generator, session.rng), Objective(machine, bool(records))

    def score(parameters: Array) -> float:
        session.offer(lambda: Outcome(machine, best.parameters, "interrupt", fresh))
        return sum(trial.error(machine, parameters) for trial in trials)

    best = _Best(session, score, parameters)
    best.error = score(parameters) if earlier else np.inf
    is_large = machine.size > _LARGEST_FOR_GAUSS_NEWTON and "optimizer" not in session.settings.model_fields_set
    by_adam = is_large or session.settings.optimizer == "adam"
    rows = length * (len(task.outputs) * bool(records) + len(task.dynamics.rates))
    if (settings.batch or GROUP) * rows * (_ADAM_BURST if by_adam else machine.size) > 4 * JACOBIAN_ENTRIES:
        raise ProblemError("recurrent: one step would not fit in memory. Lower `batch`, `window` or `hidden`.")
    if by_adam:
        best.follow(_adam_rounds(session, objective, batches, parameters, settings.batch or 32, is_large), settle=False)
        return Outcome(machine, best.parameters, None if best.has_settled(1 / 6) else best.stop, fresh)

    wanted = max(16 * machine.size / rows, sum(len(record.inputs) for record in records) / length / 4, 48)
    # What is left when small batches settle is largely their own noise, so larger ones follow.
    sizes = {GROUP * int(1 + min(n * wanted, JACOBIAN_ENTRIES / (rows * machine.size)) // GROUP) for n in (1, 4)}
    stop: Stop | None = None
    for index, windows in enumerate([settings.batch] if settings.batch else sorted(sizes)):
        if not index or (best.error > 10 * session.settings.tolerance and not session.is_over):
            best.follow(_gauss_newton_rounds(session, objective, batches, best.parameters, windows), settle=True)
            stop = stop if index or best.has_settled(1 / 3) else best.stop
    return Outcome(machine, best.parameters, stop, fresh)


class _Best:
    """The parameters whose free runs are best so far."""

    def __init__(self, session: Session, score: Callable[[Array], float], parameters: Array) -> None:
        self._session, self._score, self.parameters = session, score, parameters
        self.error, self._lows = np.inf, [np.inf]

    @property
    def stop(self) -> Stop:
        return self._session.cut_short if self._session.seconds_left <= 0 else "steps"

    def has_settled(self, share: float) -> bool:
        """Whether the error is negligible, or the last `share` of the rounds, and at least five, gained little."""
        back = max(5, int(share * len(self._lows)))
        is_level = len(self._lows) > back + 1 and self.error > 0.85 * self._lows[-1 - back]
        return is_level or self.error < self._session.settings.tolerance / 10

    def follow(self, rounds: Iterator[Array], settle: bool) -> None:
        self._lows = [self.error]
        for parameters in rounds:
            self._session.note(valid=(error := self._score(parameters)))
            if error < self.error:
                self.parameters, self.error = parameters, error
            self._lows.append(self.error)
            self._session.progress.update(self.error)
            if self._session.is_over or (settle and self.has_settled(1 / 3)):
                return


def _named(losses: Array) -> dict[str, float]:
    return {name: loss for name, loss in zip(TERMS, np.asarray(losses).tolist(), strict=True) if loss}


def _gauss_newton_rounds(
    session: Session, objective: Objective, batches: Batches, parameters: Array, windows: int
) -> Iterator[Array]:
    damping, least = 1e-3, 0.0
    before, usual = parameters, np.inf
    while True:
        batches.renew()
        for _ in range(_STEPS_PER_ROUND):
            batch, loss = _fresh(objective, batches, parameters, windows)
            if not loss < _SETBACK * usual:
                # The last step fitted its own batch at the cost of others: take it back, and never be so bold again.
                parameters, least = before, 30 * max(damping, least)
                batch, loss = _fresh(objective, batches, parameters, windows)
            before, usual = parameters, loss
            step = gauss_newton.step(BatchProblem(objective, batch), parameters, max(damping, least))
            parameters, damping = step.parameters, step.damping
            session.log(_named(objective.summed(step.residuals, batch)))
            if session.is_over:
                break
        yield parameters


def _fresh(objective: Objective, batches: Batches, parameters: Array, windows: int) -> tuple[Batch, float]:
    """A new batch, and the loss on a poor window of it.

    Half of its generated windows are the worst of several times as many, so that rare states are not left to chance.
    """
    stack = batches.draw(windows, parameters, _CANDIDATES)
    losses = np.array([_by_window(objective, parameters, stack.at(index)) for index in range(_CANDIDATES)])
    replaced = np.flatnonzero(stack.is_generated[0])[::2]
    poor = float(np.quantile(losses[0], 0.9))
    worst = np.argsort(np.where(stack.is_generated[1:], -losses[1:], np.inf), axis=None)[: len(replaced)]
    chosen = np.unravel_index(worst, losses[1:].shape)
    for arrays in (*stack, losses):
        arrays[0, replaced] = arrays[1:][chosen]
    return discounted(stack.at(0), losses[0]), poor


def _by_window(objective: Objective, parameters: Array, batch: Batch) -> Array:
    return np.sum(np.square(objective.residuals(parameters, batch)), axis=1)


def _adam_rounds(
    session: Session, objective: Objective, batches: Batches, parameters: Array, windows: int, is_chosen_for_user: bool
) -> Iterator[Array]:
    from nablafit.optimize.descent import Descent, Recipe

    settings, burst = session.settings, _ADAM_BURST
    steps = settings.steps or _ADAM_STEPS
    schedule = "flat-cosine" if is_chosen_for_user else settings.schedule
    recipe = Recipe("adam", settings.learning_rate, schedule, steps, settings.patience or steps, settings.min_delta)
    descent = Descent(objective.losses, parameters, recipe)
    while session.steps < steps and not descent.has_stopped:
        batches.renew()
        for losses in descent.advance(batches.draw(windows, descent.latest, burst), min(burst, steps - session.steps)):
            session.log(_named(losses))
        yield descent.latest
