"""Training time of recurrent models, how it grows with the data, and the speed of simulation."""

import statistics
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import nablafit
from benchmarks import rigs
from benchmarks.harness import EXAMPLES, PROBLEMS, run_command

GREY = """
equations = ["m*x'' + c*x' + k*x = u"]
unknowns = { m = { guess = 10, min = 0 }, c = { guess = 0.05, min = 0 }, k = { guess = 3, min = 0 } }
"""
RECORD = """
fields = ["x(t)"]
inputs = { "u(t)" = {} }
data = [{ file = "record.npz" }]
"""


def train(name, problem, run):
    seconds, megabytes = run_command("learn", problem, "--out", run, "--quiet", "--no-report")
    result = nablafit.load(run)
    print(f"| {name} | {seconds:.1f} | {result.estimated_error:.0e} | {result.status} | {megabytes:.0f} |", flush=True)
    return result


def main():
    rng = np.random.default_rng(0)
    print("| Model | Seconds | Free-run error | Status | Peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, run = Path(scratch), Path(scratch, "run")
        lstm = train("Forced spring, LSTM, physics alone", PROBLEMS / "forced-spring.toml", run)
        for name in ("driven", "driven-data", "friction", "lstm-adam", "gru-adam"):
            train(f"Example `{name}`", EXAMPLES / f"{name}.toml", run)
        for samples in (20_000, 200_000):
            t = 0.1 * np.arange(samples)
            u = rigs.multisine(t, 0.01, 1, rng)
            np.savez(folder / "record.npz", t=t, u=u, x=rigs.spring(u, 0.1, c=0.5)[0] + rng.normal(0, 0.003, samples))
            for kind, keys in (("Grey box", GREY), ("GRU from data alone", "")):
                (folder / "record.toml").write_text(RECORD + keys, encoding="utf-8")
                train(f"{kind}, {samples:,} samples", folder / "record.toml", run)

    u, rest = 1.5 * rigs.multisine(0.01 * np.arange(1_000_000), 0.1, 3, rng), {"x": 0, "v": 0}
    began = time.monotonic()
    found = lstm.predict({"u": u}, state=rest)["x"]
    seconds, stepper = time.monotonic() - began, lstm.start(rest)
    rmse = np.sqrt(np.mean((found - rigs.spring(u)[0]) ** 2))
    step = statistics.median(timeit.repeat(lambda: stepper.step({"u": 0.5}), number=2000)) / 2000
    print(f"\nLSTM, a million samples: {seconds:.2f} s with compiling, RMSE {rmse:.0e}. One step: {step * 1e6:.0f} µs.")


if __name__ == "__main__":
    main()
