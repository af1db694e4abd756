"""Fits against SciPy's least squares on the closed form or on an integrator."""

import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.signal import lsim

import nablafit
from benchmarks import rigs
from nablafit import ConvergenceWarning, DomainWarning, Problem, ProblemError, examples
from nablafit.verdict.measure import relative_error

T = np.linspace(0, 3, 50)


def noisy(values, noise, seed=0):
    return np.random.default_rng(seed).normal(values, noise)


def ringing(t, c, k, amplitude, phase):
    return rigs.ringing(t, 0.8, c, k, amplitude, phase)


def spring(t, x, **keys):
    data = {"table": {"t": t, "x": x}} | keys.pop("data", {})
    usual = {"equations": ["0.8*x'' + c*x' + k*x = 0"], "domain": {"t": [0, t[-1]]}, "unknowns": {"c": {}, "k": {}}}
    return Problem(fields=["x(t)"], data=[data], **usual | keys)


def decay(y, t=T, **keys):
    data = {"table": {"t": t, "y": y}} | keys.pop("data", {})
    usual = {"equations": ["y' = -r*y"], "domain": {"t": [0, 3]}, "unknowns": {"r": {}}}
    return Problem(fields=["y(t)"], data=[data], **usual | keys)


def assert_matches(result, names, values, covariance, within=0.1):
    assert result.status == "converged"
    for name, value, stderr in zip(names, values, np.sqrt(np.diag(covariance)), strict=False):
        assert result.unknowns[name]["value"] == pytest.approx(value, abs=within * stderr)
        assert result.unknowns[name]["stderr"] == pytest.approx(stderr, rel=0.07)


def test_numbers_correlations_and_bands_are_those_of_maximum_likelihood(tmp_path):
    problem = Problem.load(examples.copy("fit-coefficients", tmp_path))
    t, x = np.loadtxt(tmp_path / "ringing.csv", delimiter=",", skiprows=1).T
    best, covariance = curve_fit(ringing, t, x, [0.4, 30, 0.05, 0.7])
    nablafit.solve(problem, baseline=True).save(tmp_path / "run")
    result = nablafit.load(tmp_path / "run")
    assert_matches(result, "ck", best, covariance)
    errors = np.sqrt(np.diag(covariance))
    assert result.correlations["c"]["k"] == pytest.approx(covariance[0, 1] / errors[0] / errors[1], abs=0.01)

    later = np.linspace(0, 6, 13)
    slopes = np.array([ringing(later, *best + step) - ringing(later, *best - step) for step in np.diag(errors) / 1e3])
    slopes /= 2e-3 * errors[:, None]
    band = np.sqrt(np.einsum("it,ij,jt->t", slopes, covariance, slopes))
    np.testing.assert_allclose(result.stderr({"t": later})["x"], band, rtol=0.07)
    np.testing.assert_allclose(result.predict({"t": later})["x"], ringing(later, *best), atol=0.1 * band.max())
    assert "beyond the measurements" in result.messages[-1]
    assert result.baseline_error > 10 * result.estimated_error
    legend = result.plot()[0].get_legend()
    assert {"95% band", "measured", "data only"} <= {text.get_text() for text in legend.texts}


def test_many_cycles_from_a_guess_20_times_too_small():
    t = np.linspace(0, 6, 150)
    x = noisy(ringing(t, 0.2, 400, 0.05, 0.7), 0.003)
    result = nablafit.solve(spring(t, x, unknowns={"c": {}, "k": {"guess": 20}}))
    assert_matches(result, "ck", *curve_fit(ringing, t, x, [0.2, 400, 0.05, 0.7]), within=0.2)


def test_every_one_of_many_measurements_counts():
    t = np.linspace(0, 3, 40_000)
    x = noisy(rigs.ringing(t), 0.01)
    assert_matches(nablafit.solve(spring(t, x)), "ck", *curve_fit(ringing, t, x, [0.4, 30, 0.05, 0.7]), within=0.2)


@pytest.mark.parametrize("rate", [1e-9, 3e8])
def test_relative_noise_and_a_rate_of_any_size(rate):
    y = 7e5 * np.exp(noisy(-3 * T, 0.05))
    problem = decay(y, equations=[f"y' = -r*{3 / rate}*y"], unknowns={"r": {"min": 0}}, data={"noise": "5%"})
    line, covariance = np.polyfit(-3 * T / rate, np.log(y), 1, w=np.full(len(T), 20), cov="unscaled")
    assert_matches(nablafit.solve(problem), "r", line, covariance)


def test_relative_noise_on_values_of_both_signs():
    x = rigs.ringing(T) * noisy(np.ones(len(T)), 0.02)
    result = nablafit.solve(spring(T, x, data={"noise": "2%"}))
    best = [0.4, 30, 0.05, 0.7]
    for _ in range(5):
        best, covariance = curve_fit(ringing, T, x, best, 0.02 * np.abs(ringing(T, *best)), absolute_sigma=True)
    assert_matches(result, "ck", best, covariance, within=0.3)


