"""A model as a JSON description and one flat array of numbers."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from nablafit.arrays import Array
from nablafit.geometry.box import Box
from nablafit.networks.features import Feature
from nablafit.networks.model import Model
from nablafit.networks.network import Network, Tangent
from nablafit.networks.perceptron import Perceptron
from nablafit.problem.problem import Problem


def encode(model: Model) -> tuple[dict[str, Any], Array]:
    """The numbers are each network's parameters and then each tangent term's base and direction, window by window."""
    description = {
        "ranges": dict(model.domain.ranges),
        "axis": model.axis,
        "joints": model.joints,
        "windows": [[_describe(network) for network in window] for window in model.windows],
    }
    networks = (network for window in model.windows for network in window)
    return description, np.concatenate([np.append(network.parameters, network.tangents) for network in networks])


def _describe(network: Network) -> dict[str, Any]:
    return {
        "fields": [field.name for field in network.fields],
        "features": [asdict(feature) for feature in network.features],
        "perceptron": asdict(network.perceptron),
        "offsets": network.offsets.tolist(),
        "scales": network.scales.tolist(),
        "tangents": len(network.tangents),
    }


def decode(description: Mapping[str, Any], numbers: Array, problem: Problem) -> Model:
    used = 0

    def network(entry: Mapping[str, Any]) -> Network:
        nonlocal used
        perceptron = Perceptron(**_with_tuples(entry["perceptron"]))
        size = (1 + 2 * entry["tangents"]) * perceptron.size
        parameters, *rest = numbers[used : used + size].reshape(1 + 2 * entry["tangents"], perceptron.size)
        used += size
        return Network(
            fields=tuple(problem.names.fields[name] for name in entry["fields"]),
            features=tuple(Feature(**_with_tuples(feature)) for feature in entry["features"]),
            perceptron=perceptron,
            parameters=parameters,
            offsets=np.array(entry["offsets"], dtype=float),
            scales=np.array(entry["scales"], dtype=float),
            tangents=tuple(map(Tangent, rest[::2], rest[1::2])),
        )

    windows = tuple(tuple(map(network, window)) for window in description["windows"])
    domain = Box(_with_tuples(description["ranges"]), problem.domain.periodic)
    return Model(domain, windows, description["axis"], tuple(description["joints"]))


def _with_tuples(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}
