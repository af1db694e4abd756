"""The hand-written derivatives, against JAX's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nablafit.geometry.box import Box
from nablafit.networks.activations import ACTIVATIONS
from nablafit.networks.features import Feature, axis_features
from nablafit.networks.kernels import Tangent
from nablafit.networks.network import Network
from nablafit.networks.perceptron import Perceptron
from nablafit.networks.taylor import channels_for
from nablafit.notation.symbols import Field

U = Field("u", ("x", "t"))
BOX = Box({"x": (0.0, 3.0), "t": (1.0, 2.0)}, periodic=("x",))
PERCEPTRON = Perceptron(3, (4, 5), 1, ("sine", "tanh"))


def plain(parameters, x, t):
    angle = (x - 1.5) * 2 * np.pi / 3
    (w1, b1), (w2, b2), (w3, b3) = PERCEPTRON.layers(parameters)
    return (w3 @ jnp.tanh(w2 @ jnp.sin(w1 @ jnp.array([jnp.cos(angle), jnp.sin(angle), 2 * t - 3]) + b1) + b2) + b3)[0]


@settings(max_examples=8)
@given(st.integers(0, 3), st.integers(0, 1), st.integers(0, 1000))
def test_derivatives_of_a_network_with_a_tangent_term(along_x, along_t, seed):
    rng = np.random.default_rng(seed)
    parameters, base, direction = rng.normal(size=(3, PERCEPTRON.size))
    tangents = (Tangent(base, direction),)
    network = Network((U,), axis_features(BOX), PERCEPTRON, parameters, np.array([7.0]), np.array([3.0]), tangents)
    points = BOX.random(1, rng)

    def function(x, t):
        return 7 + 3 * (plain(parameters, x, t) + jax.jvp(lambda at: plain(at, x, t), (base,), (direction,))[1])

    with jax.enable_x64(True):
        for argument in [0] * along_x + [1] * along_t:
            function = jax.jacfwd(function, argument)
        expected = float(jax.jit(function)(points["x"][0], points["t"][0]))
    assert network.derivative(U, (along_x, along_t), points)[0] == pytest.approx(expected, rel=1e-9)


def test_gradients_point_by_point(double_precision):
    rng, channels = np.random.default_rng(0), channels_for([(2, 1), (3, 0)])
    parameters = rng.normal(size=PERCEPTRON.size)
    inputs, cotangents = rng.normal(size=(3, len(channels), 4)), rng.normal(size=(1, len(channels), 4))
    weighted = jax.jacfwd(lambda at: (cotangents * PERCEPTRON.forward(jnp, channels, at, inputs)).sum(axis=(0, 1)))
    found = np.concatenate(PERCEPTRON.gradients(np, channels, parameters, inputs, cotangents))
    np.testing.assert_allclose(found.T, jax.jit(weighted)(parameters), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("xp", [np, jnp])
def test_the_sine_is_exact_to_rounding(xp, double_precision):
    z = np.append(np.linspace(-50, 50, 10_001), np.pi * np.arange(-9, 9))
    np.testing.assert_allclose(ACTIVATIONS["sine"](xp, z, 2), [np.sin(z), np.cos(z)], atol=2e-14, rtol=0)


def test_widening_and_rescaling_keep_the_function():
    rng = np.random.default_rng(1)
    parameters, points = rng.normal(size=PERCEPTRON.size), BOX.random(9, rng)
    before = Network((U,), axis_features(BOX), PERCEPTRON, parameters, np.array([1.0]), np.array([2.0]))
    wider = Network(
        (U,),
        before.features,
        *PERCEPTRON.widened(parameters, (7, 9), PERCEPTRON.inputs, rng, 1.0),
        before.offsets,
        before.scales,
    )
    after = wider.rescaled({U: 300.0}, {U: 1e-3})
    np.testing.assert_allclose(after.derivative(U, (0, 0), points), before.derivative(U, (0, 0), points), atol=1e-12)


@pytest.mark.parametrize("kind", ["step", "kink", "tail0", "tail1", "tail2"])
def test_similarity_inputs_meet_the_heat_equation(kind):
    diffusivity, unit = 0.3, 2.0
    feature = Feature(kind, ("x", "t"), (0.0, 0.0), (unit, unit**2 / (4 * diffusivity)))
    channels = channels_for([(2, 0), (0, 1)])
    jet = dict(zip(channels, feature.jet(("x", "t"), channels, BOX.random(20, np.random.default_rng(2))), strict=True))
    assert np.abs(jet[0, 1]).max() > 1e-3
    np.testing.assert_allclose(jet[0, 1], diffusivity * jet[2, 0], atol=1e-12)
