"""What the noise of the measurements leaves open, from the linearised joint problem."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nablafit.arrays import Array
from nablafit.networks.model import Deviations
from nablafit.optimize.chain import ChainSolver
from nablafit.optimize.linear import gram
from nablafit.solving.inverse.joint import Joint
from nablafit.solving.inverse.settling import Settled
from nablafit.solving.run import Run

_BLIND = 0.5
"""A standard error that would change the terms by this share of their size says that nothing is known."""
_FIXED = 1e-5
"""A combination of numbers that leaves this share of its square in the terms is fixed by them, with no data."""
_EXACT_PROBES, _RANDOM_PROBES = 24, 96
_FAINT = 1e-4


@dataclass(frozen=True)
class Uncertainty:
    covariance: Array
    """Of the numbers, along the directions that the data see."""
    blind: Array
    """The other directions, as (number, direction)."""
    is_scaling: bool
    """Whether the numbers keep their ratios along those, rather than their differences."""
    is_identifiable: Array
    noise: Deviations
    """What the noise does, along the directions that the data see."""
    drift: Deviations
    """What a step of the terms' own size along each blind direction does."""
    slack: Deviations
    """What a violation of the terms by their own size does, with the unknowns held: huge if a field is free."""


def uncertainty_of(run: Run, settled: Settled, solver: ChainSolver, inflation: float) -> Uncertainty:
    """`inflation` is the factor by which the noise has turned out larger than the fit took it to be."""
    joint = settled.joint
    numbers, units = len(joint.stage.estimates.numbers), joint.units
    remainder, rows = solver.remainder * units[:, None], solver.shared.shape[1]
    # The networks' own faults also seem to hold the unknowns, so only the measured rows count.
    information = gram(remainder[:, joint.is_measured[:rows]]) / inflation**2 + gram(joint.prior.T * units[:, None])
    firm = gram(remainder[:numbers, joint.is_physics[:rows]])
    values, vectors = np.linalg.eigh(firm)
    values *= values > _FIXED * joint.firmness**2 * len(joint.links)
    information[:numbers, :numbers] += vectors * values @ vectors.T

    # A function follows the numbers as far as it must, and has a spread of its own besides.
    own = _inverse_root(information[numbers:, numbers:])
    reach = own @ (own.T @ information[numbers:, :numbers])
    values, vectors = np.linalg.eigh(information[:numbers, :numbers] - information[:numbers, numbers:] @ reach)
    is_seen = values > _BLIND**-2
    directions = np.concatenate([vectors, -reach @ vectors]) * units[:, None]
    seen = directions[:, is_seen] / np.sqrt(values[is_seen])
    spread = np.pad(_strongest(own, joint.stage.estimates.spans, numbers), ((numbers, 0), (0, 0))) * units[:, None]
    moves = [solver.following(np.concatenate([seen, spread], axis=1)), inflation * _open_moves(run, joint, solver)]

    jolts = run.rng.standard_normal((joint.size, 8)) * joint.is_physics[:, None]
    return Uncertainty(
        covariance=gram(seen[:numbers]),
        blind=directions[:numbers, ~is_seen],
        is_scaling=_is_scaling(settled, solver.following(directions[:, ~is_seen]).sum(axis=1)),
        is_identifiable=np.linalg.norm(vectors[:, ~is_seen], axis=1) < 0.03,
        noise=_deviations(joint, np.concatenate(moves, axis=1)),
        drift=_deviations(joint, solver.following(directions[:, ~is_seen])),
        slack=_deviations(joint, solver.solve_links(jolts, run.rng) * joint.firmness / np.sqrt(jolts.shape[1])),
    )


def _is_scaling(settled: Settled, blind: Array) -> bool:
    """Take a long step in a blind direction, once straight and once by factors, and see which keeps the fit."""
    joint, vector = settled.joint, settled.vector
    numbers = np.arange(len(joint.stage.estimates.numbers)) + len(vector) - len(joint.units)
    straight = vector + blind * 0.3 / np.max(np.abs(blind[numbers] / vector[numbers]), initial=1e-300)
    curved = straight.copy()
    curved[numbers] = vector[numbers] * np.exp(straight[numbers] / vector[numbers] - 1)
    return bool(np.linalg.norm(joint.residuals(curved)) < 1.5 * np.linalg.norm(joint.residuals(straight)))


def _inverse_root(matrix: Array) -> Array:
    sizes = np.sqrt(np.diag(matrix))[:, None]
    values, vectors = np.linalg.eigh(matrix / (sizes * sizes.T))
    return vectors / np.sqrt(values.clip(1e-15)) / sizes


def _strongest(root: Array, spans: Mapping[str, slice], numbers: int) -> Array:
    """The few columns that make up nearly all of each function's variance."""
    sizes = np.ones((len(root), 1))
    for span in list(spans.values())[numbers:]:
        rows = slice(span.start - numbers, span.stop - numbers)
        sizes[rows] = np.linalg.norm(root[rows])
    values, vectors = np.linalg.eigh(gram(root / sizes))
    return (sizes * vectors * np.sqrt(values.clip(0)))[:, values > _FAINT**2]


def _open_moves(run: Run, joint: Joint, solver: ChainSolver) -> Array:
    """The response to noise of whatever the conditions leave to the data: exact if that is little, else sampled."""
    probes = run.rng.standard_normal((joint.size, _EXACT_PROBES)) * joint.is_measured[:, None]
    followed = solver.apply(solver.solve_links(probes)) * joint.is_measured[:, None]
    basis, strengths, _ = np.linalg.svd(followed, full_matrices=False)
    if strengths[-1] < 0.3:
        return solver.solve_links(basis[:, strengths > 0.01])
    probes = run.rng.standard_normal((joint.size, _RANDOM_PROBES)) * joint.is_measured[:, None]
    return solver.solve_links(probes) / np.sqrt(_RANDOM_PROBES)


def _deviations(joint: Joint, moves: Array) -> Deviations:
    *parts, shared = np.split(moves.T, np.cumsum([len(link.start) for link in joint.links]), axis=1)
    shapes = ((len(shared), len(link.bases), len(link.system.parameters)) for link in joint.links)
    return Deviations(tuple(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)), shared)
