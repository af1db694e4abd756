"""Whole-process time and memory of fits: the examples, and ever more measurements from a CSV file."""

import tempfile
from pathlib import Path

import numpy as np

import nablafit
from benchmarks import rigs
from benchmarks.harness import EXAMPLES, run_command


def report(name, problem, truths, run):
    seconds, megabytes = run_command("solve", problem, "--out", run, "--quiet", "--no-report")
    result = nablafit.load(run)
    found = [(result.unknowns[key], truth) for key, truth in truths.items()]
    misses = f"{max(abs(own['value'] - truth) / own['stderr'] for own, truth in found):.1f}" if found else ""
    print(f"| {name} | {seconds:.1f} | {result.status} | {misses} | {megabytes:.0f} |", flush=True)


def main():
    print("| Fit | Seconds | Status | Largest miss, in standard errors | Peak MB |\n|---|---|---|---|---|")
    spring = {"c": 0.4, "k": 30}
    examples = {"fit-coefficients": spring, "fit-function": {}, "fit-hidden-field": {"a": 0.3, "b": 0.4, "c": 2.5}}
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), np.random.default_rng(0)
        for name, truths in examples.items():
            report(f"Example `{name}`", EXAMPLES / f"{name}.toml", truths, folder / "run")
        (folder / "spring.toml").write_bytes((EXAMPLES / "fit-coefficients.toml").read_bytes())
        for size in (10**4, 10**5, 10**6):
            t = np.linspace(0, 6, size)
            table, header = np.column_stack([t, rng.normal(rigs.ringing(t), 0.002)]), "time [s],position [m]"
            np.savetxt(folder / "ringing.csv", table, fmt="%.9g", delimiter=",", header=header, comments="")
            report(f"Spring, {size:,} measurements", folder / "spring.toml", spring, folder / "run")


if __name__ == "__main__":
    main()
