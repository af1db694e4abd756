import numpy as np
import pytest

from benchmarks.harness import EXAMPLES
from nablafit import ConvergenceWarning, Problem, ProblemError, solve


def test_the_adam_example(capsys):
    with pytest.warns(ConvergenceWarning, match="Early stopping"):
        result = solve(EXAMPLES / "oscillator-adam.toml")
    assert result.reference_error < 0.05
    assert 1 / 3 < result.estimated_error / result.reference_error < 3
    assert capsys.readouterr().err.count("equation 1") == len(result.history["step"]) // 1000
    assert result.model.windows[0][0].perceptron.hidden == (64, 64)

    # The saved weights are those with the lowest loss, and each term is its weight times its mean square.
    found = result.predict({"t": np.linspace(0, 5, 200)}, of=["m*x'' + c*x' + k*x", "x", "x' - 1"])
    residual, position, speed = found.values()
    best = np.argmin(result.history["loss"])
    logged = [result.history[name][best] for name in ("equation 1", "condition 1", "condition 2")]
    assert logged == pytest.approx([10 * np.mean(residual**2), position[0] ** 2, 5 * speed[0] ** 2], rel=1e-4)


@pytest.mark.parametrize(
    "training",
    [
        {"optimizer": "lbfgs", "steps": 1500},
        {"optimizer": "adam", "steps": 4000, "learning_rate": 5e-3, "schedule": "flat-cosine"},
        {"layers": [12], "activation": "tanh", "points": 30},
    ],
)
def test_chosen_settings(training):
    problem = Problem(
        fields=["y(t)"],
        equations=["y' = -2*t*y"],
        conditions=["y(0) = 1"],
        domain={"t": [0, 2]},
        reference={"y": "exp(-t^2)"},
        training={"tolerance": 1e-2, **training},
    )
    result = solve(problem)
    assert result.status == "converged"
    assert result.reference_error < 1e-2


def test_a_baseline_has_no_loss_and_no_worth(spring):
    result = solve(Problem(**spring), baseline=True)
    x = result.problem.fields[0]
    start = {"t": np.zeros(1)}
    assert [result.baseline.evaluate(x.value((n,)), start)[0] for n in (0, 1)] == pytest.approx([0, 1], abs=1e-9)
    assert result.baseline_error > 0.5
    assert "Without the equations" in result.messages[0]


@pytest.mark.parametrize(
    "training", [{"layers": [1000, 1000]}, {"layers": [64, 64], "points": 500_000, "optimizer": "adam"}]
)
def test_sizes_past_the_limits_are_refused(spring, training):
    with pytest.raises(ProblemError, match="limit"):
        solve(Problem(**spring, training=training))
