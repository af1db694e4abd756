"""A problem as `discover` sees it: derivatives to explain, and the terms that are on offer."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nablafit.errors import ProblemError, located, shorten
from nablafit.notation.printing import show
from nablafit.notation.reader import Reader
from nablafit.notation.symbols import FieldValue
from nablafit.problem.posed import Posed, pose
from nablafit.problem.problem import Problem

_MOST_COEFFICIENTS = 600
_MOST_DERIVATIVES = 2
"""How many factors of a default term may be derivatives in space."""

Equations = Mapping[str, Mapping[str, float]]
"""Each target's terms, with their coefficients."""


@dataclass(frozen=True)
class Library:
    problem: Problem
    targets: tuple[str, ...]
    variables: tuple[str, ...]
    terms: tuple[str, ...]

    def posed(self, equations: Equations, shapes: Mapping[str, float] | None = None) -> Posed:
        """The equations as a fit, with one unknown for each coefficient in turn, and then the `shapes` inside terms."""
        guesses, texts = dict[str, float](), []
        for target, terms in equations.items():
            names = [coefficient(len(guesses) + number) for number in range(len(terms))]
            guesses |= zip(names, terms.values(), strict=True)
            texts.append(f"{target} = {' + '.join(f'{a}*({b})' for a, b in zip(names, terms, strict=True)) or 0}")
        unknowns = {name: {"guess": guess} for name, guess in {**guesses, **(shapes or {})}.items()}
        return pose(self.problem.changed(equations=texts, unknowns=unknowns))


def coefficient(number: int) -> str:
    return f"coefficient{number + 1}"


def library_of(problem: Problem) -> Library:
    spec, wanted, reader = problem.spec, problem.spec.discover, Reader(problem.names)
    if wanted is None or not spec.data or not spec.domain:
        raise ProblemError('`discover` needs a [domain], [[data]], and [discover] with targets = ["u_t"]. Add them.')
    for key in (key for key in ("equations", "unknowns", "regions") if getattr(spec, key)):
        raise ProblemError(f"`discover` finds the equations itself, and takes no `{key}`. Remove the key.")
    with located("discover.targets"):
        targets = [reader.scalar(text) for text in wanted.targets]
        for text, value in zip(wanted.targets, targets, strict=True):
            if not isinstance(value, FieldValue) or not any(value.orders) or value != value.field.value(value.orders):
                raise ProblemError(f"`{shorten(text)}` is not a derivative of a field. Write one such as u_t or x''.")
        if Counter(value.field for value in targets) != Counter(problem.fields):
            raise ProblemError("each field needs one target. Add those that are missing, or make the field an input.")
    lower, spatial = list[FieldValue](), list[FieldValue]()
    for value in targets:
        own, along = value.field, value.field.axes[value.orders.index(max(value.orders))]
        lower += [own.value(own.orders_along(along, order)) for order in range(max(value.orders))]
        others = [axis for axis in own.axes if axis != along and axis in problem.names.space]
        spatial += [own.value(own.orders_along(axis, order + 1)) for axis in others for order in range(wanted.order)]
    variables = (*map(show, lower), *problem.names.inputs, *map(show, spatial))
    if wanted.terms is None and math.comb(len(variables) + wanted.degree, wanted.degree) > 50 * _MOST_COEFFICIENTS:
        raise ProblemError("discover: there would be far too many terms. Lower `degree` or `order`, or list `terms`.")
    terms = tuple(dict.fromkeys(wanted.terms or _products(variables, len(variables) - len(spatial), wanted.degree)))
    if (size := len(terms) * len(targets)) > _MOST_COEFFICIENTS:
        raise ProblemError(
            f"discover: {size} coefficients are past the limit of {_MOST_COEFFICIENTS}. Lower `degree` or `order`, "
            "or list `terms`."
        )
    for text in wanted.terms or ():
        with located(f'discover.terms, "{shorten(text)}"'):
            if reader.scalar(text) in (0, *targets):
                raise ProblemError("this is zero, or is a target itself. Remove it.")
    library = Library(problem, wanted.targets, variables, terms)
    if not library.posed({target: {} for target in library.targets}).training:
        raise ProblemError('data: `discover` needs measurements to fit. Set `use = "train"` on some.')
    return library


def _products(variables: Sequence[str], plain: int, degree: int) -> list[str]:
    """The first so many variables are `plain`, and the rest derivatives in space."""
    chosen = (
        own
        for size in range(1, degree + 1)
        for own in itertools.combinations_with_replacement(range(len(variables)), size)
    )
    kept = (Counter(own) for own in chosen if sum(index >= plain for index in own) <= _MOST_DERIVATIVES)
    return ["1", *("*".join(variables[i] + f"^{power}" * (power > 1) for i, power in own.items()) for own in kept)]


def spelled(terms: Mapping[str, float], digits: int = 6) -> str:
    """A right-hand side in the notation."""
    parts = (
        f"{factor:.{digits}g}" + ("" if term == "1" else f"*({term})" if _is_a_sum(term) else f"*{term}")
        for term, factor in terms.items()
    )
    return " + ".join(parts).replace("+ -", "- ") or "0"


def _is_a_sum(term: str) -> bool:
    depths = itertools.accumulate((own == "(") - (own == ")") for own in term)
    return any(own in "+-−" and not depth for own, depth in zip(term, depths, strict=True))
