"""Estimated against true errors, on seeded problems whose solutions are manufactured.

Usage: python -m benchmarks.calibration [FIRST_SEED LAST_SEED]
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np

import nablafit
from nablafit.verdict.measure import relative_error

ENOUGH = {1: 30.0, 2: 60.0}
"""The seconds that count as enough, by the number of axes."""


def shape(rng, s, is_gentle=False):
    """A function of an expression that runs from 0 to 1: a wave, plus perhaps a front, a peak or a layer."""
    at, width = rng.uniform(0.2, 0.8), 10 ** rng.uniform(-1.3 if is_gentle else -2.5, -0.7)
    wave = f"sin({rng.uniform(1, 6 if is_gentle else 25)!r}*({s}) + {rng.uniform(0, 6)!r})"
    extras = ["0", f"tanh(({s} - {at!r})/{width!r})", f"exp(-(({s} - {at!r})/{width!r})^2)", f"exp(-({s})/{width!r})"]
    return f"({wave} + {extras[rng.integers(4)]})"


def _operators(rng):
    """Axes, an operator on a field W in the scaled axes X and T, and the derivatives given on each face."""
    a, b, stiff, thin = rng.uniform(0.2, 3), rng.uniform(1, 12), 10 ** rng.uniform(0, 5), 10 ** rng.uniform(-3, 0)
    ends, start = [("x", 0, 0), ("x", 1, 0)], [("t", 0, 0)]
    lines = [
        ("t", f"Lt*diff(W, t) + {stiff!r}*W", start),
        ("t", f"Lt*diff(W, t) + {a!r}*W^3", start),
        ("t", f"Lt^2*diff(W, t, 2) + {a!r}*Lt*diff(W, t) + {b**2!r}*W", [*start, ("t", 0, 1)]),
        ("t", f"Lt^2*diff(W, t, 2) + {a!r}*Lt*diff(W, t) + {b!r}*(W + W^3)", [*start, ("t", 0, 1)]),
        ("x", f"-{thin!r}*Lx^2*diff(W, x, 2) + Lx*diff(W, x)", ends),
        ("x", f"-Lx^2*diff((1 + X^2)*diff(W, x), x) + {b!r}*W^3", [("x", 0, 0), ("x", 1, 1)]),
        ("x", f"Lx^4*diff(W, x, 4) + {b!r}*W", [*ends, ("x", 0, 1), ("x", 1, 2)]),
    ]
    planes = [
        ("xt", f"Lt*diff(W, t) - {a / 10!r}*Lx^2*diff(W, x, 2)", [*start, *ends]),
        ("xt", f"Lt*diff(W, t) + W*Lx*diff(W, x) - {a / 10!r}*Lx^2*diff(W, x, 2)", [*start, *ends]),
        ("xt", f"Lt*diff(W, t) + {a!r}*Lx*diff(W, x)", [*start, ends[0]]),
        ("xt", f"Lt^2*diff(W, t, 2) - {a!r}*Lx^2*diff(W, x, 2)", [*start, ("t", 0, 1), *ends]),
        ("xy", f"-Lx^2*diff(W, x, 2) - Ly^2*diff(W, y, 2) + {b!r}*W^3", [*ends, ("y", 0, 0), ("y", 1, 1)]),
    ]
    chosen = lines if rng.random() < 0.65 else planes
    return chosen[rng.integers(len(chosen))]


def manufactured(seed, is_generous=False):
    """A problem with its reference, tolerance and time limit, and whether that limit is generous."""
    rng = np.random.default_rng(seed)
    axes, operator, faces = _operators(rng)
    size, offset = 10 ** rng.uniform(-12, 12), float(rng.choice([0, 0, 100]))
    constants = {f"L{axis}": 10 ** rng.uniform(-12, 12) for axis in axes}
    constants |= {axis.upper(): f"{axis}/L{axis}" for axis in axes}
    first, last = axes[0].upper(), axes[-1].upper()
    mix = rng.uniform(0.1, 0.9)
    slanted = f"{mix!r}*{first} + {1 - mix!r}*{last}"
    truth = shape(rng, first) if len(axes) == 1 else f"{shape(rng, slanted, True)}*cos({rng.uniform(0, 3)!r}*{last})"
    constants |= {"truth": truth, "found": f"u/{size!r} - {offset!r}"}
    conditions = []
    for axis, end, order in faces:
        place = ", ".join(f"{end}*L{own}" if own == axis else own for own in axes)
        exact = f"{size!r}*(truth + {offset!r})"
        conditions.append(
            f"u{'_' * bool(order)}{axis * order}({place}) = " + (f"diff({exact}, {axis}, {order})" if order else exact)
        )
    is_generous |= rng.random() < 0.75
    problem = nablafit.Problem(
        fields=[f"u({', '.join(axes)})"],
        equations=[f"{operator.replace('W', 'found')} = {operator.replace('W', 'truth')}"],
        conditions=conditions,
        domain={axis: [0, f"L{axis}"] for axis in axes},
        constants=constants,
        reference={"u": f"{size!r}*(truth + {offset!r})"},
        training={
            "tolerance": 10 ** rng.uniform(-7 if len(axes) == 1 else -5, -3),
            "time_limit": ENOUGH[len(axes)] * (1 if is_generous else 10 ** rng.uniform(-3, -1.3)),
            "seed": seed,
        },
    )
    return problem, is_generous


@dataclass(frozen=True)
class Trial:
    is_generous: bool
    status: str
    tolerance: float
    estimated: float
    error: float
    """At most 1, which also stands for a model that ends early."""

    @property
    def is_false(self):
        return self.status == "converged" and self.error > 10 * self.tolerance

    @property
    def is_close(self):
        return 0.1 <= self.estimated / self.error <= 10


def trial(seed, is_generous=False):
    problem, is_generous = manufactured(seed, is_generous)
    with warnings.catch_warnings(action="ignore"):
        result, known = nablafit.solve(problem, quiet=True), problem.reference["u"]
        error = np.fmin(1, relative_error(result.predict(known.points)["u"], known.values))
    return Trial(is_generous, result.status, result.tolerance, result.estimated_error, float(error)), result


def main(first=0, last=200):
    trials = []
    for seed in range(first, last):
        found, result = trial(seed)
        trials.append(found)
        print(seed, f"{result.seconds:.1f} s", found, file=sys.stderr, flush=True)
    generous = [own.status == "converged" for own in trials if own.is_generous]
    print("| Runs | False `converged` | Estimate within 10 times | Over 10 times too low | Converged, given time |")
    print("|---|---|---|---|---|")
    low = sum(own.estimated < own.error / 10 for own in trials)
    counts = sum(own.is_false for own in trials), sum(own.is_close for own in trials), low
    print(f"| {len(trials)} | {' | '.join(map(str, counts))} | {sum(generous)} of {len(generous)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
