import dataclasses
from pathlib import Path

import pytest

from nablafit import Problem, ProblemError
from nablafit.notation.printing import show

CASES = Path(__file__).parents[2] / "shared" / "cases" / "forward"
PLATE = {"fields": ["u(x, y)"], "equations": ["lap(u) = 0"], "domain": {"x": [0, "L"], "y": [0, 1]}}


def conditions(*texts, **keys):
    problem = Problem(**PLATE, constants={"L": 2, "g": "x + y"}, conditions=texts, **keys)
    return [(show(term.residual), term.place.free) for term in problem.terms if not term.is_equation]


def test_bare_names_take_the_values_of_the_place():
    assert conditions("u_x(L, y) = g*u") == [("-(y + 2)*u(2, y) + u_x(2, y)", ("y",))]
    assert conditions("u(0, 0) = g") == [("u(0, 0)", ())]
    assert conditions("u(x, 0) = u(0, 0) + x") == [("-x - u(0, 0) + u(x, 0)", ("x",))]


def test_normals_point_outward():
    found = [text for text, _ in conditions("dn(u) = 0 on boundary")]
    assert found == ["-u_x(0, y)", "u_x(2, y)", "-u_y(x, 0)", "u_y(x, 1)"]


def test_a_test_selects_faces_and_a_periodic_axis_has_none():
    assert [text for text, _ in conditions("u = 0 on boundary where x = L or y = 0")] == ["u(2, y)", "u(x, 0)"]
    assert [text for text, _ in conditions("u = 0 on boundary", periodic=["x"])] == ["u(x, 0)", "u(x, 1)"]


def test_a_weight_is_shared_among_faces():
    problem = Problem(**PLATE, constants={"L": 2}, conditions=[{"text": "u = 0 on boundary", "weight": 8}])
    assert [term.weight for term in problem.terms] == [None, 2, 2, 2, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("u = 0", "where it holds"),
        ("u(3, y) = 0", "outside the domain"),
        ("u(x + 1, 0) = 0", "outside the domain"),
        ("u(0, y) = u(L, y) + x", "bare x"),
        ("u(0, y) = dn(u)", "need a face"),
        ("u = 0 on top", "not a boundary"),
        ("u = 0 on boundary where y > 5", "holds nowhere"),
        ("u = 0 on boundary where u > 0", "mentions a field"),
        ("u(0, y) = 1/x", "not a finite"),
        ("u(0, y) = sqrt(y - 0.5)", "not a finite"),
        ("1 >= u(0, y) >= 0", "one `=`"),
    ],
)
def test_mistakes_in_conditions(text, message):
    with pytest.raises(ProblemError, match=f"condition 1, .*{message}"):
        conditions(text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"equations": ["x'' + k*x"]}, "equation 1.*no `=`"),
        ({"equation": []}, "Did you mean `equations`"),
        ({"tolerance": 1e-3}, r"under \[training\]"),
        ({"training": {"tolerence": 1e-3}}, "training.tolerence.*`tolerance`"),
        ({"training": {"tolerance": -1}}, "training.tolerance"),
        ({"training": {"optimizer": "sgd"}}, "'adam'"),
        ({"training": {"judge": ["y"]}}, "`y` is not a field"),
        ({"constants": {"periodic": ["t"]}}, r"`periodic` has slipped under \[constants\]"),
        ({"constants": {"m": float("nan"), "c": 1, "k": 1}}, "constants.m"),
        ({"constants": {"m": True, "c": 1, "k": 1}}, "constants.m"),
        ({"constants": {"m": "c", "c": "2*m", "k": 1}}, "circular"),
        ({"constants": {"m": 1, "c": 1, "k": 1, "x_t": 1}}, "could also mean a derivative"),
        ({"constants": {"m": 1, "c": 1, "k": 1, "t": 1}}, "also declared"),
        ({"domain": {"t": [5, 0]}}, "domain.t.*smaller end first"),
        ({"domain": {"t": [0, "t"]}}, "not a plain number"),
        ({"domain": {"t": [0, 1], "y": [0, 1]}}, "no field has this axis"),
        ({"fields": ["x"]}, "name and arguments"),
        ({"fields": ["x(t)", "y(t)"]}, "`y` is in no equation"),
        ({"reference": {"x": "x + 1"}}, "not a formula"),
        ({"reference": {"file": "absent.csv"}}, "absent.csv: cannot be read"),
    ],
)
def test_mistakes_in_keys(spring, change, message):
    with pytest.raises(ProblemError, match=message):
        Problem(**spring | change)


def test_lap_may_not_leave_an_axis_out():
    keys = {"fields": ["T(r, z)"], "equations": ["lap(T) + T_r/r = 0"], "domain": {"r": [1, 2], "z": [0, 1]}}
    with pytest.raises(ProblemError, match="would leave out r"):
        Problem(**keys)
    assert show(Problem(**keys, space=["r", "z"]).terms[0].residual).count("T_") == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_editors_save_them(tmp_path, encoding):
    text = (
        'title = "Düse"\nfields = ["y(t)"]\nequations = ["y\' = -µ*y²"]\n[domain]\nt = [0, 1]\n[constants]\n"µ" = 3\n'
    )
    (tmp_path / "p.toml").write_text(text, encoding=encoding, newline="\r\n")
    problem = Problem.load(tmp_path / "p.toml")
    assert (problem.spec.title, show(problem.terms[0].residual)) == ("Düse", "3*y^2 + y'")


def test_a_problem_is_immutable(spring):
    with pytest.raises(dataclasses.FrozenInstanceError):
        Problem(**spring).terms = ()


@pytest.mark.skipif(not CASES.is_dir(), reason="the acceptance cases are absent")
def test_acceptance_problems_are_understood():
    assert all("equation 1" in str(Problem.load(path)) for path in CASES.glob("*/problem.toml"))
