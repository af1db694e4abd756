"""Where a diffusing field starts with a jump or a kink, as in a quench or under a flux that is switched on.

No smooth network fits the layer that grows from such a place, so its known shape becomes one of the inputs.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array, Points
from nablafit.geometry.box import Box
from nablafit.networks.features import Feature
from nablafit.notation.algebra import slope, solved, substituted
from nablafit.notation.breaks import breakpoints
from nablafit.notation.formula import evaluate
from nablafit.notation.symbols import Expr, Field, field_values, symbol
from nablafit.problem.terms import Term, without_fluxes

_MISMATCH = 1e-7
Starts = Mapping[Field, Expr]


@dataclass(frozen=True)
class Seam:
    axis: str
    position: float
    time: str
    diffusivity: float
    """Negative if the field is given at the end, and smooths out backward in time."""
    roughness: int
    """2 for a jump in the value, 1 for one in the slope, 0 for one in the curvature."""
    region: str | None = None

    def _start(self, domain: Box) -> float:
        return domain.ranges[self.time][self.diffusivity < 0]

    def features(self, domain: Box) -> tuple[Feature, ...]:
        (low, high), start = domain.part(self.region).ranges[self.axis], self._start(domain)
        if self.axis in domain.periodic:
            kinds, unit = ["ring-step", "ring-kink"] if self.roughness == 2 else ["ring-kink"], (high - low) / np.pi
        elif low < self.position < high:
            kinds, unit = ["step", "kink"], high - low
        else:
            kinds = ["tail0", "tail1"] if self.roughness == 2 else ["tail1", "tail2"]
            depth = min(high - low, np.sqrt(4 * abs(self.diffusivity) * domain.length(self.time)))
            unit = depth if self.position == low else -depth
        units = unit, unit**2 / (4 * self.diffusivity)
        return tuple(Feature(kind, (self.axis, self.time), (self.position, start), units) for kind in kinds)

    def allowance(self, points: Points, domain: Box) -> Array | float:
        """A factor that keeps residuals bounded toward the seam, where the terms themselves grow without bound."""
        if not {self.axis, self.time} <= points.keys():
            return 1.0
        length, distance = domain.part(self.region).length(self.axis), np.abs(points[self.axis] - self.position)
        if self.axis in domain.periodic:
            distance = np.minimum(distance, length - distance)
        age = np.abs(points[self.time] - self._start(domain) + distance**2 / (4 * self.diffusivity))
        mature = min(domain.length(self.time), length**2 / (4 * abs(self.diffusivity))) / 10
        return np.minimum(1, age / mature) ** (self.roughness / 2)


def find_seams(
    terms: Sequence[Term], domain: Box, time: str, is_backward: bool, tapered: Container[str]
) -> tuple[Seam, ...]:
    reduced, starts = without_fluxes(terms), dict(_starts(terms, time))
    # A flux that is a field of its own is one derivative rougher than the field that it comes from.
    terms, extra = reduced, len(reduced) < len(terms)
    seams: dict[tuple[str, float, str | None], Seam] = {}
    for field, start in starts.items():
        for axis in (axis for axis in field.axes if axis != time):
            rate = _rate(terms, field, time)
            curvature = field.value(field.orders_along(axis, 2))
            if rate is None or max(value.order_along(axis) for value in field_values(rate, field.value())) != 2:
                continue
            corner = _Corner(
                domain.part(field.region), time, domain.ranges[time][is_backward], axis, starts, {field: rate}
            )
            for position, roughness in (*corner.breaks(start), *corner.clashes(terms, field, axis in tapered)):
                diffusivity = float(np.median(corner.along(slope(rate, curvature), position)))
                known = seams.get((axis, position, field.region))
                if 0 < (-diffusivity if is_backward else diffusivity) < np.inf and (
                    known is None or known.roughness < roughness + extra
                ):
                    seam = Seam(axis, position, time, diffusivity, min(2, roughness + extra), field.region)
                    seams[axis, position, field.region] = seam
    return tuple(seams.values())


def _starts(terms: Sequence[Term], time: str) -> Iterator[tuple[Field, Expr]]:
    """The fields whose starting values a condition spells out."""
    for term in terms:
        is_start = [axis for axis, _ in term.place.pinned] == [time] and term.place.test is None
        if is_start and (given := term.given()) and not any(given[0].orders):
            yield given[0].field, given[1]


def _rate(terms: Sequence[Term], field: Field, time: str) -> Expr | None:
    """The field's time derivative, from an equation in which it is the only one."""
    rate = field.value(field.orders_along(time, 1))
    for term in terms:
        if term.is_equation and [value for value in term.values if value.order_along(time)] == [rate]:
            return solved(term.residual, rate)
    return None


