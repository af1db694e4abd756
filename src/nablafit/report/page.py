"""The report: one HTML file with nothing to fetch and nothing to run."""

import base64
import io
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any

import jinja2
from markupsafe import Markup

from nablafit.notation.typesetting import typeset
from nablafit.problem.library import spelled
from nablafit.problem.problem import Problem

_MEANINGS = {
    "converged": "The answer is as good as its estimated error says.",
    "misfit": "Training settled, but the equations do not explain the data, or contradict each other.",
    "unconverged": "This is the best model so far. Do not rely on it before reading the messages.",
}
_SECTIONS = "Solution", "Fit to the data", "Where the error lies", "Training"


def _render(template: str, problem: Problem, **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {
        "typeset": lambda text: Markup(typeset(text)),
        "spelled": spelled,
        "figure": lambda value, digits=3: "none" if value is None else f"{value:.{digits}g}",
    }
    return environment.get_template(template).render(spec=problem.spec, meanings=_MEANINGS, **context)


def fragment(problem: Problem, record: Mapping[str, Any] | None = None) -> str:
    """What a notebook shows of a problem, or of a result."""
    return _render("fragment.html", problem, record=record)


def page(problem: Problem, verb: str, record: Mapping[str, Any], tiles: Iterable[tuple[str, str, Any]]) -> str:
    """Each of the `tiles` is a section, a title and an image."""
    sections: dict[str, list[tuple[str, str]]] = {name: [] for name in _SECTIONS}
    for section, title, image in tiles:
        image.save(encoded := io.BytesIO(), "png", compress_level=3)
        sections[section].append((title, base64.b64encode(encoded.getvalue()).decode()))
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("nablafit", "numpy", "jax"))
    return _render(
        "page.html", problem, verb=verb, record=record, sections=sections, toml=problem.to_toml(), versions=versions
    )
