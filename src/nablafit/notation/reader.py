"""Parse trees to symbolic expressions: what each piece of the notation means."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy

from nablafit.errors import ProblemError, located, nearest, shorten
from nablafit.notation import calculus
from nablafit.notation.calculus import ALGEBRA, SPACE_OPERATORS, Space, Value, each, kind, value_of
from nablafit.notation.folding import as_scalar, chained, chosen, finite, folded, power
from nablafit.notation.functions import FUNCTIONS, AtMost, Below, Both, Either, Same, Test, Where
from nablafit.notation.imaginary import PART_FUNCTIONS, parts
from nablafit.notation.integrals import Integral
from nablafit.notation.names import Names
from nablafit.notation.symbols import (
    Bound,
    Expr,
    FieldValue,
    Lacking,
    Unknown,
    axes_in,
    field_values,
    number,
    symbol,
    unknown_function,
    unknowns_in,
)
from nablafit.notation.syntax import PLAIN_DIGITS, Node, parse

_RELATIONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "<": Below,
    "<=": AtMost,
    ">": lambda left, right: Below(right, left),
    ">=": lambda left, right: AtMost(right, left),
    "=": Same,
    "==": Same,
}
_SCALAR = FUNCTIONS | PART_FUNCTIONS
_CALLABLE = (*_SCALAR, *SPACE_OPERATORS, *ALGEBRA, "diff", "where", "integral")


@dataclass
class Usage:
    """What a text used that its expression no longer shows."""

    placed: set[FieldValue] = field(default_factory=set)
    """Field values whose arguments were written out."""
    operators: set[str] = field(default_factory=set)
    smooth: set[Expr] = field(default_factory=set)
    """What a `JumpReader` found to be differentiated twice."""


@dataclass(frozen=True)
class Statement:
    """An equation, by real component, and the place written after it."""

    sides: tuple[tuple[Expr, Expr], ...]
    usage: Usage
    is_inequality: bool = False
    """Whether each left side is only to be at least its right."""
    is_complex: bool = False
    preposition: str | None = None
    """"on", "within" or "between"."""
    places: tuple[str, ...] = ()
    test: Expr | None = None

    @property
    def differences(self) -> list[Expr]:
        return [sympy.sympify(left - right, strict=True) for left, right in self.sides]


class Reader:
    """Reads texts against a problem's names. Constants are replaced by what they stand for.

    One with a value for each region takes that of `region`, or without one, that of wherever it is evaluated.
    """

    def __init__(self, names: Names, region: str | None = None) -> None:
        self.names, self._region = names, region
        self._constants: dict[str, tuple[Value, Usage]] = {}
        self._pending: list[str] = []
        self._bound: dict[str, Expr] = {}
        self._usage = Usage()

    def expression(self, text: str | float) -> Value:
        if isinstance(text, str):
            return finite(self._quantity(parse(text, "expression").children[0]))
        return finite(value_of(number(text)))

    def scalar(self, text: str | float) -> Expr:
        return as_scalar(self.expression(text))

    def number(self, text: str | float) -> float:
        value = self.scalar(text)
        if not value.is_Number:
            raise ProblemError(f"`{shorten(str(text))}` is not a plain number. Use only numbers and constants here.")
        return float(value)

    def statement(self, text: str) -> Statement:
        self._usage = Usage()
        relation: Any
        place: Any
        relation, place = parse(text, "statement").children
        if relation.data != "comparison":
            raise ProblemError("there is no `=`. Write `left = right`, as in `... = 0`.")
        if len(relation.children) != 3:
            raise ProblemError("this must have one `=` and no other comparison. Give each equation its own entry.")
        sign, (left, right) = relation.children[1], (finite(self._quantity(side)) for side in relation.children[::2])
        each(lambda *_: 0, left, right)
        pairs = zip(
            *(side.flat for side in np.broadcast_arrays(*((right, left) if "<" in sign else (left, right)))),
            strict=True,
        )
        sides = [own for pair in pairs for own in zip(*map(parts, pair), strict=True)]
        statement = Statement(
            tuple(own for own in sides if own != (0, 0)),
            self._usage,
            sign not in ("=", "=="),
            any(own != (0, 0) for own in sides[1::2]),
        )
        if place is None:
            return statement
        *places, test = (*place.children, None) if place.data == "within" else place.children
        return replace(
            statement, preposition=str(place.data), places=tuple(map(str, places)), test=test and self._test(test)
        )

    def test(self, text: str) -> Expr:
        return self._test(parse(text, "expression").children[0])

    def limit(self, text: str | float) -> float:
        """A number, which may be infinite."""
        limit = self._limit(parse(text, "expression").children[0]) if isinstance(text, str) else sympy.Float(text)
        return float(limit) if limit.is_infinite else self.number(text)

    def _limit(self, node: Any) -> Expr:
        if node.data == "signed" and (inner := self._limit(node.children[1])).is_infinite:
            return -inner if node.children[0] == "-" else inner
        if node.data == "name" and node.children[0] == "inf" and "inf" not in self.names:
            return sympy.oo
        return as_scalar(finite(self._quantity(node)))

    def _definition(self, name: str) -> Value:
        given = self.names.constants[name]
        if not isinstance(given, Mapping):
            return self.expression(given)
        if self._region is not None:
            return self.expression(given[self._region]) if self._region in given else value_of(Lacking(name, real=True))
        value = value_of(Lacking(name, real=True))
        for index, (region, text) in enumerate(given.items()):
            own = self.expression(text)
            is_all = not index and len(given) == len(self.names.regions)
            value = (
                own if is_all else each(Where, value_of(self.names.regions.get(region, Lacking(region))), own, value)
            )
        return value

    def constant(self, name: str) -> Value:
        if name in self._pending:
            raise ProblemError(f"{' -> '.join([*self._pending, name])} is circular. Give one of them a number.")
        if name not in self._constants:
            outer, self._usage = self._usage, Usage()
            self._pending.append(name)
            try:
                with located(f"constants.{name}"):
                    self._constants[name] = self._definition(name), self._usage
            finally:
                self._usage = outer
                self._pending.pop()
        value, usage = self._constants[name]
        self._usage.placed |= usage.placed
        self._usage.operators |= usage.operators
        self._usage.smooth |= usage.smooth
        return value

    def _quantity(self, node: Any) -> Value:
        value = self._read(node)
        if isinstance(value.flat[0], Test):
            raise ProblemError("a comparison has no value. Use `where(test, a, b)`.")
        return value

    def _test(self, node: Any) -> Expr:
        test = as_scalar(self._read(node))
        if not isinstance(test, Test):
            raise ProblemError("a test must be a comparison, such as `x < 1`.")
        return test

    def _read(self, node: Node) -> Value:
        return getattr(self, f"_read_{node.data}")(*node.children)

    def _read_test(self, *parts: Node) -> Value:
        return chained(Either, [self._test(part) for part in parts])

    def _read_conjunction(self, *parts: Node) -> Value:
        return chained(Both, [self._test(part) for part in parts])

    def _read_comparison(self, *parts: Any) -> Value:
        sides = [as_scalar(self._quantity(part)) for part in parts[::2]]
        return chained(Both, [_RELATIONS[sign](*sides[index : index + 2]) for index, sign in enumerate(parts[1::2])])

    def _read_sum(self, *parts: Any) -> Value:
        terms = [self._read_signed(sign, part) for sign, part in zip(("+", *parts[1::2]), parts[::2], strict=True)]
        if len({term.shape for term in terms}) > 1:
            raise ProblemError(f"{' and '.join(sorted(set(map(kind, terms))))} cannot be added. Make the sizes agree.")
        columns = np.stack(terms, axis=-1).reshape(-1, len(terms))
        return value_of([sympy.Add(*column) for column in columns]).reshape(terms[0].shape)

    def _read_product(self, first: Node, *parts: Any) -> Value:
        product = self._quantity(first)
        for sign, part in zip(parts[::2], parts[1::2], strict=True):
            factor = self._quantity(part)
            if factor.ndim and (product.ndim or sign == "/"):
                raise ProblemError(f"`{sign}` does not join {kind(product)} and {kind(factor)}. Use `dot(a, b)`.")
            product = each(folded(lambda a, b, sign=sign: a * b if sign == "*" else a / b), product, factor)
        return product

    def _read_signed(self, sign: str, operand: Node) -> Value:
        value = self._quantity(operand)
        return value_of(-value) if sign == "-" else value

    def _read_power(self, base: Node, exponent: Node) -> Value:
        return each(power, self._quantity(base), self._quantity(exponent))

    def _read_superscript(self, base: Node, digits: str) -> Value:
        return each(power, self._quantity(base), self._read_number(digits.translate(PLAIN_DIGITS)))

    def _read_number(self, digits: str) -> Value:
        return value_of(number(float(digits.removesuffix("j"))) * (sympy.I if digits.endswith("j") else 1))

    def _read_vector(self, *parts: Node) -> Value:
        entries = [self._quantity(part) for part in parts]
        if len({entry.shape for entry in entries}) > 1 or entries[0].ndim > 1:
            raise ProblemError("the entries in `[...]` must all be scalars, or all be rows of one length.")
        return np.stack(entries)

    def _read_group(self, inner: Node, primes: str | None) -> Value:
        return self._primed(self._quantity(inner), primes) if primes else self._read(inner)

    def _read_name(self, name: str, primes: str | None) -> Value:
        value = self._named(str(name))
        return self._primed(value, primes) if primes else value

    def _named(self, name: str) -> Value:
        names = self.names
        if name in self._bound:
            return value_of(self._bound[name])
        if name in names.constants:
            return self.constant(name)
        if name in names.axes:
            return value_of(symbol(name))
        if name in names.signals:
            return value_of(names.value(names.signals[name]))
        if arguments := names.unknowns.get(name):
            return value_of(unknown_function(name, (0,) * len(arguments))(*map(self.scalar, arguments)))
        if name in names.unknowns:
            return value_of(Unknown(name, real=True))
        if name in names.vectors:
            return value_of([names.value(part) for part in names.components(name)])
        if readings := names.derivative_readings(name):
            if len(readings) > 1:
                raise ProblemError(f"`{name}` can be read in more than one way. Write it with `diff`.")
            base, along = readings[0]
            return self._derivative(self._named(base), along, f"`{name}`")
        if name in ("pi", "π"):
            return value_of(number(math.pi))
        if name == "normal":
            return calculus.outward(self._space(name))
        raise self._undeclared(name)

    def _undeclared(self, name: str) -> ProblemError:
        base = name.rpartition("_")[0]
        if base in self.names.fields:
            fix = f"Nor is it a derivative of {self.names.fields[base]}: check the axis, or add it to the field."
        elif name in _CALLABLE:
            fix = f"The function needs brackets: `{name}(...)`."
        else:
            fix = nearest(name, self.names, "Give it a value under [constants].")
        return ProblemError(f"`{shorten(name, 40)}` is not declared. {fix}")

    def _primed(self, value: Value, primes: str) -> Value:
        axes = set().union(*map(axes_in, value.flat))
        if len(axes) != 1:
            raise ProblemError("a prime needs a function of one argument. Name the axis, as in `u_x` or `diff(u, x)`.")
        return self._derivative(value, (*axes,) * len(primes), "a prime")

    def _derivative(self, value: Value, along: tuple[str, ...], written: str) -> Value:
        calculus.check_order(len(along))
        for axis in along:
            if field_values(*value.flat) and not any(axis in axes_in(entry) for entry in value.flat):
                raise ProblemError(f"{written} would be zero: nothing in it depends on {axis}. Check the axis.")
            value = self._partial(value, axis)
        return value

    def _partial(self, value: Value, axis: str) -> Value:
        return calculus.partial(value, axis)

    def _read_call(self, name: str, primes: str | None, *arguments: Node) -> Value:
        name, names = str(name), self.names
        if declared := names.unknowns.get(name):
            _check_count(name, arguments, len(declared))
            if primes and len(declared) > 1:
                raise ProblemError("a prime needs a function of one argument. Use `diff`.")
            calculus.check_order(len(primes or ""))
            return each(unknown_function(name, (len(primes or ""),) * len(declared)), *map(self._quantity, arguments))
        if name in names.signals or name in names.vectors or names.derivative_readings(name):
            at = tuple(as_scalar(self._quantity(argument)) for argument in arguments)
            return each(lambda value: self._placed(value, at), self._read_name(name, primes))
        if name not in _CALLABLE:
            if name in names:
                raise ProblemError(f"`{name}` takes no arguments. For a product, write `{name}*(...)`.")
            fix = nearest(name, (*names.fields, *_CALLABLE), f"The functions are {', '.join(_CALLABLE)}.")
            raise ProblemError(f"`{shorten(name, 40)}` is not a field or a function. {fix}")
        if primes:
            raise ProblemError(f"`{name}` takes no prime. Write `diff({name}(...), x)`.")
        if name == "diff":
            return self._diff(*arguments)
        if name == "integral":
            _check_count(name, arguments, 4)
            return self._integral(*arguments)
        if name == "where":
            _check_count(name, arguments, 3)
            return each(chosen, value_of(self._test(arguments[0])), *map(self._quantity, arguments[1:]))
        return self._function(name, [self._quantity(argument) for argument in arguments])

    def _function(self, name: str, values: list[Value]) -> Value:
        function, wanted = (_SCALAR | ALGEBRA | SPACE_OPERATORS)[name]
        if name in ("min", "max") and len(values) > wanted:
            values = [self._function(name, values[:-1]), values[-1]]
        _check_count(name, values, wanted)
        if name in _SCALAR:
            return each(folded(function), *values)
        return function(self._space(name), *values) if name in SPACE_OPERATORS else function(*values)

    def _space(self, operator: str) -> Space:
        if not self.names.space:
            raise ProblemError(f"`{operator}` needs space axes. Call them x, y and z, or list them in `space`.")
        self._usage.operators |= {operator, "flux"} if operator == "div" else {operator}
        return Space(self.names.space, self._partial)

    def _integral(self, integrand: Node, variable: Any, *limits: Node) -> Value:
        if variable.data != "name" or (name := str(variable.children[0])) in set(self.names) - set(self.names.axes):
            raise ProblemError("`integral` takes an expression, its variable and two limits: `integral(u, x, 0, 1)`.")
        bound, outer = Bound(f"{name}[{len(self._bound)}]", real=True), self._bound
        # An axis stays itself while the integrand is read, so that bare fields and derivatives mean what they do.
        self._bound = outer | {f" {len(outer)}": bound} | ({} if name in self.names.axes else {name: bound})
        try:
            inner = self._quantity(integrand)
        finally:
            self._bound = outer
        self._usage.operators.add("integral")
        ends = [self._limit(limit) for limit in limits]
        return each(lambda own: Integral(self._plain(own).xreplace({symbol(name): bound}), bound, *ends), inner)

    def _plain(self, expression: Expr) -> Expr:
        return expression

    def _diff(self, *arguments: Node) -> Value:
        value, *rest = map(self._quantity, arguments)
        axis, order = (*map(as_scalar, rest), sympy.S.One, sympy.S.One)[:2]
        if len(rest) > 2 or str(axis) not in self.names.axes or not order.is_Number or order < 1 or float(order) % 1:
            raise ProblemError("`diff` takes an expression, an axis and optionally an order, as in `diff(u, x, 2)`.")
        calculus.check_order(int(order))
        if value.size and any(not own.is_Atom and not isinstance(own, FieldValue) for own in value.flat):
            self._usage.operators.add("flux")
        return self._derivative(value, (axis.name,) * int(order), "`diff`")

    def _placed(self, expression: Expr, at: tuple[Expr, ...]) -> Expr:
        expression = self._plain(expression)
        return expression.xreplace({value: self._moved(value, at) for value in field_values(expression)})

    def _moved(self, value: FieldValue, at: tuple[Expr, ...]) -> Expr:
        if len(at) != len(value.field.axes):
            raise ProblemError(f"{value.field} is given {len(at)} argument(s). Give it one for each of its axes.")
        if field_values(*at):
            raise ProblemError(f"an argument of {value.field} holds a field. For a product, write `*` before `(`.")
        placed = value.field.value(value.orders, at)
        if not value.field.is_input:
            if unknowns_in(*at):
                raise ProblemError(f"an argument of {value.field} holds an unknown. Give the place as a number.")
            self._usage.placed.add(placed)
        return placed


def _check_count(name: str, arguments: Any, wanted: int) -> None:
    if len(arguments) != wanted:
        raise ProblemError(f"`{name}` is given {len(arguments)} argument(s). It takes {wanted}.")
