"""A problem: read, checked and turned into terms."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nablafit.data.text import check_size, read_text
from nablafit.errors import ProblemError, located, nearest, shorten
from nablafit.geometry.box import Box
from nablafit.notation.names import Names, declare_field, declare_unknown
from nablafit.notation.printing import show
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, Field, Unknown, unknowns_in
from nablafit.problem.measurements import Table, read_data, read_logs
from nablafit.problem.reference import Known, read_guesses, read_reference
from nablafit.problem.schema import Spec, Training, validate
from nablafit.problem.terms import Term, condition_terms, equation_terms

_LARGEST_FILE = 1_000_000


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Problem:
    """Differential equations, measurements, or both.

    The keywords are the keys of a problem file, such as `fields`, `equations`, `conditions`, `domain` and
    `constants`. Paths are relative to `folder`; with `None`, as for a saved run, no file is read.
    A mistake raises `ProblemError`. Printing a problem shows it as understood.
    """

    spec: Spec
    names: Names
    domain: Box
    terms: tuple[Term, ...]
    reference: Mapping[str, Known]
    guesses: Mapping[Field, Expr]
    tables: tuple[Table, ...]
    logs: Mapping[str, tuple[Table, ...]]
    """The samples of each input that has a file of its own."""

    def __init__(self, folder: str | os.PathLike[str] | None = ".", /, **keys: Any) -> None:
        spec, base = validate(keys), None if folder is None else Path(folder)
        if not spec.equations and not spec.data:
            raise ProblemError("`equations` is missing. Add it as a list of text, or add [[data]] to learn from.")
        reader = Reader(_declare(spec))
        try:
            for name in spec.constants:
                reader.constant(name)
            domain = _read_domain(spec, reader)
            terms = _read_terms(spec, reader, domain)
            _check_unknowns(spec, reader, terms)
            reference = read_reference(spec.reference, reader, domain, base)
            guesses = read_guesses(spec.guess, reader, domain)
        except RecursionError:
            raise ProblemError("the constants stand in for each other too deeply. Shorten the chain.") from None
        logs = dict(read_logs(spec, reader.names, base)) if base else {}
        tables = tuple(read_data(spec, reader.names, base, logs)) if base else ()
        vars(self).update(spec=spec, names=reader.names, domain=domain, terms=terms, reference=reference)
        vars(self).update(guesses=guesses, tables=tables, logs=logs)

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
        for axis, (low, high) in self.domain.only(self.spec.domain).ranges.items():
            role = "time" if axis == "t" else "space" if axis in self.names.space else "plain coordinate"
            lines.append(
                f"  {axis} from {low:.8g} to {high:.8g} ({role}{', periodic' * (axis in self.domain.periodic)})"
            )
        lines += ["constants"] * bool(self.names.constants)
        for name in self.names.constants:
            lines.append(f"  {name} = {', '.join(shorten(show(part), 200) for part in reader.constant(name).flat)}")
        for name, text in self.entries.items():
            lines.append(f"{name}: {shorten(text, 200)}")
            lines += [f"  {_describe(term)}" for term in self.terms if term.name == name]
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
        lists = {"equation": self.spec.equations, "condition": self.spec.conditions}
        return {f"{kind} {n}": entry.text for kind, entries in lists.items() for n, entry in enumerate(entries, 1)}


def _describe(term: Term) -> str:
    test = "" if term.place.test is None else f" where {show(term.place.test)}"
    return f"{shorten(show(term.residual), 300)} = 0{test}"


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
    with located("fields"):
        declared = [declare_field(text) for text in spec.fields]
        fields = {field.name: field for field in declared}
        _require_known((field.name for field in declared), fields, "a field")
        for field in declared:
            _require_known(field.axes, spec.domain or "t", "an axis under [domain]")
    with located("inputs"):
        inputs = {field.name: replace(field, is_input=True) for field in map(declare_field, spec.inputs)}
        if len(inputs) < len(spec.inputs) or any(len(field.axes) > 1 for field in inputs.values()):
            raise ProblemError('each input is a function of one axis under a name of its own, such as "u(t)".')
        for field in inputs.values():
            _require_known(field.axes, spec.domain or "t", "an axis under [domain]")
    with located("unknowns"):
        unknowns = dict(map(declare_unknown, spec.unknowns))
        _require_known((declare_unknown(text)[0] for text in spec.unknowns), unknowns, "an unknown")
    for axis in spec.domain:
        if not any(axis in field.axes for field in declared):
            raise ProblemError(f"domain.{axis}: no field has this axis. Add it to a field's arguments, or remove it.")
    space = tuple(axis for axis in "xyz" if axis in spec.domain) if spec.space is None else spec.space
    for key, axes in {"space": space, "periodic": spec.periodic}.items():
        with located(key):
            _require_known(axes, spec.domain, "an axis")
    groups = {f"vectors.{name}": parts for name, parts in spec.vectors.items()}
    for key, names in (groups | {"training.judge": spec.training.judge or ()}).items():
        with located(key):
            _require_known(names, fields, "a field")
    return Names(tuple(spec.domain or "t"), space, fields, spec.vectors, spec.constants, inputs, unknowns)


def _read_domain(spec: Spec, reader: Reader) -> Box:
    ranges = {}
    for axis, ends in spec.domain.items():
        with located(f"domain.{axis}"):
            low, high = ranges[axis] = reader.number(ends[0]), reader.number(ends[1])
            if low >= high:
                raise ProblemError(f"the range runs from {low:g} to {high:g}. Put the smaller end first.")
    # A driven system runs for any time; its terms are checked on this stand-in.
    return Box(ranges or {"t": (0.0, 1.0)}, spec.periodic)


def _read_terms(spec: Spec, reader: Reader, domain: Box) -> tuple[Term, ...]:
    terms: list[Term] = []
    operators: set[str] = set()
    space = reader.names.space
    for kind, entries in (("equation", spec.equations), ("condition", spec.conditions)):
        for index, entry in enumerate(entries, 1):
            name = f"{kind} {index}"
            with located(f'{name}, "{shorten(entry.text)}"'):
                statement = reader.statement(entry.text)
                operators |= statement.usage.operators
                if kind == "equation":
                    terms += equation_terms(name, statement, entry.weight, domain)
                else:
                    terms += condition_terms(name, statement, entry.weight, domain, space)
    governed = {value.field.name for term in terms if term.is_equation for value in term.values}
    for name in reader.names.fields:
        if spec.equations and name not in governed:
            raise ProblemError(f"fields: `{name}` is in no equation, so nothing determines it. Add one, or remove it.")
    for axis in domain.axes if "lap" in operators else ():
        if axis not in (*space, "t") and any(value.order_along(axis) for term in terms for value in term.values):
            raise ProblemError(
                f"`lap` covers {', '.join(space)} and would leave out {axis}, along which the problem also "
                f"differentiates. Write the derivatives out, or list {axis} in `space` if it is Cartesian."
            )
    return tuple(terms)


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
            if not spec.data:
                raise ProblemError("with no measurements, every value fits. Add [[data]], or make it a constant.")
