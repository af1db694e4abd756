"""Where a piecewise expression may jump or bend."""

from nablafit.notation.functions import AtMost, Below, Larger, Magnitude, Sign, Smaller
from nablafit.notation.signals import SignalValue
from nablafit.notation.symbols import Expr, axes_in, field_values, number, symbol, unknowns_in


def breakpoints(expression: Expr, axis: str) -> list[float]:
    """The values of `axis` at which a test that is linear in that axis alone changes its answer, or an input bends."""
    variable, roots = symbol(axis), set()
    for node in expression.atoms(Below, AtMost, Larger, Smaller, Magnitude, Sign):
        level = node.args[0] - sum(node.args[1:])
        # An absolute value inside a test, as in abs(x) < 1, has a root on each of its branches.
        for sign in (1, -1):
            branch = level.replace(Magnitude, lambda inner, sign=sign: sign * inner)
            rise = branch.diff(variable)
            is_known = not field_values(branch) and not unknowns_in(branch)
            if axes_in(branch) == {axis} and is_known and rise.is_Number and rise != 0:
                roots.add(float(-branch.xreplace({variable: number(0)}) / rise))
    for node in expression.atoms(SignalValue):
        rise, origin = node.args[0].diff(variable), node.args[0].xreplace({variable: number(0)})
        if rise.is_Number and origin.is_Number and rise != 0:
            roots.update(((node.signal.breaks() - float(origin)) / float(rise)).tolist())
    return sorted(roots)
