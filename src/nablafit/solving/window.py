"""A span of time with the terms that hold in it: the unit that one set of networks is trained on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nablafit.arrays import Array, Points, count, take
from nablafit.geometry.box import Box
from nablafit.networks.network import Networks, owner
from nablafit.notation.symbols import FieldValue, symbol
from nablafit.problem.terms import Place, Term
from nablafit.residuals.scaling import Scaling
from nablafit.residuals.system import Block, System
from nablafit.solving.formulation import Formulation
from nablafit.verdict.witness import HANDOVER
from nablafit.X import X

Pattern = Callable[[Box, int], Points]
"""Lays out a number of points in a box."""

_HANDOVER_POINTS = 4096


@dataclass(frozen=True)
class Source:
    """Terms that share a place."""

    terms: tuple[Term, ...]
    stock: Points | None = None
    """For a handover: the points to draw from, with the previous window's values at them."""

    @property
    def place(self) -> Place:
        return self.terms[0].place


def handover(formulation: Formulation, networks: Networks, instant: float, rng: np.random.Generator) -> list[Source]:
    """Conditions which make the next window start where `networks` stand at `instant`."""
    time, sources = str(formulation.time), []
    for family in formulation.families:
        face = formulation.domain.only(set(family[0].axes) - {time})
        size = _HANDOVER_POINTS * min(3, len(face.axes)) or 1
        stock = face.spread(size, rng, X("crowd", 0.7)) | {time: np.full(size, instant)}
        terms = []
        for value in (value for value in formulation.state if value.field in family):
            name = f"handed[{len(terms)}]"
            stock[name] = owner(networks, value.field).derivative(value.field, value.orders, stock)
            terms.append(Term(HANDOVER, value - symbol(name), Place(face.axes, ((time, instant),))))
        sources += [Source(tuple(terms), stock)] if terms else []
    return sources


class Window:
    """Without `start`, the window begins at the problem's own initial conditions."""

    def __init__(self, formulation: Formulation, box: Box, start: Sequence[Source] = ()) -> None:
        self.formulation, self.box, self.start = formulation, box, start
        groups: dict[Place, list[Term]] = {}
        for term in formulation.terms:
            if not start or formulation.time in term.place.free:
                groups.setdefault(term.place, []).append(term)
        self._passing = {place: _share_passing(place, box) for place in groups}
        self.sources = [*(Source(tuple(terms)) for place, terms in groups.items() if self._passing[place]), *start]

    def counts(self, rows: float) -> list[int]:
        """Points for each source, so that the equations have about this many rows and the faces are as finely covered."""
        dimension = self.formulation.dimension
        inner = rows / sum(term.is_equation for term in self.formulation.terms)
        faces = sum(len(source.place.free) == dimension - 1 for source in self.sources)
        counts = []
        for source in self.sources:
            free = len(source.place.free)
            is_start = self.formulation.time is not None and self.formulation.time not in source.place.free
            share = min(X("face", 3) * inner ** (free / dimension), inner / max(faces, 2)) * (1 + is_start)
            counts.append(round(inner) if free == dimension else max(4, round(share)) if free else 1)
        return counts

    def draw(self, counts: Sequence[int], rng: np.random.Generator, pattern: Pattern | None = None) -> list[Block]:
        """Fresh points. By default they are spread evenly but for the edges, where a fit is least held down."""
        pattern = pattern or partial(Box.spread, rng=rng, crowding=X("crowd", 0.7))
        blocks = []
        for source, size in zip(self.sources, counts, strict=True):
            place = source.place
            if source.stock is not None:
                first = rng.integers(max(1, count(source.stock) - size))
                points = take(source.stock, slice(first, first + size))
            else:
                box = self.box.only(place.free)
                points = place.passing(pattern(box, round(size / self._passing[place])))
                points = points if count(points) else take(place.probe(self.box), slice(size))
                points |= {axis: np.full(count(points), at) for axis, at in place.pinned}
            blocks.append(Block(source.terms, points))
        return blocks

    def system(self, networks: Networks, blocks: Sequence[Block], scaling: Scaling) -> System:
        def weigh(term: Term, points: Points, slopes: Mapping[FieldValue, Array]) -> Array | float:
            weights = scaling.weigh(term, slopes)
            for seam in self.formulation.seams if term.is_equation and term.weight is None else ():
                weights = weights * seam.allowance(points, self.formulation.domain)
            return weights

        return System(networks, self.formulation.channels, blocks, weigh)


def _share_passing(place: Place, box: Box) -> float:
    return 1.0 if place.test is None else count(place.probe(box)) / count(Place(place.free).probe(box))
