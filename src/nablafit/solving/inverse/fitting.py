"""A problem with measurements or unknowns, fitted from as many starts as it takes."""

from dataclasses import replace

import numpy as np

from nablafit.networks.estimates import Estimates
from nablafit.problem.posed import Posed
from nablafit.solving.formulation import formulate
from nablafit.solving.inverse.comparing import Snapshot
from nablafit.solving.inverse.examining import distances, examine
from nablafit.solving.inverse.hardening import Hardening
from nablafit.solving.inverse.logs import stand_ins
from nablafit.solving.inverse.sensors import Sensor
from nablafit.solving.inverse.spaces import first_stage, resumed_stage
from nablafit.solving.run import Run
from nablafit.verdict.status import ADVICE, Findings, Verdict

_ATTEMPTS = ((0.1, 0, 0.0), (0.01, 1, 0.0), (1.0, 0, 1.0), (0.1, 1, 2.0))
"""For each: the first hardness, how often the first windows are halved, and how far the guesses are scattered."""
_PATIENCE = 3
"""Once an attempt has settled, another may take so many times as long."""
_STEADY = 0.5


def fit(run: Run, posed: Posed, attempts: int = len(_ATTEMPTS)) -> Findings:
    estimates, earlier = run.formulation.estimates, None
    for signals in stand_ins(posed.signals):
        began = run.elapsed
        found, snapshot = _best_attempt(run, replace(posed, signals=signals), estimates, attempts)
        found = replace(found, model=replace(found.model, signals=posed.signals))
        if signals is posed.signals or snapshot is None:
            break
        if earlier and snapshot.distance(earlier) < _STEADY:
            gaps = distances(run, found.model, earlier.model)
            error = min(1.0, float(np.hypot(found.verdict.estimated_error, max(gaps.values()))))
            return replace(found, verdict=replace(found.verdict, estimated_error=error))
        if run.seconds_left < 2 * (run.elapsed - began):
            message = f"The fit had not settled on the detail of the inputs. {ADVICE['time']}"
            return replace(found, verdict=Verdict("unconverged", 1.0, (message,)))
        estimates, earlier = replace(estimates, numbers=found.model.estimates.numbers), snapshot
    return found


def _best_attempt(run: Run, posed: Posed, guessed: Estimates, most: int) -> tuple[Findings, Snapshot | None]:
    """A misfit may be a false minimum, so it is reported only when other starts do no better."""
    attempts: list[tuple[Findings, Snapshot | None]] = []
    settling = np.inf
    for hardness, finer, scatter in _ATTEMPTS[:most]:
        began = run.elapsed
        numbers = {name: guessed.known[name].scattered(scatter * run.rng.normal()) for name in guessed.numbers}
        formulation = formulate(posed, replace(guessed, numbers=numbers) if scatter else guessed)
        run.formulation = replace(formulation, guesses=run.formulation.guesses)
        sensors = tuple(Sensor.of(run, observation) for observation in posed.training)
        hardening, earlier, run.earlier = Hardening(run, posed), run.earlier, None
        with run.within(_PATIENCE * settling):
            if earlier and earlier.domain == run.formulation.domain:
                fitted = hardening.resume(resumed_stage(run, sensors, earlier))
            else:
                fitted = hardening.fit(
                    first_stage(run, sensors, hardness * min(run.formulation.dimension**2, 3), finer)
                )
        settling = min(settling, run.elapsed - began + 1) if fitted.coarser else settling
        found = examine(run, posed, fitted)
        if found.verdict.status == "converged":
            return found, fitted.snapshot
        is_same = any(abs(found.misfit - own.misfit) < 1e-3 * abs(own.misfit) + 1 for own, _ in attempts)
        attempts.append((found, fitted.snapshot))
        if (is_same and scatter) or run.seconds_left < 2 * (run.elapsed - began):
            break
    return min(attempts, key=lambda own: own[0].misfit)
