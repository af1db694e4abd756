"""The immutable result of a run."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nablafit.arrays import Array
from nablafit.errors import DomainWarning, ProblemError, located, shorten
from nablafit.networks.model import Model
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, axes_in
from nablafit.problem.problem import Problem
from nablafit.report.summary import summarize
from nablafit.results import folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RECORDED = ("status", "estimated_error", "reference_error", "baseline_error", "tolerance", "messages", "seconds")


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A trained model and the verdict on it. Errors are relative, and those of the worst field."""

    format: ClassVar[int] = folder.FORMAT
    status: str
    """"converged", "misfit" or "unconverged"."""
    estimated_error: float
    reference_error: float | None = None
    baseline_error: float | None = None
    tolerance: float
    messages: tuple[str, ...]
    seconds: float
    history: Mapping[str, Array] = field(repr=False)
    """Columns with one row for each step: `step`, `seconds`, `loss`, and each term's part of the loss."""
    problem: Problem = field(repr=False)
    model: Model = field(repr=False)
    baseline: Model | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for column in self.history.values():
            column.flags.writeable = False
        vars(self).update(history=MappingProxyType(dict(self.history)), messages=tuple(self.messages))

    def __str__(self) -> str:
        return summarize(self.problem.spec.title, self._record())

    def _record(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("format", *_RECORDED) if getattr(self, key) is not None}

    def expressions(self, of: str | Sequence[str] | None = None) -> dict[str, Expr]:
        """What `predict` evaluates, by column name."""
        reader, expressions = Reader(self.problem.names), {}
        for text in [of] if isinstance(of, str) else of or self.problem.names.fields:
            with located(f'"{shorten(text)}"'):
                expressions[text] = reader.scalar(text)
                if axes_in(expressions[text]) - set(self.problem.domain.axes):
                    raise ProblemError("`normal` and `dn` need a face. Use a derivative like `u_x`.")
        return expressions

    def axes_needed(self, of: str | Sequence[str] | None = None) -> tuple[str, ...]:
        """The coordinates that `predict` must be given."""
        return self.problem.domain.only(set().union(*map(axes_in, self.expressions(of).values()))).axes

    def predict(self, points: Mapping[str, ArrayLike], of: str | Sequence[str] | None = None) -> dict[str, Array]:
        """Each field, or each expression in `of`, at points given by axis name: `predict({"x": xs, "t": 0.5})`.

        A DataFrame will do for `points`. The coordinates are broadcast together, and the results have their
        shape. A point outside the domain gives NaN and a `DomainWarning`.
        """
        for axis in self.axes_needed(of):
            if axis not in points:
                raise ProblemError(f"the points have no `{axis}`. Give them by name, as in {{'{axis}': values}}.")
        axes = [axis for axis in self.problem.domain.axes if axis in points]
        try:
            arrays = np.broadcast_arrays(*(np.asarray(points[axis], dtype=float) for axis in axes))
        except (TypeError, ValueError) as error:
            raise ProblemError(f"the points cannot be used ({error}). Give numbers, in shapes that agree.") from None
        flat, shape = {axis: array.ravel() for axis, array in zip(axes, arrays, strict=True)}, np.shape(arrays)[1:]
        found = {name: self.model.evaluate(expression, flat) for name, expression in self.expressions(of).items()}
        if missing := int(np.sum(np.any([np.isnan(values) for values in found.values()], axis=0))):
            ranges = ", ".join(f"{axis} from {a:.8g} to {b:.8g}" for axis, (a, b) in self.model.domain.ranges.items())
            warnings.warn(f"no value at {missing} point(s); the model covers {ranges}", DomainWarning, stacklevel=2)
        return {name: values.reshape(shape) for name, values in found.items()}

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The fields and the training history as a Matplotlib figure, saved at `path` if one is given."""
        from nablafit.report.plot import draw
        from nablafit.results.views import panels

        title = f"{self.problem.spec.title or 'Solution'}: {self.status}, estimated error {self.estimated_error:.1e}"
        figure = draw(title, panels(self.problem, self.model, self.baseline), self.history)
        if path is not None:
            figure.savefig(path)
        return figure

    def save(self, path: str | os.PathLike[str], report: bool = True) -> None:
        """Write the run folder, with `plot.png` if `report`. It replaces an earlier run there, and nothing else."""
        models = {"model": self.model} | ({"baseline": self.baseline} if self.baseline else {})
        contents = folder.Contents(self._record(), self.history, self.problem, models)
        folder.write(Path(path), contents, self.plot if report else None)


def load(path: str | os.PathLike[str]) -> Result:
    """Open a run folder. It needs neither the problem file nor JAX."""
    with folder.reading(Path(path)) as contents:
        record = {key: value for key, value in contents.record.items() if key in _RECORDED}
        model, baseline = contents.models["model"], contents.models.get("baseline")
        return Result(**record, history=contents.history, problem=contents.problem, model=model, baseline=baseline)
