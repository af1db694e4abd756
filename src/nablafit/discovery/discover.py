"""The verb `discover`."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nablafit.arrays import rms
from nablafit.discovery.formulas import candidates
from nablafit.discovery.selecting import Choice, select
from nablafit.errors import ProblemError
from nablafit.networks.estimates import Estimates
from nablafit.networks.model import Model
from nablafit.notation.reader import Reader
from nablafit.problem.library import Equations, Library, library_of
from nablafit.problem.observations import Observation
from nablafit.problem.posed import Posed
from nablafit.problem.problem import Problem
from nablafit.results.discovery import Discovery
from nablafit.results.solution import SHOWN
from nablafit.solving.formulation import formulate
from nablafit.solving.inverse.fitting import fit
from nablafit.solving.inverse.hardening import Hardening
from nablafit.solving.inverse.sensors import Sensor
from nablafit.solving.inverse.spaces import first_stage
from nablafit.solving.run import Run
from nablafit.training.session import training_session, warn_unless_converged
from nablafit.verdict.agreement import scores
from nablafit.verdict.status import Findings, Verdict

_HELD_OUT = 0.1
_FIRST_HARDNESS = 0.03
_SURE, _UNLIKELY = 0.8, 0.5
_WORSE, _NOTICEABLE = 3, 0.02
"""Held-out data may be missed by so many times the noise, or by this share of their spread."""


@dataclass(frozen=True)
class _Law:
    equations: Equations
    stderrs: Mapping[str, Mapping[str, float | None]]
    findings: Findings
    cost: float
    """The Bayesian information criterion."""


def discover(
    problem: Problem | str | os.PathLike[str],
    *,
    tolerance: float | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    quiet: bool = False,
) -> Discovery:
    """Find the equations that a problem's measurements obey. `problem` may be a path.

    The options are those of `solve`. A result that is not `converged` is returned with a `ConvergenceWarning`.
    """
    problem = problem if isinstance(problem, Problem) else Problem.load(problem)
    library, settings = library_of(problem), problem.training(tolerance=tolerance, time_limit=time_limit, seed=seed)
    everything = library.posed({target: dict.fromkeys(library.terms, 0.0) for target in library.targets})
    with training_session(settings, quiet) as session:
        posed = replace(everything, observations=tuple(_split(everything.observations, session.rng)))
        run = Run.of(session, formulate(posed, Estimates.guessed(posed.problem)))
        run.deadline -= min(0.1 * settings.time_limit, 10)
        stage = first_stage(run, tuple(Sensor.of(run, own) for own in posed.training), _FIRST_HARDNESS)
        with run.within(0.6 * run.seconds_left):
            choice = select(run, Hardening(run, posed), stage, len(library.targets))
        if choice is None:
            raise ProblemError("discover.terms: some term is not finite where the data lie. Remove it.")
        values = next((own for own, _ in choice.rivals if tuple(own) == choice.subset), {})
        law, doubts = _refitted(run, library, posed, choice, _named(library, values)), list(_doubts(library, choice))
        evidence: dict[str, Any] = {"survival": _named(library, choice.survival)}
        evidence["rivals"] = [
            {"equations": _named(library, own), "error": at} for own, at in choice.rivals if own != values
        ]
        if problem.spec.discover and problem.spec.discover.method == "symbolic":
            best, *others = sorted([law, *_formulas(run, library, posed, choice, law)], key=lambda own: own.cost)
            if best is not law:
                law, evidence = best, {"rivals": _rivals(posed, best, others)}
                doubts = ["Another formula fits as well. Measure more, or further out."] * bool(
                    others[0].cost < best.cost + 2
                )
        result = _result(run, library, posed, law, doubts, evidence)
    warn_unless_converged(result)
    return result


def _split(observations: tuple[Observation, ...], rng: np.random.Generator) -> Iterator[Observation]:
    """Unless some are held out already, a tenth of the measurements is."""
    for own in observations:
        is_out = rng.permutation(len(own.values)) < int(_HELD_OUT * len(own.values))
        if is_out.any() and all(other.use == "train" for other in observations):
            yield from (own.only(~is_out), replace(own.only(is_out), use="valid"))
        else:
            yield own


def _named(library: Library, values: Mapping[int, float]) -> dict[str, dict[str, float]]:
    named: dict[str, dict[str, float]] = {target: {} for target in library.targets}
    for index, value in sorted(values.items()):
        named[library.targets[index // len(library.terms)]][library.terms[index % len(library.terms)]] = value
    return named


def _doubts(library: Library, choice: Choice) -> Iterator[str]:
    shares = {index: choice.survival.get(index, 0.0) for index in {*choice.subset, *choice.survival}}
    unsure = {
        index: own for index, own in shares.items() if (own < _SURE if index in choice.subset else own > _UNLIKELY)
    }
    listed = [
        f"{term} in {target} ({own:.0%})"
        for target, terms in _named(library, unsure).items()
        for term, own in terms.items()
    ]
    if not choice.subset:
        yield "No term explains the data better than none: they hold only noise, or the right terms are not on offer."
    elif choice.twins:
        target = library.targets[choice.twins[0][0] // len(library.terms)]
        one, other = (library.terms[own % len(library.terms)] for own in choice.twins[0])
        yield f"The data do not settle on one equation: in {target}, {other} fits as well as {one}. Measure more."
    elif listed or not choice.is_steady:
        detail = f" These terms come and go under resampling: {', '.join(listed)}." * bool(listed)
        yield f"The data do not settle on one equation.{detail} Measure more, or offer fewer terms."


def _refitted(
    run: Run,
    library: Library,
    posed: Posed,
    choice: Choice,
    equations: Equations,
    shapes: Mapping[str, float] | None = None,
) -> _Law:
    """The equations as constraints, fitted from where the selection left the networks."""
    own = replace(library.posed(equations, shapes), observations=posed.observations)
    guessed = Estimates.guessed(own.problem)
    run.formulation, run.earlier = formulate(own, guessed), replace(choice.stage.model, estimates=guessed)
    findings = fit(run, own, attempts=1 if shapes else 2)
    found, written = findings.record["unknowns"] or {}, list(shapes or ())

    def filled(term: str) -> str:
        return next((term.replace(name, f"{found[name]['value']:.6g}") for name in written if name in term), term)

    estimates = iter(found.values())
    named = {target: {filled(term): next(estimates) for term in terms} for target, terms in equations.items()}
    values, stderrs = (
        {target: {term: at[key] for term, at in terms.items()} for target, terms in named.items()}
        for key in ("value", "stderr")
    )
    size = sum(len(observation.values) for observation in posed.training)
    return _Law(values, stderrs, findings, 2 * findings.misfit + len(found) * np.log(size))


def _rivals(posed: Posed, best: _Law, others: list[_Law]) -> list[dict[str, Any]]:
    size = sum(len(own.values) for own in posed.training)
    gaps = ((own.equations, own.findings.misfit - best.findings.misfit) for own in others[:4] if own.cost < np.inf)
    return [{"equations": equations, "error": float(np.exp(gap / size))} for equations, gap in gaps]


def _formulas(run: Run, library: Library, posed: Posed, choice: Choice, sparse: _Law) -> Iterator[_Law]:
    """Each target in turn gets the formulas that best follow the networks' derivatives."""
    model, reader, best = choice.stage.model, Reader(library.problem.names), sparse
    points = posed.training[0].thinned(300).points
    points = model.domain.spread(len(next(iter(points.values()))), run.rng) | points
    variables = {name: model.evaluate(reader.scalar(name), points) for name in library.variables[:8]}
    for target in library.targets:
        others = best.equations
        for candidate in candidates(variables, model.evaluate(reader.scalar(target), points), "shaping"):
            if not run.is_over:
                with run.within(run.seconds_left / 4):
                    law = _refitted(
                        run,
                        library,
                        posed,
                        choice,
                        {**others, target: candidate.terms},
                        {"shaping": candidate.constant},
                    )
                best = min(best, law, key=lambda own: own.cost)
                yield law


