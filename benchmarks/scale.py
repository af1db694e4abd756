"""The cost of one step beside that of BLAS, and of steps on very many points and on very many weights."""

import ast
import os
import resource
import statistics
import subprocess
import sys
import time
import timeit

import numpy as np

import nablafit
from benchmarks.harness import EXAMPLES, PROBLEMS
from nablafit.networks.estimates import Estimates
from nablafit.optimize import gauss_newton
from nablafit.problem.posed import pose
from nablafit.solving.attempts import start_fit
from nablafit.solving.formulation import formulate
from nablafit.solving.run import Run
from nablafit.solving.window import Window
from nablafit.training.session import training_session

SIZES = [((24,) * 3, 5200, 12), ((24,) * 3, 100_000, 2), ((24,) * 3, 300_000, 2), ((128,) * 4, 8000, 4)]
"""Layers, inner points and steps."""


def steps(layers, points, count):
    """Steps on Burgers' equation from a fresh network, as a row of the table."""
    problem = nablafit.Problem.load(EXAMPLES / "burgers.toml").changed(training={"layers": layers, "points": points})
    with training_session(problem.training(), quiet=True) as session:
        run = Run.of(session, formulate(pose(problem), Estimates()))
        system = start_fit(run, Window(run.formulation, problem.domain)).survey.system
        step = gauss_newton.Step(system.parameters, system.residuals(system.parameters), gauss_newton.FIRST_DAMPING)
        first, times = step.residuals @ step.residuals, []
        for _ in range(count):
            began = time.perf_counter()
            step = gauss_newton.step(system, step.parameters, step.damping)
            times.append(time.perf_counter() - began)
        kind = type(system.linearize(step.parameters)[1]).__name__
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    rows, weights, seconds = len(step.residuals), len(step.parameters), statistics.median(times[1:])
    # BLAS with its own threads, on as many of the rows as fit in memory.
    matrix = np.random.default_rng(0).random((min(rows, weights), min(max(rows, weights), 6000)))
    blas = statistics.median(timeit.repeat(lambda: matrix @ matrix.T, number=1, repeat=9 if weights < 2000 else 1))
    ratio = seconds / (blas * max(rows, weights) / matrix.shape[1])
    fall = first / (step.residuals @ step.residuals)
    print(
        f"| {rows:,} × {weights:,} | {kind} | {seconds:.2f} | {ratio:.2f} | {fall:.3g} in {count} | {megabytes:.0f} |"
    )


def model():
    """A step on a million rows and 6,000 weights, over many GPUs. Only the serial part is measured."""
    rows, weights, flops, bandwidth = 1e6, 6000, 30e12, 25e9
    # Two devices force the streamed path, and with so few weights the devices' own work is negligible.
    line = [sys.executable, "-m", "benchmarks.scale", "(2,), 400_000, 4"]
    cells = subprocess.check_output(line, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, text=True).split("|")
    serial = float(cells[3]) / int(cells[1].split()[0].replace(",", ""))
    print(f"\nSerial work: {1e6 * serial:.1f} µs a row.\n\n| GPUs | CPU | Gram matrix | Messages | Seconds a step |")
    print("|---" * 5 + "|")
    for gpus in (1, 8, 64):
        # A ring sends the Gram matrix twice. Two evaluations of four channels, and one product, are gathered.
        messages = 8 * (2 * weights**2 + 9 * rows) * (1 - 1 / gpus) / bandwidth
        parts = serial * rows, (2 * rows * weights**2 / gpus + weights**3 / 3) / flops, messages
        print(f"| {gpus} |", " | ".join(f"{own:.2f}" for own in (*parts, sum(parts))), "|")


def again():
    problem, times = nablafit.Problem.load(EXAMPLES / "oscillator.toml"), []
    for stiffness in (10, 7, 13, 20):
        began = time.perf_counter()
        nablafit.solve(problem.changed(constants=problem.spec.constants | {"k": stiffness}))
        times.append(time.perf_counter() - began)
    print(f"\nThe oscillator again with another stiffness: {statistics.median(times[1:]):.2f} s.")
    points = dict(zip("xyt", np.random.default_rng(0).random((3, 1_000_000)), strict=True))
    for path in (EXAMPLES / "oscillator.toml", PROBLEMS / "helmholtz.toml", EXAMPLES / "burgers.toml"):
        result = nablafit.solve(path)
        seconds = min(timeit.repeat(lambda result=result: result.predict(points), number=1, repeat=3))
        print(f"`predict` of {path.stem}: {1 / seconds:.2f} million points a second.")


def main():
    if sys.argv[1:]:
        return steps(*ast.literal_eval(sys.argv[1]))
    print(
        "| Rows × weights | Solver | Seconds a step | Over BLAS's Gram matrix | Fall of the loss, in steps | Peak MB |"
    )
    print("|---|---|---|---|---|---|", flush=True)
    for size in SIZES:
        subprocess.run([sys.executable, "-m", "benchmarks.scale", str(size)], check=True)
    model()
    return again()


if __name__ == "__main__":
    main()
