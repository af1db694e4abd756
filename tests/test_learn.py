"""Learned models against independent simulations."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

import nablafit
from benchmarks import rigs
from benchmarks.harness import EXAMPLES, PROBLEMS
from nablafit import ConvergenceWarning, DomainWarning, Problem, ProblemError, learn
from nablafit.verdict.measure import relative_error

T = 0.01 * np.arange(1000)
FORCE = 1.5 * rigs.multisine(T, 0.2, 2, np.random.default_rng(5))
X, V = rigs.spring(FORCE, start=(0.5, -0.3))


def integrate(rates, start, u, dt):
    t = dt * np.arange(len(u))
    return solve_ivp(lambda at, y: rates(*y, np.interp(at, t, u)), t[[0, -1]], start, t_eval=t, rtol=1e-8, atol=1e-10).y


def varied(path, **changes):
    keys = Problem.load(path).spec.model_dump(exclude_unset=True)
    return Problem(path.parent, **keys | {key: keys.get(key, {}) | change for key, change in changes.items()})


def saved(result, folder):
    result.save(folder, report=False)
    return nablafit.load(folder)


@pytest.fixture(scope="module")
def lstm(tmp_path_factory):
    result = learn(varied(PROBLEMS / "forced-spring.toml", recurrent={"depth": 2, "hidden": 4}))
    return saved(result, tmp_path_factory.mktemp("lstm"))


def test_physics_alone_stays_right_for_thousands_of_windows(lstm):
    u = rigs.multisine(0.01 * np.arange(30_000), 0.1, 3, np.random.default_rng(1))
    assert lstm.status == "converged"
    assert relative_error(lstm.predict({"u": u}, state={"x": 0, "v": 0})["x"], rigs.spring(u)[0]) < 1e-4


def test_batches_steps_and_expressions_agree(lstm):
    batch = lstm.predict({"u": [FORCE, -FORCE]}, of=["x", "v'"], state={"x": [0.5, -0.5], "v": [-0.3, 0.3]})
    np.testing.assert_allclose(batch["x"], [X, -X], atol=1e-4)
    np.testing.assert_allclose(batch["v'"][0], FORCE - 0.1 * V - X, atol=1e-4)
    stepper = lstm.start({"x": 0.5, "v": -0.3})
    with pytest.raises(ProblemError, match="not finite"):
        stepper.step({"u": np.nan})
    np.testing.assert_allclose([stepper.step({"u": u})["x"] for u in FORCE], batch["x"][0], atol=1e-12)


def test_warnings(lstm):
    with pytest.warns(UserWarning, match="starts from zero"):
        assert lstm.predict({"u": FORCE})["x"][0] == pytest.approx(0, abs=1e-12)
    with pytest.warns(DomainWarning, match="u runs from"):
        lstm.predict({"u": 10 * FORCE}, state={"x": 0, "v": 0})
    with pytest.warns(DomainWarning, match="x runs from"):
        lstm.start({"x": 99, "v": 0}).step({"u": 0})


@pytest.mark.parametrize(
    ("signals", "state", "message"),
    [
        ({"u": FORCE}, {"x": 0}, "lacks `v`"),
        ({"u": FORCE}, {"x": 0, "v": 0, "w": 0}, "`w` is not a state"),
        ({"u": FORCE, "x": X}, None, "warm-up is partial"),
        ({"u": FORCE, "t": 2 * T}, None, "time step is 0.02"),
        ({"u": FORCE, "dt": 0.02}, None, "time step is 0.02"),
        ({"u": [0, np.nan]}, None, "row 2"),
        ({"force": FORCE}, None, "each of u"),
    ],
)
def test_unusable_signals(lstm, signals, state, message):
    with pytest.raises(ProblemError, match=message):
        lstm.predict(signals, state=state)


@pytest.mark.slow
def test_a_nonlinear_system_from_physics_alone():
    result, u = learn(EXAMPLES / "driven.toml"), 2.4 * np.sin(3 * T[:750] * 2)
    angle, _ = integrate(lambda a, w, u: [w, u - 0.8 * w - 9.81 * np.sin(a)], [0, 0], u, 0.02)
    assert result.status == "converged"
    assert relative_error(result.predict({"torque": u}, state={"angle": 0, "angle'": 0})["angle"], angle) < 2e-3


def test_physics_and_data_with_a_warm_up():
    result = learn(EXAMPLES / "driven-data.toml")
    assert result.status == "converged"
    assert {"data", "initial", "physics", "generated", "valid"} <= set(result.history)
    assert result.rmse["valid"]["x"] == pytest.approx(0.002, rel=0.3)
    spoiled = np.where(T < 0.095, X, 99.0)
    found = result.predict({"u": FORCE, "x": spoiled, "v": V})
    assert np.abs(found["x"] - X).max() < 3e-3
    assert [axes.get_title() for axes in result.plot()][1:] == ["output", "error", "loss"]


@pytest.mark.slow
def test_physics_and_a_record_of_one_of_two_states():
    keys = {"fields": ["x(t)"], "equations": ["x'' + 0.1*x' + x = u"], "inputs": {"u(t)": {}}}
    result = learn(Problem(**keys, data=[{"table": {"t": T, "u": FORCE, "x": X}}]))
    assert result.status == "converged"
    assert relative_error(result.predict({"u": FORCE, "x": X}, of="x'")["x'"], V) < 1e-2


@pytest.mark.slow
def test_data_alone(tmp_path):
    rng, t = np.random.default_rng(2), 0.1 * np.arange(3000)
    inputs = [2 * rigs.multisine(t, 0.02, 0.8, rng), 1.5 * rigs.multisine(t[:500], 0.03, 0.7, rng)]
    train, test = ({"u": u, "y": integrate(lambda y, v, u: [v, u - v - y - y**3], [0, 0], u, 0.1)[0]} for u in inputs)
    train["y"] = np.where(rng.random(len(t)) < 0.02, np.nan, train["y"])
    data = [{"table": train}, {"table": test, "use": "test"}]
    problem = Problem(fields=["y(t)"], inputs={"u(t)": {}}, data=data, recurrent={"dt": 0.1, "batch": 32, "window": 64})
    result = saved(learn(problem), tmp_path)
    error = result.predict(test)["y"] - test["y"]
    assert result.status == "converged"
    assert np.sqrt(np.mean(error[20:] ** 2)) == pytest.approx(result.rmse["test"]["y"], rel=1e-6)
    assert result.rmse["test"]["y"] < 0.02 * np.std(test["y"])


@pytest.mark.parametrize("name", ["lstm-adam", "gru-adam"])
@pytest.mark.slow
def test_the_adam_recipes_cut_short(name):
    with pytest.warns(ConvergenceWarning, match="steps ran out"):
        result = learn(varied(EXAMPLES / f"{name}.toml", training={"steps": 200}))
    assert "data" not in result.history
    assert result.history["loss"][-1] < 0.2 * result.history["loss"][0]


@pytest.mark.slow
def test_dry_friction_from_guesses_that_are_far_off():
    result = learn(EXAMPLES / "friction.toml")
    assert result.status == "converged"
    assert [own["value"] for own in result.unknowns.values()] == pytest.approx([0.02, 0.05, 0.12], rel=0.02)


def grey(equation, unknowns, table, hold="linear", **data):
    keys = {"fields": ["x(t)"], "equations": [equation], "inputs": {"u(t)": {"hold": hold}}, "unknowns": unknowns}
    return Problem(**keys, data=[{"table": table, **data}])


def test_standard_errors_match_a_classical_fit():
    noisy = X + np.random.default_rng(3).normal(0, 0.01, len(X))
    result = learn(
        grey("x'' + c*x' + k*x = u", {"c": {"guess": 1}, "k": {"min": 0, "max": 20}}, {"t": T, "u": FORCE, "x": noisy})
    )
    values, covariance = curve_fit(
        lambda u, c, k, *start: rigs.spring(u, start=start, c=c, k=k)[0], FORCE[:850], noisy[:850], [0.1, 1, 0.5, 0]
    )
    for name, value, variance in zip("ck", values, np.diag(covariance), strict=False):
        assert result.unknowns[name]["value"] == pytest.approx(value, abs=0.05 * np.sqrt(variance))
        assert result.unknowns[name]["stderr"] == pytest.approx(np.sqrt(variance), rel=0.02)


def test_numbers_that_cannot_be_separated():
    unknowns = {name: {"guess": 2} for name in "abk"}
    result = learn(grey("x'' + a*b*x' + k*x = u", unknowns, {"t": T, "u": FORCE, "x": X}))
    assert [own["identifiable"] for own in result.unknowns.values()] == [False, False, True]
    assert "cannot separate a, b" in result.messages[0]


def test_a_model_that_misses_the_stated_noise():
    with pytest.warns(ConvergenceWarning, match="misfit"):
        learn(grey("x'' + k*x = u", {"k": {}}, {"t": T, "u": FORCE, "x": X}, noise=1e-4))


@pytest.mark.slow
def test_an_unknown_function_and_a_root_near_zero(tmp_path):
    t = 0.05 * np.arange(1200)
    u = np.maximum(0, 0.3 + 1.2 * rigs.multisine(t, 0.03, 0.3, np.random.default_rng(4)))
    (level,) = integrate(lambda x, u: [u - 0.8 * np.sqrt(max(x, 0)) + 0.3 * np.sin(3 * x) * u], [0.2], u, 0.05)
    assert level.min() < 1e-3
    unknowns = {"k": {"guess": 8, "min": 0}, "f(x)": {}}
    result = saved(learn(grey("x' = u - k*sqrt(x) + f*u", unknowns, {"t": t, "u": u, "x": level})), tmp_path)
    found = result.predict({"u": u, "x": level}, of=["x", "f(0.4)"])
    assert result.unknowns["k"]["value"] == pytest.approx(0.8, rel=0.02)
    assert relative_error(found["x"], level) < 0.01
    assert found["f(0.4)"][0] == pytest.approx(0.3 * np.sin(1.2), abs=0.02)


@pytest.mark.slow
def test_a_system_with_no_input():
    t = 0.05 * np.arange(300)
    prey, predators = integrate(lambda a, b, _: [1.1 * a - 0.4 * a * b, 0.1 * a * b - 0.5 * b], [10, 3], t, 0.05)
    problem = Problem(
        fields=["a(t)", "b(t)"],
        equations=["a' = p*a - 0.4*a*b", "b' = 0.1*a*b - q*b"],
        unknowns={"p": {"min": 0}, "q": {"min": 0}},
        data=[{"table": {"a": prey, "b": predators}, "columns": {"t": {"step": 0.05}}}],
    )
    result = learn(problem)
    assert [own["value"] for own in result.unknowns.values()] == pytest.approx([1.1, 0.5], rel=1e-4)
    np.testing.assert_allclose(result.predict({"t": t}, state={"a": 10, "b": 3})["a"], prey, rtol=1e-3)


def test_a_step_response_whose_tail_is_flat():
    level = 2 * (1 - np.exp(-3 * T)) + np.random.default_rng(6).normal(0, 0.005, len(T))
    result = learn(grey("x' = a*u - b*x", {"a": {}, "b": {}}, {"t": T, "u": np.ones(len(T)), "x": level}))
    assert result.status == "converged"
    assert [own["value"] for own in result.unknowns.values()] == pytest.approx([6, 3], rel=0.01)


def test_a_step_past_the_memory_limit_is_refused():
    with pytest.raises(ProblemError, match="would not fit in memory"):
        learn(varied(PROBLEMS / "forced-spring.toml", recurrent={"batch": 4096, "window": 500}))
