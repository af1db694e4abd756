"""Time to a tolerance with default settings."""

from benchmarks import answers
from benchmarks.harness import EXAMPLES, PROBLEMS, SEEDS, measure, print_header, print_row

SOLVES = [
    ("Oscillator", EXAMPLES / "oscillator.toml", answers.oscillator, "1e-7"),
    ("Robertson kinetics", PROBLEMS / "robertson.toml", answers.robertson, "1e-4"),
    ("Korteweg-de Vries", PROBLEMS / "kdv.toml", answers.kdv, "1e-5"),
    ("Heat and flux in 2D", PROBLEMS / "heat-flux.toml", answers.heat_flux, "1e-4"),
    ("Burgers", EXAMPLES / "burgers.toml", answers.burgers, "1e-8"),
]


def main():
    print_header("Problem, tolerance")
    for name, problem, answer, tolerance in SOLVES:
        truth = answer()
        runs = [measure(problem, truth, "--tolerance", tolerance, "--seed", seed) for seed in SEEDS]
        print_row(f"{name}, {tolerance}", runs)


if __name__ == "__main__":
    main()
