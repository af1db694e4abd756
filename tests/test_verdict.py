"""What must not be called converged, and how errors are measured."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import calibration
from nablafit import ConvergenceWarning, DomainWarning, Problem, solve
from nablafit.problem.doubts import doubts
from nablafit.problem.posed import pose
from nablafit.verdict.measure import Tally, relative_error


def fail(field, equation, conditions, domain, **keys):
    problem = Problem(fields=[field], equations=[equation], conditions=conditions, domain=domain, **keys)
    with pytest.warns(ConvergenceWarning):
        result = solve(problem)
    assert result.estimated_error > result.tolerance
    return result


@pytest.mark.parametrize(
    "keys",
    [
        ("u(t)", "u'' + 4*u = 0", ["u(0) = 1"], {"t": [0, 3]}),
        ("u(x)", "u'' + pi^2*u = 0", ["u(0) = 0", "u(1) = 0"], {"x": [0, 1]}),
        ("u(x, y)", "lap(u) = 4", ["dn(u) = 2*dot([x, y], normal) on boundary"], {"x": [0, 1], "y": [0, 1]}),
        ("u(x, t)", "u_t = u_xx", ["u(x, 0) = cos(x)", "u_x(0, t) = 0"], {"x": [0, 2], "t": [0, 1]}),
        ("u(x, t)", "u_t + u_x = 0", ["u(x, 0) = cos(x)"], {"x": [0, 2], "t": [0, 1]}),
    ],
)
def test_a_problem_with_many_solutions(keys):
    result = fail(*keys)
    assert result.status == "unconverged"
    assert "does not determine u" in result.messages[0]


def test_contradictory_conditions():
    result = fail("y(t)", "y' = y", ["y(0) = 1", "y(1) = 2.73"], {"t": [0, 1]})
    assert result.status == "misfit"


def test_a_solution_that_blows_up():
    result = fail("y(t)", "y' = 1 + y^2", ["y(0) = 0"], {"t": [0, 3]})
    assert "ends at t = 1.570" in result.messages[0]
    with pytest.warns(DomainWarning):
        early, late = result.predict({"t": [1.0, 2.0]})["y"]
    assert early == pytest.approx(np.tan(1), rel=1e-5)
    assert np.isnan(late)


def test_the_root_of_a_negative_number():
    result = fail("y(t)", "y' = 1 + sqrt(-y)", ["y(0) = 1"], {"t": [0, 1]})
    assert "negative under a root" in result.messages[0]


@pytest.mark.slow
def test_an_equation_that_is_never_finite():
    result = fail("y(x)", "y'' = log(-1 - y^2)", ["y(0) = 0", "y(1) = 0"], {"x": [0, 1]})
    assert "not finite in equation 1" in result.messages[0]


@pytest.mark.parametrize(("limit", "message"), [({"steps": 4}, "steps ran out"), ({"time_limit": 1e-3}, "time limit")])
def test_stopping_short(limit, message):
    keys = ("u(x)", "u'' = -900*sin(30*x)*exp(u)", ["u(0) = 0", "u(1) = 0"], {"x": [0, 1]})
    assert message in fail(*keys, training=limit).messages[0]


@pytest.mark.parametrize("seed", range(200, 208))
def test_manufactured_problems(seed):
    found, _ = calibration.trial(seed, is_generous=True)
    assert found.status == "converged"
    assert found.error < 10 * found.estimated


@pytest.mark.slow
def test_resonance_has_no_solution():
    keys = ("u(x)", "u'' + pi^2*u = 1", ["u(0) = 0", "u(1) = 0"], {"x": [0, 1]})
    assert fail(*keys, training={"steps": 300}).status != "converged"


def test_chaos_is_vouched_for_only_up_to_its_horizon():
    problem = Problem(
        fields=["x(t)"], equations=["x'' = 9*sin(x)"], conditions=["x(0) = 0", "x'(0) = 1e-14"], domain={"t": [0, 30]}
    )
    with pytest.warns(ConvergenceWarning, match="holds up to t = "):
        solve(problem)


@pytest.mark.parametrize(
    ("fields", "equations", "conditions", "message"),
    [
        ("x", ["x'' = -x"], ["x(0) = 1"], "need 2 initial condition(s), and there are 1"),
        ("xy", ["x' = y", "y' = -x"], ["x(0) = 1"], "need 2 initial"),
        ("xy", ["x' = y"], ["x(0) = 1"], "need 2 equations"),
        ("x", ["x'' = 1"], ["x'(0) = 0", "x'(1) = 1"], "any constant can be added"),
        ("x", ["x' = 1"], ["x(0) = 0", "2*x(0) = 1"], "condition 1 and condition 2 give x(0) different values"),
        ("x", ["t*x' = -x + t"], [], None),
        ("xy", ["x' = y", "x = t^2"], [], None),
        ("x", ["x' = 1"], ["x(0) = 0.5", "2*x(0) = 1"], None),
    ],
)
def test_what_the_symbols_show(fields, equations, conditions, message):
    problem = Problem(
        fields=[f"{own}(t)" for own in fields], equations=equations, conditions=conditions, domain={"t": [0, 1]}
    )
    found = [doubt.message for doubt in doubts(pose(problem))]
    assert message in found[0] if message else not found


def test_an_offset_flatters_nothing():
    wave = np.sin(np.linspace(0, 2 * np.pi, 100, endpoint=False))
    assert relative_error(300 + 1.1 * wave, 300 + wave) == pytest.approx(0.1)
    assert relative_error(np.full(3, 303.0), np.full(3, 300.0)) == pytest.approx(0.01)


@given(st.integers(1, 19), st.integers(0, 100))
def test_tallies_of_parts_add_up_to_the_whole(split, seed):
    rng = np.random.default_rng(seed)
    weights, values, errors = rng.random((1, 20)), 1e3 + rng.normal(size=(1, 20)), 1e-3 * rng.normal(size=(1, 1, 20))
    first, second = (
        Tally.of(weights[:, None, part], values[..., part], errors[..., part])
        for part in (slice(split), slice(split, None))
    )
    total = first + second
    assert total.yardstick(np.zeros(1), 1e-4).item() ** 2 == pytest.approx(
        np.cov(values[0], aweights=weights[0], ddof=0)
    )
    assert total.rms_error.item() ** 2 == pytest.approx(np.average(errors[0, 0] ** 2, weights=weights[0]))
