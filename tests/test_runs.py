"""Runs are never lost, go on where they stopped, and are safe to open."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import nablafit
from nablafit import ConvergenceWarning, Problem, ProblemError, examples
from nablafit.training import resuming

RUNS = Path(__file__).parent / "runs"
T = {"t": np.linspace(0, 5, 11)}


@pytest.fixture
def eager_checkpoints(monkeypatch):
    monkeypatch.setattr(resuming, "SECONDS_BETWEEN_CHECKPOINTS", 0)


@pytest.mark.parametrize("folder", sorted(RUNS.glob("format-*/*")), ids=lambda path: path.name)
def test_every_released_format_opens_whole(folder):
    expected, result = json.loads((folder / "expected.json").read_text()), nablafit.load(folder)
    for name, values in result.predict(expected["points"], **expected["options"]).items():
        np.testing.assert_allclose(values, expected["values"][name], rtol=1e-7, atol=1e-10)
    for key, value in json.loads((folder / "result.json").read_text()).items():
        assert json.dumps(getattr(result, key)) == json.dumps(value) or key == "format"
    assert len(result.history["loss"])
    assert result.plot()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_best_model(number, tmp_path):
    problem = 'fields = ["x(t)"]\nequations = ["x\'\' = -x"]\nconditions = ["x(0) = 0", "x\'(0) = 1"]\n'
    (tmp_path / "long.toml").write_text(problem + "domain = { t = [0, 1e5] }\ntraining = { log_every = 300 }\n")
    line = [sys.executable, "-m", "nablafit", "solve", "long.toml", "--no-report"]

    def listen():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=listen) as run:
        assert run.stderr.readline().startswith(b"step")
        run.send_signal(number)
        said, complaints = run.communicate()
    assert (run.returncode, b"Traceback" in complaints) == (1, False)
    assert b"interrupted" in said
    assert nablafit.load(tmp_path / "long").predict({"t": 1.0})["x"] == pytest.approx(np.sin(1), abs=1e-4)


def test_a_checkpoint_is_resumed_to_the_end(spring, tmp_path, eager_checkpoints):
    problem = Problem(**spring | {"domain": {"t": [0, 12]}})
    whole = nablafit.solve(problem, checkpoint=tmp_path)
    partial = nablafit.load(tmp_path)
    assert partial.status == "unconverged"
    resumed = nablafit.solve(problem, resume=tmp_path)
    assert resumed.status == "converged"
    np.testing.assert_array_equal(resumed.model.windows[0][0].parameters, partial.model.windows[0][0].parameters)
    np.testing.assert_allclose(resumed.predict(T)["x"], whole.predict(T)["x"], atol=1e-5)


def test_resuming_tightens_and_never_worsens():
    keys = {"fields": ["u(x, y)"], "equations": ["lap(u) = 0"], "conditions": ["u = exp(x)*sin(y) on boundary"]}
    problem = Problem(**keys, domain={"x": [0, 1], "y": [0, 1]}, reference={"u": "exp(x)*sin(y)"})
    rough = nablafit.solve(problem, tolerance=1e-2)
    fine = nablafit.solve(problem, tolerance=1e-6, resume=rough)
    assert (fine.status, fine.reference_error < 3e-6 < rough.reference_error) == ("converged", True)
    with pytest.warns(ConvergenceWarning):
        assert nablafit.solve(problem, tolerance=1e-12, time_limit=1e-3, resume=fine).reference_error < 3e-6
    with pytest.raises(ProblemError, match="differs in `domain`"):
        nablafit.solve(Problem(**keys, domain={"x": [0, 2], "y": [0, 1]}), resume=fine)


def test_a_fit_is_resumed(tmp_path, eager_checkpoints):
    problem = Problem.load(examples.copy("fit-coefficients", tmp_path))
    first = nablafit.solve(problem, checkpoint=tmp_path / "kept")
    for earlier in (first, tmp_path / "kept"):
        again = nablafit.solve(problem, resume=earlier)
        assert again.unknowns["k"]["value"] == pytest.approx(first.unknowns["k"]["value"], rel=3e-4)


def test_a_recurrent_model_is_resumed(tmp_path, eager_checkpoints):
    keys = {
        "fields": ["y(t)"],
        "equations": ["y' = u - y"],
        "inputs": {"u(t)": {"amplitude": 1, "frequency": [0.1, 1]}},
    }
    problem = Problem(**keys, recurrent={"dt": 0.1, "hidden": 2}, training={"tolerance": 1e-2})
    first = nablafit.learn(problem, checkpoint=tmp_path)
    assert nablafit.load(tmp_path).status == "unconverged"
    again = nablafit.learn(problem, resume=first)
    assert again.status == "converged"
    assert again.history["loss"][0] < first.history["loss"][0] / 100


def test_a_kill_at_any_moment_leaves_a_whole_run(tmp_path):
    """A copy of the process is killed before each line that saving runs in turn."""
    script = """
import itertools, os, shutil, signal, sys, nablafit
old, new, target = sys.argv[1:]
result, seen = nablafit.load(new), set()
for moment in itertools.count():
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(old, target)
    if not os.fork():
        lines = itertools.count()
        def trace(frame, *_):
            if frame.f_code.co_filename.endswith(("folder.py", "_npyio_impl.py", "tables.py")):
                if next(lines) == moment:
                    os.kill(os.getpid(), signal.SIGKILL)
                return trace
        sys.settrace(trace)
        result.save(target, report=False)
        os._exit(0)
    status = os.wait()[1]
    seen.add(str(nablafit.load(target)))
    if not status:
        break
