"""A span of time with the terms that hold in it: the unit that one set of networks is trained on."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nablafit.arrays import Array, Points, count, take
from nablafit.geometry.box import Box
from nablafit.geometry.places import Pattern, Place
from nablafit.networks.network import Networks
from nablafit.notation.formula import locate
from nablafit.notation.symbols import Field, FieldValue, symbol
from nablafit.problem.terms import Term
from nablafit.residuals.scaling import Scaling
from nablafit.residuals.system import Block, System
from nablafit.solving.corners import grade
from nablafit.solving.formulation import Formulation
from nablafit.verdict.witness import HANDOVER

_HANDOVER_POINTS = 4096
_CROWDING = 0.7


@dataclass(frozen=True)
class Source:
    """Terms that share a place."""

    terms: tuple[Term, ...]
    stock: Points | None = None
    """For a handover: the points to draw from, with the previous window's values at them."""

    @property
    def place(self) -> Place:
        return self.terms[0].place


@dataclass(frozen=True)
class Start:
    """Where the previous window ends: conditions that continue from there, and each field's mean."""

    sources: Sequence[Source]
    levels: Mapping[Field, float]


def cross_section(
    formulation: Formulation, field: Field, instant: float, size: int, rng: np.random.Generator
) -> tuple[Place, Points]:
    """Where two windows meet, and points there."""
    axis = str(formulation.axis)
    face = formulation.domain.of(field).only(set(field.axes) - {axis})
    size = size if face.axes else 1
    return Place(face.axes, ((axis, instant),)), face.spread(size, rng, _CROWDING) | {axis: np.full(size, instant)}


def handover(formulation: Formulation, networks: Networks, instant: float, rng: np.random.Generator) -> Start:
    sources, levels = [], {}
    for network in networks:
        place, stock = cross_section(
            formulation, network.fields[0], instant, _HANDOVER_POINTS * (len(network.axes) - 1), rng
        )
        terms: list[Term] = []
        for field in network.fields:
            levels[field] = float(np.mean(network.derivative(field, field.value().orders, take(stock, slice(64)))))
        for value in (value for value in formulation.state if value.field in network.fields):
            name = f"handed[{len(terms)}]"
            stock[name] = network.derivative(value.field, value.orders, stock)
            terms.append(Term(HANDOVER, value - symbol(name), place))
        sources += [Source(tuple(terms), stock)] if terms else []
    return Start(sources, levels)


class Window:
    """With `start`, the window goes on from the one before."""

    def __init__(self, formulation: Formulation, box: Box, start: Start | None = None) -> None:
        self.formulation, self.box, self.start = formulation, box, start
        groups: dict[Place, list[Term]] = {}
        for term in formulation.terms:
            if self._holds(term):
                groups.setdefault(term.place, []).append(term)
        self._passing = {place: place.share(box) for place in groups}
        self.sources = [*(Source(tuple(terms)) for place, terms in groups.items() if self._passing[place])]
        self.sources += start.sources if start else []
        self.levels = start.levels if start else dict.fromkeys(formulation.fields, 0.0)

    def _holds(self, term: Term) -> bool:
        """A term at one instant belongs to the window that this lies in."""
        axis = self.formulation.axis
        if axis is None or axis in term.place.free:
            return True
        instant = float(term.values[0].place[axis]) if term.values else -np.inf
        low, high = self.ends(axis)
        return low <= instant < high

    def ends(self, axis: str) -> tuple[float, float]:
        """The range of the instants that belong here, which is open toward the outside of the domain."""
        (low, high), (first, last) = self.box.ranges[axis], self.formulation.domain.ranges[axis]
        return low if low > first else -np.inf, high if high < last else np.inf

    def under(self, formulation: Formulation) -> "Window":
        """The same window, for a formulation with the same terms."""
        window = copy.copy(self)
        window.formulation = formulation
        return window

    def shortened(self, factor: float) -> "Window":
        time = str(self.formulation.time)
        low = self.box.ranges[time][0]
        return Window(self.formulation, self.box.cut(time, low, low + self.box.length(time) / factor), self.start)

    def counts(self, rows: float) -> list[int]:
        """Points for each source, so that the equations have about this many rows, and the faces match."""
        dimension = self.formulation.dimension
        inner = rows / self.formulation.equations
        faces = sum(source.place.dimension == dimension - 1 for source in self.sources)
        counts = []
        for source in self.sources:
            free = source.place.dimension
            is_start = self.formulation.time is not None and self.formulation.time not in source.place.free
            share = min((9 if source.place.surface else 3) * inner ** (free / dimension), inner / max(faces, 2)) * (
                1 + is_start
            )
            counts.append(round(inner) if free == dimension else max(4, round(share)) if source.place.free else 1)
        return counts

    def draw(self, counts: Sequence[int], rng: np.random.Generator, pattern: Pattern | None = None) -> list[Block]:
        """Fresh points. By default they are spread evenly but for the edges, where a fit is least held down."""
        pattern = pattern or partial(self._graded, rng=rng)
        blocks = []
        for source, size in zip(self.sources, counts, strict=True):
            place = source.place
            if source.stock is not None:
                first = rng.integers(max(1, count(source.stock) - size))
                points = take(source.stock, slice(first, first + size))
            else:
                points = place.lay(self.box, round(size / self._passing[place]), rng, pattern)
                points = points if count(points) else place.probe(self.box, size)
            blocks.append(Block(source.terms, points))
        return blocks

    def _graded(self, box: Box, size: int, rng: np.random.Generator) -> Points:
        """Spread points, a share of which is drawn into each known layer."""
        points = box.spread(size, rng, _CROWDING * (box.shape is None))
        if box.shape:
            near = box.near_surfaces(size // 2, rng)
            for axis, column in points.items():
                column[::2][: count(near)] = near[axis][: len(column[::2])]
        grade(points, box, self.formulation.corners, rng)
        layers = [layer for layer in self.formulation.layers if layer.axis in points]
        for index, layer in enumerate(layers):
            low, _ = box.ranges[layer.axis]
            chosen = points[layer.axis][index :: 2 * len(layers) + 1]
            chosen[:] = layer.graded((chosen - low) / box.length(layer.axis))
        return points

    def system(self, networks: Networks, blocks: Sequence[Block], scaling: Scaling) -> System:
        def weigh(term: Term, points: Points, slopes: Mapping[FieldValue, Array]) -> Array | float:
            weights = scaling.weigh(term, slopes)
            for seam in self.formulation.seams if term.is_equation and term.weight is None else ():
                if seam.region is None or seam.region in term.place.regions:
                    weights = weights * seam.allowance(points, self.formulation.domain)
            for layer in self.formulation.layers if term.weight is None else ():
                if order := max((value.order_along(layer.axis) for value in term.values), default=0):
                    at = next(locate(own, points)[layer.axis] for own in term.values if own.order_along(layer.axis))
                    weights = weights * layer.allowance(at, order)
            for corner in self.formulation.corners if term.weight is None and term.place.free else ():
                if set(corner.axes) <= points.keys():
                    order = max((sum(value.orders) for value in term.values), default=0)
                    weights = weights * np.minimum(corner.nearness(points), 1) ** (1.5 * order)
            return weights

        return System(networks, self.formulation.channels, blocks, weigh, self.formulation.estimates)
