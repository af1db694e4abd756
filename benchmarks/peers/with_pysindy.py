"""Whether PySINDy finds exactly the true terms with any threshold, derivative or test function that is tried.

That search knows the answer, so it is more than a user could tune. The libraries are the usual ones of PySINDy's
examples: cubic for the ODE, and for a PDE powers up to 2 times derivatives up to the third.
"""

import itertools
import json
import sys
import warnings

import numpy as np
import pysindy as ps

THRESHOLDS = np.geomspace(1e-3, 3, 40)


def libraries(is_weak, x, t):
    """Each with its derivative in time."""
    powers = ps.PolynomialLibrary(3 if x is None else 2, include_bias=False)
    if is_weak:
        grid = t if x is None else np.stack(np.meshgrid(x, t, indexing="ij"), axis=-1)
        # A test function must span a few samples.
        widths = (own for own in ((80, 40, 20, 10) if x is None else (10, 5, 3)) if 2 * own < min(grid.shape[:2]))
        for parts in widths:
            halves = np.ptp(t) / parts if x is None else np.array([np.ptp(x), np.ptp(t)]) / parts
            options = {"derivative_order": 0 if x is None else 3, "K": 400, "H_xt": halves, "include_bias": True}
            yield ps.WeakPDELibrary(powers, spatiotemporal_grid=grid, **options), None
    elif x is None:
        for window in (5, 11, 21):
            yield ps.PolynomialLibrary(3), ps.SmoothedFiniteDifference(smoother_kws={"window_length": window})
    else:
        for method in (ps.FiniteDifference, ps.SpectralDerivative):
            library = ps.PDELibrary(powers, 3, x, include_bias=True, differentiation_method=method)
            yield library, ps.SmoothedFiniteDifference(axis=-2, smoother_kws={"window_length": 5, "polyorder": 3})


def finds(is_weak, samples, truth):
    x, t, values = samples.get("x"), samples["t"], samples["values"]
    for library, derivative in libraries(is_weak, x, t):
        model = ps.SINDy(ps.STLSQ(), library, derivative)
        model.fit(values, t, feature_names=["u"] if x is not None else list("xyz"))
        names, matrix = np.array(model.get_feature_names()), np.asarray(model.optimizer.Theta_)
        rates = library.convert_u_dot_integral(values) if is_weak else derivative(values, t)
        rates = np.reshape(rates, (len(matrix), -1))
        for threshold, is_scaled in itertools.product(THRESHOLDS, (False, True)):
            level = threshold * (np.linalg.norm(rates) / 3 if is_scaled else 1)
            optimizer = ps.STLSQ(level, alpha=1e-8, normalize_columns=is_scaled).fit(matrix, rates)
            if [sorted(names[row != 0]) for row in optimizer.coef_] == [sorted(own) for own in truth]:
                return True
    return False


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    np.random.seed(0)  # noqa: NPY002  PySINDy draws its test functions from the global generator.
    samples, truth = dict(np.load(sys.argv[1])), json.loads(sys.argv[2])
    print(json.dumps([finds(is_weak, samples, truth) for is_weak in (False, True)]))
