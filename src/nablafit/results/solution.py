"""The result of `solve`: a network of the coordinates."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from nablafit.arrays import Array
from nablafit.errors import DomainWarning, ProblemError, located, shorten
from nablafit.networks.model import Model
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, axes_in
from nablafit.results.encoding import decode, encode
from nablafit.results.folder import Contents
from nablafit.results.result import Result

if TYPE_CHECKING:
    from nablafit.report.plot import Panel


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Result):
    verb: ClassVar[str] = "solve"
    model: Model = field(repr=False)
    baseline: Model | None = field(default=None, repr=False)

    def _expressions(self, of: str | Sequence[str] | None = None) -> dict[str, Expr]:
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
        return self.problem.domain.only(set().union(*map(axes_in, self._expressions(of).values()))).axes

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
        found = {name: self.model.evaluate(expression, flat) for name, expression in self._expressions(of).items()}
        if missing := int(np.sum(np.any([np.isnan(values) for values in found.values()], axis=0))):
            ranges = ", ".join(f"{axis} from {a:.8g} to {b:.8g}" for axis, (a, b) in self.model.domain.ranges.items())
            warnings.warn(f"no value at {missing} point(s); the model covers {ranges}", DomainWarning, stacklevel=2)
        return {name: values.reshape(shape) for name, values in found.items()}

    def _panels(self) -> list["Panel"]:
        from nablafit.results.views import panels

        return list(panels(self.problem, self.model, self.baseline))

    def _encode(self) -> tuple[dict[str, Any], dict[str, Array]]:
        encoded = {name: encode(model) for name, model in (("model", self.model), ("baseline", self.baseline)) if model}
        return {name: own[0] for name, own in encoded.items()}, {name: own[1] for name, own in encoded.items()}

    @classmethod
    def _decode(cls, contents: Contents) -> dict[str, Any]:
        return {
            name: decode(own, contents.arrays[name], contents.problem) for name, own in contents.description.items()
        }