def test_exact_values_and_unknowns_in_a_condition_and_in_a_sensor():
    problem = Problem(
        fields=["y(t)"],
        equations=["y' = -r*y"],
        conditions=["y(0) = start"],
        domain={"t": [0, 3]},
        unknowns={"r": {}, "start": {}, "gain": {}},
        data=[
            {"table": {"t": T, "y": np.where(T < 1, 5 * np.exp(-2 * T), np.nan)}, "noise": 0},
            {"table": {"t": T, "volts": -70 * np.exp(-2 * T)}, "columns": {"gain*y'": "volts"}, "noise": 0},
            {"table": {"t": T, "y": 5 * np.exp(-2 * T) + 0.25}, "use": "test"},
        ],
    )
    result = nablafit.solve(problem)
    assert result.status == "converged"
    assert [own["value"] for own in result.unknowns.values()] == pytest.approx([2, 5, 7], rel=1e-5)
    assert result.rmse["test"]["y"] == pytest.approx(0.25, rel=1e-4)


def test_weights_set_the_balance_between_entries():
    pairs = [(1, 3), (5, 1)]
    entries = [{"table": {"t": T, "y": np.exp(-T) * level}, "weight": weight} for level, weight in pairs]
    with pytest.warns(ConvergenceWarning, match="cannot explain"):
        result = nablafit.solve(Problem(fields=["y(t)"], equations=["y' = -y"], domain={"t": [0, 3]}, data=entries))
    assert result.predict({"t": 0.0})["y"] == pytest.approx(2, rel=1e-3)


def test_a_bound_holds():
    y = noisy(np.exp(-2 * T), 0.01)
    result = nablafit.solve(decay(y, unknowns={"r": {"max": 1.9, "guess": 1}}))
    assert 1.9 - 1e-3 < result.unknowns["r"]["value"] <= 1.9
    assert result.predict({"t": 0})["y"] == pytest.approx(np.linalg.lstsq(np.exp(-1.9 * T)[:, None], y)[0][0], rel=1e-3)
    assert any("at its bound" in message for message in result.messages)


def test_unknowns_that_cannot_be_separated():
    x = noisy(rigs.ringing(T), 0.002)
    result = nablafit.solve(spring(T, x, equations=["m*x'' + c*x' + k*x = 0"], unknowns={"m": {}, "c": {}, "k": {}}))
    assert result.status == "converged"
    assert [own["identifiable"] for own in result.unknowns.values()] == [False] * 3
    assert "only c/m and k/m" in result.messages[0]
    assert relative_error(result.predict({"t": T})["x"], rigs.ringing(T)) < 0.05


def test_a_sum_that_cannot_be_separated_leaves_the_rest_known():
    unknowns = {"a": {"guess": 0.3}, "b": {}, "rest": {}}
    result = nablafit.solve(
        decay(noisy(np.exp(-2 * T), 0.01), equations=["y' = -(a + b)*(y - rest)"], unknowns=unknowns)
    )
    assert [own["identifiable"] for own in result.unknowns.values()] == [False, False, True]
    assert "only a + b." in result.messages[0]


def test_a_wrong_model_is_a_misfit_if_the_noise_is_stated_and_else_a_pattern():
    y = noisy(1 / (1 + T), 0.002)
    with pytest.warns(ConvergenceWarning, match="times the stated noise, most near t = 0"):
        assert nablafit.solve(decay(y, data={"noise": 0.002})).status == "misfit"
    assert "have a pattern" in nablafit.solve(decay(noisy(np.exp(-T) + 0.03, 0.002))).messages[0]


def test_a_field_that_nothing_holds_is_named():
    problem = Problem(
        fields=["y(t)", "z(t)"],
        equations=["y' = -r*y", "z' = y - z"],
        domain={"t": [0, 3]},
        unknowns={"r": {}},
        data=[{"table": {"t": T, "y": noisy(np.exp(-2 * T), 0.01)}}],
    )
    with pytest.warns(ConvergenceWarning, match="does not determine z:"):
        nablafit.solve(problem)


def test_a_hidden_field(tmp_path):
    result = nablafit.solve(examples.copy("fit-hidden-field", tmp_path))
    t, voltage = np.loadtxt(tmp_path / "spikes.csv", delimiter=",", skiprows=1).T
    best, covariance = curve_fit(lambda t, *p: rigs.neuron(t, *p[:3], p[3:])[0], t, voltage, [0.3, 0.4, 2.5, -1, 1])
    assert_matches(result, "abc", best, covariance, within=0.3)
    assert relative_error(result.predict({"t": t})["R"], rigs.neuron(t, *best[:3], best[3:])[1]) < 3e-3


def test_a_function_of_space_and_its_band(tmp_path):
    nablafit.solve(examples.copy("fit-function", tmp_path)).save(tmp_path / "run", report=False)
    result, x = nablafit.load(tmp_path / "run"), np.linspace(0.05, 0.19, 30)
    found, band = result.predict({"x": x})["k"], result.stderr({"x": x})["k"]
    assert result.status == "converged"
    assert relative_error(found, rigs.conductivity(x)) < 0.05
    assert 0.3 < np.std((found - rigs.conductivity(x)) / band) < 2


