"""Residuals along many short runs, with their Jacobian.

The sensitivity of the memory to the parameters is carried forward beside the memory. That costs one small reverse
pass a step, where differentiating the whole run would cost a run for each parameter.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from nablafit.arrays import AnyArray

Begin = Callable[[AnyArray, Any], tuple[AnyArray, AnyArray]]
"""The first memory and some residuals, from the parameters and what belongs to a window as a whole."""

Advance = Callable[[AnyArray, AnyArray, Any], tuple[AnyArray, AnyArray]]
"""The next memory and some residuals, from the parameters, the memory and what belongs to one step."""


def residuals(begin: Begin, advance: Advance, parameters: AnyArray, window: Any, steps: Any) -> AnyArray:
    """Those of `begin`, then those of each step."""
    memory, first = begin(parameters, window)
    return jnp.append(first, jax.lax.scan(lambda memory, step: advance(parameters, memory, step), memory, steps)[1])


def jacobian(begin: Begin, advance: Advance, parameters: AnyArray, window: Any, steps: Any) -> AnyArray:
    """That of `residuals`, as (row, parameter)."""

    def joined(parameters: AnyArray, memory: AnyArray, step: Any) -> tuple[AnyArray, AnyArray]:
        following, rows = advance(parameters, memory, step)
        return jnp.append(following, rows), following

    def carry(known: tuple[AnyArray, AnyArray], step: Any) -> tuple[tuple[AnyArray, AnyArray], AnyArray]:
        memory, sensitivity = known
        (direct, through), following = jax.jacrev(joined, (0, 1), has_aux=True)(parameters, memory, step)
        total = direct + through @ sensitivity
        return (following, total[: len(memory)]), total[len(memory) :]

    sensitivity, first = jax.jacrev(begin)(parameters, window)
    rows = jax.lax.scan(carry, (begin(parameters, window)[0], sensitivity), steps)[1]
    return jnp.concatenate([first, rows.reshape(-1, len(parameters))])