def _result(
    run: Run, library: Library, posed: Posed, law: _Law, doubts: list[str], evidence: dict[str, Any]
) -> Discovery:
    model, verdict = law.findings.model, law.findings.verdict
    deviations = model.deviations and replace(model.deviations, unknowns=model.deviations.unknowns[:, :0])
    bare: Model = replace(model, estimates=Estimates(), deviations=deviations)
    if None in (own for terms in law.stderrs.values() for own in terms.values()) and verdict.status == "converged":
        doubts = [*doubts, "Some of the terms cannot be told apart in these data. Measure a more varied motion."]
    rmse = scores(bare, posed.observations)
    if verdict.status == "converged" and all(own.use == "train" for own in library.problem.spec.data):
        doubts = [*doubts, *_overfitted(posed, rmse, law.findings.record["noise"])]
    verdict = Verdict("unconverged", 1.0, (*doubts, *verdict.messages[:1])) if doubts else verdict
    return Discovery(
        status=verdict.status,
        estimated_error=verdict.estimated_error,
        tolerance=run.settings.tolerance,
        rmse=rmse,
        noise=law.findings.record.get("noise"),
        equations=law.equations,
        evidence={"stderr": law.stderrs, **evidence},
        messages=verdict.messages,
        seconds=run.elapsed,
        seed=run.settings.seed,
        history=run.columns(),
        problem=library.problem,
        model=bare,
        shown=tuple(own.thinned(SHOWN) for own in posed.observations),
    )


def _overfitted(
    posed: Posed, rmse: Mapping[str, Mapping[str, float | None]], noise: Mapping[str, float]
) -> Iterator[str]:
    """With too few samples, a wrong equation and a wild starting state can meet them all."""
    for own in (own for own in posed.training if own.text in rmse.get("valid", ())):
        usual = noise[own.text] * (rms(own.values) if own.is_relative else 1)
        if not (missed := rmse["valid"][own.text] or 0) < max(_WORSE * usual, _NOTICEABLE * np.std(own.values)):
            yield f"The equations miss held-out {own.text} by {missed:.2g}, far more than the rest. Measure more."
