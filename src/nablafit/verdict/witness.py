"""The error of a solution, from the linearised error equation.

A witness is the same solution corrected in a richer space on more points. The correction estimates the error made
in a window. The same linear system carries the errors of earlier windows forward, and shows whether the terms
leave some function free.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, Points
from nablafit.geometry.places import Place
from nablafit.networks.network import Networks
from nablafit.networks.taylor import Channels
from nablafit.notation.symbols import Expr
from nablafit.optimize.linear import AbstractSolver
from nablafit.problem.terms import Term
from nablafit.residuals.system import Block, System

HANDOVER = "handover"
STRETCHES = 16
"""Errors are told apart by the stretch of time in which they were made."""


@dataclass(frozen=True)
class Space:
    """The tangent functions of some networks at several sets of parameters."""

    networks: Networks
    channels: Sequence[Channels]
    bases: Sequence[Array]

    def at(self, values: Sequence[Expr], points: Points) -> tuple[Array, Array]:
        """The networks' values as (value, point), and the tangent functions' as (function, value, point)."""
        block = Block(tuple(Term("", value, Place(())) for value in values), points)
        system = System(self.networks, self.channels, [block])
        functions = system.jacobian(system.parameters, self.bases)
        return system.residuals(system.parameters).reshape(block.shape), functions.reshape(-1, *block.shape)


@dataclass(frozen=True)
class Errors:
    """Error functions in a space, one for each stretch of time."""

    space: Space
    coefficients: Array
    """As (function, stretch)."""


@dataclass(frozen=True)
class Witness:
    space: Space
    system: System
    solver: AbstractSolver
    correction: Array
    """The witness less the solution, as coefficients in the space."""

    def inherit(self, earlier: Errors | None) -> Array:
        """What the errors at the end of the previous window become in this one, as (function, stretch)."""
        if earlier is None:
            return np.zeros((len(self.correction), STRETCHES))
        rows = []
        for block in self.system.blocks:
            if block.terms[0].name == HANDOVER:
                _, functions = earlier.space.at([term.values[0] for term in block.terms], block.points)
                rows.append(functions.reshape(len(functions), -1).T @ earlier.coefficients)
            else:
                rows.append(np.zeros((np.prod(block.shape), STRETCHES)))
        return self.solver.solve(self.system.weights[:, None] * np.concatenate(rows))

    def loosest(self, functions: Array, rng: np.random.Generator) -> Array:
        """The function with the largest values for the smallest residual, by inverse iteration.

        `functions` are the space's scaled values as (function, point). The result has a mean square of 1 on them.
        """
        values = rng.standard_normal(functions.shape[1:])
        for _ in range(3):
            coefficients = self.solver.amplify(functions @ values)
            values = coefficients @ functions
            size = np.sqrt(np.mean(values**2))
            coefficients, values = coefficients / size, values / size
        return coefficients
