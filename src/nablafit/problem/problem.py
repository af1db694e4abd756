"""A problem: read, checked and turned into terms."""

import math
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from nablafit.arrays import Array
from nablafit.data.meshes import read_mesh
from nablafit.data.text import check_size, read_text
from nablafit.errors import ProblemError, located, shorten
from nablafit.geometry.box import Box
from nablafit.notation.names import Names
from nablafit.notation.printing import show
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, Field
from nablafit.problem.assembly import check_unknowns, entries_of, is_complex, read_terms
from nablafit.problem.cells import Layout
from nablafit.problem.declarations import declare
from nablafit.problem.domains import Solids, axes_of, first_reach, inside, read_domain, read_shapes
from nablafit.problem.measurements import Table, read_data, read_logs
from nablafit.problem.reference import Known, read_guesses, read_reference
from nablafit.problem.schema import Spec, Training
from nablafit.problem.terms import Term
from nablafit.problem.validation import validate

_LARGEST_FILE = 1_000_000


@dataclass(frozen=True)
class Kept:
    """What a saved run keeps of its problem beside the keys."""

    meshes: Mapping[str, Array]
    reach: float | None = None
    """The number that stands for `inf`, if a range is infinite."""


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem:
    """Differential equations, measurements, or both.

    The keywords are the keys of a problem file, such as `fields`, `equations`, `conditions`, `domain` and
    `constants`. Paths are relative to `folder`; with `None`, as for a saved run, no file is read.
    A mistake raises `ProblemError`. Printing a problem shows it as understood.
    """

    spec: Spec
    folder: Path | None
    names: Names
    layout: Layout
    solids: Solids
    kept: Kept
    terms: tuple[Term, ...]
    helpers: tuple[Field, ...]
    """Fields that stand for integrals."""
    operators: frozenset[str]
    reference: Mapping[str, Known]
    guesses: Mapping[Field, Expr]
    tables: tuple[Table, ...]
    logs: Mapping[str, tuple[Table, ...]]
    """The samples of each input that has a file of its own."""

    def __init__(self, folder: str | os.PathLike[str] | None = ".", kept: Kept | None = None, /, **keys: Any) -> None:
        spec, base = validate(keys), None if folder is None else Path(folder)
        if not spec.equations and not spec.data:
            raise ProblemError("`equations` is missing. Add it as a list of text, or add [[data]] to learn from.")
        kept = kept or Kept(_read_meshes(spec, base) if base else {})
        try:
            names, meshes = declare(spec), kept.meshes
            kept = replace(kept, reach=kept.reach or first_reach(spec, Reader(names)))
            reader = Reader(replace(names, constants={**names.constants, "inf": kept.reach}) if kept.reach else names)
            solids = read_shapes(spec, reader, meshes)
            domain = read_domain(spec, reader, solids)
            names = replace(reader.names, regions={name: inside(domain, name) for name in domain.parts})
            reader = Reader(replace(names, is_complex=is_complex(spec, names)))
            layout, terms, helpers, operators = read_terms(spec, reader.names, domain, solids)
            check_unknowns(spec, reader, terms)
            reference = read_reference(spec.reference, reader, layout.domain, base)
            guesses = read_guesses(spec.guess, reader, layout.domain)
        except RecursionError:
            raise ProblemError("the constants stand in for each other too deeply. Shorten the chain.") from None
        logs = dict(read_logs(spec, reader.names, base)) if base else {}
        tables = tuple(read_data(spec, reader.names, base, logs)) if base else ()
        vars(self).update(spec=spec, names=reader.names, layout=layout, solids=solids, kept=kept, terms=terms)
        vars(self).update(helpers=helpers, operators=operators, reference=reference, guesses=guesses)
        vars(self).update(tables=tables, logs=logs, folder=base)

    def replace(self, **keys: Any) -> "Problem":
        """A problem with other keys, as for a sweep: `problem.replace(constants={"k": 20})`.

        A table such as `constants`, `domain` or `training` keeps the entries that are not named. Files are read again.
        """
        merged = {key: getattr(self.spec, key) for key in self.spec.model_fields_set}
        for key, new in keys.items():
            old = own.model_dump(exclude_unset=True) if isinstance(own := merged.get(key), BaseModel) else own
            merged[key] = {**old, **new} if isinstance(old, Mapping) and isinstance(new, Mapping) else new
        if self.folder is None and self.spec.data and "data" not in keys:
            raise ProblemError("a saved run does not keep its data. Give `data` again, or load the problem file.")
        return Problem(
            self.folder or ".", None if self.folder or "shapes" in keys else Kept(self.kept.meshes), **merged
        )

    def to_toml(self) -> str:
        """The problem file, less any tables that were passed in memory."""
        import tomlkit

        keys = self.spec.model_dump(exclude_defaults=True)
        for key in keys.keys() & {"equations", "conditions"}:
            keys[key] = [entry if "weight" in entry else entry["text"] for entry in keys[key]]
        return tomlkit.dumps(keys)

    def _repr_html_(self) -> str:
        from nablafit.report.page import fragment

        return fragment(self)

    def changed(self, reach: float | None = None, **keys: Any) -> "Problem":
        """The problem with other keys, or with its infinite ranges cut off elsewhere. No file is read again."""
        other = Problem(None, replace(self.kept, reach=reach or self.kept.reach), **dict(self.spec) | keys)
        vars(other).update(tables=self.tables, logs=self.logs, reference=self.reference, folder=self.folder)
        return other

    @property
    def domain(self) -> Box:
        return self.layout.domain

    @property
    def open_axes(self) -> tuple[str, ...]:
        """Those that are infinite, and cut off at `kept.reach`."""
        return tuple(axis for axis, ends in self.domain.ranges.items() if max(map(abs, ends)) == self.kept.reach)

    @property
    def parts(self) -> tuple[Field, ...]:
        """The fields, with the real and the imaginary part in place of a complex one."""
        return tuple(part for field in self.fields for part in self.names.parts(field))

    @property
    def pieces(self) -> tuple[Field, ...]:
        """What the networks stand for: each part in each cell, and the helpers."""
        return (*(piece for part in self.parts for piece in self.layout.pieces(part)), *self.helpers)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Problem":
        """Read a TOML problem file."""
        with located(os.fspath(path)):
            check_size(Path(path), _LARGEST_FILE)
            text = read_text(Path(path))
            try:
                keys = tomllib.loads(text)
            except (ValueError, RecursionError) as error:
                raise ProblemError(
                    f"this is not valid TOML: {error}. Text, expressions and names with letters outside a to z "
                    'need straight double quotes, as in "ρ" = "2*pi"; numbers look like 0.5.'
                ) from None
            return cls(Path(path).parent, **keys)

    @property
    def fields(self) -> tuple[Field, ...]:
        return tuple(self.names.fields.values())

    def training(self, **overrides: Any) -> Training:
        """The training settings, with those overrides that are not `None`."""
        given = {key: value for key, value in overrides.items() if value is not None}
        settings = self.spec.training.model_dump(exclude_unset=True) | given
        return validate({**dict(self.spec), "training": settings}).training

    def __str__(self) -> str:
        reader = Reader(self.names)
        lines = [self.spec.title] if self.spec.title else []
        lines += ["fields", *(f"  {field}" for field in self.fields)]
        lines += [f"  {name} = [{', '.join(parts)}]" for name, parts in self.names.vectors.items()]
        lines += ["domain"] * bool(self.spec.domain)
        for axis, (low, high) in self.domain.only(axes_of(self.spec)).ranges.items():
            role = "time" if axis == "t" else "space" if axis in self.names.space else "plain coordinate"
            low, high = (math.copysign(math.inf, end) if abs(end) == self.kept.reach else end for end in (low, high))
            lines.append(
                f"  {axis} from {low:.8g} to {high:.8g} ({role}{', periodic' * (axis in self.domain.periodic)})"
            )
        lines += [f"  {key} in the shape {own}" for key, own in self.spec.domain.items() if isinstance(own, str)]
        lines += [f"  region {name}: {text}" for name, text in self.spec.regions.items()]
        lines += ["constants"] * bool(self.names.constants)
        for name in self.spec.constants:
            lines.append(f"  {name} = {', '.join(shorten(show(part), 200) for part in reader.constant(name).flat)}")
        for name, text in self.entries.items():
            lines.append(f"{name}: {shorten(text, 200)}")
            lines += dict.fromkeys(f"  {_describe(term)}" for term in self.terms if term.name == name)
        lines += [f"{term.name}: {_describe(term)}" for term in self.terms if term.name not in self.entries]
        lines += [f"guess {field.name} = {shorten(show(shape), 200)}" for field, shape in self.guesses.items()]
        lines += [f"input {name}, with a {own.hold} hold" for name, own in self.spec.inputs.items()]
        for name, known in self.spec.unknowns.items():
            given = known.model_dump(exclude_none=True)
            lines.append(", ".join([f"unknown {name}", *(f"{key} {value:g}" for key, value in given.items())]))
        for table in self.tables:
            lines.append(f"{table.use} data {table.name}: {table.length} rows of {', '.join(table.columns)}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        keys = self.spec.model_dump(exclude_defaults=True)
        return f"Problem({', '.join(f'{key}={value!r}' for key, value in keys.items())})"

    @property
    def entries(self) -> dict[str, str]:
        """The text of each equation and condition, by the name of its terms."""
        return {name: entry.text for name, entry in entries_of(self.spec).items()}


def _describe(term: Term) -> str:
    test = "" if term.place.test is None else f" where {show(term.place.test)}"
    return f"{shorten(show(term.residual), 300)} = 0{test}" + " on a surface" * bool(term.place.surface)


def _read_meshes(spec: Spec, folder: Path) -> dict[str, Array]:
    meshes = {}
    for name, shape in spec.shapes.items():
        if shape.mesh is not None:
            with located(f"shapes.{name}: {shape.mesh}"):
                meshes[name] = read_mesh(folder / shape.mesh)
    return meshes
