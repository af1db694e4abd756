"""The result of `discover`: equations, with a solution of them that follows the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import tomlkit

from nablafit.notation.printing import show
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, FieldValue, field_values
from nablafit.problem.library import spelled
from nablafit.results.solution import Solution

_CARRIED = {"title", "fields", "vectors", "conditions", "periodic", "space", "domain", "shapes", "constants"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Discovery(Solution):
    """`predict` with a target in `of` evaluates its right-hand side at the points' own columns for the fields."""

    verb: ClassVar[str] = "discover"

    def _sides(self) -> dict[Expr, Expr]:
        reader = Reader(self.problem.names)
        return {
            reader.scalar(target): reader.scalar(spelled(terms, 17)) for target, terms in (self.equations or {}).items()
        }

    def _arguments(self) -> dict[str, FieldValue]:
        return {show(value): value for value in field_values(*self._sides().values())}

    def _given(self, expression: Expr, columns: Mapping[Expr, Expr]) -> Expr:
        side = self._sides().get(expression)
        return expression if side is None else side.xreplace(columns)

    def _extras(self) -> dict[str, str]:
        spec, sides = self.problem.spec, (self.equations or {}).items()
        keys: dict[str, Any] = spec.model_dump(include=_CARRIED, exclude_defaults=True)
        keys["equations"] = [f"{target} = {spelled(terms, 8)}" for target, terms in sides]
        keys |= {"inputs": {name: {"hold": own.hold} for name, own in spec.inputs.items()}} if spec.inputs else {}
        return {"discovered.toml": tomlkit.dumps(keys)}
