"""A problem: read, checked and turned into terms."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nablafit.arrays import Array
from nablafit.data.meshes import read_mesh
from nablafit.data.text import check_size, read_text
from nablafit.errors import ProblemError, located, nearest, shorten
from nablafit.geometry.box import Box
from nablafit.notation.functions import Impulse
from nablafit.notation.names import Names, declare_field, declare_unknown
from nablafit.notation.printing import show
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, Field, Unknown, unknowns_in
from nablafit.problem.cells import Layout, lay_out
from nablafit.problem.domains import Solids, axes_of, first_reach, inside, read_domain, read_shapes
from nablafit.problem.interfaces import interface_terms
from nablafit.problem.measurements import Table, read_data, read_logs
from nablafit.problem.reference import Known, read_guesses, read_reference
from nablafit.problem.schema import Entry, Spec, Training, validate
from nablafit.problem.statements import Statements
from nablafit.problem.terms import Term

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

    def __init__(self, folder: str | os.PathLike[str] | None = ".", kept: "Kept | None" = None, /, **keys: Any) -> None:
        spec, base = validate(keys), None if folder is None else Path(folder)
        if not spec.equations and not spec.data:
            raise ProblemError("`equations` is missing. Add it as a list of text, or add [[data]] to learn from.")
        kept = kept or Kept(_read_meshes(spec, base) if base else {})
        try:
            names, meshes = _declare(spec), kept.meshes
            kept = replace(kept, reach=kept.reach or first_reach(spec, Reader(names)))
            reader = Reader(replace(names, constants={**names.constants, "inf": kept.reach}) if kept.reach else names)
            solids = read_shapes(spec, reader, meshes)
            domain = read_domain(spec, reader, solids)
            names = replace(reader.names, regions={name: inside(domain, name) for name in domain.parts})
            reader = Reader(replace(names, is_complex=_is_complex(spec, names)))
            layout, terms, helpers, operators = _read_terms(spec, reader.names, domain, solids)
            _check_unknowns(spec, reader, terms)
            reference = read_reference(spec.reference, reader, layout.domain, base)
            guesses = read_guesses(spec.guess, reader, layout.domain)
        except RecursionError:
            raise ProblemError("the constants stand in for each other too deeply. Shorten the chain.") from None
        logs = dict(read_logs(spec, reader.names, base)) if base else {}
        tables = tuple(read_data(spec, reader.names, base, logs)) if base else ()
        vars(self).update(spec=spec, names=reader.names, layout=layout, solids=solids, kept=kept, terms=terms)
        vars(self).update(helpers=helpers, operators=operators, reference=reference, guesses=guesses)
        vars(self).update(tables=tables, logs=logs)

    def changed(self, reach: float | None = None, **keys: Any) -> "Problem":
        """The problem with other keys, or with its infinite ranges cut off elsewhere. No file is read again."""
        other = Problem(None, replace(self.kept, reach=reach or self.kept.reach), **dict(self.spec) | keys)
        vars(other).update(tables=self.tables, logs=self.logs, reference=self.reference)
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
        return {name: entry.text for name, entry in _entries(self.spec).items()}


def _describe(term: Term) -> str:
    test = "" if term.place.test is None else f" where {show(term.place.test)}"
    return f"{shorten(show(term.residual), 300)} = 0{test}" + " on a surface" * bool(term.place.surface)


def _require_known(names: Iterable[str], known: Iterable[str], what: str) -> None:
    known, seen = list(known), set()
    for name in names:
        if name not in known:
            fix = nearest(name, known, f"Those declared are {', '.join(known) or 'none'}.")
            raise ProblemError(f"`{shorten(name, 40)}` is not {what}. {fix}")
        if name in seen:
            raise ProblemError(f"`{name}` is listed twice. Remove one.")
        seen.add(name)


def _declare(spec: Spec) -> Names:
    axes = axes_of(spec)
    with located("fields"):
        declared = [declare_field(text) for text in spec.fields]
        fields = {field.name: field for field in declared}
        _require_known((field.name for field in declared), fields, "a field")
        for field in declared:
            _require_known(field.axes, axes or "t", "an axis under [domain]")
            _require_known([field.region] if field.region else [], spec.regions, "a region")
    with located("inputs"):
        inputs = {field.name: replace(field, is_input=True) for field in map(declare_field, spec.inputs)}
        if len(inputs) < len(spec.inputs) or any(len(field.axes) > 1 for field in inputs.values()):
            raise ProblemError('each input is a function of one axis under a name of its own, such as "u(t)".')
        for field in inputs.values():
            _require_known(field.axes, axes or "t", "an axis under [domain]")
    with located("unknowns"):
        unknowns = dict(map(declare_unknown, spec.unknowns))
        _require_known((declare_unknown(text)[0] for text in spec.unknowns), unknowns, "an unknown")
    for axis in axes:
        if not any(axis in field.axes for field in declared):
            raise ProblemError(f"domain.{axis}: no field has this axis. Add it to a field's arguments, or remove it.")
    space = tuple(axis for axis in "xyz" if axis in axes) if spec.space is None else spec.space
    for key, listed in {"space": space, "periodic": spec.periodic}.items():
        with located(key):
            _require_known(listed, axes, "an axis")
    groups = {f"vectors.{name}": parts for name, parts in spec.vectors.items()}
    for key, names in (groups | {"training.judge": spec.training.judge or ()}).items():
        with located(key):
            _require_known(names, fields, "a field")
    return Names(tuple(axes or "t"), space, fields, spec.vectors, spec.constants, inputs, unknowns)


def _read_meshes(spec: Spec, folder: Path) -> dict[str, Array]:
    meshes = {}
    for name, shape in spec.shapes.items():
        if shape.mesh is not None:
            with located(f"shapes.{name}: {shape.mesh}"):
                meshes[name] = read_mesh(folder / shape.mesh)
    return meshes


def _entries(spec: Spec) -> dict[str, Entry]:
    lists = {"equation": spec.equations, "condition": spec.conditions}
    return {f"{kind} {number}": entry for kind, entries in lists.items() for number, entry in enumerate(entries, 1)}


def _is_complex(spec: Spec, names: Names) -> bool:
    """Whether some term has an imaginary part while the fields are real."""
    reader = Reader(names)
    for name, given in spec.constants.items():
        with located(f"constants.{name}"):
            _require_known(given if isinstance(given, dict) else (), names.regions, "a region")
        reader.constant(name)
    for name, entry in _entries(spec).items():
        with located(f'{name}, "{shorten(entry.text)}"'):
            if reader.statement(entry.text).is_complex:
                return True
    return False


def _read_terms(
    spec: Spec, names: Names, domain: Box, solids: Solids
) -> tuple[Layout, tuple[Term, ...], tuple[Field, ...], frozenset[str]]:
    homes: list[str | None] = [*domain.parts] or [None]
    readers = {home: Reader(names, home) for home in homes}
    residuals, operators = {home: list[Expr]() for home in readers}, set[str]()
    for entry in spec.equations:
        for home, reader in readers.items():
            statement = reader.statement(entry.text)
            operators |= statement.usage.operators
            residuals[home] += statement.differences if statement.places in ((), (home,)) else []
    if not spec.domain and any(own.has(Impulse) for own in residuals[None]):
        raise ProblemError("equations: `delta` needs a [domain]. For a driven system, put a pulse in an input.")
    with located("equations"):
        layout = lay_out(domain, residuals) if spec.domain else Layout(domain)
    statements, terms = Statements(layout, readers, solids), list[Term]()
    for name, entry in _entries(spec).items():
        with located(f'{name}, "{shorten(entry.text)}"'):
            terms += statements.terms(name, entry, name.startswith("equation"))
    with located("equations"):
        terms += [*statements.antiderivatives.terms, *interface_terms(layout, names, spec.equations, terms)]
    _check_governed(spec, names, layout, terms, operators)
    return layout, tuple(terms), statements.antiderivatives.fields, frozenset(operators)


def _check_governed(spec: Spec, names: Names, layout: Layout, terms: list[Term], operators: set[str]) -> None:
    domain, space = layout.domain, names.space
    governed = {value.field for term in terms if term.is_equation for value in term.values}
    for own in (own for field in names.fields.values() for part in names.parts(field) for own in layout.pieces(part)):
        if spec.equations and own not in governed:
            where = f" in {own.region}" * bool(own.region)
            raise ProblemError(
                f"fields: `{own.name}` is in no equation{where}, so nothing determines it. Add one, or remove it."
            )
    for axis in domain.axes if "lap" in operators else ():
        if axis not in (*space, "t") and any(value.order_along(axis) for term in terms for value in term.values):
            raise ProblemError(
                f"`lap` covers {', '.join(space)} and would leave out {axis}, along which the problem also "
                f"differentiates. Write the derivatives out, or list {axis} in `space` if it is Cartesian."
            )


def _check_unknowns(spec: Spec, reader: Reader, terms: Iterable[Term]) -> None:
    expressions = [term.residual for term in terms]
    for index, entry in enumerate(spec.data, 1):
        for text in entry.columns:
            with located(f'data {index}: columns: "{shorten(text)}"'):
                expressions.append(reader.scalar(text))
    used = {node.name if isinstance(node, Unknown) else node.unknown for node in unknowns_in(*expressions)}
    for name in reader.names.unknowns:
        with located(f"unknowns.{name}"):
            if len(unknowns_in(reader.scalar(name))) > 1:
                raise ProblemError("its arguments hold an unknown. Use axes and fields.")
            if name not in used:
                raise ProblemError("it is in no equation. Use it, or remove it.")
