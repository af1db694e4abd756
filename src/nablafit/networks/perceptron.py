"""A multilayer perceptron on a flat vector of parameters, acting on jets.

Arrays of jets have the shape (unit, channel, point): with the points last, every loop over them vectorises.
"""

import itertools
from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.networks.activations import ACTIVATIONS
from nablafit.networks.taylor import Channels, Jet, chain_factors, compose, multiply, pull_back
from nablafit.notation.symbols import Orders

Layer = tuple[AnyArray, AnyArray]
"""Weights of shape (out, in), and biases."""


@dataclass(frozen=True)
class Perceptron:
    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activations: tuple[str, ...]
    """A key of `ACTIVATIONS` for each hidden layer."""

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(out, into) for into, out in itertools.pairwise((self.inputs, *self.hidden, self.outputs))]

    @property
    def size(self) -> int:
        return sum(out * (into + 1) for out, into in self.shapes)

    def layers(self, parameters: AnyArray) -> list[Layer]:
        """Views of the parameters."""
        layers, start = [], 0
        for out, into in self.shapes:
            middle = start + out * into
            layers.append((parameters[start:middle].reshape(out, into), parameters[middle : middle + out]))
            start = middle + out
        return layers

    def initial(self, rng: np.random.Generator, sharpness: Array | float, loudness: float) -> Array:
        """Random parameters. `sharpness` scales the first layer, and `loudness` the last."""
        parameters = np.zeros(self.size)
        for index, (weights, biases) in enumerate(self.layers(parameters)):
            weights[:] = rng.normal(size=weights.shape) / np.sqrt(weights.shape[1])
            if index == len(self.hidden):
                weights *= loudness
            elif index:
                biases[:] = rng.normal(size=biases.shape) * 0.2
            else:
                weights *= sharpness
                # Each unit changes sign at a random point inside the domain.
                biases[:] = np.sum(weights * rng.uniform(-1, 1, weights.shape), axis=1)
        return parameters

    def widened(
        self, parameters: Array, hidden: tuple[int, ...], inputs: int, rng: np.random.Generator, sharpness: float
    ) -> tuple["Perceptron", Array]:
        """A wider perceptron with the same output: nothing old listens to the new units and inputs yet."""
        wider = replace(self, hidden=hidden, inputs=inputs)
        grown = wider.initial(rng, sharpness, loudness=0)
        for (weights, biases), (old, old_biases) in zip(wider.layers(grown), self.layers(parameters), strict=True):
            weights[: len(old)] = 0
            weights[: len(old), : old.shape[1]] = old
            biases[: len(old)] = old_biases
        return wider, grown

    def forward(self, xp: ModuleType, channels: Channels, parameters: AnyArray, inputs: AnyArray) -> AnyArray:
        return _stack(xp, self._pass(xp, channels, parameters, inputs, slopes=False)[0][-1])

    def tangent(
        self, xp: ModuleType, channels: Channels, parameters: AnyArray, direction: AnyArray, inputs: AnyArray
    ) -> AnyArray:
        """The rate at which the outputs change as the parameters move along `direction`."""
        (first, *signals), slopes = self._pass(xp, channels, parameters, inputs, slopes=True)
        moves = self.layers(direction)
        change = _affine(moves[0], first)
        for (weights, _), move, signal, slope in zip(
            self.layers(parameters)[1:], moves[1:], signals, slopes, strict=False
        ):
            carried, change = multiply(slope, change), _affine(move, signal)
            for orders in channels:
                change[orders] += weights @ carried[orders]
        return _stack(xp, change)

    def gradients(
        self, xp: ModuleType, channels: Channels, parameters: AnyArray, inputs: AnyArray, cotangents: AnyArray
    ) -> list[AnyArray]:
        """The gradient of sum(cotangents * outputs) for each point alone, in consecutive (parameter, point) blocks."""
        signals, slopes = self._pass(xp, channels, parameters, inputs, slopes=True)
        behind: Jet = _unstack(channels, cotangents)
        blocks: list[AnyArray] = []
        for index, (weights, _) in reversed(list(enumerate(self.layers(parameters)))):
            outer = xp.einsum("okp,ikp->oip", _stack(xp, behind), _stack(xp, signals[index]))
            blocks = [outer.reshape(weights.size, -1), behind[channels[0]], *blocks]
            if index:
                behind = pull_back(slopes[index - 1], {orders: weights.T @ own for orders, own in behind.items()})
        return blocks

    def _pass(
        self, xp: ModuleType, channels: Channels, parameters: AnyArray, inputs: AnyArray, slopes: bool
    ) -> tuple[list[Jet], list[Jet]]:
        """The input of each layer followed by the output, and if asked the jet of each activation's slope."""
        signals, found = list[Jet]([_unstack(channels, inputs)]), list[Jet]()
        for layer, activation in zip(self.layers(parameters), (*self.activations, None), strict=True):
            jet: Jet = _affine(layer, signals[-1])
            if activation:
                outer = ACTIVATIONS[activation](xp, jet[channels[0]], max(map(sum, channels)) + 1 + slopes)
                factors = chain_factors(jet)
                jet = compose(outer, factors)
                found += [compose(outer[1:], factors)] if slopes else []
            signals.append(jet)
        return signals, found


def _affine(layer: Layer, jet: Jet) -> dict[Orders, AnyArray]:
    weights, biases = layer
    mixed = {orders: weights @ own for orders, own in jet.items()}
    mixed[next(iter(jet))] += biases[:, None]
    return mixed


def _unstack(channels: Channels, jets: AnyArray) -> Jet:
    return {orders: jets[:, index] for index, orders in enumerate(channels)}


def _stack(xp: ModuleType, jet: Jet) -> AnyArray:
    return xp.concatenate([own[:, None] for own in jet.values()], axis=1)
