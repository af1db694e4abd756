"""The parts of recurrent models."""

from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nablafit import Problem, ProblemError
from nablafit.learning.signals import generate
from nablafit.optimize.arrow import ArrowSolver
from nablafit.problem.driven import dynamics_of, task_of
from nablafit.problem.schema import Input, Signal
from nablafit.recurrent import rollouts
from nablafit.recurrent.holds import drive_of, held
from nablafit.recurrent.plant import Plant

LAG = {"fields": ["y(t)"], "equations": ["y' = u - y"], "inputs": {"u(t)": {"amplitude": 1}}, "recurrent": {"dt": 0.1}}


@given(st.sampled_from(get_args(Signal)), st.integers(0, 1000))
def test_signals_keep_their_amplitude_and_mean(kind, seed):
    described = Input(amplitude=(1, 2), mean=(10, 10), frequency=(0.5, 2), signals=(kind,))
    assert 1 <= np.abs(generate(described, 0.01, 1000, np.random.default_rng(seed)) - 10).max() <= 2


@given(st.sampled_from(["sine", "multisine", "noise", "chirp"]), st.integers(0, 1000))
def test_smooth_signals_keep_their_band(kind, seed):
    values = generate(Input(amplitude=1, frequency=(2, 5), signals=(kind,)), 0.01, 2000, np.random.default_rng(seed))
    power, hertz = np.abs(np.fft.rfft(values * np.hanning(2000))) ** 2, np.fft.rfftfreq(2000, 0.01)
    assert power[(hertz > 1.8) & (hertz < 5.2)].sum() > 0.99 * power.sum()


def test_holds():
    drive = drive_of(np.arange(6.0)[:, None] ** [3, 3, 3], ["zero", "linear", "cubic"])
    np.testing.assert_allclose(held(drive[2], 0.5), [8, 17.5, 2.5**3])


def test_the_residual_and_the_integrator_are_of_fourth_order(double_precision):
    def errors(dt):
        """Under u = t, the solution from y = 0 is t - 1 + exp(-t)."""
        plant, drive = Plant(dynamics_of(Problem(**LAG)), dt), np.array([[0.0], [dt]])
        exact = np.array([dt - 1 + np.exp(-dt)])
        return np.abs([plant.residual(np.zeros(1), exact, drive), plant.step(np.zeros(1), drive, {}, 1) - exact])

    np.testing.assert_allclose(errors(0.1) / errors(0.05), 2**5, rtol=0.05)


def test_carried_sensitivities_match_differentiating_the_run(double_precision):
    def begin(p, window):
        return jnp.sin(p[:2] * window), p[2:] ** 2

    def advance(p, memory, step):
        return jnp.tanh(p[1:] * memory[::-1] + step), memory[:1] * p[0] - step

    given = np.array([0.3, -0.8, 1.1]), 2.0, np.linspace(0, 1, 7)
    expected = jax.jacfwd(lambda p: rollouts.residuals(begin, advance, p, *given[1:]))(given[0])
    np.testing.assert_allclose(rollouts.jacobian(begin, advance, *given), expected, atol=1e-13)


@given(st.integers(0, 4), st.integers(1, 3), st.integers(1, 5))
def test_eliminating_blocks_gives_the_dense_solution(shared, own, blocks):
    rng = np.random.default_rng(shared + 5 * own + 25 * blocks)
    jacobian, prior = rng.normal(size=(blocks, 12, shared + own)), rng.normal(size=(2, shared))
    dense = np.zeros((12 * blocks + 2, shared + own * blocks))
    dense[:, :shared] = np.concatenate([*jacobian[..., :shared], prior])
    for block in range(blocks):
        dense[12 * block : 12 * block + 12, shared + own * block :][:, :own] = jacobian[block, :, shared:]
    target = rng.normal(size=len(dense))
    solver = ArrowSolver(jacobian, prior, target, np.zeros(shared))
    assert solver.factor(0)
    step = solver.solve(target)
    np.testing.assert_allclose(step, np.linalg.lstsq(dense, target)[0], atol=1e-9)
    np.testing.assert_allclose(solver.apply(step), dense @ step, atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"equations": ["y' = u - y*t"]}, "no clock"),
        ({"equations": ["y' = u' - y"]}, "`u'` is not known"),
        ({"equations": ["sin(y') = u - y"]}, "linear in"),
        ({"equations": ["y' = u - y", "y' = 0"]}, "one each"),
        ({"equations": ["y' = u - k*y"], "unknowns": {"k": {}}}, "unknowns.k: with no measurements"),
        ({"unknowns": {"k": {"guess": 5, "max": 2}}}, "between min and max"),
        ({"conditions": ["y(0) = 1"]}, "does not use `conditions`"),
        ({"inputs": {"u(t)": {}}}, "nothing to learn from"),
        ({"inputs": {"u(t)": {"amplitude": [2, 1]}}}, "smaller end"),
        ({"inputs": {"u(t)": {"amplitude": 1, "frequency": [1, 9]}}}, "below 5 Hz"),
        ({"inputs": {"u(t)": {"ampltude": 1}}}, "Did you mean `amplitude`"),
        ({"recurrent": {}}, "dt is missing"),
        ({"recurrent": {"dt": 0.1, "cell": "ode"}}, "goes with"),
        ({"recurrent": {"dt": 0.1, "states": {"z": [0, 1]}}}, "`z` is not a state"),
        ({"recurrent": {"dt": 0.1, "weights": {"phisics": 1}}}, "Did you mean `physics`"),
    ],
)
def test_mistakes(change, message):
    with pytest.raises(ProblemError, match=message):
        task_of(Problem(**LAG | change))
