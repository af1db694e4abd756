"""How often the 95% intervals of a fit hold the truth, over 100 draws of the noise."""

import numpy as np

import nablafit
from benchmarks import rigs

DRAWS = 100


def spring(rng):
    """Noise that is not stated, and no initial conditions."""
    t = np.linspace(0, 3, 60)
    problem = nablafit.Problem(
        fields=["x(t)"],
        equations=["0.8*x'' + c*x' + k*x = 0"],
        domain={"t": [0, 4]},
        unknowns={"c": {}, "k": {}},
        data=[{"table": {"t": t, "x": rng.normal(rigs.ringing(t), 0.002)}}],
    )
    return problem, {"c": 0.4, "k": 30}, {"t": 3.7}, {"x": rigs.ringing(3.7)}


def reactions(rng):
    """Relative noise on the middle one of a chain, and a band for the hidden first one."""
    t, first, second = np.linspace(1, 40, 25), 0.3, 0.05
    middle = first / (second - first) * (np.exp(-first * t) - np.exp(-second * t))
    problem = nablafit.Problem(
        fields=["A(t)", "B(t)"],
        equations=["A' = -k1*A", "B' = k1*A - k2*B"],
        conditions=["A(0) = 1", "B(0) = 0"],
        domain={"t": [0, 40]},
        unknowns={"k1": {"min": 0}, "k2": {"min": 0}},
        data=[{"table": {"t": t, "B": middle * rng.lognormal(0, 0.05, len(t))}, "noise": "5%"}],
    )
    return problem, {"k1": first, "k2": second}, {"t": 4.0}, {"A": np.exp(-first * 4)}


def fin(rng):
    """A PDE with two coefficients, from scattered temperatures."""

    def exact(x, t):
        return sum(np.sin(n * np.pi * x) * np.exp(-(0.05 * (n * np.pi) ** 2 + 0.7) * t) for n in (1, 2))

    x, t = rng.random((2, 100))
    problem = nablafit.Problem(
        fields=["u(x, t)"],
        equations=["u_t = a*u_xx - loss*u"],
        conditions=["u(x, 0) = sin(pi*x) + sin(2*pi*x)", "u = 0 on boundary"],
        domain={"x": [0, 1], "t": [0, 1]},
        unknowns={"a": {"min": 0}, "loss": {}},
        data=[{"table": {"x": x, "t": t, "u": rng.normal(exact(x, t), 0.02)}, "noise": 0.02}],
    )
    return problem, {"a": 0.05, "loss": 0.7}, {"x": 0.3, "t": 0.5}, {"u": exact(0.3, 0.5)}


def holds(draw, seed):
    problem, numbers, point, fields = draw(np.random.default_rng(seed))
    result = nablafit.solve(problem, seed=seed, quiet=True)
    values = {name: own["value"] for name, own in result.unknowns.items()} | result.predict(point)
    errors = {name: own["stderr"] for name, own in result.unknowns.items()} | result.stderr(point)
    found = {name: abs(values[name] - truth) < 1.96 * errors[name] for name, truth in (numbers | fields).items()}
    return {"converged": result.status == "converged"} | found


def main():
    print("| Problem | Converged | Intervals that hold the truth |\n|---|---|---|")
    for draw in (spring, reactions, fin):
        runs = [holds(draw, seed) for seed in range(DRAWS)]
        counts = {name: sum(run[name] for run in runs) for name in runs[0]}
        converged = counts.pop("converged")
        print(f"| {draw.__name__} | {converged} | {', '.join(f'{k} {n}' for k, n in counts.items())} |", flush=True)


if __name__ == "__main__":
    main()
