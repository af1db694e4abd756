import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nablafit import Problem
from nablafit.networks.estimates import Estimates
from nablafit.optimize import gauss_newton
from nablafit.optimize.chain import ChainSolver
from nablafit.optimize.descent import Descent, Recipe
from nablafit.optimize.linear import DampedSolver, gram
from nablafit.problem.posed import pose
from nablafit.report.progress import Progress
from nablafit.solving.attempts import start_fit
from nablafit.solving.formulation import formulate
from nablafit.solving.run import Run
from nablafit.solving.window import Window


@given(st.integers(1, 30), st.integers(1, 30), st.booleans())
def test_least_damping_gives_the_least_squares_solution(parameters, rows, precise):
    rng = np.random.default_rng(31 * parameters + rows)
    transposed, target = rng.normal(size=(parameters, rows)), rng.normal(size=rows)
    solver = DampedSolver(transposed)
    assert solver.factor_least(precise)
    np.testing.assert_allclose(solver.solve(target), np.linalg.lstsq(transposed.T, target)[0], rtol=1e-6, atol=1e-8)


def test_a_gram_matrix_split_over_threads():
    matrix = np.random.default_rng(0).normal(size=(200, 1001))
    np.testing.assert_allclose(gram(matrix), np.einsum("ik,jk->ij", matrix, matrix), atol=1e-9)


class Rosenbrock:
    def residuals(self, p):
        return np.array([10 * (p[1] - p[0] ** 2), 1 - p[0]])

    def linearize(self, p):
        return self.residuals(p), DampedSolver(np.array([[-20 * p[0], -1], [10, 0]]))


def test_steps_follow_a_curved_valley():
    step = gauss_newton.Step(np.array([-1.2, 1.0]), np.ones(2), gauss_newton.FIRST_DAMPING)
    for _ in range(20):
        step = gauss_newton.step(Rosenbrock(), step.parameters, step.damping)
    np.testing.assert_allclose(step.parameters, [1, 1], atol=1e-9)


def test_early_stopping_restores_the_best_weights(double_precision):
    recipe = Recipe("adam", learning_rate=0.5, schedule="constant", steps=200, patience=5, min_delta=0.0)
    descent = Descent(lambda p, *_: jnp.square(p - 1), np.zeros(1), recipe)
    losses = descent.advance(None, 200)[:, 0]
    assert descent.has_stopped
    assert len(losses) == np.argmin(losses) + 6
    assert (descent.best[0] - 1) ** 2 == pytest.approx(losses.min(), abs=1e-20)
    assert losses[-1] > 100 * losses.min()


@np.errstate(all="ignore")
def test_jacobian_with_several_networks_and_sites(double_precision):
    problem = Problem(
        fields=["u(x, t)", "v(x, t)", "b(t)"],
        equations=["u_t = v*u_xx + b*u(1, t)", "v = sin(u_x)", "b' = u(0, t)*u_x(1, t)"],
        conditions=["u(0, t) = u(1, t)^2", "b(0) = 1", "u(x, 0) = x"],
        domain={"x": [0, 1], "t": [0, 2]},
        training={"layers": [5, 4]},
    )
    run = Run(problem.training(), Progress(), 0.0, np.inf, formulation=formulate(pose(problem), Estimates()))
    system = start_fit(run, Window(run.formulation, problem.domain)).survey.system
    parameters, direction = run.rng.normal(size=(2, len(system.parameters))) / 2
    ahead, behind = (system.residuals(parameters + step * direction) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(system.linearize(parameters)[1].apply(direction), (ahead - behind) / 2e-6, atol=1e-7)


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(0, 3), st.integers(0, 3))
def test_a_chain_is_solved_like_its_dense_matrix(seed, length, overlap, shared):
    rng, stride = np.random.default_rng(seed), 12
    links = [rng.normal(size=(3 + index, stride + overlap)) for index in range(length)]
    rows = stride * length + overlap
    columns, prior = rng.normal(size=(shared, rows)), rng.normal(size=(2, shared))
    blocks = [np.pad(link, ((0, 0), (stride * i, stride * (length - 1 - i) + 2))) for i, link in enumerate(links)]
    dense, target = np.vstack([*blocks, np.hstack([columns, prior.T])]).T, rng.normal(size=rows + 2)
    solver = ChainSolver(links, overlap, columns, prior, -target, np.full((2, shared), np.inf), np.full(shared, 1e9))
    assert solver.factor(0)
    step = solver.solve(target)
    np.testing.assert_allclose(step, np.linalg.lstsq(dense, target)[0], atol=1e-9)
    np.testing.assert_allclose(solver.apply(step), dense @ step, atol=1e-12)
