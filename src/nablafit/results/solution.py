"""The result of `solve`: a network of the coordinates."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nablafit.arrays import Array, Points, join
from nablafit.errors import DomainWarning, ProblemError, located, optional, shorten
from nablafit.networks.model import Model
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, FieldValue, UnknownFunction, axes_in, symbol
from nablafit.problem.observations import Observation
from nablafit.results.encoding import Packer, decode_model, decode_observation, encode_model, encode_observation
from nablafit.results.folder import Contents
from nablafit.results.result import Result

if TYPE_CHECKING:
    from nablafit.report.plot import Panel

SHOWN = 1000
"""How many measurements of each quantity a result keeps for its report."""
_GRID_POINTS = 300_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Result):
    verb: ClassVar[str] = "solve"
    model: Model = field(repr=False)
    baseline: Model | None = field(default=None, repr=False)
    shown: tuple[Observation, ...] = field(default=(), repr=False)
    """Some of the measurements, for the plot."""

    def _expressions(self, of: str | Sequence[str] | None = None) -> dict[str, Expr]:
        """What `predict` evaluates, by column name."""
        names, expressions = self.problem.names, {}
        reader, everything = Reader(names), [*names.fields, *self.model.estimates.functions]
        for text in [of] if isinstance(of, str) else of or everything:
            with located(f'"{shorten(text)}"'):
                expressions[text] = reader.scalar(text)
                if axes_in(expressions[text]) - set(self.problem.domain.axes):
                    raise ProblemError("`normal` and `dn` need a face. Use a derivative like `u_x`.")
        return expressions

    def _arguments(self) -> dict[str, FieldValue]:
        """The fields and derivatives that unknown functions take, by the column that may give them."""
        reader = Reader(self.problem.names)
        texts = (text for arguments in self.problem.names.unknowns.values() for text in arguments)
        return {text: value for text in texts if isinstance(value := reader.scalar(text), FieldValue)}

    def _given(self, expression: Expr, columns: Mapping[Expr, Expr]) -> Expr:
        """A column stands in for a field only as the argument of an unknown function."""
        return expression.xreplace({call: call.xreplace(columns) for call in expression.atoms(UnknownFunction)})

    def columns(self) -> tuple[str, ...]:
        """What `predict` reads of its points."""
        return (*self.problem.domain.axes, *self._arguments())

    def predict(self, points: Mapping[str, ArrayLike], of: str | Sequence[str] | None = None) -> dict[str, Array]:
        """Each field and unknown function, or each expression in `of`, at points: `predict({"x": xs, "t": 0.5})`.

        A DataFrame will do for `points`. The coordinates are broadcast together, and the results have their
        shape. A point outside the domain gives NaN and a `DomainWarning`. An unknown function of a field, such as
        K(u), is evaluated at the points' `u` if they have one, and else at the predicted field.
        """
        found = self._at(self.model.evaluate, points, of)
        if missing := int(np.sum(np.any([np.isnan(values) for values in found.values()], axis=0))):
            ranges = dict(self.model.domain.ranges)
            for name, series in self.model.estimates.functions.items():
                ranges |= dict(zip(self.problem.names.unknowns[name], series.ranges, strict=True)) | ranges
            covered = ", ".join(f"{axis} from {low:.8g} to {high:.8g}" for axis, (low, high) in ranges.items())
            within = ", within its shape and each field's region" * bool(
                self.model.domain.shape or self.model.domain.parts
            )
            warnings.warn(
                f"no value at {missing} point(s); the model covers {covered}{within}", DomainWarning, stacklevel=2
            )
        return found

    def stderr(self, points: Mapping[str, ArrayLike], of: str | Sequence[str] | None = None) -> dict[str, Array]:
        """The standard error of what `predict` returns, from the noise of the measurements."""
        if self.model.deviations is None:
            raise ProblemError("this run has no standard errors, which come from fitted data. See `estimated_error`.")
        return self._at(self.model.stderr, points, of)

    def to_xarray(self, grid: Mapping[str, ArrayLike] | None = None, of: str | Sequence[str] | None = None) -> Any:
        """What `predict` gives on a grid, as an xarray Dataset. An axis that `grid` does not name is covered evenly."""
        lines, found = self._on_grid(grid or {}, of)
        variables = {name: (list(lines), values) for name, values in found.items()}
        verdict = {"status": self.status, "estimated_error": self.estimated_error}
        return optional("xarray").Dataset(variables, lines, verdict)

    def to_pandas(self, grid: Mapping[str, ArrayLike] | None = None, of: str | Sequence[str] | None = None) -> Any:
        """The same as a pandas DataFrame, with a row for each point and the axes as its index."""
        pandas, (lines, found) = optional("pandas"), self._on_grid(grid or {}, of)
        index = pandas.MultiIndex.from_product(lines.values(), names=list(lines))
        columns = {name: values.ravel() for name, values in found.items()}
        return pandas.DataFrame(columns, index if len(lines) > 1 else index.get_level_values(0))

    def _on_grid(self, grid: Mapping[str, ArrayLike], of: str | Sequence[str] | None) -> tuple[Points, Points]:
        ranges = self.model.domain.ranges
        for axis in grid.keys() - ranges.keys():
            raise ProblemError(f"`{axis}` is not an axis. Use {', '.join(ranges)}.")
        side = min(201, int(_GRID_POINTS ** (1 / max(1, len(ranges) - len(grid)))))
        lines = {axis: np.atleast_1d(grid.get(axis, np.linspace(*ends, side))) for axis, ends in ranges.items()}
        mesh = np.meshgrid(*lines.values(), indexing="ij", sparse=True)
        return lines, self._at(self.model.evaluate, dict(zip(lines, mesh, strict=True)), of)

    def function(self) -> Callable[..., dict[str, Any]]:
        """The fields as a pure JAX function of the axes, by name: `function()(x=0.5, t=ts)["u"]`.

        It can be differentiated, compiled and mapped, and needs JAX's 64-bit mode. It gives NaN outside the ranges.
        """
        from nablafit.results.functions import of_coordinates

        return of_coordinates(self.problem, self.model)

    def export(self, path: str | os.PathLike[str], at: Mapping[str, float] | None = None) -> float | None:
        """Write the networks as `.onnx`, and return how far ONNX Runtime's answer lies from `predict`'s.

        Or write the fields on a grid, as `.csv` or `.vtu`. `at` fixes axes, of which at most three may stay free.
        """
        from nablafit.results.export import export

        if Path(path).suffix.lower() != ".onnx":
            export(self.problem, self.model, self._expressions(), Path(path), at or {})
            return None
        from nablafit.results.portable import export_solution

        with located(os.fspath(path)):
            if at:
                raise ProblemError("an ONNX model takes every axis as an input. Fix none of them.")
            return export_solution(self.problem, self.model, Path(path))

    def _at(
        self, evaluate: Callable[..., Array], points: Mapping[str, ArrayLike], of: str | Sequence[str] | None
    ) -> dict[str, Array]:
        present = [name for name in self.columns() if name in points]
        try:
            arrays = np.broadcast_arrays(*(np.asarray(points[name], dtype=float) for name in present))
        except (TypeError, ValueError) as error:
            raise ProblemError(f"the points cannot be used ({error}). Give numbers, in shapes that agree.") from None
        flat, shape = {name: array.ravel() for name, array in zip(present, arrays, strict=True)}, np.shape(arrays)[1:]
        given = {value: symbol(name) for name, value in self._arguments().items() if name in flat}
        found, lacking = {}, []
        for name, expression in self._expressions(of).items():
            expression = self._given(expression, given)
            if absent := sorted(axes_in(expression) - flat.keys()):
                lacking += absent
            else:
                found[name] = evaluate(expression, flat).reshape(shape)
        if lacking and (of or not found.keys() & self.model.estimates.functions.keys()):
            raise ProblemError(f"there is no column `{lacking[0]}`. Give the points a value for each axis, by name.")
        return found

    def rank(self) -> tuple[float, ...]:
        return self.estimated_error, -self.model.domain.length(self.model.axis) if self.model.axis else 0.0

    def _rehearse(self) -> None:
        for model in filter(None, (self.model, self.baseline)):
            points = join(
                *(box.spread(1, np.random.default_rng(0)) for box, _ in zip(model.boxes(), model.windows, strict=True))
            )
            for expression in self._expressions().values():
                (model.stderr if model.deviations else model.evaluate)(expression, points)

    def _panels(self) -> list["Panel"]:
        from nablafit.results.views import panels

        return list(panels(self.problem, self.model, self.baseline, self.shown))

    def _encode(self) -> tuple[dict[str, Any], dict[str, Array]]:
        pack = Packer()
        description = {
            "model": encode_model(self.model, pack),
            "baseline": self.baseline and encode_model(self.baseline, pack),
            "shown": [encode_observation(own, pack) for own in self.shown],
        }
        return description, {"numbers": pack.numbers()}

    @classmethod
    def _decode(cls, contents: Contents) -> dict[str, Any]:
        description, context = contents.description, (contents.arrays["numbers"], contents.problem)
        models = {
            key: description[key] and decode_model(description[key], *context, contents.network)
            for key in ("model", "baseline")
        }
        return models | {"shown": tuple(decode_observation(entry, *context) for entry in description["shown"])}