assert moment > 50 and seen == {str(result), str(nablafit.load(old))}, (moment, seen)
"""
    runs = [RUNS / "format-1" / "forward", RUNS / "format-1" / "fit", tmp_path / "run"]
    subprocess.run([sys.executable, "-c", script, *runs], check=True)


def test_a_full_disk_leaves_the_earlier_run(cooling, tmp_path):
    shutil.copytree(RUNS / "format-1" / "forward", tmp_path / "run")
    before, limits = (
        {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()},
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    for room in (0, 100, 3000, 10_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(ProblemError, match="cannot be written"):
                cooling.save(tmp_path / "run", report=False)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before


def rewritten(folder, change, save=np.savez):
    with np.load(RUNS / "format-1" / "fit" / "model.npz") as stored:
        arrays = dict(stored)
    index = json.loads(arrays["index"].tobytes())
    change(index, arrays)
    save(folder / "model.npz", **arrays | {"index": np.frombuffer(json.dumps(index).encode(), np.uint8)})
    return folder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index, _: index.update(format=99), "Upgrade nablafit"),
        (lambda index, _: index.update(verb="os.system"), "damaged"),
        (lambda index, _: index["record"].update(messages=3), "damaged"),
        (lambda index, _: index["model"]["model"]["windows"][0][0]["perceptron"].update(hidden=[9, 9]), "damaged"),
        (lambda index, _: index["model"]["model"]["windows"][-1][0]["features"][0].update(kind="eval"), "damaged"),
        (lambda index, _: index["problem"].update(equations=["__import__('os') = 0"]), "not part of the notation"),
        (lambda _, arrays: arrays.update(numbers=arrays["numbers"][:50]), "damaged"),
        (lambda _, arrays: arrays.update(numbers=np.array([print], dtype=object)), "damaged"),
    ],
)
def test_a_strangers_run(change, message, tmp_path):
    with pytest.raises(ProblemError, match=message):
        nablafit.load(rewritten(tmp_path, change))


def test_no_path_is_followed_and_nothing_is_inflated(tmp_path):
    assert nablafit.load(rewritten(tmp_path, lambda index, _: index["problem"].update(data=[{"file": "/dev/zero"}])))
    with pytest.raises(ProblemError, match="damaged"):
        nablafit.load(rewritten(tmp_path, lambda _, arrays: arrays.update(bomb=np.zeros(10**6)), np.savez_compressed))
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / "model.npz").symlink_to(RUNS / "format-1" / "fit" / "model.npz")
    with pytest.raises(ProblemError, match="is a link"):
        nablafit.load(tmp_path / "linked")


def test_two_threads_give_what_each_would_alone(spring):
    problems, found = [Problem(**spring | {"constants": {"m": 1, "c": 0.5, "k": k}}) for k in (3, 20)], {}
    threads = [threading.Thread(target=lambda own=own: found.update({own: nablafit.solve(own)})) for own in problems]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    for problem in problems:
        np.testing.assert_allclose(found[problem].predict(T)["x"], nablafit.solve(problem).predict(T)["x"], atol=1e-9)


def test_the_host_program_is_left_as_it_was_and_memory_levels_off():
    script = """
import logging, os, resource, signal, warnings
import jax, matplotlib, numpy as np, scipy.linalg, sympy, threadpoolctl
def state():
    pools = [own["num_threads"] for own in threadpoolctl.threadpool_info()]
    logs, backend = (logging.root.level, logging.root.handlers[:]), matplotlib.get_backend(auto_select=False)
    numbers = jax.numpy.zeros(1).dtype, np.geterr(), np.random.get_state()[2]
    return dict(os.environ), pools, logs, backend, numbers, signal.getsignal(signal.SIGINT)
before, peaks = state(), []
import nablafit
for k in range(100):
    keys = dict(fields=["y(t)"], equations=[f"y' = {k}/100 - y"], conditions=["y(0) = 1"], domain={"t": [0, 1]})
    result = nablafit.solve(nablafit.Problem(**keys))
    k or result.plot()
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
assert state() == before
assert peaks[-1] < 1.05 * peaks[19], peaks
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_input_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path):
    script = """
import resource, nablafit
from pathlib import Path
nablafit.Problem
Path("big.toml").write_text("#" * 2_000_000)
with open("big.csv", "w") as file:
    file.truncate(600_000_000)
resource.setrlimit(resource.RLIMIT_DATA, (500_000_000,) * 2)
usual = dict(fields=["u(x)"], equations=["u' = c"], constants={"c": 1}, domain={"x": [0, 1]})
doubling = {"c": "c40", "c0": "x", **{f"c{n + 1}": f"sin(c{n})*cos(c{n})" for n in range(40)}}
changes = [
    {"constants": doubling},
    {"constants": {"c": "diff(exp(exp(exp(exp(sin(x)*u)))), x, 8)"}},
    {"constants": {"c": "(" * 5000 + "1" + ")" * 5000}},
    {"constants": {"c": "diff(u, x, 1e9)"}},
    {"constants": {"c": "x + " * 20_000 + "1"}},
    {"equations": ["u' = 1"] * 10_000},
    {"training": {"layers": [10**6]}},
    {"training": {"points": 10**9}},
    {"data": [{"file": "big.csv"}]},
]
for change in [None, *changes]:
    try:
        nablafit.Problem(**usual | change) if change else nablafit.Problem.load("big.toml")
    except nablafit.ProblemError as error:
        assert len(str(error)) < 1500
    else:
        raise AssertionError
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
