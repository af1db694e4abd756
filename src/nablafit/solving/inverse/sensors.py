"""Measurements as terms, with what is known of their noise before any fit."""

from dataclasses import dataclass

import numpy as np
import sympy

from nablafit.arrays import Array, count, take
from nablafit.geometry.places import Place
from nablafit.notation.formula import evaluate
from nablafit.notation.functions import Below, Where
from nablafit.notation.signals import with_signals
from nablafit.notation.symbols import Expr, field_values, symbol
from nablafit.problem.observations import Observation
from nablafit.problem.terms import Term
from nablafit.residuals.system import Block
from nablafit.solving.run import Run
from nablafit.solving.window import Window
from nablafit.verdict.agreement import is_logarithmic

_MEASURED = "measured[]"
_LEAST_RATIO = 0.05


@dataclass(frozen=True, eq=False)
class Sensor:
    observation: Observation
    """With its rows in the order of `instants`."""
    instants: Array
    """Where each row lies along the axis of the windows."""
    term: Term
    difference: Term
    """The model less the measurement. `term` is this too, unless it compares logarithms."""
    luck: Array
    """The rows with the lowest numbers here stand in for the rest when there are too many."""
    least_noise: float

    @classmethod
    def of(cls, run: Run, observation: Observation) -> "Sensor":
        formulation = run.formulation
        model = formulation.layout.piecewise(with_signals(observation.expression, formulation.signals))
        model = formulation.estimates.expanded(model)
        at = next((value.place[formulation.axis] for value in field_values(model) if formulation.axis), sympy.S.Zero)
        instants = evaluate(at, observation.points)
        order = np.argsort(instants, kind="stable")
        difference = model - symbol(_MEASURED)
        residual = _logarithm(model / symbol(_MEASURED)) if is_logarithmic(observation) else difference
        terms = (Term(observation.name, own, Place(tuple(observation.points))) for own in (residual, difference))
        luck, least = run.rng.random(len(order)), run.settings.tolerance * observation.spread
        return cls(observation.only(order), instants[order], next(terms), next(terms), luck, least)

    @property
    def size(self) -> int:
        return len(self.instants)

    def rows_in(self, window: Window) -> Array:
        axis = window.formulation.axis
        return np.arange(*np.searchsorted(self.instants, window.ends(axis))) if axis else np.arange(self.size)

    def thinned(self, rows: Array, most: int) -> Array:
        return rows if len(rows) <= most else np.sort(rows[np.argpartition(self.luck[rows], most)[:most]])

    def block(self, rows: Array) -> Block:
        points = take(self.observation.points | {_MEASURED: self.observation.values}, rows)
        return Block((self.term,), points)

    def units(self, block: Block, residuals: Array) -> Array:
        """What the noise is relative to in each row: 1, or the model's value if no logarithm has seen to that."""
        if not self.observation.is_relative or self.term != self.difference:
            return np.ones(count(block.points))
        return self.observation.noise_units(residuals + block.points[_MEASURED], block.points[_MEASURED])


def _logarithm(ratio: Expr) -> Expr:
    """The logarithm, mirrored below a small ratio so that a network which is still negative has a way up."""
    least = sympy.Float(_LEAST_RATIO)
    return Where(Below(ratio, least), 2 * sympy.log(least) - sympy.log(2 * least - ratio), sympy.log(ratio))
