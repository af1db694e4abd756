import itertools
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nablafit
from benchmarks import discovery, rigs
from nablafit import ConvergenceWarning, Problem, ProblemError, examples
from nablafit.discovery.subsets import Quadratic
from nablafit.notation.formula import evaluate
from nablafit.notation.names import Names
from nablafit.notation.reader import Reader

T = np.linspace(0, 6, 150)


def series(y, noise, **keys):
    table = {"t": T, "y": np.random.default_rng(0).normal(y, noise)} | keys.pop("columns", {})
    usual = {"discover": {"targets": ["y'"]}}
    return Problem(fields=["y(t)"], domain={"t": [0, 6]}, data=[{"table": table}], **usual | keys)


def assert_found(result, target, terms):
    assert result.status == "converged"
    assert result.equations[target].keys() == terms.keys()
    for term, truth in terms.items():
        stderr = result.evidence["stderr"][target][term]
        assert abs(result.equations[target][term] - truth) < 3.5 * stderr < 0.1 * abs(truth)


def test_a_second_order_law_from_positions_and_its_run(tmp_path):
    nablafit.discover(examples.copy("discover-ode", tmp_path)).save(tmp_path / "run")
    result = nablafit.load(tmp_path / "run")
    assert_found(result, "v''", {"v": -1, "v'": 1.5, "v^2*v'": -1.5})
    assert result.evidence["survival"]["v''"]["v"] == 1
    assert result.rmse["valid"]["v"] == pytest.approx(0.02, rel=0.3)
    assert result.predict({"v": 2, "v'": 1}, "v''")["v''"] == pytest.approx(-6.5, rel=0.03)
    found = Problem.load(tmp_path / "run" / "discovered.toml").changed(conditions=["v(0) = 0.3", "v'(0) = 0"])
    assert nablafit.solve(found).predict({"t": 2})["v"] == pytest.approx(result.predict({"t": 2})["v"], abs=0.1)


@pytest.mark.slow
def test_a_pde_from_scattered_samples(tmp_path):
    assert_found(nablafit.discover(examples.copy("discover-pde", tmp_path)), "c_t", {"c_x": -0.6, "c_xx": 0.08})


def test_a_driven_system_in_large_units():
    y = 1e6 * rigs.integrated(lambda t, y: 2 * np.sin(3 * t) - y**3, [1.5], T)[0]
    problem = series(y, 5e3, inputs={"u(t)": {"hold": "cubic"}}, columns={"u": 1e-3 * np.sin(3 * T)})
    assert_found(nablafit.discover(problem), "y'", {"u": 2e9, "y^3": -1e-12})


@pytest.mark.slow
def test_a_formula_that_no_product_holds():
    y = rigs.integrated(lambda _, y: -np.tanh(1.3 * y), [4.0], T)[0]
    result = nablafit.discover(series(y, 0.002, discover={"targets": ["y'"], "method": "symbolic"}))
    at = np.linspace(0.1, 12, 9)
    assert result.status == "converged"
    np.testing.assert_allclose(result.predict({"y": at}, "y'")["y'"], -np.tanh(1.3 * at), rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("verb", [nablafit.solve, nablafit.learn])
def test_a_fitted_function_as_a_formula(verb):
    t = np.linspace(0, 30, 600)
    y = rigs.integrated(lambda t, y: 1 + 0.9 * np.sin(t) - 2 * y / (0.5 + y), [0.1], t)[0]
    table = {"t": t, "u": 1 + 0.9 * np.sin(t), "y": np.random.default_rng(0).normal(y, 0.002)}
    keys = {"equations": ["y' = u - loss(y)"], "unknowns": {"loss(y)": {}}, "inputs": {"u(t)": {"hold": "cubic"}}}
    problem = Problem(fields=["y(t)"], **keys, domain={"t": [0, 30]}, data=[{"table": table}])
    shortest = next(iter(nablafit.formulas(verb(problem), "loss")))
    at = np.linspace(0.15, 1.2, 9)
    found = evaluate(Reader(Names(("y",), (), {}, {}, {})).scalar(shortest), {"y": at})
    np.testing.assert_allclose(found, 2 * at / (0.5 + at), rtol=0.05)


@pytest.mark.slow
def test_terms_that_the_data_cannot_tell_apart():
    """On one wing of the attractor z hardly varies, and an exact fit with y*z in place of y has the same chi-square."""
    t = np.linspace(0, 5, 1000)
    states = rigs.integrated(rigs.lorenz, [-5, 3, 22], t)
    noisy = np.random.default_rng(0).normal(states.T, 0.2 * states.std(axis=1))
    keys = {"data": [{"table": dict(zip("txyz", [t, *noisy.T], strict=True))}], "domain": {"t": [0, 5]}}
    with pytest.warns(ConvergenceWarning, match="do not settle"):
        nablafit.discover(Problem(fields=["x(t)", "y(t)", "z(t)"], discover={"targets": ["x'", "y'", "z'"]}, **keys))


@pytest.mark.slow
def test_too_few_samples_for_a_front():
    samples = discovery.burgers((10, 10))
    x, t = np.meshgrid(samples["x"], samples["t"], indexing="ij")
    u = np.random.default_rng(0).normal(samples["values"], 0.02 * samples["values"].std())
    keys = {"domain": {"x": [-1, 1], "t": [0.1, 1]}, "periodic": ["x"], "discover": {"targets": ["u_t"]}}
    problem = Problem(fields=["u(x, t)"], data=[{"table": {"x": x.ravel(), "t": t.ravel(), "u": u.ravel()}}], **keys)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = nablafit.discover(problem)
    assert result.status != "converged" or set(result.equations["u_t"]) == {"u*u_x", "u_xx"}


def test_noise_has_no_equation():
    with pytest.warns(ConvergenceWarning, match="only noise|do not settle"):
        nablafit.discover(series(0 * T, 1), time_limit=20)


@given(st.integers(0, 1000))
def test_the_search_finds_what_trying_every_subset_does(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(7, 60)) * 10.0 ** rng.integers(-6, 6, (7, 1))
    values = (columns[:3] / np.std(columns[:3], axis=1, keepdims=True)).sum(axis=0) + 0.1 * rng.normal(size=60)
    quadratic = Quadratic(columns @ columns.T, columns @ values, values @ values)
    best = min(itertools.combinations(range(7), 3), key=quadratic.loss)
    assert quadratic.path((), 5)[3] == quadratic.best_near((5,), 0.2) == best == (0, 1, 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"discover": None}, "needs a"),
        ({"discover": {"targets": ["y"]}}, "not a derivative"),
        ({"discover": {"targets": ["y'", "y''"]}}, "one target"),
        ({"discover": {"targets": ["y'"], "terms": ["z"]}}, "not declared"),
        ({"discover": {"targets": ["y'"], "terms": ["y'"]}}, "a target itself"),
        ({"discover": {"targets": ["y'"], "degre": 2}}, "Did you mean `degree`"),
        ({"equations": ["y' = 1"]}, "takes no `equations`"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(ProblemError, match=message):
        nablafit.discover(series(T, 0.1, **keys))
