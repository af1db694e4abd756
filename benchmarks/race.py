"""nablafit beside DeepXDE, jinns, TSFast and SciPy: whole-process time to each error. `standings` prints the result."""

import argparse
import compileall
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import nablafit
from benchmarks import answers, environments, rigs
from benchmarks.harness import EXAMPLES, PROBLEMS, SEEDS, run_command
from benchmarks.peers.tasks import DIFFUSIVITY
from benchmarks.peers.trace import spread

RESULTS = environments.ROOT / "build" / "race.json"
_NETWORKS = [("deepxde", "Adam, L-BFGS"), ("jinns", "natural gradient"), ("jinns", "SSBroyden")]
_CLASSICAL = [("scipy", "classical")]


def _with_diffusivity(folder):
    np.savez(folder / "measured.npz", **answers.diffusivity(40, seed=1))
    return answers.diffusivity() | {"a": DIFFUSIVITY}


def _forced_spring(folder):
    """Responses from rest to be predicted, and other records for those of TSFast's models that need some."""
    rng, t = np.random.default_rng(0), 0.01 * np.arange(500)
    for split, size in (("train", 6), ("valid", 2), ("test", 1)):
        (folder / "records" / split).mkdir(parents=True)
        for number in range(size):
            u = rng.uniform(0.5, 2) * rigs.multisine(t, 0.1, 3, rng)
            with h5py.File(folder / "records" / split / f"{number}.hdf5", "w") as file:
                file["u"], (file["x"], file["v"]) = u.astype("f4"), rigs.spring(u).astype("f4")
    u = np.array([np.sin(np.pi * t), np.sin(2 * np.pi * t), 2 * rigs.multisine(t, 0.1, 3, rng), np.clip(t - 1, 0, 1)])
    return {"u": u, **dict(zip("xv", np.swapaxes([rigs.spring(own) for own in u], 0, 1), strict=True))}


RACES = {
    "oscillator": (EXAMPLES, lambda _: answers.oscillator(), [1e-4, 1e-7, 1e-10], _NETWORKS + _CLASSICAL),
    "burgers": (EXAMPLES, lambda _: answers.burgers(), [1e-2, 1e-4, 1e-6], _NETWORKS + _CLASSICAL),
    "allen-cahn": (PROBLEMS, lambda _: answers.allen_cahn(), [1e-2, 1e-4, 1e-5], _NETWORKS + _CLASSICAL),
    "helmholtz": (PROBLEMS, lambda _: answers.helmholtz(), [1e-4, 1e-6, 1e-9], _NETWORKS),
    "kovasznay": (PROBLEMS, lambda _: answers.kovasznay(), [1e-3, 1e-5, 1e-7], _NETWORKS),
    "diffusivity": (PROBLEMS, _with_diffusivity, [1e-4, 1e-6], _NETWORKS),
    "forced-spring": (
        PROBLEMS,
        _forced_spring,
        [1e-4],
        [("tsfast", "LSTM"), ("tsfast", "PIRNN"), ("tsfast", "DD-PINN"), *_CLASSICAL],
    ),
}
"""Where each problem file lies, its answer, the tolerances that nablafit is run with, and the peers."""


def own_point(problem, answer, tolerance, seed, seconds):
    """The time of a whole command, verdict and saving included, and the true error of what it saved."""
    verb, run = "learn" if problem.stem == "forced-spring" else "solve", problem.parent / "run"
    options = "--tolerance", tolerance, "--seed", seed, "--time-limit", seconds
    took, _ = run_command(verb, problem, "--out", run, "--quiet", "--no-report", *options)
    result = nablafit.load(run)
    found = result.predict({"u": answer["u"]}, state={"x": 0, "v": 0}) if verb == "learn" else result.predict(answer)
    found |= {name: own["value"] for name, own in (result.unknowns or {}).items()}
    return took, np.max(
        [np.sqrt(np.mean((own - answer[name]) ** 2)) / spread(answer[name]) for name, own in found.items()]
    )


def peer_points(peer, *arguments):
    command = [*environments.command(peer), *map(str, arguments)]
    done = subprocess.run([*command, str(time.time())], cwd=environments.ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return [[*map(float, line.split()[1:])] for line in done.stdout.splitlines() if line.startswith("trace ")]


def race(name, seed, seconds):
    """Each program's (seconds, error) pairs."""
    home, make_answer, tolerances, peers = RACES[name]
    with tempfile.TemporaryDirectory() as scratch:
        problem, answer = Path(shutil.copy(home / f"{name}.toml", scratch)), make_answer(Path(scratch))
        np.savez(Path(scratch, "answer.npz"), **answer)
        found = {"nablafit": [own_point(problem, answer, own, seed, 2 * seconds) for own in tolerances]}
        return found | {f"{peer}: {how}": peer_points(peer, name, how, seed, seconds, scratch) for peer, how in peers}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(RACES))
    parser.add_argument("--seconds", type=float, default=40, help="for each run of DeepXDE and jinns")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    options, results = parser.parse_args(), {}
    # The peers are installed with their bytecode, which an editable install may lack.
    compileall.compile_dir(EXAMPLES.parent, quiet=1)
    # The programs take turns, so that a slow minute of the machine hits them all.
    for seed, name in itertools.product(options.seeds, options.problems):
        for program, points in race(name, seed, options.seconds).items():
            results.setdefault(name, {}).setdefault(program, []).append(points)
            print(name, seed, program, *min(points, key=lambda own: own[1], default=()), file=sys.stderr)
        RESULTS.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
