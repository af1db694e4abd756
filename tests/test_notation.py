import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nablafit import ProblemError
from nablafit.notation.algebra import substituted
from nablafit.notation.breaks import breakpoints
from nablafit.notation.formula import evaluate
from nablafit.notation.names import Names, declare_field
from nablafit.notation.printing import show
from nablafit.notation.reader import Reader

FIELDS = {field.name: field for field in map(declare_field, ["u(x, y)", "v(x, y)", "w(x)"])}
NAMES = Names(("x", "y"), ("x", "y"), FIELDS, {"U": ("u", "v")}, {"lambda": 2.0, "E": 3.0, "k_x": "1 + x", "ρ": 5.0})
FORMULAS = {"u": "x^3*y^2", "v": "sin(x)*exp(y)", "w": "x^5"}
X, Y = 0.7, -1.3


def value(text):
    """The text's components at (X, Y), with the formulas in place of the fields."""
    reader = Reader(NAMES)
    formulas = {FIELDS[name]: reader.scalar(formula) for name, formula in FORMULAS.items()}
    point = {"x": np.array([X]), "y": np.array([Y])}
    return [evaluate(substituted(part, formulas), point)[0] for part in reader.expression(text).flat]


U, V = X**3 * Y**2, math.sin(X) * math.exp(Y)
U_X, U_Y, V_X = 3 * X**2 * Y**2, 2 * X**3 * Y, math.cos(X) * math.exp(Y)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2", [-(X**2)]),
        ("2^3^2", [512]),
        ("2**-1", [0.5]),
        ("1/2/4 - 1 - 1", [-1.875]),
        ("y^2.0 + y^3", [Y**2 + Y**3]),
        ("lambda*E*ρ + k_x", [31 + X]),
        ("−x² · y³ + x⁻¹", [-(X**2) * Y**3 + 1 / X]),
        ("w″ + w′ + w''''", [20 * X**3 + 5 * X**4 + 120 * X]),
        ("(x*w')'", [25 * X**4]),
        ("u_xy + u_yx", [12 * X**2 * Y]),
        ("u_x(2, y) + w'(y)", [12 * Y**2 + 5 * Y**4]),
        ("diff(k_x*u_x, x)", [U_X + (1 + X) * 6 * X * Y**2]),
        ("diff(w(2*x), x, 2)", [640 * X**3]),
        ("grad(U)", [U_X, U_Y, V_X, V]),
        ("transpose(grad(U))", [U_X, V_X, U_Y, V]),
        ("div(U)", [U_X + V]),
        ("div([[u, v], [0, u]])", [U_X + V, U_Y]),
        ("curl(U)", [V_X - U_Y]),
        ("curl(u)", [U_Y, -U_X]),
        ("lap(U)", [6 * X * Y**2 + 2 * X**3, 0]),
        ("advect(U, U)", [U * U_X + V * U_Y, U * V_X + V * V]),
        ("dot(U, [1, 2])*U_x(0, 0)", [0, U + 2 * V]),
        ("where(0 < x < 1 and (y > 0 or y <= -1), 1, 2)", [1]),
        ("where(0 < x < 0.5, 1, 2)", [2]),
        ("where(lambda > 1, 7, 1/0)", [7]),
        ("min(x, y, 0) + max(x, y) + abs(y) + sign(y)", [X - 1]),
        ("diff(abs(y)*max(x, 0), y)", [-X]),
        ("atan2(y, x) + sech(x) + erf(x)", [math.atan2(Y, X) + 1 / math.cosh(X) + math.erf(X)]),
        ("sqrt(y^2)", [-Y]),
    ],
)
def test_meaning(text, expected):
    assert value(text) == pytest.approx(expected, abs=1e-12)


def test_curl_in_three_dimensions():
    reader = Reader(Names(("x", "y", "z"), ("x", "y", "z"), {}, {}, {}))
    assert [float(part) for part in reader.expression("curl([2*y + 3*z, 5*x + 7*z, 11*x + 13*y])")] == [6, -8, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2x", r"`2\*x`"),
        ("(x + 1)(x - 1)", "no operator"),
        ("E(x + 1)", r"`E\*\(...\)`"),
        ("sin(x", "never closed"),
        ("x +", "ends too early"),
        ("1,5*x", "decimals with a point"),
        ("E.__class__", "not mathematics"),
        ("__import__('os')", "not part of the notation"),
        ("lamda*x", "Did you mean `lambda`"),
        ("sinn(x)", "Did you mean `sin`"),
        ("u'", "one argument"),
        ("w_y", "nothing in it depends on y"),
        ("u(1)", "1 argument"),
        ("U*U", "dot"),
        ("U + u", "cannot be added"),
        ("diff(u, x, 200)", "order 200"),
        ("diff(u, 2)", "an axis"),
        ("diff(where(x < 0, 1, 2)*u_x, x)", "across a jump"),
        ("x < 1", "no value"),
        ("sqrt(-2)", "not a finite real"),
        ("x/0", "not a finite real"),
        ("9^9^9^9", "not a finite real"),
        ("(((x + x)^1000)^1000)^1000", "not a finite real"),
        ("(" * 500 + "x" + ")" * 500, "nested"),
    ],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(ProblemError, match=message):
        value(text)


def test_breakpoints():
    expression = Reader(NAMES).scalar("where(abs(x - 1) < 0.25, y, 0) + max(2*x, 5) + abs(u) + sign(y)")
    assert breakpoints(expression, "x") == pytest.approx([0.75, 1, 1.25, 2.5])


def _combine(children):
    pairs = st.tuples(children, children)
    return st.one_of(
        pairs.map(lambda p: (f"({p[0][0]} + {p[1][0]})", p[0][1] + p[1][1])),
        pairs.map(lambda p: (f"({p[0][0]} - {p[1][0]})", p[0][1] - p[1][1])),
        pairs.map(lambda p: (f"{p[0][0]}*{p[1][0]}", p[0][1] * p[1][1])),
        pairs.map(lambda p: (f"{p[0][0]}/(2 + ({p[1][0]})^2)", p[0][1] / (2 + p[1][1] ** 2))),
        pairs.map(lambda p: (f"max({p[0][0]}, {p[1][0]})", max(p[0][1], p[1][1]))),
        children.map(lambda c: (f"-sin({c[0]})", -math.sin(c[1]))),
        children.map(lambda c: (f"abs({c[0]})", abs(c[1]))),
    )


LEAVES = st.sampled_from([("x", X), ("y", Y), ("u_x", U_X), ("w(y)", Y**5), ("1.5", 1.5), ("E", 3.0), ("0", 0.0)])


@given(st.recursive(LEAVES, _combine, max_leaves=8))
def test_random_expressions_agree_with_python_and_print_back(pair):
    text, expected = pair
    assert value(text) == pytest.approx([expected], rel=1e-9, abs=1e-9)
    assert value(show(Reader(NAMES).scalar(text))) == pytest.approx([expected], rel=1e-3, abs=1e-3)


TOKENS = [*"+-*/^()[],'=<²", "x", "u", "U", "w", "u_x", "0", "2", "1e400", " on ", " and ", " where "]
CALLS = [f"{name}(" for name in ("sin", "diff", "grad", "div", "dot", "curl", "where", "min", "log", "dn", "atan2")]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(TOKENS + CALLS), max_size=10).map("".join))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(ProblemError):
        assert Reader(NAMES).statement(f"u = {text}" + ")" * (text.count("(") - text.count(")"))).sides
