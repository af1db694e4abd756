"""Every command, entry point and file reader, at a usual size and at ten times it."""

import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import trimesh
from scipy.io import savemat

import nablafit
from benchmarks.harness import run_command
from nablafit.data.files import read_columns


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def command(*arguments):
    return run_command(*arguments)[0]


def readers(folder, times):
    frame = pd.DataFrame(np.random.default_rng(0).random((100_000 * times, 2)), columns=["t", "x"])
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_csv(folder / "commas.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    frame.to_parquet(folder / "a.parquet")
    frame[: 5000 * times].to_excel(folder / "a.xlsx", index=False)
    np.savez(folder / "a.npz", **frame)
    savemat(folder / "a.mat", {name: own.to_numpy() for name, own in frame.items()})
    with h5py.File(folder / "a.h5", "w") as file:
        file.update(frame.items())
    names = {"a.csv": "CSV", "commas.csv": "CSV with decimal commas", "a.parquet": "Parquet", "a.npz": "npz"}
    for name, kind in (names | {"a.mat": "MATLAB", "a.h5": "HDF5"}).items():
        yield f"Read {kind}, 100,000 rows", seconds(read_columns, folder / name, ("t", "x"), ())
    yield "Read xlsx, 5,000 rows", seconds(read_columns, folder / "a.xlsx", ("t", "x"), ())
    trimesh.creation.cylinder(1, 2, sections=250 * times).export(folder / "part.stl")
    keys = {"fields": ["u(x, y, z)"], "equations": ["lap(u) = 1"], "conditions": ["u = 0 on boundary"]}
    keys |= {"shapes": {"part": {"mesh": "part.stl"}}, "domain": {"x, y, z": "part"}}
    yield "`Problem` with an STL file of 1,000 facets", seconds(lambda: nablafit.Problem(folder, **keys))


def chain(size):
    """Reactors in series."""
    equations = [f"c{n}' = {f'c{n - 1}' if n else 1} - c{n} - c{n}^2" for n in range(size)]
    keys = {"fields": [f"c{n}(t)" for n in range(size)], "conditions": [f"c{n}(0) = {1 + n % 3}" for n in range(size)]}
    return nablafit.Problem(**keys, equations=equations, domain={"t": [0, 10]})


def uses(folder, times):
    problem, run = folder / "problem.toml", folder / "run"
    problem.write_text(chain(3 * times).to_toml())
    yield "`check`, 3 coupled ODEs", command("check", problem)
    yield "`solve`, 3 coupled ODEs", command("solve", problem, "--out", run, "--no-report")
    keys = {"fields": ["a(t)"], "equations": ["a'' = -sin(a)"], "conditions": ["a(0) = 2", "a'(0) = 0"]}
    problem.write_text(nablafit.Problem(**keys, domain={"t": [0, 40 * times]}).to_toml())
    yield "`solve`, 5 swings of a pendulum", command("solve", problem, "--out", run, "--no-report")
    result, points = nablafit.load(run), {"t": np.linspace(0, 40 * times, 100_000 * times)}
    for size in (10, 100_000):
        pd.DataFrame(points)[:: 100_000 // size].to_csv(folder / "points.csv", index=False)
        yield f"`predict` of those, {size:,} rows", command("predict", run, folder / "points.csv")
    for suffix in ("csv", "onnx"):
        yield f"`export` as .{suffix}", command("export", run, folder / f"model.{suffix}")
    yield "`load()`", seconds(nablafit.load, run)
    yield "`predict()`, 100,000 points", seconds(result.predict, points)
    yield "`to_xarray()`, 100,000 points", seconds(result.to_xarray, points)
    yield "`save()` with the report", seconds(result.save, run)


def main():
    columns = []
    # The first pass only imports the libraries.
    for times in (1, 1, 10):
        with tempfile.TemporaryDirectory() as folder:
            columns.append(dict([*readers(Path(folder), times), *uses(Path(folder), times)]))
    print("| Job, at its usual size | Seconds | At ten times the size |\n|---|---|---|")
    for name, usual in columns[1].items():
        print(f"| {name} | {usual:.2f} | {columns[2][name]:.2f} |")


if __name__ == "__main__":
    main()
