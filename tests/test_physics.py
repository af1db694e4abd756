"""Shapes, regions and the rest of the notation, against closed forms."""

import math
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import exp1, ndtr

import nablafit
from nablafit import ConvergenceWarning, DomainWarning, Problem, ProblemError, examples
from nablafit.geometry.places import Place
from nablafit.problem.doubts import doubts
from nablafit.problem.posed import pose
from nablafit.report.outline import draw_outline
from nablafit.solving import continuation, training
from nablafit.verdict.measure import relative_error

LINE = np.linspace(0, 1, 41)
SHAPES = {
    "square": {"box": [[-1, -1], [1, 1]]},
    "disc": {"ball": [1, 0], "radius": 0.5},
    "ell": {"polygon": [[0, 0], [1, 0], [1, 1], [-1, 1], [-1, -1], [0, -1]]},
}


def plane(shape, conditions=("u = x on boundary",), **keys):
    usual = {"equations": ["lap(u) = 0"], "domain": {"x, y": shape}, "shapes": SHAPES}
    return Problem(fields=["u(x, y)"], conditions=list(conditions), **usual | keys)


def solved(**keys):
    result = nablafit.solve(Problem(**keys))
    assert result.status == "converged"
    assert result.reference_error is None or result.reference_error < 3 * result.tolerance
    return result


@pytest.mark.parametrize(
    ("shape", "area"),
    [("square - disc", 4 - np.pi / 8), ("square + disc", 4 + np.pi / 8), ("disc & ell", np.pi / 16), ("ell", 3)],
)
def test_areas_and_outward_normals(shape, area):
    domain = plane(shape).domain
    points = domain.only("x").spread(40_000, np.random.default_rng(0)) | {
        "y": np.random.default_rng(0).uniform(-1, 1, 40_000)
    }
    assert domain.contains(points).mean() * domain.length("x") * 2 == pytest.approx(area, rel=0.03)
    for primitive in domain.shape.primitives:
        at = Place(domain.axes, surface=primitive).probe(domain)
        ahead, behind = ({axis: at[axis] + by * at[f"normal[{axis}]"] for axis in "xy"} for by in (1e-5, -1e-5))
        assert domain.contains(at).all()
        assert domain.contains(behind).mean() > 0.99 > 0.01 > domain.contains(ahead).mean()


@pytest.mark.parametrize("form", ["stl", "stl_ascii"])
def test_a_mesh_and_its_saved_run(form, tmp_path):
    trimesh.creation.annulus(1, 2, height=1, sections=64).export(tmp_path / "ring.stl", form)
    keys = {"fields": ["u(x, y, z)"], "equations": ["lap(u) = 0"], "conditions": ["u = x*z on boundary"]}
    problem = Problem(tmp_path, **keys, domain={"x, y, z": "ring"}, shapes={"ring": {"mesh": "ring.stl"}})
    x, y, z = np.random.default_rng(0).uniform(-2, 2, (3, 5000))
    is_clear = np.abs(np.abs(np.hypot(x, y) - 1.5) - 0.5) > 0.01
    is_inside = (np.abs(np.hypot(x, y) - 1.5) < 0.5) & (np.abs(z) < 0.5)
    np.testing.assert_array_equal(problem.domain.contains({"x": x, "y": y, "z": z})[is_clear], is_inside[is_clear])
    if form == "stl":
        nablafit.solve(problem, tolerance=1e-3).save(tmp_path / "run", report=False)
        (tmp_path / "ring.stl").unlink()
        with pytest.warns(DomainWarning):
            found = nablafit.load(tmp_path / "run").predict({"x": [1.5, 0], "y": 0, "z": 0.4})["u"]
        np.testing.assert_allclose(found, [0.6, np.nan], atol=2e-3)


