"""Standard errors of least-squares estimates."""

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
