"""The domain and where each condition holds, before any training."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nablafit.arrays import Points, count, take
from nablafit.errors import ProblemError, shorten
from nablafit.problem.boundary import boundary_of
from nablafit.problem.problem import Problem

_COLOURS = ("C0", "C2", "C1", "C4", "C9", "C8", "C5", "C6")
"""Red is kept for where a condition is missing."""


def draw_outline(problem: Problem, path: Path) -> Figure:
    domain = problem.domain
    if not problem.spec.domain:
        raise ProblemError("there is no [domain] to draw. Leave --plot out.")
    space = problem.names.space
    axes = list(space if len(space) > 1 else sorted(domain.axes, key=lambda own: own not in space)[:2])[:3]
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    panel: Any = figure.add_subplot(projection="3d" if len(axes) == 3 else None)

    def scatter(points: Points, label: str, size: float, **style: Any) -> None:
        columns = [*(points.get(axis, np.full(count(points), np.nan)) for axis in axes), np.zeros(count(points))]
        panel.scatter(*columns[: max(2, len(axes))], s=size, linewidths=0, label=label.replace("$", r"\$"), **style)

    for index, name in enumerate([*problem.names.regions] or [""] if len(axes) < 3 else ()):
        inner = domain.part(name or None).spread(20_000, np.random.default_rng(0))
        scatter(inner, name, 6, color=str(0.9 - 0.12 * (index % 4)))
    boundary = boundary_of(problem, problem.terms)
    conditions = [name for name in problem.entries if name.startswith("condition")]
    for index, name in enumerate(conditions):
        # A condition that shares its place with earlier ones is drawn narrower, on top of them.
        earlier = (boundary.covered.get(own, False) & boundary.covered.get(name, False) for own in conditions[:index])
        label, size = (
            f"{name}: {shorten(problem.entries[name], 40)}",
            70 * 0.3 ** sum(np.sum(own) > 10 for own in earlier),
        )
        if name in boundary.covered:
            scatter(
                take(boundary.points, boundary.covered[name]),
                label,
                size / len(axes),
                color=_COLOURS[index % len(_COLOURS)],
            )
            continue
        for number, term in enumerate(term for term in problem.terms if term.name == name):
            points = term.place.probe(domain, 1024)
            if (
                set(axes) <= points.keys()
                and term.place.dimension < len(domain.axes)
                and (len(space) < 2 or "t" not in dict(term.place.pinned))
            ):
                scatter(
                    points,
                    "" if number else label,
                    30 if term.place.free else 120,
                    color=_COLOURS[index % len(_COLOURS)],
                )
    if (is_bare := ~np.any([np.zeros(count(boundary.points), bool), *boundary.covered.values()], axis=0)).sum() > 2:
        scatter(take(boundary.points, is_bare), "no condition", 40, color="red", marker="X")
    panel.set(
        **dict(zip(("xlabel", "ylabel", "zlabel"), axes, strict=False)), aspect="equal" if len(space) > 1 else "auto"
    )
    figure.suptitle(problem.spec.title, parse_math=False)
    figure.legend(loc="outside lower center", fontsize="small", ncols=2)
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise ProblemError(
            f"this cannot be written ({getattr(error, 'strerror', 'use .png, .svg or .pdf')}). Choose another file."
        ) from None
    return figure