@dataclass(frozen=True)
class _Corner:
    """Expressions at the first instant, with the starting values put in for the fields."""

    domain: Box
    time: str
    instant: float
    axis: str
    starts: Starts
    rates: Starts

    def _at_start(self, expression: Expr) -> Expr:
        """Each start is continued along its rate, so that first time derivatives come out right too."""
        age = symbol(self.time) - self.instant
        rates = {field: substituted(rate, self.starts) for field, rate in self.rates.items()}
        return substituted(
            expression, {field: start + age * rates.get(field, 0) for field, start in self.starts.items()}
        )

    def along(self, expression: Expr, position: float | None = None) -> Array:
        """The values over the face at `position`, or over the whole domain. NaN where a field has no known start."""
        points = self.domain.spread(64, np.random.default_rng(0))
        points[self.time][:] = self.instant
        if position is not None:
            points[self.axis][:] = position
        known = self._at_start(expression)
        return np.full(64, np.nan) if field_values(known) else evaluate(known, points)

    def breaks(self, start: Expr) -> Iterator[tuple[float, int]]:
        """Jumps and kinks of the starting value itself, inside the range and across a periodic end."""
        low, high = self.domain.ranges[self.axis]
        length, variable = high - low, symbol(self.axis)
        sides = [(low, high, low)] * (self.axis in self.domain.periodic)
        hair = 1e-11 * length
        sides += [(at, at - hair, at + hair) for at in breakpoints(start, self.axis) if low < at < high]
        for position, left, right in sides:
            for roughness, part in ((2, start), (1, start.diff(variable) * length)):
                gap = self.along(part, left) - self.along(part, right)
                if np.max(np.abs(gap)) > _MISMATCH * np.ptp(self.along(start)) > 0:
                    yield position, roughness
                    break

    def clashes(self, terms: Sequence[Term], field: Field, is_tapered: bool) -> Iterator[tuple[float, int]]:
        """Faces whose condition the starting value does not meet, or would leave at once.

        A flux that only drifts away is too mild to need inputs, unless it enters through a narrow face, as of a well.
        """
        for term in terms:
            pins = dict(term.place.pinned)
            own = [value for value in term.values if value.field == field]
            if list(pins) == [self.axis] and pins[self.axis] in self.domain.ranges[self.axis] and own:
                order = max(value.order_along(self.axis) for value in own)
                drift = term.residual.diff(symbol(self.time)) * self.domain.length(self.time)
                gaps = [np.max(np.abs(self.along(part))) for part in (term.residual, drift)]
                start = self.along(field.value())
                size = sum(
                    np.max(np.abs(self.along(slope(term.residual, value))))
                    * (np.ptp(start) + 1e-6 * np.max(np.abs(start)))
                    / self.domain.length(self.axis) ** sum(value.orders)
                    for value in own
                )
                if gaps[0] > _MISMATCH * size:
                    yield pins[self.axis], max(0, 2 - order)
                elif gaps[1] > _MISMATCH * size and order <= is_tapered:
                    yield pins[self.axis], 0
