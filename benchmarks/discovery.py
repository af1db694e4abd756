"""`discover` beside PySINDy: whether exactly the true terms come out, as noise rises and as samples get fewer."""

import argparse
import json
import subprocess
import tempfile
import warnings

import numpy as np

import nablafit
from benchmarks import answers, environments, rigs

NOISE_WHEN_THINNED = 0.02


def lorenz(samples):
    t = np.linspace(0, 5, samples)
    return {"t": t, "values": rigs.integrated(rigs.lorenz, [-8, 7, 27], t).T}


def _on_a_ring(start, linear, samples):
    """On the same regular grid for both programs, since PySINDy needs one."""
    across, times = samples
    field = answers.fourier(start, linear, lambda u, k: -0.5j * k * np.fft.rfft(u * u), 256, 4000, times)
    x, k = np.linspace(-1, 1, across, endpoint=False), np.pi * np.arange(129)
    spectra = np.fft.rfft(field) / 256 * np.where(k, 2, 1)
    return {
        "x": x,
        "t": np.arange(1, times + 1) / times,
        "values": (np.exp(1j * np.outer(x + 1, k)) @ spectra.T).real[..., None],
    }


def burgers(samples):
    return _on_a_ring(lambda x: np.sin(np.pi * x) + 0.6 * np.cos(2 * np.pi * x + 1), lambda k: -0.04 * k**2, samples)


def kdv(samples):
    return _on_a_ring(lambda x: np.cos(np.pi * x), lambda k: 0.005j * k**3, samples)


SYSTEMS = {
    "lorenz": (lorenz, [1000, 500, 200, 100, 40], {"x'": ["x", "y"], "y'": ["x", "y", "x*z"], "z'": ["z", "x*y"]}),
    "burgers": (burgers, [(64, 40), (25, 20), (16, 16), (10, 10)], {"u_t": ["u*u_x", "u_xx"]}),
    "kdv": (kdv, [(64, 40), (25, 20), (16, 16), (10, 10)], {"u_t": ["u*u_x", "u_xxx"]}),
}
NOISES = 0.05, 0.1, 0.2, 0.4


def ours(samples, truth):
    if "x" in samples:
        x, t = np.meshgrid(samples["x"], samples["t"], indexing="ij")
        keys = {"fields": ["u(x, t)"], "domain": {"x": [-1, 1], "t": [t.min(), 1]}, "periodic": ["x"]}
        table = {"x": x.ravel(), "t": t.ravel(), "u": samples["values"].ravel()}
    else:
        keys = {"fields": ["x(t)", "y(t)", "z(t)"], "domain": {"t": [0, samples["t"][-1]]}}
        table = {"t": samples["t"], **dict(zip("xyz", samples["values"].T, strict=True))}
    with warnings.catch_warnings(action="ignore", category=nablafit.ConvergenceWarning):
        problem = nablafit.Problem(**keys, data=[{"table": table}], discover={"targets": list(truth)})
        result = nablafit.discover(problem, time_limit=90, quiet=True)
    is_right = all(set(result.equations[target]) == set(terms) for target, terms in truth.items())
    return f"{'yes' if is_right else 'no'}, {result.status}"


def theirs(samples, truth):
    def respelled(term):
        return term.replace("*", "").replace("x", "1") if "x" in samples else term.replace("*", " ")

    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **samples)
        terms = json.dumps([[*map(respelled, own)] for own in truth.values()])
        found = subprocess.check_output([*environments.command("pysindy"), file.name, terms], cwd=environments.ROOT)
    return ["yes" if own else "no" for own in json.loads(found)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=list(SYSTEMS))
    print("| System | Samples | Noise | PySINDy | Its weak form | nablafit |\n|---|---|---|---|---|---|")
    for name in parser.parse_args().systems:
        simulate, (most, *fewer), truth = SYSTEMS[name]
        for size, noise in [*((most, own) for own in NOISES), *((own, NOISE_WHEN_THINNED) for own in fewer)]:
            samples = simulate(size)
            spreads = samples["values"].reshape(-1, len(truth)).std(axis=0)
            samples["values"] = np.random.default_rng(0).normal(samples["values"], noise * spreads)
            cells = name, f"{np.prod(size):,}", f"{noise:.0%}", *theirs(samples, truth), ours(samples, truth)
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
