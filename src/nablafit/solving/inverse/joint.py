"""All windows, the unknowns and the measurements as one least-squares problem, in units of the noise."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nablafit.arrays import Array, rms
from nablafit.networks.estimates import Estimates
from nablafit.networks.kernels import Tangent
from nablafit.networks.model import Model
from nablafit.networks.network import tangents_of, with_parameters
from nablafit.notation.symbols import unknowns_in
from nablafit.optimize.chain import ChainSolver
from nablafit.optimize.gauss_newton import FIRST_DAMPING
from nablafit.problem.terms import Term
from nablafit.residuals.system import Block, System
from nablafit.solving.formulation import Formulation
from nablafit.solving.inverse.sensors import Sensor
from nablafit.solving.inverse.smoothness import Smoothness, prior_rows
from nablafit.solving.run import Run
from nablafit.solving.sampling import Survey
from nablafit.solving.shaping import Fit
from nablafit.solving.window import cross_section
from nablafit.verdict.witness import HANDOVER

_MEASUREMENTS_PER_WINDOW = 600, 4000
"""The most rows of one sensor that a window of an ODE, and of a PDE, holds in its Jacobian."""
_NEAREST = 0.02
"""One step leaves a number at least this share of its distance from a bound."""
_YIELDING = 0.05
SMOOTHNESS = "smoothness"
UNFELT = 1e-30


@dataclass(frozen=True)
class Stage:
    """A fit as far as it has come."""

    formulation: Formulation
    fits: tuple[Fit, ...]
    sensors: tuple[Sensor, ...]
    noise: Array
    """For each sensor."""
    hardness: float
    """How much more it costs to miss the terms than the measurements, each by the fields' own size."""
    priors: Mapping[str, Smoothness] = field(default_factory=dict)
    damping: float = FIRST_DAMPING
    held: tuple[int, ...] = ()
    """The numbers that are to stay as they are."""

    @property
    def estimates(self) -> Estimates:
        return self.formulation.estimates

    @property
    def model(self) -> Model:
        return self.formulation.model([fit.survey.window.box for fit in self.fits], (fit.networks for fit in self.fits))


@dataclass(frozen=True)
class Reading:
    """The rows of one sensor in one window."""

    sensor: int
    window: int
    rows: slice
    """Among those of the window's system."""
    share: float
    """How many measurements each row stands for."""


