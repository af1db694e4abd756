"""The benchmark problems for DeepXDE and jinns. `xp` is `torch` or `jax.numpy`, and `d(field, "xx")` a derivative.

As in their own examples, conditions are built into the network's output wherever that is possible.
Helmholtz's equation and inputs are scaled by hand.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

PI = math.pi
DIFFUSIVITY, GUESS = 0.05, 0.2


def wake(xp, x, y):
    rate = 20 - math.sqrt(400 + 4 * PI**2)
    decay = xp.exp(rate * x)
    return [1 - decay * xp.cos(2 * PI * y), rate / (2 * PI) * decay * xp.sin(2 * PI * y), (1 - decay**2) / 2]


def _flow(xp, d, a, x, y):
    momentum = [
        d("u") * d(own, "x") + d("v") * d(own, "y") + d("p", axis) - (d(own, "xx") + d(own, "yy")) / 40
        for own, axis in ("ux", "vy")
    ]
    return [*momentum, d("u", "x") + d("v", "y")]


@dataclass(frozen=True)
class Task:
    ranges: dict
    fields: str
    residuals: Callable
    output: Callable = lambda xp, network, *axes: network
    inputs: Callable = lambda xp, *axes: list(axes)
    boundary: Callable | None = None
    """The values of all fields on the boundary, where `output` does not give them."""
    has_front: bool = False
    """Whether adaptive sampling is turned on."""


TASKS = {
    "oscillator": Task(
        {"t": (0.0, 5.0)},
        "x",
        lambda xp, d, a, t: [d("x", "tt") + 0.5 * d("x", "t") + 10 * d("x")],
        lambda xp, network, t: xp.tanh(t) + xp.tanh(t) ** 2 * network,
        lambda xp, t: [t - 2.5],
    ),
    "burgers": Task(
        {"x": (-1.0, 1.0), "t": (0.0, 1.0)},
        "u",
        lambda xp, d, a, x, t: [d("u", "t") + d("u") * d("u", "x") - 0.01 / PI * d("u", "xx")],
        lambda xp, network, x, t: t * (1 - x**2) * network - xp.sin(PI * x),
        has_front=True,
    ),
    "allen-cahn": Task(
        {"x": (-1.0, 1.0), "t": (0.0, 1.0)},
        "u",
        lambda xp, d, a, x, t: [d("u", "t") - 1e-4 * d("u", "xx") - 5 * (d("u") - d("u") ** 3)],
        lambda xp, network, x, t: x**2 * xp.cos(PI * x) + t * network,
        lambda xp, x, t: [xp.cos(PI * x), xp.sin(PI * x), t],
        has_front=True,
    ),
    "helmholtz": Task(
        {"x": (-1.0, 1.0), "y": (-1.0, 1.0)},
        "u",
        lambda xp, d, a, x, y: [
            (d("u", "xx") + d("u", "yy") + d("u")) / (1 - 17 * PI**2) - xp.sin(PI * x) * xp.sin(4 * PI * y)
        ],
        lambda xp, network, x, y: (1 - x**2) * (1 - y**2) * network,
        lambda xp, x, y: [PI * x, 4 * PI * y],
    ),
    "kovasznay": Task({"x": (-0.5, 1.0), "y": (-0.5, 1.5)}, "uvp", _flow, boundary=wake),
    "diffusivity": Task(
        {"x": (0.0, 1.0), "t": (0.0, 1.0)},
        "u",
        lambda xp, d, a, x, t: [d("u", "t") - a * d("u", "xx")],
        lambda xp, network, x, t: xp.sin(PI * x) + xp.sin(3 * PI * x) / 2 + t * x * (1 - x) * network,
    ),
}
