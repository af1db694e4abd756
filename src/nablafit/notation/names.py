"""The names that a problem declares, and the derivatives that can be spelled with them."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import sympy

from nablafit.errors import ProblemError, located, shorten
from nablafit.notation.symbols import HIGHEST_ORDER, Expr, Field
from nablafit.notation.syntax import KEYWORDS, NAME

_LONGEST_SUFFIX = 64


def declare_field(text: str) -> Field:
    """Read a declaration such as "T(x, t)"."""
    found = re.fullmatch(rf"\s*({NAME})\s*\((\s*{NAME}\s*(?:,\s*{NAME}\s*)*)\)\s*(?:in\s+({NAME})\s*)?", text)
    if not found:
        raise ProblemError(f'`{shorten(text)}` is not a field. Give its name and arguments, as in "u(x, t)".')
    axes = tuple(axis.strip() for axis in found[2].split(","))
    if len(set(axes)) < len(axes):
        raise ProblemError(f"`{shorten(text)}` repeats an argument. List each axis once.")
    return Field(found[1], axes, region=found[3])


def declare_unknown(text: str) -> tuple[str, tuple[str, ...]]:
    """Read a declaration such as "k" or "friction(q')" into the name and the arguments."""
    found = re.fullmatch(rf"\s*({NAME})\s*(?:\(([^()]+)\))?\s*", text)
    if not found:
        raise ProblemError(f'`{shorten(text)}` is not an unknown. Give a name, or a function such as "f(x, v)".')
    return found[1], tuple(part.strip() for part in found[2].split(",")) if found[2] else ()


@dataclass(frozen=True)
class Names:
    """Everything that an expression may mention."""

    axes: tuple[str, ...]
    space: tuple[str, ...]
    fields: Mapping[str, Field]
    vectors: Mapping[str, tuple[str, ...]]
    constants: Mapping[str, float | str | Mapping[str, float | str]]
    inputs: Mapping[str, Field] = dataclasses.field(default_factory=dict)
    unknowns: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    """Each with the text of its arguments, if it is a function."""
    regions: Mapping[str, Expr] = dataclasses.field(default_factory=dict)
    """Each with the test for lying in it."""
    is_complex: bool = False

    def parts(self, field: Field) -> tuple[Field, ...]:
        """The real fields that make up a field."""
        if not self.is_complex or field.is_input:
            return (field,)
        return tuple(dataclasses.replace(field, part=part) for part in ("real", "imag"))

    def value(self, field: Field) -> Expr:
        return sum(unit * part.value() for unit, part in zip((1, sympy.I), self.parts(field), strict=False))

    @property
    def signals(self) -> dict[str, Field]:
        return {**self.fields, **self.inputs}

    def __post_init__(self) -> None:
        seen: dict[str, str] = {}
        tables = {"domain": self.axes, "fields": self.fields, "vectors": self.vectors, "constants": self.constants}
        for table, names in (tables | {"inputs": self.inputs, "unknowns": self.unknowns}).items():
            for name in names:
                with located(table):
                    self._check(name, seen.get(name))
                seen[name] = table

    def _check(self, name: str, other_table: str | None) -> None:
        if not re.fullmatch(NAME, name) or name in KEYWORDS:
            raise ProblemError(f"`{shorten(name)}` cannot be a name. Use a letter, then letters, digits or `_`.")
        if other_table:
            raise ProblemError(f"`{name}` is also declared in `{other_table}`. Rename one of them.")
        for base, along in self.derivative_readings(name):
            if set(along) <= {axis for field in self.components(base) for axis in field.axes}:
                raise ProblemError(f"`{name}` could also mean a derivative of {base}. Rename it.")

    def __iter__(self) -> Iterator[str]:
        return iter((*self.axes, *self.fields, *self.vectors, *self.constants, *self.inputs, *self.unknowns))

    def components(self, name: str) -> list[Field]:
        """The fields that a field's or a vector's name stands for."""
        return [self.signals[part] for part in self.vectors.get(name, (name,))]

    def derivative_readings(self, name: str) -> list[tuple[str, tuple[str, ...]]]:
        """Each way to read a name such as `u_xx` as a field or vector and the axes to differentiate along."""
        return [
            (base, along)
            for base in (*self.signals, *self.vectors)
            if name.startswith(f"{base}_") and len(name) - len(base) <= _LONGEST_SUFFIX
            for along in itertools.islice(self._spellings(name[len(base) + 1 :], 2 * HIGHEST_ORDER), 4)
            if along
        ]

    def _spellings(self, suffix: str, most: int) -> Iterator[tuple[str, ...]]:
        if not suffix:
            yield ()
        for axis in self.axes:
            if most and suffix.startswith(axis):
                yield from ((axis, *rest) for rest in self._spellings(suffix[len(axis) :], most - 1))
