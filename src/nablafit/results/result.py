"""What the results of all verbs have in common."""

import abc
import importlib
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

from nablafit.arrays import Array
from nablafit.errors import ProblemError, nearest, shorten
from nablafit.problem.problem import Problem
from nablafit.report.summary import summarize
from nablafit.results import folder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from nablafit.report.plot import Panel

_RECORDED = (
    *("status", "estimated_error", "reference_error", "baseline_error", "tolerance"),
    *("rmse", "unknowns", "equations", "evidence", "correlations", "noise", "messages", "seconds", "seed"),
)
_KINDS = {
    "solve": ("solution", "Solution"),
    "learn": ("simulator", "Simulator"),
    "discover": ("discovery", "Discovery"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(abc.ABC):
    """A trained model and the verdict on it. Errors are relative, and those of the worst field."""

    format: ClassVar[int] = folder.FORMAT
    verb: ClassVar[str]
    status: str
    """"converged", "misfit" or "unconverged"."""
    estimated_error: float
    reference_error: float | None = None
    baseline_error: float | None = None
    tolerance: float
    rmse: Mapping[str, Mapping[str, float | None]] | None = None
    """In the user's units, by split and measured quantity. For `learn` it is that of free runs."""
    unknowns: Mapping[str, Mapping[str, Any]] | None = None
    """`value`, `stderr` and `identifiable`, by name."""
    equations: Mapping[str, Mapping[str, float]] | None = None
    """From `discover`: each target's terms and their coefficients."""
    evidence: Mapping[str, Any] | None = None
    """Their `stderr`, each term's `survival` under resampling, and the `rivals`."""
    correlations: Mapping[str, Mapping[str, float]] | None = None
    noise: Mapping[str, float] | None = None
    """The standard deviation that the residuals of a fit show, by measured quantity."""
    messages: tuple[str, ...]
    seconds: float
    seed: int | None = None
    history: Mapping[str, Array] = field(repr=False)
    """Columns with one row for each step: `step`, `seconds`, `loss`, and each term's part of the loss."""
    problem: Problem = field(repr=False)

    def __post_init__(self) -> None:
        for column in self.history.values():
            column.flags.writeable = False
        vars(self).update(history=MappingProxyType(dict(self.history)), messages=tuple(self.messages))

    def __str__(self) -> str:
        return summarize(self.problem.spec.title, self._record())

    def _repr_html_(self) -> str:
        from nablafit.report.page import fragment

        return fragment(self.problem, self._record())

    def rank(self) -> tuple[float, ...]:
        """Lower for the better of two results on one problem."""
        return (self.estimated_error,)

    def _extras(self) -> dict[str, str]:
        """Further text files for the run folder."""
        return {}

    def _record(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("format", *_RECORDED) if getattr(self, key) is not None}

    @abc.abstractmethod
    def _rehearse(self) -> None:
        """Raise if the parts of a loaded model do not fit together."""

    @abc.abstractmethod
    def _panels(self) -> list["Panel"]: ...

    @abc.abstractmethod
    def _encode(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The model as a description for JSON and named arrays."""

    @classmethod
    @abc.abstractmethod
    def _decode(cls, contents: folder.Contents) -> dict[str, Any]:
        """The fields that `_encode` stored."""

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        of: str | None = None,
        ax: "Axes | Iterable[Axes] | None" = None,
    ) -> "list[Axes]":
        """Draw the panels of the report, and return their Matplotlib axes.

        `of` keeps the panels with that title, such as "u" or "loss". `ax` is one or more axes of yours, which are
        filled in order. Without it they go into a new figure, which is pyplot's if that or a notebook is in use.
        `path` saves the figure.
        """
        from matplotlib.axes import Axes
        from matplotlib.figure import Figure

        from nablafit.report.plot import draw, lay_out

        everything = self._all_panels()
        if not (panels := [own for own in everything if of in (None, own.title, own.title.partition(" at ")[0])]):
            titles = list(dict.fromkeys(own.title for own in everything))
            raise ProblemError(f"there is no panel `{of}`. {nearest(str(of), titles, 'They are ' + ', '.join(titles))}")
        if ax is None:
            # Importing pyplot would settle the backend of a program that has not asked for it.
            is_shown = not path and bool({"matplotlib.pyplot", "ipykernel"} & sys.modules.keys())
            figure = importlib.import_module("matplotlib.pyplot").figure() if is_shown else Figure()
            ax = lay_out(figure, self._heading(), len(panels))
        used = ([ax] if isinstance(ax, Axes) else list(getattr(ax, "flat", ax)))[: len(panels)]
        for axes, panel in zip(used, panels, strict=False):
            draw(axes, panel)
        if path:
            used[0].get_figure(root=True).savefig(path)  # type: ignore[union-attr]
        return used

    def _heading(self) -> str:
        title = shorten(self.problem.spec.title, 60) or "Result"
        return f"{title}: {self.status}, estimated error {self.estimated_error:.1e}"

    def _all_panels(self) -> list["Panel"]:
        from nablafit.report.plot import History

        return [*self._panels(), History(self.history)]

    def _report(self, plot: Path, report: Path) -> None:
        from nablafit.report.page import page
        from nablafit.report.plot import picture, tiles

        whole = picture(self._heading(), panels := self._all_panels())
        whole.save(plot, compress_level=3)
        parts = ((own.section, own.title, tile) for own, tile in zip(panels, tiles(whole), strict=False))
        report.write_text(page(self.problem, self.verb, self._record(), parts), encoding="utf-8")

    def save(self, path: str | os.PathLike[str], report: bool = True) -> None:
        """Write the run folder, with `report.html` and `plot.png` if `report`. Only an earlier run is replaced."""
        contents = folder.Contents(
            self.verb, self._record(), self.history, self.problem, *self._encode(), self._extras()
        )
        folder.write(Path(path), contents, self._report if report else None)


def load(path: str | os.PathLike[str], network: Any = None) -> Any:
    """Open a run folder as the kind of result that wrote it. It needs neither the problem file nor its data.

    A run that trained an Equinox `network` of yours holds its weights but not its code, so give one of the same shape.
    """
    with folder.reading(Path(path)) as contents:
        # Each kind is imported only when needed, since a simulator brings JAX with it.
        module, name = _KINDS[contents.verb]
        kind = getattr(importlib.import_module(f"nablafit.results.{module}"), name)
        record = {key: value for key, value in contents.record.items() if key in _RECORDED}
        result = kind(
            **record,
            history=contents.history,
            problem=contents.problem,
            **kind._decode(replace(contents, network=network)),
        )
        # Whatever does not hang together is better reported now, as damage, than as a failure in use.
        str(result)
        result._rehearse()
        return result