class Link:
    """One window's system. Its vector is the tangent terms' directions, or if it has none the networks' weights."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.bases = [tangent.base for tangent in tangents_of(system.networks)]
        directions = [tangent.direction for tangent in tangents_of(system.networks)]
        self.start = np.concatenate(directions or [system.parameters])

    def arguments(self, vector: Array) -> tuple[Array, list[Tangent]]:
        if not self.bases:
            return vector, []
        return self.system.parameters, list(map(Tangent, self.bases, vector.reshape(len(self.bases), -1)))

    def jacobian(self, parameters: Array, tangents: Sequence[Tangent]) -> Array:
        return self.system.jacobian(parameters, self.bases or [parameters], tangents)


class Joint:
    """The vector is each window's and then the estimates'. Neighbours share the rows in which they must agree.

    With `is_frozen`, the unknowns stay as they are.
    """

    def __init__(self, run: Run, stage: Stage, is_frozen: bool = False) -> None:
        self.stage, self._is_frozen = stage, is_frozen
        self.links: list[Link] = []
        self.readings: list[Reading] = []
        edges = list(_edges(run, stage))
        self.overlap = sum(int(np.prod(block.shape)) for block in edges[0])
        for fit, (head, tail) in zip(stage.fits, itertools.pairwise(edges), strict=True):
            self._add_link(fit, [*head, *fit.blocks], tail)
        starts = np.cumsum([0, *(len(link.system.weights) - self.overlap for link in self.links)]).tolist()
        self.rows = [slice(start, stop + self.overlap) for start, stop in itertools.pairwise(starts)]
        self.prior = prior_rows(stage.estimates, stage.priors)
        self.size = self.rows[-1].stop + len(self.prior)
        self._weigh(run)
        self._label()
        self.shifts = np.zeros(self.size)
        """Added to the residuals, so that a few measurements pull as all of them do."""
        self.start = np.concatenate([*(link.start for link in self.links), stage.estimates.vector])
        self._ends = np.cumsum([len(link.start) for link in self.links])
        self._bounds = _bounds(stage.estimates)
        self._limits = self._bounds
        self._unpacked: tuple[Array, list[tuple[Array, list[Tangent]]]] | None = None
        self._linearized: tuple[Array, ChainSolver] | None = None

    def _add_link(self, fit: Fit, before: list[Block], after: list[Block]) -> None:
        window, blocks = fit.survey.window.under(self.stage.formulation), list(before)
        end = sum(int(np.prod(block.shape)) for block in before)
        for index, sensor in enumerate(self.stage.sensors):
            if len(rows := sensor.rows_in(window)):
                kept = sensor.thinned(rows, _MEASUREMENTS_PER_WINDOW[window.formulation.dimension > 1])
                blocks.append(sensor.block(kept))
                own = slice(end, end := end + len(kept))
                self.readings.append(Reading(index, len(self.links), own, len(rows) / len(kept)))
        self.links.append(Link(window.system(fit.networks, [*blocks, *after], fit.survey.scaling)))

    def _weigh(self, run: Run) -> None:
        """Each system comes with weights that make its terms of size 1."""
        stage, hold, measured = self.stage, 0.0, []
        for reading in self.readings:
            system, sensor = self.links[reading.window].system, stage.sensors[reading.sensor]
            natural = system.weights[reading.rows]
            block = next(block for block in system.blocks if block.terms[0] is sensor.term)
            is_relative = sensor.observation.is_relative
            residuals = system.residuals(system.parameters)[reading.rows] / natural if is_relative else natural
            measured.append(np.sqrt(reading.share) / (stage.noise[reading.sensor] * sensor.units(block, residuals)))
            hold += float(np.median(measured[-1] / natural)) ** 2 * bool(sensor.term.values)
        self.hold = np.sqrt(hold) or 3 / run.settings.tolerance
        """By how many standard deviations the measurements would notice a change of the fields by their own size."""
        self.firmness = stage.hardness * self.hold / np.sqrt(len(self.links))
        """The factor on each window's terms."""
        stated = _stated_firmness(stage) / np.sqrt(len(self.links))
        for link in self.links:
            for block, rows in zip(link.system.blocks, link.system.by_block(link.system.weights), strict=True):
                rows *= [[self.firmness if term.weight is None else stated] for term in block.terms]
                if self._is_frozen and not stage.sensors:
                    # An eigenvalue's guess must not outweigh what keeps the eigenfunction from vanishing.
                    rows *= [[_YIELDING if unknowns_in(term.residual) else 1] for term in block.terms]
        for reading, weights in zip(self.readings, measured, strict=True):
            self.links[reading.window].system.weights[reading.rows] = weights
        heads = [link.system.weights[: self.overlap] for link in self.links]
        tails = [link.system.weights[len(link.system.weights) - self.overlap :] for link in self.links]
        for tail, head in zip(tails, heads[1:], strict=False):
            tail[:] = np.sqrt(tail * head)
            head[:] = -tail
        # The outer edges join nothing, but their rows are wanted for the first window's floor.
        heads[0][:] *= UNFELT
        tails[-1][:] = 0

    def _label(self) -> None:
        names = {SMOOTHNESS: 0}
        self._labels = np.zeros(self.size, int)
        for link, rows in zip(self.links, self.rows, strict=True):
            for block, labels in zip(link.system.blocks, link.system.by_block(self._labels[rows]), strict=True):
                labels[:] = [[names.setdefault(term.name, len(names))] for term in block.terms]
        self._names = list(names)
        self.sensor_of = np.full(self.size, -1)
        """The sensor that each row belongs to, or -1."""
        self.shares = np.ones(self.size)
        for reading in self.readings:
            self.sensor_of[self.rows[reading.window]][reading.rows] = reading.sensor
            self.shares[self.rows[reading.window]][reading.rows] = reading.share
        self.is_measured = self.sensor_of >= 0
        self.is_physics = ~self.is_measured & (self._labels > 0)

    def losses(self, residuals: Array) -> dict[str, float]:
        """Each term's part of the loss, where a field that is off by its own size in all measurements makes 1."""
        sums = np.bincount(self._labels, residuals**2, len(self._names)) / self.hold**2
        unused = {SMOOTHNESS: not len(self.prior), HANDOVER: len(self.links) == 1}
        return {name: loss for name, loss in zip(self._names, sums.tolist(), strict=True) if not unused.get(name)}

    def misses(self, vector: Array) -> Array:
        """Each measured row's residual in standard deviations."""
        return ((self.residuals(vector) - self.shifts) / np.sqrt(self.shares))[self.is_measured]

    def excess(self, vector: Array) -> float:
        """How many times the noise the residuals are, if they are larger."""
        return max(1.0, rms(self.misses(vector))) if self.readings else 1.0

    def inside(self, vector: Array) -> Array:
        """The vector with its numbers kept off their bounds."""
        shared = vector[self._ends[-1] :]
        clipped = shared.clip(*self._limits)
        return vector if np.array_equal(shared, clipped) else np.append(vector[: self._ends[-1]], clipped)

    def unpack(self, vector: Array) -> list[tuple[Array, list[Tangent]]]:
        """Each system's arguments. This also gives the systems the vector's estimates."""
        if self._unpacked is None or self._unpacked[0] is not vector:
            *parts, shared = np.split(self.inside(vector), self._ends)
            estimates = self.stage.estimates.with_vector(shared)
            for link in self.links:
                link.system.estimates = estimates
            self._unpacked = vector, [link.arguments(part) for link, part in zip(self.links, parts, strict=True)]
        return self._unpacked[1]

    def residuals(self, parameters: Array) -> Array:
        residuals = self.shifts.copy()
        for link, rows, arguments in zip(self.links, self.rows, self.unpack(parameters), strict=True):
            residuals[rows] += link.system.residuals(*arguments)
        residuals[self.rows[-1].stop :] = self.prior @ parameters[self._ends[-1] :]
        return residuals

    def linearize(self, parameters: Array) -> tuple[Array, ChainSolver]:
        residuals = self.residuals(parameters)
        if self._linearized is None or self._linearized[0] is not parameters:
            self._linearized, values = None, parameters[self._ends[-1] :]
            self.matrices, shared = [], np.zeros((len(values), self.rows[-1].stop))
            for link, rows, arguments in zip(self.links, self.rows, self.unpack(parameters), strict=True):
                self.matrices.append(link.jacobian(*arguments))
                if len(values) and not self._is_frozen:
                    shared[:, rows] += link.system.unknown_jacobian(*arguments)
            shared[list(self.stage.held)] = 0
            room = np.abs(values - self._bounds)
            self._limits = np.where(
                np.isfinite(self._bounds), self._bounds + _NEAREST * (values - self._bounds), self._bounds
            )
            sizes = np.where(self.is_measured, self.hold, self.firmness * np.sqrt(len(self.links)))[: shared.shape[1]]
            self.units = 1 / np.linalg.norm(shared / sizes, axis=1).clip(1e-150)
            """The change in each entry of the estimates that would change the terms by their own size."""
            prior = self.prior * (not self._is_frozen)
            solver = ChainSolver(self.matrices, self.overlap, shared, prior, residuals, room, self.units)
            self._linearized = parameters, solver
        return residuals, self._linearized[1]

    def staged(self, run: Run, vector: Array, damping: float) -> Stage:
        """The stage at a vector, surveyed on fresh points."""
        arguments = self.unpack(vector)
        formulation, fits = replace(self.stage.formulation, estimates=self.links[0].system.estimates), []
        for fit, own in zip(self.stage.fits, arguments, strict=True):
            window = fit.survey.window.under(formulation)
            fresh = window.draw([2 * block.shape[1] for block in fit.blocks], run.rng)
            fits.append(Fit(fit.blocks, Survey(window, with_parameters(fit.networks, *own), fit.survey.scaling, fresh)))
        return replace(self.stage, formulation=formulation, fits=tuple(fits), damping=damping)


