"""Panels of curves and maps, and the figure that holds them."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from nablafit.arrays import Array

_MOST_TERMS = 8
_DPI = 110
_TILE, _HEADING = (4.8, 3.5), 0.4
"""In inches: a panel, and the strip for the title."""
_STYLES: dict[str, dict[str, Any]] = {
    "solution": {"label": "physics-informed", "linewidth": 2.2},
    "reference": {"label": "exact", "color": "black", "linestyle": (0, (3, 3)), "linewidth": 1.1},
    "measured": {"label": "measured", "color": "black", "linewidth": 0.6},
    "sample": {"label": "measured", "marker": ".", "linestyle": "none", "markersize": 4, "alpha": 0.6, "zorder": 1},
    "held out": {"label": "held out", "marker": "x", "linestyle": "none", "markersize": 4, "zorder": 1},
    "estimate": {"label": "estimate", "linewidth": 2.2},
    "error": {"label": "", "color": "C3", "linewidth": 1.1},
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
    section: str = "Solution"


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
    section: str = "Solution"


@dataclass(frozen=True)
class History:
    columns: Mapping[str, Array]
    title: str = "loss"
    section: str = "Training"


Panel = Curves | Map | History


def lay_out(figure: Figure, title: str, size: int) -> list[Axes]:
    """Axes for so many panels, each in a tile of its own. Fixed margins are twice as quick as a layout engine."""
    columns = 2 if size in (2, 4) else min(size, 3)
    rows = -(-size // columns)
    width, height = _TILE[0] * columns, _TILE[1] * rows + _HEADING
    figure.set_size_inches(width, height)
    figure.suptitle(title, y=1 - 0.1 / height, parse_math=False)
    corners = ((index % columns * _TILE[0], (rows - 1 - index // columns) * _TILE[1]) for index in range(size))
    inches = (np.array([left + 0.8, bottom + 0.5, _TILE[0] - 1.1, _TILE[1] - 0.9]) for left, bottom in corners)
    return [figure.add_axes(tuple(own / [width, height, width, height])) for own in inches]


def draw(axes: Axes, panel: Panel) -> None:
    axes.set_title(panel.title, parse_math=False, fontsize="medium", pad=12)
    if isinstance(panel, Map):
        _draw_map(axes, panel)
    elif isinstance(panel, Curves):
        _draw_curves(axes, panel)
    else:
        _draw_history(axes, panel.columns)


def picture(title: str, panels: Sequence[Panel]) -> Image.Image:
    """All panels. This does without pyplot, so the host program's backend stays as it is."""
    figure, pixels = Figure(dpi=_DPI), io.BytesIO()
    for axes, panel in zip(lay_out(figure, title, len(panels)), panels, strict=True):
        draw(axes, panel)
    figure.savefig(pixels, format="rgba", dpi=figure.dpi, facecolor="white", bbox_inches=figure.bbox_inches)
    return Image.frombytes("RGBA", figure.canvas.get_width_height(), pixels.getvalue()).convert("RGB")


def tiles(whole: Image.Image) -> Iterator[Image.Image]:
    """Each panel of a `picture`."""
    width, height, top = (round(_DPI * own) for own in (*_TILE, _HEADING))
    for down in range(top, whole.height - height // 2, height):
        for across in range(0, whole.width - width // 2, width):
            yield whole.crop((across, down, across + width, down + height))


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
    if legend.keys() - {""}:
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
    axes.set(xlabel="step")
    axes.legend(fontsize="small", loc="upper right")
