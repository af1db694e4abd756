"""The equations as functions of a state vector and an input vector."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import sympy

from nablafit.arrays import AnyArray, Array
from nablafit.notation.algebra import slope
from nablafit.notation.formula import Formula
from nablafit.notation.functions import Larger, Magnitude, Sign, Smaller
from nablafit.notation.symbols import Expr, symbol
from nablafit.problem.driven import Dynamics
from nablafit.recurrent.holds import held
from nablafit.residuals.linearization import extended

_RADIANS_PER_SUBSTEP = 0.4
_MOST_SUBSTEPS = 64
_STICKING_SUBSTEPS = 8
_SUBSTEP = "length of a substep"


class Expressions:
    """Expressions of the states, the inputs and the unknowns. Vectors have their components first."""

    def __init__(self, dynamics: Dynamics, expressions: Sequence[Expr], xp: Any = jnp) -> None:
        self._keys = [*dynamics.states, *(own.value() for own in dynamics.problem.names.inputs.values())]
        self._formula, self._xp = Formula([extended(expression) for expression in expressions], xp), xp

    def __call__(self, state: AnyArray, inputs: AnyArray, unknowns: Mapping[str, Any]) -> AnyArray:
        given = dict(zip(self._keys, (*state, *inputs), strict=True)) | dict(unknowns)
        return self._xp.stack(self._xp.broadcast_arrays(state[0], *self._formula(given))[1:])


def _sticking(dynamics: Dynamics) -> list[Expr]:
    """The rates, with each `sign` of the state made a ramp as wide as its jump moves its argument in one substep.

    A bare `sign` chatters where dry friction should stick, and has no slope to tell the optimizer about it.
    """
    rates, switch = list(dynamics.rates), sympy.Dummy(real=True)
    for sign in sorted({sign for rate in rates for sign in rate.atoms(Sign)}, key=str):
        jumps = (rate.xreplace({sign: switch}).diff(switch).xreplace({switch: 0}) for rate in dynamics.rates)
        pull = sum(slope(sign.args[0], state) * jump for state, jump in zip(dynamics.states, jumps, strict=True))
        if pull != 0:
            ramp = sign.args[0] / (symbol(_SUBSTEP) * Magnitude(pull) + 1e-30)
            rates = [rate.xreplace({sign: Larger(Smaller(ramp, 1), -1)}) for rate in rates]
    return rates


class Plant:
    def __init__(self, dynamics: Dynamics, dt: float) -> None:
        rates = _sticking(dynamics)
        self.dt, self._can_stick = dt, rates != list(dynamics.rates)
        self._rates, self._bare_rates = Expressions(dynamics, rates), Expressions(dynamics, dynamics.rates)

    def step(self, state: AnyArray, drive: AnyArray, unknowns: Mapping[str, Any], substeps: int) -> AnyArray:
        """The classical Runge-Kutta method over one sample."""
        h = self.dt / substeps
        unknowns = {**unknowns, _SUBSTEP: h}

        def substep(index: AnyArray, state: AnyArray) -> AnyArray:
            start, middle, end = (held(drive, (index + part) / substeps) for part in (0, 0.5, 1))
            a = self._rates(state, start, unknowns)
            b = self._rates(state + h / 2 * a, middle, unknowns)
            c = self._rates(state + h / 2 * b, middle, unknowns)
            return state + h / 6 * (a + 2 * (b + c) + self._rates(state + h * c, end, unknowns))

        return jax.lax.fori_loop(0, substeps, substep, state, unroll=substeps <= 2)

    def residual(self, before: AnyArray, after: AnyArray, drive: AnyArray) -> AnyArray:
        """By how much two consecutive states miss the equations: the Hermite-Simpson rule, of fourth order."""
        known = {_SUBSTEP: self.dt}
        first, last = self._rates(before, held(drive, 0), known), self._rates(after, held(drive, 1), known)
        middle = self._rates((before + after) / 2 + self.dt / 8 * (first - last), held(drive, 0.5), known)
        return after - before - self.dt / 6 * (first + 4 * middle + last)

    def substeps(self, states: Array, inputs: Array, unknowns: Mapping[str, Any]) -> int:
        """Enough to resolve the fastest motion at most of some samples, given as (sample, component)."""
        slopes = jax.jit(jax.vmap(jax.jacfwd(lambda state, given: self._bare_rates(state, given, unknowns))))(
            states, inputs
        )
        fastest = np.abs(np.linalg.eigvals(np.nan_to_num(slopes, posinf=0, neginf=0))).max(axis=1)
        least = _STICKING_SUBSTEPS if self._can_stick else 1
        return int(np.clip(np.ceil(np.quantile(fastest, 0.8) * self.dt / _RADIANS_PER_SUBSTEP), least, _MOST_SUBSTEPS))
