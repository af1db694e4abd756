"""Infinite ranges, which are cut off ever further out until that changes nothing."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import sympy

from nablafit.networks.model import Model
from nablafit.notation.algebra import slope
from nablafit.notation.formula import evaluate
from nablafit.notation.symbols import axes_in, field_values, unknowns_in
from nablafit.problem.problem import Problem
from nablafit.solving.run import Run
from nablafit.verdict.measure import relative_error
from nablafit.verdict.status import ADVICE, Findings, Verdict

_FURTHER = 2.0
_MOST_TRIES = 12


def first_cut(problem: Problem) -> Problem:
    """Cut off past the measurements, past whatever the terms spell out, and past the lengths that they announce."""
    axes = problem.open_axes
    if not axes:
        return problem
    finite = [abs(end) for axis in axes for end in problem.domain.ranges[axis] if abs(end) != problem.kept.reach]
    measured = [np.nanmax(np.abs(own.columns[axis])) for own in problem.tables for axis in axes if axis in own.columns]
    lengths = [own for axis in axes for own in (*_lengths(problem, axis), *_extents(problem, axis)) if 0 < own < np.inf]
    return problem.changed(
        float(max([*finite, *measured], default=0) * 1.5 + 4 * max(lengths, default=max(finite, default=0) or 1))
    )


def _lengths(problem: Problem, axis: str) -> Iterator[float]:
    """Over which the highest derivative along the axis balances the rest, where its coefficients are plain numbers."""
    for term in (term for term in problem.terms if term.is_equation):
        factors: dict[int, float] = {}
        for value in (value for value in term.values if slope(term.residual, value).is_Number):
            others = (problem.domain.length(own) ** value.order_along(own) for own in value.field.axes if own != axis)
            size = abs(float(slope(term.residual, value))) / float(np.prod([*others]))
            factors[value.order_along(axis)] = max(size, factors.get(value.order_along(axis), 0))
        if len(factors) > 1:
            top = max(factors)
            yield min((factors[top] / size) ** (1 / (top - order)) for order, size in factors.items() if order < top)


def _extents(problem: Problem, axis: str) -> Iterator[float]:
    """How far out a source or a starting value still differs from what it ends as."""
    far = np.geomspace(1e-15, 1e15, 60_000)
    for term in problem.terms:
        load = term.residual.xreplace(
            dict.fromkeys([*field_values(term.residual), *unknowns_in(term.residual)], sympy.S.Zero)
        )
        for end in (
            end for end in problem.domain.ranges[axis] if abs(end) == problem.kept.reach and axis in axes_in(load)
        ):
            points = {own: np.full(len(far), np.mean(ends)) for own, ends in problem.domain.ranges.items()}
            if axes_in(load) <= points.keys():
                values = evaluate(load, points | {axis: np.sign(end) * far})
                gaps = np.nan_to_num(np.abs(values - np.nan_to_num(values[-1])), posinf=0)
                yield from (far[row] / 3 for row in np.flatnonzero(gaps > 1e-2 * gaps.max())[-1:] if far[row] < 1e13)


def reach_out(
    run: Run, problem: Problem, attempt: Callable[[Problem, Model | None], Findings]
) -> tuple[Problem, Findings]:
    """The problem as it was last cut off, with the findings on it. Each attempt is given the one before as a guess."""
    found, tolerance = attempt(problem, None), run.settings.tolerance
    if not problem.kept.reach:
        return problem, found
    for _ in range(_MOST_TRIES):
        if run.is_over:
            break
        further = problem.changed(_FURTHER * float(problem.kept.reach or 0))
        latest = attempt(
            further, replace(found.model, reach=problem.kept.reach) if found.verdict.status == "converged" else None
        )
        if latest.verdict.status != "converged":
            if found.verdict.status != "converged":
                return further, latest
            break
        gap = _gap(run, latest.model, found.model) if found.verdict.status == "converged" else np.inf
        problem, found = further, latest
        if gap <= max(tolerance, latest.verdict.estimated_error):
            model = replace(found.model, reach=problem.kept.reach)
            return problem, replace(
                found,
                model=model,
                verdict=replace(found.verdict, estimated_error=max(gap, found.verdict.estimated_error)),
            )
    message = f"The answer still depends on where the infinite range is cut off, now at {problem.kept.reach:.3g}."
    advice = ADVICE[run.cut_short] if run.is_over else "It may not settle far out, or only slowly: try a finite range."
    return problem, replace(
        found, verdict=Verdict("unconverged", 1.0, (f"{message} {advice}", *found.verdict.messages))
    )


def _gap(run: Run, model: Model, shorter: Model) -> float:
    gaps = []
    for own in run.judged_parts:
        points = shorter.domain.of(own).spread(4000, run.rng)
        values, others = (one.evaluate(own.value(), points) for one in (model, shorter))
        # An eigenfunction may come out with either sign.
        gaps.append(
            min(relative_error(sign * others, values) for sign in ((1, -1) if model.estimates.numbers else (1,)))
        )
    return max(gaps)
