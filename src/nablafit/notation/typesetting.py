"""The notation as MathML, just as it was written. The markup is built as a tree, so text stays text."""

import re
from typing import Any
from xml.etree.ElementTree import Element, tostring

from nablafit.notation.syntax import PLAIN_DIGITS, parse

_SIGNS = {"-": "−", "*": "⋅", "<=": "≤", ">=": "≥", "==": "="}
_OPERATORS = {"grad": "∇", "div": "∇⋅", "curl": "∇×", "lap": "∇²"}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_LETTERS = dict(zip(_GREEK.split(), "αβγδεζηθκλμνξπρστφχψω", strict=True))
# The other capitals look Latin, and `Nu` is a number of its own.
_LETTERS |= {name.title(): own.upper() for name, own in _LETTERS.items() if own in "γδθλξπσφψω"} | {"inf": "∞"}
_FENCES = {"abs": "||"}


def typeset(text: str) -> str:
    """An equation, a condition or an expression."""
    return tostring(_tag("math", _set(parse(text, "statement")), displaystyle="true"), encoding="unicode")


def _tag(name: str, *parts: Element | str, **attributes: str) -> Element:
    element = Element(name, attributes)
    element.text = "".join(part for part in parts if isinstance(part, str))
    element.extend(part for part in parts if isinstance(part, Element))
    return element


def _word(text: str) -> Element:
    return _tag("mtext", f"\u2002{text}\u2002")


def _symbol(name: str) -> Element:
    """A spelled-out Greek letter becomes the letter, and closing digits or what follows `_` a subscript."""
    if parts := re.fullmatch(r"([^_]+)_(.+)", name) or re.fullmatch(r"(\D+)(\d+)", name):
        return _tag("msub", _symbol(parts[1]), _tag("mi", parts[2], mathvariant="normal"))
    return _tag("mi", _LETTERS.get(name, name))


def _listed(nodes: Any, fences: str = "()", between: Element | None = None) -> Element:
    parts = [own for node in nodes for own in (_set(node), _tag("mo", ",") if between is None else between)][:-1]
    return _tag("mrow", *(_tag("mo", own) for own in fences[:1]), *parts, *(_tag("mo", own) for own in fences[1:]))


def _bare(node: Any) -> Element:
    """Without the brackets that a fraction bar or a raised position makes needless."""
    return _set(node.children[0] if node.data == "group" and not node.children[1] else node)


def _primed(element: Element, primes: str | None) -> Element:
    return _tag("mrow", element, _tag("mo", "′" * len(primes), lspace="0", rspace="0")) if primes else element


def _product(first: Any, *rest: Any) -> Element:
    factors, nodes = [_set(first)], [first]
    for sign, node in zip(rest[::2], rest[1::2], strict=True):
        if sign == "/":
            above = _bare(nodes[0]) if len(nodes) == 1 else _tag("mrow", *factors)
            factors, nodes = [_tag("mfrac", above, _bare(node))], [first, node]
        else:
            gap = _tag("mo", "⋅") if node.data in ("number", "signed") else _tag("mspace", width="0.17em")
            factors, nodes = [*factors, gap, _set(node)], [*nodes, node]
    return _tag("mrow", *factors)


def _call(name: str, primes: str | None, *arguments: Any) -> Element:
    if name == "sqrt":
        return _tag("msqrt", *map(_set, arguments))
    if name in _FENCES:
        return _listed(arguments, _FENCES[name])
    if name == "integral" and len(arguments) == 4:
        integrand, variable, *ends = map(_set, arguments)
        return _tag("mrow", _tag("msubsup", _tag("mo", "∫"), *ends), integrand, _tag("mtext", "\u2009d"), variable)
    if name == "diff" and len(arguments) in (2, 3):
        above, below = _tag("mi", "∂"), _set(arguments[1])
        above, below = (_tag("msup", own, _set(arguments[2])) if arguments[2:] else own for own in (above, below))
        return _tag("mrow", _tag("mfrac", above, _tag("mrow", _tag("mi", "∂"), below)), _listed(arguments[:1]))
    if name in _OPERATORS:
        fences = "" if arguments[0].data == "name" else "()"
        return _tag("mrow", _tag("mi", _OPERATORS[name], mathvariant="normal"), _listed(arguments, fences))
    return _tag("mrow", _primed(_symbol(name), primes), _listed(arguments))


def _set(node: Any) -> Element:
    if isinstance(node, str):
        return _tag("mo", _SIGNS.get(node, node))
    match str(node.data), node.children:
        case "number", [digits]:
            return _tag("mn", digits)
        case "name", [name, primes]:
            return _primed(_symbol(name), primes)
        case "group", [inner, primes]:
            return _primed(_listed([inner]), primes)
        case "power", [base, exponent]:
            return _tag("msup", _set(base), _bare(exponent))
        case "superscript", [base, digits]:
            return _tag("msup", _set(base), _tag("mn", digits.translate(PLAIN_DIGITS)))
        case "product", parts:
            return _product(*parts)
        case "call", parts:
            return _call(*parts)
        case "vector", parts:
            return _listed(parts, "[]")
        case ("test" | "conjunction") as kind, parts:
            return _listed(parts, "", _word("or" if kind == "test" else "and"))
        case ("on" | "within" | "between") as kind, parts:
            places = " and ".join(own for own in parts if isinstance(own, str))
            tests = [own for test in parts if not isinstance(test, str | None) for own in (_word("where"), _set(test))]
            return _tag("mrow", _word(f" {kind.removeprefix('with')} {places}"), *tests)
    return _tag("mrow", *(_set(own) for own in node.children if own is not None))