def _edges(run: Run, stage: Stage) -> Iterator[list[Block]]:
    """The state where each window starts, and where the last one ends."""
    formulation, boxes = stage.formulation, [fit.survey.window.box for fit in stage.fits]
    if (axis := formulation.axis) is None:
        yield from ([], [])
        return
    inner = max((block.shape[1] for fit in stage.fits for block in fit.blocks), default=0) + 100
    for instant in (*(box.ranges[axis][0] for box in boxes), boxes[-1].ranges[axis][1]):
        blocks = []
        for family in formulation.families:
            size = round(5 * inner ** ((len(family[0].axes) - 1) / formulation.dimension))
            place, points = cross_section(formulation, family[0], instant, min(size, inner // 2), run.rng)
            terms = tuple(Term(HANDOVER, value, place) for value in formulation.state if value.field in family)
            blocks += [Block(terms, points)] if terms else []
        yield blocks


def _stated_firmness(stage: Stage) -> float:
    """The factor that puts a term with a weight of the user's on a par with measurements that have one."""
    for sensor, noise in zip(stage.sensors, stage.noise, strict=True):
        if sensor.observation.weight:
            return float(np.sqrt(sensor.size / sensor.observation.weight) / noise)
    return float(np.sqrt(sum(sensor.size for sensor in stage.sensors) or 1))


def _bounds(estimates: Estimates) -> Array:
    bounds = np.outer([-1, 1], np.full(len(estimates.vector), np.inf))
    for index, name in enumerate(estimates.numbers):
        known = estimates.known[name]
        bounds[:, index] = -np.inf if known.min is None else known.min, np.inf if known.max is None else known.max
    return bounds
