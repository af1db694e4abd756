"""The grammar: text to a parse tree, or to a message that points at the mistake."""

import functools
import re

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from nablafit.errors import ProblemError, shorten

Node = Tree[Token]

LONGEST_TEXT = 50_000
DEEPEST_NESTING = 100
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
PLAIN_DIGITS = str.maketrans(f"⁻{SUPERSCRIPTS}", "-0123456789")
NAME = rf"[^\W\d_{SUPERSCRIPTS}][^\W{SUPERSCRIPTS}]*"
KEYWORDS = frozenset({"and", "or", "on", "in", "between"})

_GRAMMAR = rf"""
    statement: test [place]
    place: _ON NAME [_WHERE test] -> on
         | _IN NAME -> within
         | _BETWEEN NAME _AND NAME [_WHERE test] -> between
    shape: overlap (SIGN overlap)*
    ?overlap: solid ("&" solid)*
    ?solid: NAME -> name | "(" shape ")"
    expression: test

    ?test: conjunction (_OR conjunction)*
    ?conjunction: comparison (_AND comparison)*
    ?comparison: sum (RELATION sum)*
    ?sum: product (SIGN product)*
    ?product: signed (TIMES signed)*
    ?signed: SIGN signed | power
    ?power: atom (_POWER signed)? | atom SUPERSCRIPT -> superscript
    ?atom: NUMBER -> number
         | NAME [PRIMES] -> name
         | NAME [PRIMES] "(" test ("," test)* ")" -> call
         | "(" test ")" [PRIMES] -> group
         | "[" test ("," test)* "]" -> vector

    _ON.2: /on\b/
    _IN.2: /in\b/
    _BETWEEN.2: /between\b/
    _OR.2: /or\b/
    _AND.2: /and\b/
    _WHERE.2: /where\b/
    _POWER.2: "^" | "**"
    RELATION: "<=" | ">=" | "==" | "<" | ">" | "="
    SIGN: "+" | "-"
    TIMES: "*" | "/"
    PRIMES: /'+/
    SUPERSCRIPT: /⁻?[{SUPERSCRIPTS}]+/
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?(j\b)?/
    NAME: /{NAME}/

    %ignore /\s+/
"""

_PASTED = str.maketrans(
    {"−": "-", "–": "-", "·": "*", "⋅": "*", "×": "*", "≤": "<=", "≥": ">="}
    | {"′": "'", "’": "'", "″": "''", "‴": "'''", "⁗": "''''"}
)


@functools.cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", start=["statement", "expression", "shape"])


def parse(text: str, start: str) -> Node:
    """Parse `text` as a "statement" (an equation and its place) an "expression" or a "shape"."""
    if len(text) > LONGEST_TEXT:
        raise ProblemError(f"the text is over {LONGEST_TEXT:,} characters long. Name its parts under [constants].")
    text = text.translate(_PASTED)
    try:
        tree = _parser().parse(text, start=start)
    except UnexpectedCharacters as error:
        raise _pointing(text, error.pos_in_stream or 0, _stray_character(text, error.pos_in_stream or 0)) from None
    except UnexpectedToken as error:
        at = len(text) if error.token.type == "$END" else error.token.start_pos or 0
        raise _pointing(text, at, _stray_token(text, at, error.token)) from None
    _check_nesting(tree)
    return tree


def _check_nesting(tree: Node) -> None:
    level = [tree]
    for _ in range(DEEPEST_NESTING):
        level = [child for node in level for child in node.children if isinstance(child, Tree)]
    if level:
        raise ProblemError(f"operations are nested over {DEEPEST_NESTING} deep. Write the expression more simply.")


def _stray_character(text: str, at: int) -> str:
    if attribute := re.match(r"\.\w+", text[at:]):
        return f"`{shorten(attribute[0], 40)}` is not mathematics. Functions are written as in `abs(k)` or `sin(x)`."
    return f"`{text[at]}` is not part of the notation. Use + - * / ^ and round brackets; write derivatives as u_x."


def _stray_token(text: str, at: int, token: Token) -> str:
    before = text[:at]
    if token.type == "$END":
        if before.count("(") + before.count("[") > before.count(")") + before.count("]"):
            return "a bracket is never closed. Add the missing `)` or `]`."
        return "the text ends too early. Add what is missing after it."
    operand = re.search(r"([\w.]+'*|[)\]])\s*$", before[-40:])
    if operand and (token.type in ("NAME", "NUMBER") or token == "("):
        found = shorten(token, 40)
        return f"`{operand[0]}{found}` has no operator. Write a product as `{operand[1]}*{found}`."
    if token == ",":
        return "`,` cannot stand here. Write decimals with a point, and vectors as [a, b]."
    return f"`{shorten(token, 40)}` cannot stand here. Look for a missing operand or an unmatched bracket."


def _pointing(text: str, at: int, message: str) -> ProblemError:
    start = max(0, at - 50)
    excerpt = re.sub(r"\s", " ", text[start : at + 30])
    return ProblemError(f"{message}\n    {excerpt}\n    {' ' * (at - start)}^")
