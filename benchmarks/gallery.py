"""Runs some of the examples, and draws the manual's pictures of them."""

from matplotlib.figure import Figure

import nablafit
from benchmarks.environments import ROOT
from benchmarks.harness import EXAMPLES

PICTURES = {
    "oscillator": (lambda path: nablafit.solve(path, baseline=True), "x"),
    "burgers": (nablafit.solve, "u"),
    "kinetics": (nablafit.solve, None),
    "plate": (nablafit.solve, None),
    "cavity": (nablafit.solve, "speed and streamlines of U"),
    "fit-function": (nablafit.solve, "k"),
    "fit-hidden-field": (nablafit.solve, None),
    "friction": (nablafit.learn, "output"),
    "discover-pde": (nablafit.discover, None),
}
"""Each with its verb, and its panel if that is not the first."""

if __name__ == "__main__":
    for name, (verb, panel) in PICTURES.items():
        axes = Figure(figsize=(4.8, 3.2), dpi=80, layout="constrained").subplots()
        verb(EXAMPLES / f"{name}.toml").plot(ROOT / "docs" / "pictures" / f"{name}.png", of=panel, ax=axes)
