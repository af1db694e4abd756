"""The names that a problem declares."""

from collections.abc import Iterable
from dataclasses import replace

from nablafit.errors import ProblemError, located, nearest, shorten
from nablafit.notation.names import Names, declare_field, declare_unknown
from nablafit.problem.domains import axes_of
from nablafit.problem.schema import Spec


def require_known(names: Iterable[str], known: Iterable[str], what: str) -> None:
    known, seen = list(known), set()
    for name in names:
        if name not in known:
            fix = nearest(name, known, f"Those declared are {', '.join(known) or 'none'}.")
            raise ProblemError(f"`{shorten(name, 40)}` is not {what}. {fix}")
        if name in seen:
            raise ProblemError(f"`{name}` is listed twice. Remove one.")
        seen.add(name)


def declare(spec: Spec) -> Names:
    axes = axes_of(spec)
    with located("fields"):
        declared = [declare_field(text) for text in spec.fields]
        fields = {field.name: field for field in declared}
        require_known((field.name for field in declared), fields, "a field")
        for field in declared:
            require_known(field.axes, axes or "t", "an axis under [domain]")
            require_known([field.region] if field.region else [], spec.regions, "a region")
    with located("inputs"):
        inputs = {field.name: replace(field, is_input=True) for field in map(declare_field, spec.inputs)}
        if len(inputs) < len(spec.inputs) or any(len(field.axes) > 1 for field in inputs.values()):
            raise ProblemError('each input is a function of one axis under a name of its own, such as "u(t)".')
        for field in inputs.values():
            require_known(field.axes, axes or "t", "an axis under [domain]")
    with located("unknowns"):
        unknowns = dict(map(declare_unknown, spec.unknowns))
        require_known((declare_unknown(text)[0] for text in spec.unknowns), unknowns, "an unknown")
    for axis in axes:
        if not any(axis in field.axes for field in declared):
            raise ProblemError(f"domain.{axis}: no field has this axis. Add it to a field's arguments, or remove it.")
    space = tuple(axis for axis in "xyz" if axis in axes) if spec.space is None else spec.space
    for key, listed in {"space": space, "periodic": spec.periodic}.items():
        with located(key):
            require_known(listed, axes, "an axis")
    groups = {f"vectors.{name}": parts for name, parts in spec.vectors.items()}
    for key, names in (groups | {"training.judge": spec.training.judge or ()}).items():
        with located(key):
            require_known(names, fields, "a field")
    return Names(tuple(axes or "t"), space, fields, spec.vectors, spec.constants, inputs, unknowns)
