"""Standard errors of least-squares estimates, and what can be said of those that have none."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from nablafit.arrays import Array

_BLIND = 1e-11


def standard_errors(gram: Array, norms: Array) -> Array:
    """For residuals of unit variance. The error is infinite for a parameter in a direction that they do not see.

    `norms` are those of the Jacobian's columns before any other parameters were eliminated from `gram`.
    """
    values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
    is_seen = values > _BLIND
    errors = np.sqrt(vectors[:, is_seen] ** 2 @ (1 / values[is_seen])) / norms
    return np.where(np.sum(vectors[:, ~is_seen] ** 2, axis=1) > 1e-8, np.inf, errors)


def combinations(blind: Array, names: Sequence[str], values: Array | None) -> list[str]:
    """Sums that stay the same along the `blind` directions (name, direction), or with `values`, products of powers."""
    directions = blind if values is None else blind / values[:, None]
    # Each combination is one unknown, corrected by as many of the first ones as there are directions.
    for first in itertools.islice(itertools.combinations(range(len(names)), blind.shape[1]), 100):
        square = directions[list(first)]
        if np.isfinite(directions).all() and np.linalg.cond(square / np.linalg.norm(square, axis=1)[:, None]) < 1e3:
            factors = np.eye(len(names))
            factors[:, first] = -directions @ np.linalg.inv(square)
            rows, spell = np.delete(factors, first, axis=0), _sum if values is None else _product
            is_whole = np.allclose(2 * rows, np.round(2 * rows), atol=0.04)
            rounded = np.round(2 * rows) / 2 if is_whole else rows if values is None else rows.round(2)
            return [spell(dict(zip(names, row, strict=True))) + " (near this fit)" * (not is_whole) for row in rounded]
    return []


def _product(powers: Mapping[str, float]) -> str:
    def spelled(sign: int) -> list[str]:
        return [name + f"^{abs(power):g}" * bool(abs(power) != 1) for name, power in powers.items() if sign * power > 0]

    return "/".join(["*".join(spelled(1)), *spelled(-1)])


def _sum(factors: Mapping[str, float]) -> str:
    parts = (f"{factor:.3g}*{name}" for name, factor in factors.items() if factor)
    return " + ".join(part.replace("1*", "", 1) if part.startswith(("1*", "-1*")) else part for part in parts).replace(
        "+ -", "- "
    )