def test_a_flux_on_a_round_hole_and_the_exports(tmp_path):
    shapes = {"square": SHAPES["square"], "hole": {"ball": [0, 0], "radius": 0.3}}
    conditions = ["u = x*(1 + 0.09/(x^2 + y^2)) on square", "dn(u) = 0 on hole"]
    result = nablafit.solve(plane("square - hole", conditions, shapes=shapes))
    result.export(tmp_path / "u.csv")
    x, y, u = np.loadtxt(tmp_path / "u.csv", delimiter=",", skiprows=1).T
    assert np.hypot(x, y).min() == pytest.approx(0.3, abs=1e-3)
    assert relative_error(u, x * (1 + 0.09 / (x**2 + y**2))) < 3e-4
    assert np.ma.is_masked(result.plot()[0].images[0].get_array()[80, 80])

    result.export(tmp_path / "u.vtu")
    head, rest = (tmp_path / "u.vtu").read_bytes().split(b"<AppendedData")
    arrays = {
        own.get("Name"): int(own.get("offset"))
        for own in ElementTree.fromstring(head + b"</VTKFile>").iter("DataArray")
    }
    body = rest.split(b"_", 1)[1]

    def array(name, kind):
        size = struct.unpack_from("<Q", body, arrays[name])[0]
        return np.frombuffer(body, kind, size // 8, arrays[name] + 8)

    np.testing.assert_array_equal(array("u", "<f8"), u)
    corners = array("points", "<f8").reshape(-1, 3)[array("connectivity", "<i8").reshape(-1, 4)]
    np.testing.assert_allclose(
        corners[7] - corners[7, 0], [[0, 0, 0], [0.01, 0, 0], [0, 0.01, 0], [0.01, 0.01, 0]], atol=1e-12
    )
    assert len(corners) * 1e-4 == pytest.approx(4 - 0.09 * np.pi, rel=0.01)


def test_a_forgotten_edge_shows_before_training(tmp_path):
    problem = plane("square - disc", ["u = 0 on square"])
    assert "no condition near" in doubts(pose(problem))[0].message
    legend = draw_outline(problem, tmp_path / "outline.png").legends[0]
    assert [text.get_text() for text in legend.texts] == ["condition 1: u = 0 on square", "no condition"]
    assert not doubts(pose(plane("square - disc")))


@pytest.mark.slow
def test_a_reentrant_corner():
    exact = "(x^2 + y^2)^(1/3)*sin(2/3*(atan2(-x - y, y - x) + 3*pi/4))"
    result = nablafit.solve(plane("ell", [f"u = {exact} on boundary"], reference={"u": exact}))
    assert result.status == "converged"
    assert result.reference_error < 3e-4


def test_boundary_values_that_jump_at_the_corners():
    keys = {"fields": ["T(x, y)"], "equations": ["lap(T) = 0"], "domain": {"x": [0, 1], "y": [0, 1]}}
    result = solved(**keys, conditions=["T(x, 1) = 400", "T = 300 on boundary where y < 1"])
    assert result.predict({"x": 0.5, "y": 0.5})["T"] == pytest.approx(325, abs=0.01)


@settings(max_examples=5)
@given(st.lists(st.floats(-2, 2), min_size=3, max_size=3))
def test_layers_in_series(powers):
    k = 10.0 ** np.array(powers)
    result = solved(
        fields=["T(x)"],
        equations=["(k*T')' = 0"],
        conditions=["T(0) = 400", "T(1) = 300"],
        domain={"x": [0, 1]},
        regions={"a": "x < 0.1", "b": "0.1 < x < 0.7", "c": "x > 0.7"},
        constants={"k": dict(zip("abc", k.tolist(), strict=True))},
    )
    resistance = np.cumsum([0, *np.array([0.1, 0.6, 0.3]) / k])
    exact = 400 - 100 * np.interp(LINE, [0, 0.1, 0.7, 1], resistance) / resistance[-1]
    assert relative_error(result.predict({"x": LINE})["T"], exact) < 3e-4


def test_a_round_inclusion():
    exact = "where(x^2 + y^2 < 0.16, 2/11*x, x*(1 - 9/11*0.16/(x^2 + y^2)))"
    result = solved(
        fields=["T(x, y)"],
        equations=["div(k*grad(T)) = 0"],
        conditions=[f"T = {exact} on boundary"],
        domain={"x": [-1, 1], "y": [-1, 1]},
        shapes={"disc": {"ball": [0, 0], "radius": 0.4}},
        regions={"core": "disc", "matrix": "x^2 + y^2 > 0.16"},
        constants={"k": {"core": 10, "matrix": 1}},
        reference={"T": exact},
        training={"tolerance": 1e-3},
    )
    assert result.predict({"x": 0.1, "y": 0.1}, "k*T_x")["k*T_x"] == pytest.approx(20 / 11, rel=0.01)


def test_a_layer_is_fitted_through_a_written_interface():
    exact = np.interp(LINE, [0, 0.5, 1], [0, 0.8, 1])
    result = solved(
        fields=["T(x)"],
        equations=["k*T'' = 0"],
        conditions=["T(0) = 0", "T(1) = 1", "k*dn(T) = k*dn(T) between left and right"],
        domain={"x": [0, 1]},
        regions={"left": "x < 0.5", "right": "x > 0.5"},
        constants={"k": {"left": 1, "right": "better"}},
        unknowns={"better": {"min": 0}},
        data=[{"table": {"x": LINE, "T": np.random.default_rng(0).normal(exact, 1e-3)}}],
    )
    assert result.unknowns["better"]["value"] == pytest.approx(4, abs=3 * result.unknowns["better"]["stderr"])
    assert result.unknowns["better"]["stderr"] < 0.02


@pytest.mark.slow
def test_a_flow_that_loads_an_elastic_wall(tmp_path):
    result = nablafit.solve(examples.copy("elastic-wall", tmp_path), tolerance=3e-3, time_limit=60)
    assert result.status == "converged"
    assert result.reference_error < 1e-2
    assert "speed and streamlines of U" in [axes.get_title() for axes in result.plot()]


def test_a_shock_has_the_right_speed(tmp_path):
    result, x = nablafit.solve(examples.copy("shock", tmp_path), tolerance=0.04), np.linspace(-1, 1, 2001)
    found = result.predict({"x": x, "t": 2})["n"]
    assert result.status == "converged"
    assert np.interp(0.6, np.maximum.accumulate(found), x) == pytest.approx(-0.4, abs=0.02)


@pytest.mark.parametrize(
    ("field", "equation", "conditions", "ends", "exact"),
    [
        (
            "w(x)",
            "2*w'''' = 12*delta(2*x - 1)",
            ["w(0) = 0", "w'(0) = 0", "w''(1) = 0", "w'''(1) = 0"],
            [0, 1],
            "where(x < 0.5, x^2*(1.5 - x), (3*x - 0.5)/4)/2",
        ),
        ("x(t)", "x'' + 4*x = 3*delta(t - 1)", ["x(0) = 0", "x'(0) = 0"], [0, 3], "where(t < 1, 0, 1.5*sin(2*t - 2))"),
        ("u(t)", "u' + 2*u + 5*integral(u, t, 0, t) = 1", ["u(0) = 0"], [0, 5], "exp(-t)*sin(2*t)/2"),
        ("u(x)", "2*u = 2*exp(x) - (exp(x + 1) - 1)/(x + 1) + integral(exp(x*s)*u(s), s, 0, 1)", [], [0, 1], "exp(x)"),
        ("h(x)", "h*h' = 1", ["h(0)^2 = 1", "h <= 0"], [0, 1], "-sqrt(1 + 2*x)"),
        ("z(t)", "z' = 1j*abs(z)^2*z", ["z(0) = 2"], [0, 2], "2*exp(4j*t)"),
        ("u(t)", "u' = real(exp(2j*t))", ["u(0) = 0"], [0, 2], "sin(2*t)/2"),
        ("u(x)", "1e-6*u'' = u", ["u(0) = 1", "u(inf) = 0"], [0, "inf"], "exp(-1000*x)"),
    ],
)
def test_the_notation_in_one_dimension(field, equation, conditions, ends, exact):
    keys = {"fields": [field], "equations": [equation], "conditions": conditions}
    assert solved(**keys, domain={field[2]: ends}, reference={field[0]: exact}).reference_error < 3e-4


def test_a_delay():
    keys = {"fields": ["y(t)"], "equations": ["y = 1 in past", "y' = -y(t - 1) in now"], "domain": {"t": [-1, 5]}}
    result, t = solved(**keys, regions={"past": "t < 0", "now": "t > 0"}), 5 * LINE
    exact = sum((-1) ** n * np.maximum(t - n + 1, 0) ** n / math.factorial(n) for n in range(8))
    assert relative_error(result.predict({"t": t})["y"], exact) < 3e-4


def test_blasius_on_an_infinite_range():
    conditions = ["f(0) = 0", "f'(0) = 0", "f'(inf) = 1"]
    result = solved(fields=["f(x)"], equations=["2*f''' + f*f'' = 0"], conditions=conditions, domain={"x": [0, "inf"]})
    assert result.predict({"x": 0}, "f''")["f''"] == pytest.approx(0.332057, rel=1e-3)
    assert result.predict({"x": 500})["f"] == pytest.approx(500 - 1.720788, rel=1e-4)


@pytest.mark.parametrize(("guess", "mode"), [(5, 1), (80, 3)])
def test_the_eigenvalue_nearest_the_guess(guess, mode):
    result = solved(
        fields=["p(x)"],
        equations=["-p'' = E*p"],
        conditions=["p(0) = 0", "p(1) = 0", "integral(p^2, x, 0, 1) = 1"],
        domain={"x": [0, 1]},
        unknowns={"E": {"guess": guess}},
    )
    assert result.unknowns["E"]["value"] == pytest.approx((mode * np.pi) ** 2, rel=1e-4)


def test_a_kernel_that_its_nodes_miss_is_not_converged():
    problem = Problem(
        fields=["u(x)"], equations=["u = 1 + integral(exp(-((x - s)/0.01)^2)*u(s), s, 0, 1)"], domain={"x": [0, 1]}
    )
    with pytest.warns(ConvergenceWarning, match="too rough"):
        nablafit.solve(problem, time_limit=2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shape": "square - dsic"}, "Did you mean `disc`"),
        ({"shape": "disc - square - disc"}, "shape is empty"),
        ({"shapes": {"square": {"ball": [0, 0]}}}, "a ball with its radius"),
        ({"shapes": {"square": {"ball": [0, 0, 0], "radius": 1}}}, "3 coordinate"),
        ({"shapes": {"square": {"mesh": "absent.stl"}}}, "cannot be read"),
        ({"conditions": ["u = 0 on rim"]}, "not a boundary"),
        ({"conditions": ["u(3, 0) = 0"]}, "outside the domain"),
        ({"regions": {"a": "x < 0.5", "b": "x > 0"}}, "overlap"),
        ({"regions": {"a": "x < 0"}, "constants": {"k": {"a": 2}}, "equations": ["div(k*grad(u)) = 0"]}, "no value in"),
        (
            {
                "regions": {"a": "x < 0", "b": "x > 0"},
                "constants": {"k": {"a": 2, "b": 1}},
                "equations": ["k*lap(u) = 1"],
            },
            "Put it inside",
        ),
        (
            {"regions": {"a": "x < 0", "b": "x > 0"}, "equations": ["lap(u) = 0 in a"]},
            "no equation in b|what is continuous",
        ),
        ({"equations": ["lap(u) = delta(x)*delta(y)"]}, "product of deltas"),
        ({"equations": ["lap(u) = max(1j*u, 0)"]}, "takes real ones"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(ProblemError, match=message):
        plane(**{"shape": "square"} | keys)


def test_a_kink_at_the_final_time():
    """Black and Scholes's formula for a call."""
    problem = Problem(
        fields=["V(S, t)"],
        equations=["V_t + 0.02*S^2*V_SS + 0.05*S*V_S = 0.05*V"],
        conditions=["V(S, 1) = max(S - 100, 0)", "V(0, t) = 0", "V(300, t) = 300 - 100*exp(0.05*(t - 1))"],
        domain={"S": [0, 300], "t": [0, 1]},
    )
    result, price = nablafit.solve(problem), np.array([80, 100, 120])
    d = (np.log(price / 100) + 0.07) / 0.2
    assert result.status == "converged"
    np.testing.assert_allclose(
        result.predict({"S": price, "t": 0})["V"], price * ndtr(d) - 100 * np.exp(-0.05) * ndtr(d - 0.2), atol=0.01
    )


@pytest.mark.slow
def test_a_radius_over_powers_of_ten():
    """Theis's drawdown around a well, summed over the minute in which the pump comes up to speed."""
    r = np.geomspace(0.5, 500, 30)
    problem = Problem(
        fields=["s(r, t)"],
        equations=["s_t = 2*(s_rr + s_r/r)"],
        conditions=["s(r, 0) = 0", "s_r(500, t) = 0", "r*s_r(0.5, t) = exp(-t/60) - 1"],
        domain={"r": [0.5, 500], "t": [0, 4e3]},
    )
    result, t = nablafit.solve(problem, tolerance=1e-3), 4e3
    ages, weights = np.polynomial.laguerre.laggauss(8)
    theis = exp1(r[:, None] ** 2 / (8 * (t - 60 * ages))) @ weights / 2
    assert result.status == "converged"
    np.testing.assert_allclose(result.predict({"r": r, "t": t})["s"], theis, atol=5e-3)


@pytest.mark.slow
def test_a_fast_flow_is_reached_by_way_of_slow_ones(monkeypatch):
    """Kovasznay's flow at Reynolds number 400."""
    rate, led = 200 - np.sqrt(200**2 + 4 * np.pi**2), []
    monkeypatch.setattr(training, "led_up", lambda run: led.append(continuation.led_up(run)) or led[-1])
    u, v = f"1 - exp({rate}*x)*cos(2*pi*y)", f"{rate}/(2*pi)*exp({rate}*x)*sin(2*pi*y)"
    problem = Problem(
        fields=["u(x, y)", "v(x, y)", "p(x, y)"],
        vectors={"U": ["u", "v"]},
        equations=["advect(U, U) + grad(p) = lap(U)/400", "div(U) = 0"],
        conditions=[f"U = [{u}, {v}] on boundary", "p(0, 0) = 0"],
        domain={"x": [0, 1], "y": [0, 1]},
        reference={"u": u, "v": v},
    )
    result = nablafit.solve(problem, tolerance=1e-3)
    assert led[0] is not None
    assert (result.status, result.reference_error < 1e-3) == ("converged", True)
