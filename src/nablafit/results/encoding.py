"""A model as a JSON description and one flat array of numbers."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from nablafit.arrays import Array
from nablafit.errors import ProblemError
from nablafit.networks.estimates import Estimates
from nablafit.networks.features import Feature
from nablafit.networks.kernels import Tangent
from nablafit.networks.model import Deviations, Model
from nablafit.networks.network import Network
from nablafit.networks.perceptron import Perceptron
from nablafit.networks.series import Series
from nablafit.notation.reader import Reader
from nablafit.notation.signals import Signal
from nablafit.problem.observations import Observation
from nablafit.problem.problem import Problem

Entry = Mapping[str, Any]


class Packer:
    """Puts arrays one behind the other. In a description, an array is its start and then its shape."""

    def __init__(self) -> None:
        self._parts, self._end = [np.empty(0)], 0

    def __call__(self, array: Any) -> list[int]:
        self._parts.append(np.ravel(array))
        self._end += np.size(array)
        return [self._end - np.size(array), *np.shape(array)]

    def numbers(self) -> Array:
        return np.concatenate(self._parts)


def _array(numbers: Array, address: Sequence[int]) -> Array:
    start, *shape = address
    return numbers[start : start + math.prod(shape)].reshape(shape)


def encode_model(model: Model, pack: Packer) -> dict[str, Any]:
    def network(own: Network) -> dict[str, Any]:
        return {
            "fields": [str(field) for field in own.fields],
            "features": [asdict(feature) for feature in own.features],
            "perceptron": _describe(own.perceptron),
            "parameters": pack(own.parameters),
            "offsets": pack(own.offsets),
            "scales": pack(own.scales),
            "tangents": pack(own.tangents),
        }

    moves = model.deviations
    return {
        "ranges": dict(model.domain.ranges),
        "axis": model.axis,
        "joints": model.joints,
        "reach": model.reach,
        "windows": [[network(own) for own in window] for window in model.windows],
        "guesses": {name: known.guess for name, known in model.estimates.known.items()},
        "numbers": dict(model.estimates.numbers),
        "functions": {
            name: {"ranges": own.ranges, "periodic": own.periodic, "coefficients": pack(own.coefficients)}
            for name, own in model.estimates.functions.items()
        },
        "signals": {name: [pack(own.knots), pack(own.coefficients)] for name, own in model.signals.items()},
        "deviations": moves and [pack(own) for own in (*moves.windows, moves.unknowns)],
    }


def _describe(perceptron: Perceptron) -> dict[str, Any]:
    if (body := getattr(perceptron, "body", None)) is None:
        return asdict(perceptron)
    return {"inputs": perceptron.inputs, "outputs": perceptron.outputs, "body": [body.inputs, len(body.weights)]}


def decode_model(description: Entry, numbers: Array, problem: Problem, module: Any = None) -> Model:
    """`module` is the user's network, for a model that trained one."""
    pieces = {str(own): own for own in problem.pieces}

    @functools.cache
    def body(inputs: int, size: int, outputs: int) -> Any:
        from nablafit.networks.custom import Body

        if module is None or len((own := Body(module, inputs, outputs)).weights) != size:
            raise ProblemError(
                f"this run trained an Equinox network of yours, with {size} weights. Open it in Python, giving one of "
                "that shape: nablafit.load(run, network=...)."
            )
        return own

    def perceptron(entry: Entry) -> Perceptron:
        if "body" not in entry:
            return Perceptron(**_with_tuples(entry))
        from nablafit.networks.custom import Custom

        return Custom.around(body(*entry["body"], entry["outputs"]), entry["inputs"], entry["outputs"])

    def network(entry: Entry) -> Network:
        own = Network(
            fields=tuple(pieces[name] for name in entry["fields"]),
            features=tuple(Feature(**_with_tuples(feature)) for feature in entry["features"]),
            perceptron=perceptron(entry["perceptron"]),
            parameters=_array(numbers, entry["parameters"]),
            offsets=_array(numbers, entry["offsets"]),
            scales=_array(numbers, entry["scales"]),
        )
        return replace(own, tangents=tuple(Tangent(*pair) for pair in _array(numbers, entry["tangents"])))

    def series(entry: Entry) -> Series:
        ranges = tuple((float(low), float(high)) for low, high in entry["ranges"])
        return Series(ranges, tuple(entry["periodic"]), _array(numbers, entry["coefficients"]))

    declared = zip(problem.names.unknowns, problem.spec.unknowns.values(), strict=True)
    known = {name: own.model_copy(update={"guess": description["guesses"][name]}) for name, own in declared}
    functions = {name: series(entry) for name, entry in description["functions"].items()}
    moves = [_array(numbers, address) for address in description["deviations"] or ()]
    return Model(
        domain=replace(problem.domain, ranges=_with_tuples(description["ranges"])),
        windows=tuple(tuple(map(network, window)) for window in description["windows"]),
        axis=description["axis"],
        reach=description["reach"],
        joints=tuple(description["joints"]),
        estimates=Estimates(known, {name: float(value) for name, value in description["numbers"].items()}, functions),
        signals={
            name: Signal(_array(numbers, a), _array(numbers, b)) for name, (a, b) in description["signals"].items()
        },
        deviations=Deviations(tuple(moves[:-1]), moves[-1]) if moves else None,
    )


def encode_observation(own: Observation, pack: Packer) -> dict[str, Any]:
    plain = {key: getattr(own, key) for key in ("name", "text", "use", "noise", "is_relative")}
    return plain | {"points": {axis: pack(at) for axis, at in own.points.items()}, "values": pack(own.values)}


def decode_observation(entry: Entry, numbers: Array, problem: Problem) -> Observation:
    points = {axis: _array(numbers, address) for axis, address in entry["points"].items()}
    arrays = {"points": points, "values": _array(numbers, entry["values"])}
    return Observation(**{**entry, **arrays}, expression=Reader(problem.names).scalar(entry["text"]))


def _with_tuples(entry: Entry) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}
