"""Streamed Jacobians, several devices and several processes, against the dense solver on one."""

import os
import shlex
import subprocess
import sys

import numpy as np
import pytest

import nablafit
from nablafit import Problem
from nablafit.networks.estimates import Estimates
from nablafit.optimize import gauss_newton
from nablafit.problem.posed import pose
from nablafit.report.progress import Progress
from nablafit.residuals import solvers
from nablafit.solving.attempts import start_fit
from nablafit.solving.formulation import formulate
from nablafit.solving.run import Run
from nablafit.solving.window import Window

ROD = """
fields = ["u(x, t)"]
equations = ["u_t = u_xx"]
conditions = ["u(x, 0) = sin(x)", "u = 0 on boundary"]
domain = { x = [0, "pi"], t = [0, 1] }
reference = { u = "exp(-t)*sin(x)" }
"""
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c"]


@pytest.fixture
def system():
    """Two networks, and terms that look at several places."""
    problem = Problem(
        fields=["u(x, t)", "b(t)"],
        equations=["u_t = u*u_xx + b*u(1, t)", "b' = u(0, t)"],
        conditions=["u(0, t) = u(1, t)^2", "b(0) = 1", "u(x, 0) = x"],
        domain={"x": [0, 1], "t": [0, 2]},
        training={"layers": [4], "points": 700},
    )
    run = Run(problem.training(), Progress(), 0.0, np.inf, formulation=formulate(pose(problem), Estimates()))
    with np.errstate(all="ignore"):
        return start_fit(run, Window(run.formulation, problem.domain)).survey.system


def test_a_streamed_solver_gives_the_dense_steps(system, monkeypatch):
    rng = np.random.default_rng(0)
    bases, target = list(rng.normal(size=(2, len(system.parameters)))), rng.normal(size=(len(system.weights), 2))
    dense = system.solver(system.parameters, bases)
    monkeypatch.setattr(solvers, "MATRIX_ENTRIES", 1000)
    streamed = system.solver(system.parameters, bases)
    assert type(streamed).__name__ == "GramSolver"
    assert dense.factor(1e-4)
    assert streamed.factor(1e-4)
    np.testing.assert_allclose(streamed.solve(target), dense.solve(target), rtol=1e-6, atol=1e-9)
    misses = []
    for solver in (dense, streamed):
        assert solver.factor_least(precise=True)
        misses.append(np.linalg.norm(solver.apply(solver.solve(target[:, 0])) - target[:, 0]))
    assert misses[1] == pytest.approx(misses[0], rel=1e-5)


def test_sketched_steps_do_nearly_as_well_as_exact_ones(system, monkeypatch):
    def descend():
        step = gauss_newton.Step(system.parameters, np.ones(1), gauss_newton.FIRST_DAMPING)
        for _ in range(6):
            step = gauss_newton.step(system, step.parameters, step.damping)
        return np.linalg.norm(step.residuals)

    exact = descend()
    monkeypatch.setattr(solvers, "MATRIX_ENTRIES", 1000)
    monkeypatch.setattr(solvers, "_GRAM_FUNCTIONS", 10)
    assert type(system.linearize(system.parameters)[1]).__name__ == "SketchedSolver"
    assert descend() < 1.2 * exact < 0.5 * np.linalg.norm(system.residuals(system.parameters))


def command(folder, *options):
    (folder / "rod.toml").write_text(ROD)
    return [sys.executable, "-m", "nablafit", "solve", "rod.toml", "--no-report", "--tolerance", "1e-3", *options]


def assert_like_one_device(folder):
    shared, alone = nablafit.load(folder / "rod"), nablafit.solve(folder / "rod.toml", tolerance=1e-3)
    assert shared.status == "converged"
    assert shared.reference_error < 1e-3
    np.testing.assert_allclose(shared.history["loss"], alone.history["loss"], rtol=1e-3, atol=1e-11)
    assert not np.array_equal(shared.history["loss"], alone.history["loss"]), "the devices were not used"


def test_several_devices_give_the_answer_of_one(tmp_path):
    subprocess.run(command(tmp_path), cwd=tmp_path, env=os.environ | {"JAX_NUM_CPU_DEVICES": "3"}, check=True)
    assert_like_one_device(tmp_path)


def two_processes(folder, ending, *options):
    """On the loopback of a network namespace of their own. The shell's exit status is that of `ending`."""
    if sys.platform != "linux" or subprocess.run([*ISOLATED, "ip link set lo up"], capture_output=True).returncode:
        pytest.skip("needs `unshare`, `ip` and the right to make a network namespace")
    first, second = (shlex.join(command(folder, "--cluster", f"127.0.0.1:7311/{n}/2", *options)) for n in (0, 1))
    script = f"ip link set lo up; {first} & first=$!; {second} & second=$!; {ending}"
    return subprocess.run([*ISOLATED, script], cwd=folder, capture_output=True, text=True, timeout=200)


def test_two_processes_give_the_answer_of_one(tmp_path):
    done = two_processes(tmp_path, "wait $second && wait $first")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Saved in") == 1
    assert_like_one_device(tmp_path)


@pytest.mark.slow
def test_a_lost_process_ends_the_job_with_a_checkpoint(tmp_path):
    watch = "until [ -e rod/checkpoint/model.npz ] || ! kill -0 $first; do sleep 0.2; done"
    done = two_processes(tmp_path, f"{watch}; kill -9 $second; wait $first", "--tolerance", "1e-14")
    assert done.returncode == 1
    assert "a process is lost" in done.stderr
    assert nablafit.solve(tmp_path / "rod.toml", resume=tmp_path / "rod" / "checkpoint").status == "converged"


def test_a_job_that_cannot_be_read_is_refused(tmp_path):
    done = subprocess.run(command(tmp_path, "--cluster", "host/2"), cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "HOST:PORT/RANK/COUNT" in done.stderr
