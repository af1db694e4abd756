"""The networks for a window: their size, their growth, and their start from another window's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nablafit.errors import ProblemError
from nablafit.geometry.box import Box
from nablafit.networks.features import Feature, axis_features, hole_features
from nablafit.networks.network import Network, Networks
from nablafit.networks.perceptron import Perceptron
from nablafit.notation.symbols import Field
from nablafit.residuals.scaling import Scaling
from nablafit.residuals.solvers import MATRIX_ENTRIES
from nablafit.solving.formulation import Formulation
from nablafit.solving.lengths import Layer, Taper
from nablafit.solving.run import Run
from nablafit.solving.seams import Seam

MOST_EFFORT = 3
_MOST_WEIGHTS = 60_000
_PER_RADIAN = {"line": 1.0, "cos": 1 / np.pi, "sin": 1 / np.pi}
"""The weight on an input that makes a sine unit turn one radian over half of the axis."""
_GROWTH = 1.35
_SHARPNESS = 1.5


def _hidden(run: Run, size: int) -> tuple[int, ...]:
    if run.settings.layers:
        return run.settings.layers
    formulation = run.formulation
    width, depth = (8, 2) if formulation.dimension == 1 else (17, 2) if formulation.is_linear_wave else (12, 3)
    growth = 1 if run.settings.points else _GROWTH**size
    # On a line, each field's own output weights in the tangent terms do the work, however many fields there are.
    extra = min(max(map(len, formulation.families)) // 3, 2 if formulation.dimension == 1 else np.inf)
    return (round(min(48, (width + 2 * extra) * growth)),) * depth


def customised(formulation: Formulation, module: Any) -> Callable[[int], Perceptron]:
    """What makes a perceptron with so many inputs out of the user's network."""
    from nablafit.networks.custom import Body, Custom

    if len(formulation.families) > 1:
        raise ProblemError("network: it stands for all fields, so they need the same arguments and no regions.")
    (family,) = formulation.families
    body = Body(module, len(axis_features(formulation.domain.of(family[0]))), len(family))
    return lambda inputs: Custom.around(body, inputs, len(family))


def check_size(run: Run, is_streamed: bool) -> None:
    """Refuse settings whose matrices would not fit in memory."""
    formulation, settings = run.formulation, run.settings
    hidden = _hidden(run, 0)
    weights = sum(Perceptron(formulation.dimension, hidden, len(own), ()).size for own in formulation.families)
    weights = run.custom(formulation.dimension).size if run.custom else weights
    if weights > _MOST_WEIGHTS:
        raise ProblemError(f"training.layers: {weights:,} weights are past the limit of {_MOST_WEIGHTS:,}. Use fewer.")
    most = int(2 * MATRIX_ENTRIES / weights / formulation.equations)
    if settings.points and settings.points > most and not is_streamed:
        raise ProblemError(f"training.points: the limit for this network is {most:,}. Use fewer, or leave the key out.")


def effort_of(run: Run, networks: Networks) -> int:
    """How often some networks have grown. Refuses those that these settings would not have made."""
    if run.custom and networks[0].perceptron.size == run.custom(len(networks[0].features)).size:
        return 0
    efforts = [effort for effort in range(MOST_EFFORT + 1) if _hidden(run, effort) == networks[0].perceptron.hidden]
    kinds = [[own.kind for own in axis_features(run.formulation.domain.of(net.fields[0]))] for net in networks]
    if not efforts or kinds != [
        [own.kind for own in net.features[: len(known)]] for net, known in zip(networks, kinds, strict=True)
    ]:
        raise ProblemError("the run to resume has networks of another shape than this problem takes. Start afresh.")
    return efforts[0]


def _features(run: Run, whole: Box, field: Field) -> tuple[Feature, ...]:
    formulation, box = run.formulation, whole.of(field)
    known: list[Seam | Layer | Taper] = [
        *(own for own in formulation.seams if own.region == field.region),
        *formulation.layers,
    ]
    extra = (feature for layer in known if layer.axis in box.axes for feature in layer.features(formulation.domain))
    corners = (own for own in formulation.corners if set(own.axes) <= set(box.axes))
    return (
        *axis_features(box),
        *extra,
        *hole_features(box),
        *(feature for own in corners for feature in own.features()),
    )


def fresh(run: Run, scaling: Scaling, waviness: dict[str, float], size: int = 0) -> Networks:
    """Random networks that lie close to the offsets. `size` counts how often they have grown."""
    hidden, chosen = _hidden(run, size), run.settings.activation
    # Sines serve waves, and tanh behind them serves fronts.
    behind = "sine" if run.formulation.is_linear_wave else "tanh"
    activations = tuple(chosen or (behind if index else "sine") for index in range(len(hidden)))
    networks = []
    for family in run.formulation.families:
        features = _features(run, scaling.box, family[0])
        perceptron = (
            run.custom(len(features)) if run.custom else Perceptron(len(features), hidden, len(family), activations)
        )
        rates = np.array([waviness[own.axes[0]] * _PER_RADIAN.get(own.kind, 0) for own in features])
        # Plane waves need units at the announced frequency along every axis at once.
        sharpness = np.maximum(_SHARPNESS, rates * (np.sqrt(len(features)) if run.formulation.is_linear_wave else 1))
        parameters = perceptron.initial(run.rng, sharpness, 0.1)
        offsets, scales = (np.array([table[own] for own in family]) for table in (scaling.offsets, scaling.scales))
        networks.append(Network(family, features, perceptron, parameters, offsets, scales))
    return tuple(networks)


def grown(run: Run, networks: Networks, box: Box, size: int) -> Networks:
    """The same functions, less their tangent terms, with more units, and with any inputs that are new."""
    found = []
    for network in networks:
        features = tuple(dict.fromkeys((*network.features, *_features(run, box, network.fields[0]))))
        hidden = _hidden(run, size)
        perceptron, parameters = network.perceptron.widened(
            network.parameters, hidden, len(features), run.rng, 2 * _SHARPNESS
        )
        found.append(replace(network, features=features, perceptron=perceptron, parameters=parameters, tangents=()))
    return tuple(found)


def refeatured(run: Run, networks: Networks, box: Box) -> Networks:
    """The same weights on the inputs that the formulation now gives."""
    return tuple(replace(network, features=_features(run, box, network.fields[0])) for network in networks)


def carried(run: Run, networks: Networks, box: Box) -> Networks:
    """The same functions, less their tangent terms, with their inputs scaled to another window."""
    moved = []
    for network in networks:
        features, parameters = axis_features(box.of(network.fields[0])), network.parameters.copy()
        # Only the axes are scaled to the window. The other inputs stay what the weights were trained on.
        features = (*features, *network.features[len(features) :])
        weights, biases = network.perceptron.layers(parameters)[0]
        for column, old, new in zip(weights.T, network.features, features, strict=True):
            if old != new:
                biases += column * (new.origins[0] - old.origins[0]) / old.units[0]
                column *= new.units[0] / old.units[0]
        moved.append(replace(network, features=features, parameters=parameters, tangents=()))
    return tuple(moved)
