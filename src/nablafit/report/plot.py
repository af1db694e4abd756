"""The figure. It is built without pyplot, so the host program's backend stays as it is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nablafit.arrays import Array

_MOST_TERMS = 8
_STYLES: dict[str, dict[str, Any]] = {
    "solution": {"label": "physics-informed", "linewidth": 2.2},
    "reference": {"label": "exact", "color": "black", "linestyle": (0, (3, 3)), "linewidth": 1.1},
    "measured": {"label": "measured", "color": "black", "linewidth": 0.6},
    "sample": {"label": "measured", "marker": ".", "linestyle": "none", "markersize": 4, "alpha": 0.6, "zorder": 1},
    "held out": {"label": "held out", "marker": "x", "linestyle": "none", "markersize": 4, "zorder": 1},
    "estimate": {"label": "estimate", "linewidth": 2.2},
    "baseline": {"label": "data only", "linestyle": ":", "linewidth": 1.8},
    "given": {"label": "given", "color": "C3", "marker": "o", "linestyle": "none", "zorder": 3},
}


@dataclass(frozen=True)
class Curve:
    role: str
    """A key of `_STYLES`."""
    x: Array
    y: Array
    group: int = 0
    label: str = ""
    stderr: Array | None = None


@dataclass(frozen=True)
class Curves:
    title: str
    axis: str
    curves: Sequence[Curve]
    logarithmic_from: float | None = None


@dataclass(frozen=True)
class Map:
    title: str
    across: str
    up: str
    x: Array
    y: Array
    values: Array
    limits: tuple[float, float] | None = None
    flow: tuple[Array, Array] | None = None
    is_to_scale: bool = False


Panel = Curves | Map


def draw(title: str, panels: Iterable[Panel], history: Mapping[str, Array]) -> Figure:
    shown = list(panels)
    columns = 2 if len(shown) == 1 else 3
    rows = len(shown) // columns + 1
    figure = Figure(figsize=(4.8 * columns, 3.5 * rows + 0.4), dpi=100, layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    for index, panel in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set_title(panel.title, parse_math=False)
        if isinstance(panel, Map):
            _draw_map(axes, panel)
        else:
            _draw_curves(axes, panel)
    _draw_history(figure.add_subplot(rows, columns, len(shown) + 1), history)
    return figure


def _draw_map(axes: Axes, panel: Map) -> None:
    extent = panel.x[0], panel.x[-1], panel.y[0], panel.y[-1]
    image = axes.imshow(
        panel.values,
        origin="lower",
        extent=extent,
        aspect="equal" if panel.is_to_scale else "auto",
        interpolation="bilinear",
    )
    image.set_clim(panel.limits)
    if panel.flow:
        u, v = map(np.ma.masked_invalid, panel.flow)
        axes.streamplot(panel.x, panel.y, u, v, color="white", linewidth=0.6, arrowsize=0.7)
        axes.axis(extent)
    axes.figure.colorbar(image, ax=axes)
    axes.set(xlabel=panel.across, ylabel=panel.up)


def _draw_curves(axes: Axes, panel: Curves) -> None:
    is_single = all(curve.group == 0 for curve in panel.curves)
    legend: dict[str, Any] = {}
    for curve in panel.curves:
        colour = "C1" if is_single and curve.role == "baseline" else f"C{curve.group}"
        style: dict[str, Any] = {"color": colour} | _STYLES[curve.role]
        style |= {"color": "black"} if is_single and curve.role in ("sample", "held out") else {}
        legend[curve.label or style["label"]] = axes.plot(curve.x, curve.y, **style)[0]
        if curve.stderr is not None:
            ends = curve.y - 1.96 * curve.stderr, curve.y + 1.96 * curve.stderr
            legend["95% band"] = axes.fill_between(curve.x, *ends, color=colour, alpha=0.25, linewidth=0)
    if panel.logarithmic_from:
        axes.set_xscale("symlog", linthresh=panel.logarithmic_from)
        axes.set_xlim(left=0)
    axes.set_xlabel(panel.axis, parse_math=False)
    if legend:
        axes.legend(legend.values(), legend.keys(), fontsize="small")


def _draw_history(axes: Axes, history: Mapping[str, Array]) -> None:
    terms = [name for name in history if name not in ("step", "seconds", "loss")]
    for name in terms if len(terms) <= _MOST_TERMS else ():
        axes.plot(
            history["step"],
            history[name],
            "." if name == "valid" else "-",
            linewidth=0.7,
            label=name.replace("$", r"\$"),
        )
    axes.plot(history["step"], history["loss"], color="black", linewidth=1.1, label="total")
    if len(positive := history["loss"][(history["loss"] > 0) & (history["loss"] < np.inf)]):
        axes.set(yscale="log", ylim=(positive.min() / 1e3, max(1, positive.max()) * 10))
    axes.set(title="loss", xlabel="step")
    axes.legend(fontsize="small", loc="upper right")