def test_a_function_of_the_state():
    y = noisy(rigs.integrated(lambda _, y: -2 * y / (0.5 + y), [3.0], T)[0], 0.002)
    result = nablafit.solve(decay(y, equations=["y' = -rate(y)"], unknowns={"rate(y)": {}}))
    at = np.linspace(0.2, 2.8, 9)
    np.testing.assert_allclose(result.predict({"y": at})["rate"], 2 * at / (0.5 + at), rtol=0.02)
    assert result.predict({"t": 1.0})["rate"] == pytest.approx(-result.predict({"t": 1.0}, "y'")["y'"], rel=1e-4)
    with pytest.warns(DomainWarning, match="y from"):
        assert np.isnan(result.predict({"y": 30.0})["rate"])


@pytest.mark.slow
def test_a_pde_from_one_sensor_behind_a_quench():
    def probe(t, a):
        n = (2 * np.arange(200)[:, None] + 1) * np.pi
        return 20 + 780 * np.sum(4 / n * np.sin(n * 0.2) * np.exp(-a * (n / 0.1) ** 2 * t), axis=0)

    t = np.linspace(2, 200, 60)
    measured = noisy(probe(t, 1.2e-5), 2)
    problem = Problem(
        fields=["T(x, t)"],
        equations=["T_t = a*T_xx"],
        conditions=["T(x, 0) = 800", "T = 20 on boundary"],
        domain={"x": [0, 0.1], "t": [0, 200]},
        unknowns={"a": {"guess": 1e-6, "min": 0}},
        data=[{"table": {"t": t, "probe": measured}, "columns": {"T(0.02, t)": "probe"}}],
    )
    assert_matches(nablafit.solve(problem), "a", *curve_fit(probe, t, measured, [1e-5]), within=0.3)


def test_a_long_and_jittery_log():
    clock = np.linspace(0, 3, 601)
    logged = noisy(np.sin(3 * clock), 0.03)

    def response(_, lag, gain):
        return lsim(([gain], [lag, 1]), logged, clock)[1][::10]

    y = noisy(response(None, 0.4, 2), 0.02, seed=1)
    problem = decay(
        y,
        clock[::10],
        equations=["lag*y' = gain*u - y"],
        conditions=["y(0) = 0"],
        unknowns={"lag": {}, "gain": {}},
        inputs={"u(t)": {"table": {"t": clock, "u": logged}}},
    )
    assert_matches(nablafit.solve(problem), ["lag", "gain"], *curve_fit(response, clock[::10], y, [0.4, 2]), within=0.4)


@pytest.mark.parametrize(("hold", "area"), [("zero", [0, 2, 1]), ("linear", [1, 1.5, 1])])
def test_a_logged_input_in_a_forward_problem(hold, area, tmp_path):
    (tmp_path / "flow.csv").write_text("clock;rate\n0;0\n1;2,0\n2;-1\n3;0\n")
    flow = {"file": "flow.csv", "columns": {"t": "clock", "q": "rate"}, "hold": hold}
    keys = {"fields": ["V(t)"], "equations": ["V' = q"], "conditions": ["V(0) = 0"], "domain": {"t": [0, 3]}}
    nablafit.solve(Problem(tmp_path, **keys, inputs={"q(t)": flow})).save(tmp_path / "run", report=False)
    found = nablafit.load(tmp_path / "run").predict({"t": [1, 2, 3]}, ["V", "q(1.0)"])
    np.testing.assert_allclose([*found["V"], found["q(1.0)"][0]], [*area, 2], atol=1e-6)


@pytest.mark.parametrize(("height", "middle"), [(0.1, 0.1405392), (4, 4.0914672)])
def test_a_guess_chooses_among_solutions(height, middle):
    """Bratu's two solutions, from their closed form."""
    problem = Problem(
        fields=["u(x)"],
        equations=["u'' + exp(u) = 0"],
        conditions=["u = 0 on boundary"],
        domain={"x": [0, 1]},
        guess={"u": f"{height}*sin(pi*x)"},
    )
    assert nablafit.solve(problem).predict({"x": 0.5})["u"] == pytest.approx(middle, rel=1e-4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"domain": {"t": [0, 2]}}, "data row 34, at t = 2.02"),
        ({"data": {"noise": "5"}}, "a share such as"),
        ({"data": {"noise": -1}}, "a share such as"),
        ({"data": {"noise": {"z": 1}}}, "not measured"),
        ({"data": {"table": {"y": T}}}, "no column gives t"),
        ({"data": {"table": {"t": T, "y": T * np.nan}}}, "no number"),
        ({"data": {"use": "test"}}, "need measurements"),
        ({"data": {"columns": {"y(r)": "y"}}}, "holds an unknown"),
        ({"equations": ["y' = r*u"], "inputs": {"u(t)": {"table": {"t": [0, 2], "u": [1, 2]}}}}, "cover t from 0 to 2"),
        ({"guess": {"r": 1}}, "goes under"),
        ({"training": {"optimizer": "adam"}}, "only Gauss-Newton"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(ProblemError, match=message):
        nablafit.solve(decay(np.exp(-T), **keys))
