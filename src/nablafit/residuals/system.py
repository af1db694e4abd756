"""Blocks of residuals over the parameters of some networks: what the optimizer sees."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import AnyArray, Array, Points, count
from nablafit.networks.estimates import Estimates
from nablafit.networks.kernels import Tangent
from nablafit.networks.network import Network, Networks, parameters_of, spans, tangents_of
from nablafit.networks.taylor import Channels
from nablafit.notation.formula import Inputs, locate
from nablafit.notation.symbols import Expr, Field, FieldValue
from nablafit.optimize.linear import AbstractSolver, DampedSolver
from nablafit.problem.terms import Term
from nablafit.residuals.linearization import Linearization, linearization
from nablafit.residuals.solvers import is_held, outputs, streamed_solver
from nablafit.residuals.strips import Part, Strip, assembled

Weigh = Callable[[Term, Points, Mapping[FieldValue, Array]], Array | float]
"""The factor on a term's residual at each point, given the term's slopes there."""


@dataclass(frozen=True)
class Block:
    """Terms that are evaluated at the same points. The points may carry further columns that the terms name."""

    terms: tuple[Term, ...]
    points: Points

    @property
    def form(self) -> Linearization:
        return linearization(*(term.residual for term in self.terms))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.terms), count(self.points)


class Feed:
    """One network's inputs for a list of blocks, and where each field value is found among its outputs.

    A site is a list of arguments: `u(0, t) = u(1, t)` has two, and most terms have one.
    """

    def __init__(self, network: Network, channels: Channels, blocks: Sequence[Block]) -> None:
        self.network, self.channels = network, channels
        self.sites: list[dict[tuple[Expr, ...], slice]] = []
        self.addresses: list[dict[FieldValue, tuple[int, int, slice]]] = []
        located: list[Points] = [{axis: np.empty(0) for axis in network.axes}]
        end = 0
        for block in blocks:
            sites: dict[tuple[Expr, ...], slice] = {}
            addresses = {}
            for value in block.form.values:
                if value.field in network.fields:
                    if value.args not in sites:
                        located.append(locate(value, block.points))
                        sites[value.args] = slice(end, end := end + block.shape[1])
                    addresses[value] = (
                        network.fields.index(value.field),
                        channels.index(value.orders),
                        sites[value.args],
                    )
            self.sites.append(sites)
            self.addresses.append(addresses)
        points = {axis: np.concatenate([part[axis] for part in located]) for axis in network.axes}
        self.inputs = network.inputs(channels, points)

    def jets(self, outputs: AnyArray) -> AnyArray:
        """The perceptron's outputs in the user's units."""
        offsets = self.network.offsets[:, None, None] * np.eye(len(self.channels), 1)
        return outputs * self.network.scales[:, None, None] + offsets


class System:
    """Residuals in the order block, term, point. The sum of a term's squares is its weighted mean square.

    The weights are set once, at the networks' own parameters. Without `weigh` the residuals are left as they are.
    `estimates` stand for the unknowns in the terms, and may be replaced at any time.
    """

    def __init__(
        self,
        networks: Networks,
        channels: Sequence[Channels],
        blocks: Sequence[Block],
        weigh: Weigh | None = None,
        estimates: Estimates | None = None,
    ) -> None:
        self.networks, self.blocks, self.estimates = networks, blocks, estimates or Estimates()
        self.feeds = [Feed(network, own, blocks) for network, own in zip(networks, channels, strict=True)]
        self._forms = [block.form for block in blocks]
        self._spans = spans(networks)
        self._starts = np.cumsum([0, *(np.prod(block.shape) for block in blocks)]).tolist()
        self._row_inputs: dict[tuple[int, int], tuple[Array, Array]] = {}
        self._last: tuple[Array, Sequence[Tangent], list[Array]] | None = None
        self._tangents = tangents_of(networks)
        self.parameters = parameters_of(networks)
        self.weights = np.ones(self._starts[-1])
        if weigh:
            self._set_weights(weigh)

    def _set_weights(self, weigh: Weigh) -> None:
        parts = zip(self.blocks, self.by_block(self.weights), self.slopes(self.parameters), strict=True)
        for block, weights, slopes in parts:
            for term, row, own in zip(block.terms, weights, slopes, strict=True):
                row[:] = weigh(term, block.points, own) / np.sqrt(len(row))

    def by_block(self, rows: Array) -> list[Array]:
        """Views of a vector over the rows, each as (term, point)."""
        ends = zip(self.blocks, self._starts, self._starts[1:], strict=False)
        return [rows[start:stop].reshape(block.shape) for block, start, stop in ends]

    def losses(self, residuals: Array) -> dict[str, float]:
        """The sum of squares under each name."""
        losses: dict[str, float] = {}
        for block, rows in zip(self.blocks, self.by_block(residuals), strict=True):
            for term, row in zip(block.terms, rows, strict=True):
                losses[term.name] = losses.get(term.name, 0.0) + float(row @ row)
        return losses

    def _jets(self, parameters: Array, tangents: Sequence[Tangent] | None) -> list[Array]:
        tangents = self._tangents if tangents is None else tangents
        # The last answer is kept, since an accepted step is asked about again.
        if self._last is None or self._last[0] is not parameters or self._last[1] is not tangents:
            pairs = zip(self.feeds, self._outputs(parameters, tangents), strict=True)
            self._last = parameters, tangents, [feed.jets(own) for feed, own in pairs]
        return self._last[2]

    def _outputs(self, parameters: Array | None, tangents: Sequence[Tangent]) -> Iterator[Array]:
        for feed, span in zip(self.feeds, self._spans, strict=True):
            terms = [Tangent(base[span], direction[span]) for base, direction in tangents]
            own = None if parameters is None else parameters[span]
            yield outputs(feed.network.perceptron, feed.channels, own, terms, feed.inputs)

    def pick(self, jets: Sequence[AnyArray]) -> list[dict[FieldValue, AnyArray]]:
        """Each block's field values, from each network's jets."""
        pairs = list(zip(self.feeds, jets, strict=True))
        return [
            {value: own[address] for feed, own in pairs for value, address in feed.addresses[index].items()}
            for index in range(len(self.blocks))
        ]

    def values(self, parameters: Array, tangents: Sequence[Tangent] | None = None) -> list[dict[FieldValue, Array]]:
        """Each block's field values, by default with the networks' own tangent terms."""
        return self.pick(self._jets(parameters, tangents))

    def field_samples(self) -> dict[Field, Array]:
        """Each field's value at all the points."""
        pairs = zip(self.networks, self._jets(self.parameters, None), strict=True)
        return {field: jets[index, 0] for network, jets in pairs for index, field in enumerate(network.fields)}

    def residuals(self, parameters: Array, tangents: Sequence[Tangent] | None = None) -> Array:
        rows = [
            form.residuals(points, values).ravel() for form, points, values in self._inputs_of(parameters, tangents)
        ]
        return self.weights * np.concatenate([np.empty(0), *rows])

    def response(self, tangents: Sequence[Tangent]) -> Array:
        """The rate at which the residuals change as these terms are added to the networks."""
        pairs = zip(self.networks, self._outputs(None, tangents), strict=True)
        changes = self.pick([own * network.scales[:, None, None] for network, own in pairs])
        rows = [
            sum((slope * moved[value] for value, slope in own.items()), np.zeros(block.shape[1]))
            for block, moved, terms in zip(self.blocks, changes, self.slopes(self.parameters), strict=True)
            for own in terms
        ]
        return self.weights * np.concatenate(rows)

    def linearize(self, parameters: Array) -> tuple[Array, AbstractSolver]:
        return self.residuals(parameters), self.solver(parameters, [parameters])

    def solver(
        self, parameters: Array, bases: Sequence[Array], tangents: Sequence[Tangent] | None = None
    ) -> AbstractSolver:
        """For the matrix that `jacobian` gives."""
        if is_held(len(bases) * len(parameters), len(self.weights)):
            return DampedSolver(self.jacobian(parameters, bases, tangents), self._sparsity(len(bases)))
        terms = [row for block in self.by_block(np.arange(len(self.weights))) for row in block]
        return streamed_solver(list(self._strips(parameters, tangents)), bases, terms)

    def jacobian(self, parameters: Array, bases: Sequence[Array], tangents: Sequence[Tangent] | None = None) -> Array:
        """The terms, linearized at `parameters`, applied to the networks' tangent functions at each of `bases`.

        The result is (function, row). With the parameters themselves as the only base, it is the Jacobian.
        """
        return assembled(self._strips(parameters, tangents), bases, len(self.weights))

    def _strips(self, parameters: Array, tangents: Sequence[Tangent] | None) -> Iterator[Strip]:
        slopes = self.slopes(parameters, tangents)
        for index, (feed, span) in enumerate(zip(self.feeds, self._spans, strict=True)):
            for turn in range(max(map(len, feed.sites), default=0)):
                rows, inputs = self._inputs_by_row(index, turn)
                cotangents = self._cotangents(feed, turn, slopes).take(rows, axis=-1)
                yield Strip(Part(feed.network.perceptron, feed.channels, span.start), rows, inputs, cotangents)

    def _sparsity(self, terms: int) -> list[tuple[Array, Array]]:
        """Each network's functions in a Jacobian over so many bases, and the rows they touch. Empty if that is all."""
        rows = [self._inputs_by_row(index, 0)[0] for index in range(len(self.feeds))]
        functions = np.arange(terms * len(self.parameters)).reshape(terms, -1)
        is_dense = all(len(own) == len(self.weights) for own in rows)
        return (
            [] if is_dense else [(functions[:, span].ravel(), own) for span, own in zip(self._spans, rows, strict=True)]
        )

    def slopes(
        self, parameters: Array, tangents: Sequence[Tangent] | None = None
    ) -> list[list[dict[FieldValue, Array]]]:
        return [form.slopes(points, values) for form, points, values in self._inputs_of(parameters, tangents)]

    def unknown_jacobian(self, parameters: Array, tangents: Sequence[Tangent] | None = None) -> Array:
        """With respect to the estimates' vector, as (entry, row)."""
        matrix, end = np.zeros((len(self.estimates.vector), len(self.weights))), 0
        for form, points, values in self._inputs_of(parameters, tangents):
            for slopes in form.unknown_slopes(points, values):
                self.estimates.gradient(slopes, points, values, matrix[:, end : (end := end + count(points))])
        matrix *= self.weights
        return matrix

    def _inputs_of(
        self, parameters: Array, tangents: Sequence[Tangent] | None
    ) -> Iterator[tuple[Linearization, Points, Inputs]]:
        given = self.estimates.given
        for form, block, values in zip(self._forms, self.blocks, self.values(parameters, tangents), strict=True):
            yield form, block.points, {**values, **given}

    def _inputs_by_row(self, index: int, turn: int) -> tuple[Array, Array]:
        """The rows that have a site number `turn` in a network, and its inputs there."""
        if (index, turn) not in self._row_inputs:
            feed, rows, columns = self.feeds[index], [np.zeros(0, int)], [np.zeros(0, int)]
            for block, start, sites in zip(self.blocks, self._starts, feed.sites, strict=False):
                for site in list(sites.values())[turn : turn + 1]:
                    columns.append(np.tile(np.arange(site.start, site.stop), len(block.terms)))
                    rows.append(start + np.arange(len(columns[-1])))
            self._row_inputs[index, turn] = np.concatenate(rows), feed.inputs.take(np.concatenate(columns), axis=-1)
        return self._row_inputs[index, turn]

    def _cotangents(self, feed: Feed, turn: int, slopes: list[list[dict[FieldValue, Array]]]) -> Array:
        cotangents = np.zeros((len(feed.network.fields), len(feed.channels), len(self.weights)))
        for block, start, sites, addresses, own in zip(
            self.blocks, self._starts, feed.sites, feed.addresses, slopes, strict=False
        ):
            size, site = block.shape[1], list(sites)[turn : turn + 1]
            for number, term_slopes in enumerate(own):
                rows = slice(start + number * size, start + (number + 1) * size)
                for value, slope in term_slopes.items():
                    if value in addresses and value.args in site:
                        output, channel, _ = addresses[value]
                        cotangents[output, channel, rows] = slope * feed.network.scales[output]
        return cotangents * self.weights
