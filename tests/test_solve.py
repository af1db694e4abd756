"""Default settings against exact or independent answers."""

import os
from typing import get_args

import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from threadpoolctl import threadpool_info

from benchmarks import answers
from benchmarks.harness import EXAMPLES, PROBLEMS
from nablafit import Problem, solve
from nablafit.problem.schema import Sampling
from nablafit.verdict.measure import relative_error


def problem(fields, equations, conditions, reference, domain, **keys):
    lists = {"fields": fields, "equations": equations, "conditions": conditions}
    return Problem(**{key: text.split("; ") for key, text in lists.items()}, reference=reference, domain=domain, **keys)


def check(result, error, tolerance=1e-4):
    """Converged, right, and not much further off than it says."""
    assert result.status == "converged"
    assert result.estimated_error <= tolerance
    assert error <= min(3 * tolerance, max(10 * result.estimated_error, 1e-9))


def check_against(result, answer, tolerance=1e-4):
    check(result, max(relative_error(found, answer[name]) for name, found in result.predict(answer).items()), tolerance)


UNIT = {"x": [0, 1]}
STRIP = {"x": [0, 1], "t": [0, 1]}
EXACT = {
    "growth from a tiny start": (
        "n(t)",
        "n' = n*(1 - n)",
        "n(0) = 1e-9",
        {"n": "1/(1 + (1e9 - 1)*exp(-t))"},
        {"t": [0, 30]},
    ),
    "switched forcing": (
        "y(t)",
        "y' + y = where(t < 1, 1, 0)",
        "y(0) = 0",
        {"y": "where(t < 1, 1 - exp(-t), (1 - exp(-1))*exp(1 - t))"},
        {"t": [0, 4]},
    ),
    "a field that stays zero": (
        "a(t); b(t)",
        "a' = b - a; b' = -a*b",
        "a(0) = 1; b(0) = 0",
        {"a": "exp(-t)", "b": 0},
        {"t": [0, 3]},
    ),
    "a root that reaches zero": ("h(t)", "h' = -sqrt(h)", "h(0) = 1", {"h": "(1 - t/2)^2"}, {"t": [0, 2]}),
    "pantograph": ("y(t)", "y' = y(t/2)^2", "y(0) = 1", {"y": "exp(t)"}, {"t": [0, 1]}),
    "beam in SI units": (
        "w(x)",
        "2e11*1e-6*w'''' = 500",
        "w(0) = 0; w'(0) = 0; w''(1) = 0; w'''(1) = 0",
        {"w": "500*x^2*(6 - 4*x + x^2)/(24*2e5)"},
        UNIT,
    ),
    "boundary layer": ("u(x)", "5e-4*u'' = u'", "u(0) = 0; u(1) = 1", {"u": "exp((x - 1)/5e-4)"}, UNIT),
    "singular coefficient": (
        "y(r)",
        "y'' + 2*y'/r + y^5 = 0",
        "y(0) = 1; y'(0) = 0",
        {"y": "(1 + r^2/3)^-0.5"},
        {"r": [0, 8]},
    ),
    "parameter axis": ("y(t, a)", "y_t = -a*y", "y(0, a) = 1", {"y": "exp(-a*t)"}, {"t": [0, 1], "a": [0.5, 4]}),
    "mixed faces": (
        "u(x, y)",
        "lap(u) = 0",
        "u = exp(x)*cos(y) on boundary where x < 1; dn(u) + u = 2*exp(1)*cos(y) on boundary where x = 1",
        {"u": "exp(x)*cos(y)"},
        {"x": [0, 1], "y": [0, 2]},
    ),
    "fields on different axes": (
        "u(x, t); b(t)",
        "u_t = u_xx; b' = u_x(1, t)/tan(1)",
        "u(x, 0) = cos(x); u_x(0, t) = 0; u(1, t) = b; b(0) = cos(1)",
        {"u": "cos(x)*exp(-t)", "b": "cos(1)*exp(-t)"},
        STRIP,
    ),
    "sudden cooling": (
        "T(x, t)",
        "T_t = 0.004*T_xx",
        "T(x, 0) = 900; T(0, t) = 300; T(1, t) = 900",
        {"T": "300 + 600*erf(x/sqrt(0.016*t))"},
        STRIP,
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_exact_answers(name):
    result = solve(problem(*EXACT[name]))
    check(result, result.reference_error)


def test_periodic_wave():
    keys = ("u(x, t)", "u_tt = 9*u_xx", "u(x, 0) = sin(x); u_t(x, 0) = -3*cos(x)", {"u": "sin(x - 3*t)"})
    result = solve(problem(*keys, {"x": [0, "2*pi"], "t": [0, 2]}, periodic=["x"]))
    check(result, result.reference_error)
    assert result.predict({"x": 20.0, "t": 1.0})["u"] == pytest.approx(np.sin(17), abs=1e-3)


def test_channel_flow_in_si_units_with_a_zero_component():
    result = solve(
        problem(
            "u(x, y); v(x, y); p(x, y)",
            "1000*advect(U, U) = -grad(p) + 1e-3*lap(U); div(U) = 0",
            "U = [profile, 0] on boundary; p(0, 0) = 1e5",
            {"u": "profile", "v": 0, "p": "1e5 - 80*x"},
            {"x": [0, 1e-2], "y": [0, 1e-3]},
            vectors={"U": ["u", "v"]},
            constants={"profile": "4e4*y*(1e-3 - y)"},
        )
    )
    check(result, result.reference_error)


@pytest.mark.parametrize(("size", "span", "offset"), [(1e-12, 1e9, 0), (1e11, 1e-8, 0), (1e-2, 1, 300)])
def test_units_do_not_matter(size, span, offset):
    constants = {"A": size, "w": 7 / span, "z": offset}
    keys = ("x(t)", "x'' = -w^2*(x - z)", "x(0) = z + A; x'(0) = 0", {"x": "z + A*cos(w*t)"}, {"t": [0, span]})
    result = solve(problem(*keys, constants=constants), tolerance=1e-6)
    check(result, result.reference_error, 1e-6)


@pytest.mark.parametrize("damping", [0.5, "2*sqrt(m*k)", 10, 900])
def test_the_oscillator_example_and_its_reference(damping):
    keys = Problem.load(EXAMPLES / "oscillator.toml").spec.model_dump()
    keys["constants"] |= {"c": damping, "x0": -0.3, "v0": 2}
    varied = Problem(**keys)
    known, c = varied.reference["x"], 2 * np.sqrt(10) if isinstance(damping, str) else damping
    motion = solve_ivp(
        lambda _, y: [y[1], -c * y[1] - 10 * y[0]],
        (0, 5),
        [-0.3, 2],
        "Radau",
        known.points["t"],
        rtol=1e-11,
        atol=1e-12,
    )
    np.testing.assert_allclose(known.values, motion.y[0], atol=1e-8)
    result = solve(varied, tolerance=1e-7)
    check(result, result.reference_error, 1e-7)


def test_stiff_kinetics_with_an_algebraic_equation():
    check_against(solve(PROBLEMS / "robertson.toml"), answers.robertson())


@pytest.mark.slow
def test_the_kinetics_example():
    def rates(_, y):
        binding = 1e8 * (1e-6 - y[1]) * y[0] - 1e4 * y[1]
        return [-binding, binding - 50 * y[1]]

    t = np.geomspace(1e-7, 30, 300)
    free, bound = solve_ivp(rates, (0, 30), [1e-3, 0], "Radau", t, rtol=1e-11, atol=1e-20).y
    check_against(solve(EXAMPLES / "kinetics.toml"), {"t": t, "S": free, "ES": bound, "E": 1e-6 - bound})


@pytest.mark.slow
def test_the_quench_example():
    def slab(position, t, half):
        roots = np.pi * np.arange(200.0)[:, None] + 1
        for _ in range(200):
            roots = np.pi * np.arange(200)[:, None] + np.arctan(1500 * half / 30 / roots)
        modes = np.cos(roots * position / half) * np.exp(-(roots**2) * 30 / (7850 * 600) * t / half**2)
        return np.sum(4 * np.sin(roots) / (2 * roots + np.sin(2 * roots)) * modes, axis=0)

    x, y, t = np.random.default_rng(0).random((3, 1000)) * [[0.03], [0.015], [120]]
    answer = {"x": x, "y": y, "t": t, "T": 330 + 770 * slab(x, t, 0.03) * slab(y, t, 0.015)}
    check_against(solve(EXAMPLES / "quench.toml", tolerance=1e-3), answer, 1e-3)


def test_the_burgers_example():
    check_against(solve(EXAMPLES / "burgers.toml"), answers.burgers())


def test_an_orbit_is_not_mistaken_for_a_straight_line():
    """Over a long span, gravity acts in a small part of a first attempt's window."""
    keys = ("x(t); y(t)", "x'' = -pull*x; y'' = -pull*y", "x(0) = 7e6; y(0) = 0; x'(0) = 0; y'(0) = 9800", {})
    result = solve(problem(*keys, {"t": [0, 1e5]}, constants={"pull": "3.986e14/(x^2 + y^2)^1.5"}))
    t = np.linspace(0, 1e5, 500)

    def rates(_, s):
        return [*s[2:], *(-3.986e14 * s[:2] / np.hypot(*s[:2]) ** 3)]

    x, y, *_ = solve_ivp(rates, (0, 1e5), [7e6, 0, 0, 9800], "DOP853", t, rtol=1e-13, atol=1e-9).y
    check_against(result, {"t": t, "x": x, "y": y})


@pytest.mark.parametrize("sampling", get_args(Sampling))
@pytest.mark.slow
def test_each_kind_of_sampling(sampling):
    keys = ("u(x, t)", "u_t + u*u_x = 0.1*u_xx", "u(x, 0) = front; u = front on boundary", {"u": "front"}, STRIP)
    result = solve(
        problem(*keys, constants={"front": "0.5 - tanh(5*(x - 0.2 - t/2))"}, training={"sampling": sampling})
    )
    check(result, result.reference_error)


def test_the_seed_fixes_the_result_and_the_reference_plays_no_part(spring):
    points = {"t": np.linspace(0, 5, 11)}
    first, misled, other = (
        solve(Problem(**spring, reference=reference), seed=seed)
        for seed, reference in ((3, {}), (3, {"x": "t"}), (4, {}))
    )
    assert first.estimated_error == misled.estimated_error != other.estimated_error
    np.testing.assert_array_equal(first.predict(points)["x"], misled.predict(points)["x"])
    assert misled.reference_error > 1


def test_the_host_program_keeps_its_settings(spring):
    def state():
        return (
            jax.config.jax_enable_x64,
            dict(os.environ),
            np.geterr(),
            [pool["num_threads"] for pool in threadpool_info()],
        )

    before = state()
    solve(Problem(**spring))
    assert state() == before


def test_many_coupled_equations_keep_a_narrow_network():
    rates = np.linspace(0.1, 2, 16)
    problem = Problem(
        fields=[f"y{n}(t)" for n in range(16)],
        equations=[f"y{n}' = {rate}*(y{(n + 1) % 16} - y{n})" for n, rate in enumerate(rates)],
        conditions=[f"y{n}(0) = {n % 3}" for n in range(16)],
        domain={"t": [0, 2]},
    )
    result, matrix = solve(problem), rates[:, None] * (np.roll(np.eye(16), 1, axis=1) - np.eye(16))
    assert result.model.windows[0][0].perceptron.size < 400
    np.testing.assert_allclose([*result.predict({"t": 2}).values()], expm(2 * matrix) @ (np.arange(16) % 3), atol=1e-5)
