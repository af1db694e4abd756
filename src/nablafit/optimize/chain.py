"""Least squares over a chain of links, each sharing a few rows with the next, beside parameters that all share."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve, lapack

from nablafit.arrays import Array
from nablafit.optimize.linear import gram, product

_LEAST_DAMPING = 1e-14


class ChainSolver:
    """Eliminates one link after another, so the work grows only in proportion to their number.

    Each of `links` is (parameter, row), and its last `overlap` rows are the first of the next. `shared` is
    (parameter, all rows), and `prior` has further rows on those parameters alone. A step lists the links'
    parameters and then the shared ones; residuals list the links' rows and then the prior's.

    `room` is how far each shared parameter may fall and rise. Pulling one toward its bound stiffens it, as in
    Coleman and Li's scaling, so that it comes ever closer and the others adapt. However small the damping, a step of
    one of their `units` costs 1, so that what nothing determines does not drift.
    """

    def __init__(
        self,
        links: Sequence[Array],
        overlap: int,
        shared: Array,
        prior: Array,
        residuals: Array,
        room: Array,
        units: Array,
    ) -> None:
        self._links, self._overlap, self.shared, self._prior = links, overlap, shared, prior
        self._residuals, self._room, self._timidity = residuals, np.maximum(room, 1e-12 * units), units**-2.0
        starts = np.cumsum([0, *(link.shape[1] - overlap for link in links)])
        self._rows = [slice(start, start + link.shape[1]) for start, link in zip(starts, links, strict=False)]
        self._grams = [gram(link) for link in links]
        self._couplings = self._pulls(shared.T)
        self.norms = np.linalg.norm(shared, axis=1).clip(1e-150)

    def factor(self, damping: float) -> bool:
        damping = max(damping, _LEAST_DAMPING)
        self._ridges = [damping * np.trace(own) / len(own) or 1.0 for own in self._grams]
        self._factors: list[Array] = []
        self._tails: list[Array] = []
        for link, own, ridge in zip(self._links, self._grams, self._ridges, strict=True):
            matrix, head = own.copy(), link[:, : self._overlap]
            matrix.flat[:: len(matrix) + 1] += ridge
            for tail in self._tails[-1:]:
                matrix -= product(head @ (tail.T @ tail), head.T)
            factor, info = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
            if info or not np.isfinite(factor[-1, -1]):
                return False
            self._factors.append(factor)
            is_last = len(self._factors) == len(self._links)
            self._tails += [] if is_last else [_divided(factor, link[:, link.shape[1] - self._overlap :])]
        self._follow = self._divide(self._couplings)
        self.remainder = self.shared - self._spread(self._follow).T
        """What each shared parameter does to the rows once the links have followed it, as (parameter, row)."""
        # Squaring the remainder loses fewer digits than subtracting from the Gram matrix would.
        self.reduced = gram(self.remainder) + sum(
            r * gram(x.T) for r, x in zip(self._ridges, self._follow, strict=True)
        )
        """The Gram matrix of the shared parameters without the prior, with the links eliminated."""
        self.pull = -self.remainder @ self._residuals[: self.shared.shape[1]]
        """Where the rows, without the prior, pull the shared parameters."""
        pull = self._shared_pull(-self._residuals)
        stiffening = np.abs(pull) / np.where(pull < 0, *self._room)
        matrix = self.reduced + self._prior.T @ self._prior
        matrix += np.diag(damping * self.norms**2 + self._timidity + stiffening)
        self._units = np.sqrt(np.diag(matrix))[:, None]
        self._shared_factor, info = lapack.dpotrf(matrix / (self._units * self._units.T), lower=True)
        return not info and bool(np.isfinite(self._shared_factor).all())

    def solve(self, target: Array) -> Array:
        """The step for a target, or the steps for the columns of several."""
        columns = target.reshape(len(target), -1)
        steps = self.following(self.divide_shared(self._shared_pull(columns))) + self.solve_links(columns)
        return steps.reshape(-1, *target.shape[1:])

    def apply(self, step: Array) -> Array:
        *parts, shared = np.split(step, np.cumsum([len(link) for link in self._links]))
        return np.concatenate([self._spread(parts) + self.shared.T @ shared, self._prior @ shared])

    def following(self, shared: Array) -> Array:
        """The steps in which the links follow these columns of shared steps as best they can."""
        return np.concatenate([*(-own @ shared for own in self._follow), shared])

    def divide_shared(self, columns: Array) -> Array:
        """The inverse of the shared parameters' whole Gram matrix, times some columns."""
        if not len(columns):
            return columns
        return cho_solve((self._shared_factor, True), columns / self._units, check_finite=False) / self._units

    def solve_links(self, targets: Array, rng: np.random.Generator | None = None) -> Array:
        """The steps for some columns with the shared parameters held. With `rng`, the damping gets unit noise."""
        pulls = self._pulls(targets)
        for pull, ridge in zip(pulls, self._ridges, strict=True):
            pull += np.sqrt(ridge) * rng.standard_normal(pull.shape) if rng else 0
        return np.concatenate([*self._divide(pulls), np.zeros((len(self.shared), targets.shape[1]))])

    def _shared_pull(self, target: Array) -> Array:
        rows, extra = np.split(target, [self.shared.shape[1]])
        return self.remainder @ rows + self._prior.T @ extra

    def _pulls(self, target: Array) -> list[Array]:
        return [product(link, target[rows]) for link, rows in zip(self._links, self._rows, strict=True)]

    def _spread(self, steps: Sequence[Array]) -> Array:
        total = np.zeros((self.shared.shape[1], *steps[0].shape[1:]))
        for link, rows, step in zip(self._links, self._rows, steps, strict=True):
            total[rows] += product(link.T, step)
        return total

    def _divide(self, pulls: Sequence[Array]) -> list[Array]:
        heads, found = [link[:, : self._overlap] for link in self._links], list[Array]()
        for index, pull in enumerate(pulls):
            handed = heads[index] @ (self._tails[index - 1].T @ found[-1]) if index else 0
            found.append(_divided(self._factors[index], pull - handed))
        for index in reversed(range(len(found))):
            handed = self._tails[index] @ (heads[index + 1].T @ found[index + 1]) if index < len(self._tails) else 0
            found[index] = _divided(self._factors[index], found[index] - handed, transposed=True)
        return found


def _divided(factor: Array, columns: Array, transposed: bool = False) -> Array:
    return lapack.dtrtrs(factor, columns, lower=True, trans=transposed)[0] if columns.size else columns
