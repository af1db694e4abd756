"""How far two fits lie apart, in standard errors."""

from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array
from nablafit.networks.model import Model
from nablafit.optimize.chain import ChainSolver
from nablafit.solving.inverse.settling import Settled, freedom
from nablafit.solving.run import Run
from nablafit.verdict.agreement import Agreement

_ROWS = 2000


@dataclass(frozen=True)
class Snapshot:
    model: Model
    residuals: tuple[Array, ...]
    """At the same few rows of each sensor, in every snapshot."""
    spreads: Array
    """For each sensor, the change in those that noise alone would make."""
    errors: Array
    """The numbers' standard errors, roughly."""
    is_vague: Array
    faults: float
    """The squares that are left in the terms, where the measurements' noise is 1."""

    @classmethod
    def of(cls, run: Run, settled: Settled, solver: ChainSolver) -> "Snapshot":
        joint, stage, excess = settled.joint, settled.stage, settled.joint.excess(settled.vector)
        model, sizes = stage.model, np.array([sensor.size for sensor in stage.sensors])
        faults = float(np.sum(joint.residuals(settled.vector)[joint.is_physics] ** 2)) / excess**2
        numbers = np.array([*stage.estimates.numbers.values()])
        if not stage.sensors:
            # With nothing measured, the tolerance takes the place of the standard errors.
            rng, tolerance = np.random.default_rng(0), run.settings.tolerance
            values = tuple(
                model.evaluate(own.value(), model.domain.of(own).spread(_ROWS, rng)) for own in stage.formulation.parts
            )
            spreads = np.array([np.std(own) or 1.0 for own in values]) * tolerance
            errors = tolerance * np.maximum(np.abs(numbers), 1e-3 * joint.units)
            return cls(model, values, spreads, errors, np.ones(len(numbers), bool), faults)
        residuals = tuple(Agreement.of(model, sensor.observation.thinned(_ROWS)).residuals for sensor in stage.sensors)
        spreads = excess * stage.noise * np.sqrt(max(1.0, freedom(run, joint, solver).sum()) / sizes)
        errors = np.sqrt(np.diag(solver.divide_shared(np.eye(len(joint.units)))))[: len(numbers)]
        return cls(model, residuals, spreads, excess * errors, errors > 0.1 * joint.units[: len(numbers)], faults)

    def is_as_sure_as(self, softer: "Snapshot") -> bool:
        """Soft equations also widen the standard errors, and may do so without moving the numbers."""
        return bool(np.all((np.abs(np.log(self.errors / softer.errors)) < 0.2) | self.is_vague))

    def distance(self, earlier: "Snapshot") -> float:
        """The most that a number has moved, or half as much as the fitted measurements have."""
        pairs = zip(self.residuals, earlier.residuals, self.spreads, strict=True)
        moved = np.sqrt(sum(np.mean((new - old) ** 2) / spread**2 for new, old, spread in pairs))
        new, old = (np.array([*own.model.estimates.numbers.values()]) for own in (self, earlier))
        return float(np.max(np.abs(new - old) / self.errors, initial=moved / 2))
