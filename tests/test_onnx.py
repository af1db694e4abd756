"""Exported models in ONNX Runtime, against exact answers and against `predict`."""

import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import pytest
from onnxruntime import InferenceSession

import nablafit
from benchmarks import rigs
from nablafit import Problem, ProblemError
from nablafit.results.graphs import graph


def run(model, **inputs):
    session = InferenceSession(model, providers=["CPUExecutionProvider"])
    return dict(zip((own.name for own in session.get_outputs()), session.run(None, inputs), strict=True))


def test_a_solution_in_its_own_units(cooling, tmp_path):
    assert cooling.export(tmp_path / "u.onnx") < 1e-9
    x, t = np.array([0.5, 2.0, 4.0]), np.array([0.1, 0.9, 0.5])
    np.testing.assert_allclose(
        run(tmp_path / "u.onnx", x=x, t=t)["u"], np.where(x < 4, np.exp(-t) * np.sin(x), np.nan), 1e-5
    )


def test_windows_and_complex_fields(tmp_path):
    keys = {"fields": ["z(t)"], "equations": ["z' = 1j*z"], "conditions": ["z(0) = 1"], "domain": {"t": [0, 60]}}
    result, t = nablafit.solve(Problem(**keys)), np.linspace(0, 60, 99)
    assert len(result.model.windows) > 2
    assert result.export(tmp_path / "z.onnx") < 1e-9
    found = run(tmp_path / "z.onnx", t=t)
    np.testing.assert_allclose(found["real(z)"] + 1j * found["imag(z)"], np.exp(1j * t), atol=1e-4)


@pytest.mark.parametrize("kind", ["regions", "fit", "neural", "grey-box"])
def test_every_kind_of_run(stored, kind, tmp_path):
    assert stored(kind).export(tmp_path / "model.onnx") < 1e-9
    extra = {"neural": ["model-start", "model-warmup"], "grey-box": ["model-start"]}.get(kind, [])
    assert sorted(own.stem for own in tmp_path.iterdir()) == ["model", *extra]


def test_a_step_follows_the_system(tmp_path):
    t = 0.05 * np.arange(300)
    u = rigs.multisine(t, 0.05, 0.5, np.random.default_rng(0))
    x, v = rigs.spring(u, 0.05)
    keys = {"fields": ["x(t)"], "equations": ["x'' + c*x' + x = u"], "inputs": {"u(t)": {}}, "unknowns": {"c": {}}}
    nablafit.learn(Problem(**keys, data=[{"table": {"t": t, "u": u, "x": x}}])).export(tmp_path / "m.onnx")
    memory = run(tmp_path / "m-start.onnx", state=np.column_stack([x, v])[:-1])["memory"]
    found = run(tmp_path / "m.onnx", memory=memory, inputs=u[:-1, None], next_inputs=u[1:, None])
    np.testing.assert_allclose(found["next_fields"][:, 0], x[1:], atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        jnp.cos,
        jnp.tan,
        jnp.sinh,
        jnp.floor,
        jnp.arcsin,
        jax.scipy.special.erf,
        lambda x: jnp.arctan2(x[::-1], x) / x**-2,
    ],
)
def test_functions_that_the_runtime_lacks_in_double_precision(function, double_precision):
    x = np.random.default_rng(0).uniform(-0.9, 0.9, (5, 3))
    found = run(graph(lambda own: {"y": function(own)}, {"x": (3,)}, ""), x=x)["y"]
    np.testing.assert_allclose(found, jax.vmap(function)(x), atol=5e-7)


def test_what_cannot_be_translated_is_named():
    with pytest.raises(ProblemError, match="`cumsum`"):
        graph(lambda own: {"y": jnp.cumsum(own)}, {"x": (3,)}, "")
