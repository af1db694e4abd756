"""All of a problem's terms, and the checks that need them all."""

from collections.abc import Iterable

from nablafit.errors import ProblemError, located, shorten
from nablafit.geometry.box import Box
from nablafit.notation.functions import Impulse
from nablafit.notation.names import Names
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import Expr, Field, Unknown, unknowns_in
from nablafit.problem.cells import Layout, lay_out
from nablafit.problem.declarations import require_known
from nablafit.problem.domains import Solids
from nablafit.problem.interfaces import interface_terms
from nablafit.problem.schema import Entry, Spec
from nablafit.problem.statements import Statements
from nablafit.problem.terms import Term


def entries_of(spec: Spec) -> dict[str, Entry]:
    lists = {"equation": spec.equations, "condition": spec.conditions}
    return {f"{kind} {number}": entry for kind, entries in lists.items() for number, entry in enumerate(entries, 1)}


def is_complex(spec: Spec, names: Names) -> bool:
    """Whether some term has an imaginary part while the fields are real."""
    reader = Reader(names)
    for name, given in spec.constants.items():
        with located(f"constants.{name}"):
            require_known(given if isinstance(given, dict) else (), names.regions, "a region")
        reader.constant(name)
    for name, entry in entries_of(spec).items():
        with located(f'{name}, "{shorten(entry.text)}"'):
            if reader.statement(entry.text).is_complex:
                return True
    return False


def read_terms(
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
    for name, entry in entries_of(spec).items():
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


def check_unknowns(spec: Spec, reader: Reader, terms: Iterable[Term]) -> None:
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
