"""The tables and the plot from the last run of `benchmarks.race`."""

import json

import numpy as np
from matplotlib.figure import Figure

from benchmarks.environments import ROOT
from benchmarks.race import RESULTS

LEVELS = 1e-1, 1e-2, 1e-4, 1e-6, 1e-8


def time_to(traces, level):
    """The median over the seeds. A seed that never gets there takes for ever."""
    return np.median([min((at for at, error in own if error <= level), default=np.inf) for own in traces])


def error_at(traces, seconds):
    return np.median(
        [min((error for at, error in own if at <= seconds and error >= 0), default=np.inf) for own in traces]
    )


def cell(seconds):
    return f"{seconds:.1f}" if seconds < np.inf else "–"


def print_times(results):
    print("| Problem | Program |", " | ".join(f"{own:.0e}" for own in LEVELS), "| Best error |")
    print("|---" * (3 + len(LEVELS)) + "|")
    for name, programs in results.items():
        for program, traces in programs.items():
            times = (cell(time_to(traces, level)) for level in LEVELS)
            print("|", " | ".join([name, program, *times, f"{error_at(traces, np.inf):.0e}"]), "|")


def print_margins(results):
    print("\n| Problem | Best peer | Its best error | Its seconds | Ours to that | Sooner | More accurate by then |")
    print("|---" * 7 + "|")
    for name, programs in results.items():
        peers = {key: own for key, own in programs.items() if not key.startswith(("nablafit", "scipy"))}
        peer = min(peers, key=lambda key: error_at(peers[key], np.inf))
        error = error_at(peers[peer], np.inf)
        theirs, ours = time_to(peers[peer], error), time_to(programs["nablafit"], error)
        gain = error / error_at(programs["nablafit"], theirs)
        print(f"| {name} | {peer} | {error:.0e} | {cell(theirs)} | {cell(ours)} | {theirs / ours:.1f}× | {gain:.0e}× |")


def draw(results, path):
    figure, colours, handles = Figure(figsize=(13, 6), dpi=80, layout="constrained"), {}, {}
    for number, (name, programs) in enumerate(results.items(), 1):
        axes = figure.add_subplot(2, 4, number, xscale="log", yscale="log", title=name)
        for program, traces in programs.items():
            colour = colours.setdefault(program, f"C{len(colours)}")
            for own in filter(None, traces):
                seconds, errors = np.array(own).T
                style = "o" if len(own) < 4 else "-"
                handles[program] = axes.plot(seconds, np.fmin.accumulate(errors), style, color=colour, ms=4, lw=1)[0]
        axes.set(xlim=(0.5, 300), ylim=(1e-13, 10), xlabel="seconds", ylabel="relative error")
    figure.legend(handles.values(), handles.keys(), loc="center", bbox_to_anchor=(0.88, 0.25))
    figure.savefig(path)


if __name__ == "__main__":
    latest = json.loads(RESULTS.read_text())
    print_times(latest)
    print_margins(latest)
    draw(latest, ROOT / "docs" / "pictures" / "race.png")
