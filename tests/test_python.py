"""Results and problems in the user's own Python."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import jsonschema
import numpy as np
import optax
import pytest
from matplotlib.figure import Figure

import nablafit
from nablafit import Problem, ProblemError, examples
from nablafit.optimize.hardware import HAS_PLUGIN
from nablafit.problem.editors import json_schema

EXAMPLES = Path(examples.__file__).parent


def ringing(t, k=10):
    frequency = np.sqrt(k - 0.25**2)
    return np.exp(-0.25 * t) * np.sin(frequency * t) / frequency


def test_a_sweep_changes_only_what_it_names():
    problem = Problem.load(EXAMPLES / "oscillator.toml").replace(training={"tolerance": 1e-6})
    result = nablafit.solve(problem.replace(constants={"k": 20}, training={"seed": 1}))
    assert (result.tolerance, result.seed, problem.spec.constants["k"]) == (1e-6, 1, 10)
    assert result.reference_error < 1e-6
    assert result.predict({"t": 2.0})["x"] == pytest.approx(ringing(2.0, 20), rel=1e-5)
    assert Problem.load(EXAMPLES / "fit-coefficients.toml").replace(constants={"m": 2}).tables[0].length == 41


def test_tables(cooling, stored):
    grid = cooling.to_xarray({"t": [0.25, 1]}, of=["u", "u_t"])
    assert grid.sizes == {"x": 201, "t": 2}
    assert np.abs(grid.u - np.exp(-grid.t) * np.sin(grid.x)).max() < 1e-6
    assert cooling.to_pandas({"x": 1, "t": [0, 0.5]}).loc[(1, 0.5), "u"] == pytest.approx(
        np.exp(-0.5) * np.sin(1), 1e-5
    )
    model = stored("neural")
    signals, rest = {"u": np.linspace(0, 0.2, 6).reshape(2, 3)}, dict.fromkeys(model.machine.dynamics.state_names, 0)
    name, expected = next(iter(model.predict(signals, state=rest).items()))
    np.testing.assert_array_equal(model.to_xarray(signals, state=rest)[name], expected)
    frame = model.to_pandas({"u": signals["u"][1]}, state=rest)
    np.testing.assert_allclose([frame.index, frame[name]], [model.machine.dt * np.arange(3), expected[1]])


def test_plotting_into_given_axes(cooling):
    mine = Figure().subplots(1, 3)
    assert cooling.plot(of="u", ax=mine) == [*mine[:2]]
    assert mine[0].images
    assert mine[1].lines
    assert cooling.plot(of="loss", ax=mine[2])[0].get_yscale() == "log"
    with pytest.raises(ProblemError, match="Did you mean `loss`"):
        cooling.plot(of="los")


def test_a_solution_is_a_jax_function(cooling, double_precision):
    function = cooling.function()
    slopes = jax.grad(lambda x, t: function(x=x, t=t)["u"], (0, 1))(1.0, 0.5)
    np.testing.assert_allclose(slopes, np.exp(-0.5) * np.array([np.cos(1), -np.sin(1)]), rtol=1e-4)
    assert np.isnan(function(x=jnp.array([1.0, 4.0]), t=0.5)["u"]).tolist() == [False, True]


def test_a_function_across_many_windows(spring, double_precision):
    result, t = nablafit.solve(Problem(**spring | {"domain": {"t": [0, 30]}})), np.linspace(0, 30, 50)
    assert len(result.model.windows) > 2
    np.testing.assert_allclose(result.function()(t=t)["x"], ringing(t), atol=1e-5)


@pytest.mark.slow
def test_a_function_across_regions_with_shapes(double_precision):
    keys = {"fields": ["u(x, y)"], "equations": ["div(k*grad(u)) = 0"], "conditions": ["u = x on boundary"]}
    keys |= {
        "regions": {"core": "x^2 + y^2 < 0.25", "rim": "x^2 + y^2 > 0.25"},
        "constants": {"k": {"core": 5, "rim": 1}},
    }
    result = nablafit.solve(Problem(**keys, domain={"x": [-1, 1], "y": [-1, 1]}), tolerance=1e-2)
    x = np.linspace(-0.9, 0.9, 7)
    slopes = jax.vmap(jax.grad(lambda at: result.function()(x=at, y=0.1)["u"]))(x)
    np.testing.assert_allclose(slopes, result.predict({"x": x, "y": 0.1}, "u_x")["u_x"], rtol=1e-8)


def test_a_function_refuses_single_precision(cooling):
    with pytest.raises(ProblemError, match="jax_enable_x64"):
        cooling.function()(x=1.0, t=0.5)


def test_a_simulator_is_a_jax_function(stored, double_precision):
    model, u = stored("neural"), np.linspace(0, 0.3, 20)
    rest, simulate = dict.fromkeys(model.machine.dynamics.state_names, 0.0), model.function()
    name = model.problem.fields[0].name
    ahead, here = (model.predict({"u": u * by}, state=rest)[name] for by in (1 + 1e-6, 1))
    found, slope = jax.jvp(lambda by: simulate({"u": u * by}, rest)[name], (1.0,), (1.0,))
    np.testing.assert_allclose(found, here, atol=1e-12)
    np.testing.assert_allclose(slope, (ahead - here) / 1e-6, atol=1e-6)


class Gated(eqx.Module):
    first: eqx.nn.Linear
    last: eqx.nn.Linear

    def __init__(self, key):
        self.first, self.last = eqx.nn.Linear(1, 24, key=key), eqx.nn.Linear(12, 1, key=key)

    def __call__(self, signal):
        wave, gate = jnp.split(self.first(signal), 2)
        return self.last(jnp.sin(3 * wave) * jax.nn.sigmoid(gate))


def test_a_network_of_the_users(spring, tmp_path):
    result, t = nablafit.solve(Problem(**spring), network=Gated(jax.random.key(0))), np.linspace(0, 5, 9)
    assert result.status == "converged"
    result.save(tmp_path, report=False)
    with pytest.raises(ProblemError, match="network="):
        nablafit.load(tmp_path)
    again = nablafit.load(tmp_path, network=Gated(jax.random.key(1)))
    np.testing.assert_allclose(again.predict({"t": t})["x"], ringing(t), atol=1e-5)
    with pytest.raises(ProblemError, match="vector of 1"):
        nablafit.solve(Problem(**spring), network=eqx.nn.Linear(3, 1, key=jax.random.key(0)))


def test_an_optimizer_of_the_users():
    keys = {"fields": ["y(t)"], "equations": ["y' = -y"], "conditions": ["y(0) = 1"], "domain": {"t": [0, 1]}}
    problem = Problem(**keys, training={"steps": 1500, "tolerance": 0.03, "sampling": "uniform"})
    result = nablafit.solve(problem, optimizer=optax.adabelief(1e-2))
    assert result.predict({"t": 1.0})["y"] == pytest.approx(np.exp(-1), abs=5e-3)
    with pytest.warns(nablafit.ConvergenceWarning):
        assert np.ptp(nablafit.solve(problem, optimizer=optax.set_to_zero()).history["loss"]) == 0


@pytest.mark.parametrize("name", examples.titles())
def test_examples_meet_the_schema_and_survive_being_written(name):
    jsonschema.validate(tomllib.loads((EXAMPLES / f"{name}.toml").read_text("utf-8")), json_schema())
    problem = Problem.load(EXAMPLES / f"{name}.toml")
    assert Problem(EXAMPLES, **tomllib.loads(problem.to_toml())).spec == problem.spec
    assert problem._repr_html_().count("<math") == len(problem.entries)


def test_the_published_schema_is_current_and_strict(spring):
    published = json.loads((Path(__file__).parent.parent / "docs" / "problem.schema.json").read_text())
    assert published["properties"].keys() == json_schema()["properties"].keys()
    for name, own in json_schema()["$defs"].items():
        assert published["$defs"][name]["properties"].keys() == own["properties"].keys()
    with pytest.raises(jsonschema.ValidationError, match="tolerence"):
        jsonschema.validate(spring | {"training": {"tolerence": 1e-3}}, published)


def test_a_missing_extra_says_what_to_install(cooling, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "xarray", None)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ProblemError, match="pip install xarray"):
        cooling.to_xarray()
    with pytest.raises(ProblemError, match="pip install onnx onnxruntime"):
        cooling.export(tmp_path / "u.onnx")


def test_solving_on_the_processor_needs_no_jax(spring):
    program = f"import sys, nablafit; nablafit.solve(nablafit.Problem(**{spring})); sys.exit('jax' in sys.modules)"
    if HAS_PLUGIN:
        pytest.skip("JAX has a plugin, so it is asked for a GPU")
    subprocess.run([sys.executable, "-c", program], check=True)
