import csv
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import answers
from nablafit import examples


@pytest.fixture
def command(tmp_path):
    def run(*arguments, python=()):
        line = [sys.executable, *python, "-m", "nablafit", *arguments]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_from_example_to_prediction(command, tmp_path):
    assert "oscillator-adam" in command("example").stdout
    assert command("example", "oscillator").returncode == 0
    checked = command("check", "oscillator.toml", python=["-X", "importtime"])
    assert "10*x + 0.5*x' + x'' = 0" in checked.stdout
    assert " jax" not in checked.stderr

    solved = command("solve", "oscillator.toml", "--tolerance", "1e-7", "--baseline")
    assert (solved.returncode, solved.stderr) == (0, "")
    assert "converged" in solved.stdout
    assert (tmp_path / "oscillator" / "plot.png").read_bytes().startswith(b"\x89PNG")

    (tmp_path / "oscillator.toml").unlink()
    (tmp_path / "times.csv").write_text("t\n0\n2.5\n9\n")
    predicted = command("predict", "oscillator", "times.csv", "--of", "x", "--of", "x'")
    header, start, middle, outside = csv.reader(predicted.stdout.splitlines())
    assert (header, outside) == (["x", "x'"], ["", ""])
    np.testing.assert_allclose([float(start[1]), float(middle[0])], [1, answers.oscillator()["x"][500]], atol=1e-7)
    assert predicted.stderr.count("warning") == 1


def test_from_example_to_simulation(command, tmp_path):
    assert "nablafit learn friction.toml" in command("example", "friction").stdout
    assert "suits: nablafit learn (cell ode, dt 0.01, state angle, angle')" in command("check", "friction.toml").stdout
    assert "use `learn`" in command("solve", "friction.toml").stderr
    learned = command("learn", "friction.toml")
    assert (learned.returncode, learned.stderr) == (0, "")
    assert "valid RMSE  angle" in learned.stdout

    (tmp_path / "friction.csv").unlink()
    (tmp_path / "push.csv").write_text("torque\n" + "0.22\n" * 41)
    predicted = command("predict", "friction", "push.csv", "--state", "angle=0,angle'=1", "--of", "angle'")
    assert float(predicted.stdout.split()[-1]) == pytest.approx(2 - np.exp(-1), rel=0.02)
    assert command("predict", "friction", "push.csv", "--state", "angle=0").returncode == 2


def test_an_unconverged_run_is_saved_and_exits_with_1(command, tmp_path):
    (tmp_path / "free.toml").write_text('fields = ["y(t)"]\nequations = ["y\' = 1"]\ndomain = { t = [0, 1] }\n')
    done = command("solve", "free.toml", "--out", "runs/a", "--no-report", "--quiet")
    assert (done.returncode, done.stderr) == (1, "")
    assert "does not determine y" in done.stdout
    assert (tmp_path / "runs" / "a" / "result.json").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "absent.toml"], "absent.toml: cannot be read"),
        (["solve", "oscillator.toml"], "oscillator.toml: this is not valid TOML"),
        (["solve", "burgers.toml", "--tolerance", "0"], "tolerance"),
        (["solve", "burgers.toml", "--out", "oscillator.toml"], "cannot be written"),
        (["predict", ".", "x.csv"], "not a run folder"),
        (["example", "oscilator"], "Did you mean `oscillator`"),
        (["example", "oscillator"], "exists and differs"),
    ],
)
def test_bad_input_exits_with_2_and_changes_nothing(command, tmp_path, arguments, message):
    examples.copy("burgers", tmp_path)
    (tmp_path / "oscillator.toml").write_text("my own notes")
    done = command(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert (tmp_path / "oscillator.toml").read_text() == "my own notes"
    assert len(list(tmp_path.iterdir())) == 2
