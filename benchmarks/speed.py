"""Time to a tolerance with default settings, and the time of the other commands."""

import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import answers
from benchmarks.harness import EXAMPLES, PROBLEMS, SEEDS, measure, print_header, print_row, run_command

SOLVES = [
    ("Oscillator", EXAMPLES / "oscillator.toml", answers.oscillator, "1e-7"),
    ("Oscillator, Adam recipe", EXAMPLES / "oscillator-adam.toml", answers.oscillator, "1e-4"),
    ("Robertson kinetics", PROBLEMS / "robertson.toml", answers.robertson, "1e-4"),
    ("Burgers", EXAMPLES / "burgers.toml", answers.burgers, "1e-5"),
    ("Allen-Cahn", PROBLEMS / "allen-cahn.toml", answers.allen_cahn, "1e-4"),
    ("Korteweg-de Vries", PROBLEMS / "kdv.toml", answers.kdv, "1e-4"),
    ("Heat and flux in 2D", PROBLEMS / "heat-flux.toml", answers.heat_flux, "1e-4"),
]


def time_commands(folder):
    run = folder / "burgers"
    run_command("solve", EXAMPLES / "burgers.toml", "--out", run, "--quiet", "--no-report")
    commands = {
        "`check`": ("check", PROBLEMS / "heat-flux.toml"),
        "`solve` of the oscillator, with its plot": ("solve", EXAMPLES / "oscillator.toml", "--out", folder / "x"),
    }
    for size in (10, 1_000_000):
        points = np.random.default_rng(0).random((size, 2))
        np.savetxt(folder / f"{size}.csv", points, fmt="%.8f", delimiter=",", header="x,t", comments="")
        commands[f"`predict` of Burgers at {size:,} points"] = ("predict", run, folder / f"{size}.csv")
    print("\n| Command | Seconds |\n|---|---|")
    for name, arguments in commands.items():
        print(f"| {name} | {statistics.median(run_command(*arguments)[0] for _ in range(3)):.1f} |", flush=True)


def main():
    print_header("Problem, tolerance")
    for name, problem, answer, tolerance in SOLVES:
        truth = answer()
        runs = [measure(problem, truth, "--tolerance", tolerance, "--seed", seed) for seed in SEEDS]
        print_row(f"{name}, {tolerance}", runs)
    with tempfile.TemporaryDirectory() as folder:
        time_commands(Path(folder))


if __name__ == "__main__":
    main()
