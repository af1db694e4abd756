"""Where a piecewise expression may jump or bend."""

from nablafit.notation.functions import AtMost, Below, Larger, Magnitude, Sign, Smaller
from nablafit.notation.symbols import Expr, axes_in, field_values, number, symbol


def breakpoints(expression: Expr, axis: str) -> list[float]:
    """The values of `axis` at which a test that is linear in that axis alone changes its answer."""
    variable, roots = symbol(axis), set()
    for node in expression.atoms(Below, AtMost, Larger, Smaller, Magnitude, Sign):
        level = node.args[0] - sum(node.args[1:])
        # An absolute value inside a test, as in abs(x) < 1, has a root on each of its branches.
        for sign in (1, -1):
            branch = level.replace(Magnitude, lambda inner, sign=sign: sign * inner)
            rise = branch.diff(variable)
            if axes_in(branch) == {axis} and not field_values(branch) and rise.is_Number and rise != 0:
                roots.add(float(-branch.xreplace({variable: number(0)}) / rise))
    return sorted(roots)
