"""Adam and L-BFGS with early stopping, many steps to one compiled call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from nablafit.arrays import AnyArray, Array

BURST = 250
"""The most steps in one call."""
_FLAT_SHARE = 0.75

Losses = Callable[[AnyArray, Any, AnyArray], AnyArray]
"""The loss terms, from the parameters, the data and the number of the step within its call."""


@dataclass(frozen=True)
class Recipe:
    optimizer: Any
    """"adam", "lbfgs", or an Optax optimizer."""
    learning_rate: float
    schedule: str
    steps: int
    patience: int
    """Stop after this many steps in which the loss has not fallen by `min_delta`."""
    min_delta: float

    def build(self) -> Any:
        if not isinstance(self.optimizer, str):
            return optax.with_extra_args_support(self.optimizer)
        if self.optimizer == "lbfgs":
            return optax.lbfgs(memory_size=50)
        flat = self.steps if self.schedule == "constant" else int(_FLAT_SHARE * self.steps)
        decay = optax.cosine_decay_schedule(self.learning_rate, max(1, self.steps - flat))
        return optax.adam(optax.join_schedules([optax.constant_schedule(self.learning_rate), decay], [flat]))


class _State(NamedTuple):
    parameters: AnyArray
    optimizer: Any
    best: AnyArray
    best_loss: AnyArray
    record: AnyArray
    """The loss at the last improvement that counted."""
    waited: AnyArray


class Descent:
    def __init__(self, losses: Losses, parameters: Array, recipe: Recipe) -> None:
        self._losses, self._recipe, self._optimizer = losses, recipe, recipe.build()
        unknown = np.float64(np.inf)
        self._state = _State(parameters, self._optimizer.init(parameters), parameters, unknown, unknown, np.int64(0))
        self._burst = jax.jit(self._steps)

    @property
    def best(self) -> Array:
        """The parameters with the lowest loss so far."""
        return np.array(self._state.best)

    @property
    def latest(self) -> Array:
        return np.array(self._state.parameters)

    @property
    def has_stopped(self) -> bool:
        return bool(self._state.waited >= self._recipe.patience)

    def forget(self) -> None:
        """The data have changed, so the lowest loss and L-BFGS's curvature no longer apply."""
        self._state = self._state._replace(best_loss=np.float64(np.inf))
        if self._recipe.optimizer == "lbfgs":
            self._state = self._state._replace(optimizer=self._optimizer.init(self._state.parameters))

    def advance(self, data: Any, steps: int) -> Array:
        """Take up to `steps` steps, and return the loss terms before each as (step, term)."""
        taken, self._state, history = self._burst(self._state, data, min(steps, BURST))
        return np.asarray(history)[: int(taken)]

    def _steps(self, state: _State, data: Any, steps: AnyArray) -> tuple[AnyArray, _State, AnyArray]:
        def step(carry: tuple[AnyArray, _State, AnyArray]) -> tuple[AnyArray, _State, AnyArray]:
            taken, state, history = carry

            def total(parameters: AnyArray) -> tuple[AnyArray, AnyArray]:
                terms = self._losses(parameters, data, taken)
                return terms.sum(), terms

            (loss, terms), gradient = jax.value_and_grad(total, has_aux=True)(state.parameters)
            update, optimizer = self._optimizer.update(
                gradient, state.optimizer, state.parameters, value=loss, grad=gradient, value_fn=lambda at: total(at)[0]
            )
            is_best, counts = loss < state.best_loss, loss < state.record - self._recipe.min_delta
            following = _State(
                parameters=state.parameters + update,
                optimizer=optimizer,
                best=jnp.where(is_best, state.parameters, state.best),
                best_loss=jnp.where(is_best, loss, state.best_loss),
                record=jnp.where(counts, loss, state.record),
                waited=jnp.where(counts, 0, state.waited + 1),
            )
            return taken + 1, following, history.at[taken].set(terms)

        history = jnp.zeros((BURST, *jax.eval_shape(self._losses, state.parameters, data, 0).shape))
        return jax.lax.while_loop(
            lambda carry: (carry[0] < steps) & (carry[1].waited < self._recipe.patience), step, (0, state, history)
        )
