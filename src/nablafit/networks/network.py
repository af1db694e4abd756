"""A network of the coordinates, in the user's units."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nablafit.arrays import Array, Points, count, take
from nablafit.networks import kernels
from nablafit.networks.features import Feature
from nablafit.networks.kernels import Tangent
from nablafit.networks.perceptron import Perceptron
from nablafit.networks.taylor import Channels, channels_for
from nablafit.notation.symbols import Field, Orders

_SLAB = 32_768
"""How many points have their inputs in memory at once."""


@dataclass(frozen=True, eq=False)
class Network:
    """Fields that share their axes, each as `offset + scale * (perceptron(features) + tangent terms)`."""

    fields: tuple[Field, ...]
    features: tuple[Feature, ...]
    perceptron: Perceptron
    parameters: Array
    offsets: Array
    scales: Array
    tangents: tuple[Tangent, ...] = ()

    @property
    def axes(self) -> tuple[str, ...]:
        return self.fields[0].axes

    def inputs(self, channels: Channels, points: Points) -> Array:
        return np.stack([feature.jet(self.axes, channels, points) for feature in self.features])

    def derivative(self, field: Field, orders: Orders, points: Points) -> Array:
        """One derivative of one field."""
        channels, output = channels_for([orders]), self.fields.index(field)
        values = np.empty(count(points))
        for part in (slice(start, start + _SLAB) for start in range(0, len(values), _SLAB)):
            inputs = self.inputs(channels, take(points, part))
            values[part] = kernels.outputs(self.perceptron, channels, self.parameters, self.tangents, inputs)[
                output, -1
            ]
        return self.scales[output] * values + (0 if any(orders) else self.offsets[output])

    def deviations(self, field: Field, orders: Orders, points: Points, moves: Array) -> Array:
        """What that derivative gains, as (move, point), from moves of the tangent terms: (move, term, weight)."""
        channels, output = channels_for([orders]), self.fields.index(field)
        inputs, found = self.inputs(channels, points), np.zeros((len(moves), count(points)))
        cotangents = np.zeros((len(self.fields), *inputs.shape[1:]))
        cotangents[output, -1] = self.scales[output]
        functions = np.empty((self.perceptron.size, count(points)))
        for (base, _), move in zip(self.tangents, moves.swapaxes(0, 1), strict=True):
            found += move @ kernels.gradients(self.perceptron, channels, base, inputs, cotangents, functions)
        return found

    def rescaled(self, offsets: Mapping[Field, float], scales: Mapping[Field, float]) -> "Network":
        """The same functions, less any tangent terms, under other offsets and scales."""
        new_offsets, new_scales = (np.array([table[field] for field in self.fields]) for table in (offsets, scales))
        parameters = self.parameters.copy()
        weights, biases = self.perceptron.layers(parameters)[-1]
        weights *= (self.scales / new_scales)[:, None]
        biases[:] = (biases * self.scales + (self.offsets - new_offsets)) / new_scales
        return replace(self, parameters=parameters, offsets=new_offsets, scales=new_scales, tangents=())


Networks = tuple[Network, ...]


def owner(networks: Sequence[Network], field: Field) -> Network:
    return next(network for network in networks if field in network.fields)


def parameters_of(networks: Networks) -> Array:
    return np.concatenate([network.parameters for network in networks])


def spans(networks: Networks) -> list[slice]:
    """Where each network's parameters lie in the joint vector."""
    ends = np.cumsum([0, *(network.perceptron.size for network in networks)]).tolist()
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]


def with_parameters(networks: Networks, parameters: Array, tangents: Sequence[Tangent] = ()) -> Networks:
    """The networks with new joint parameters and tangent terms."""
    return tuple(
        replace(
            network,
            parameters=parameters[span],
            tangents=tuple(Tangent(base[span], direction[span]) for base, direction in tangents),
        )
        for network, span in zip(networks, spans(networks), strict=True)
    )


def tangents_of(networks: Networks) -> list[Tangent]:
    """The tangent terms over the joint parameters."""
    terms = zip(*(network.tangents for network in networks), strict=True)
    return [Tangent(*map(np.concatenate, zip(*parts, strict=True))) for parts in terms]
