"""Training networks toward given values of their fields: a user's guess, or what other networks have found."""

from collections.abc import Mapping

from nablafit.arrays import Array, Points
from nablafit.geometry.places import Place
from nablafit.networks.kernels import Tangent
from nablafit.networks.network import Networks, owner, with_parameters
from nablafit.notation.symbols import Field, symbol
from nablafit.optimize import gauss_newton
from nablafit.problem.terms import Term
from nablafit.residuals.system import Block, System
from nablafit.solving.run import Run


def imitate(
    run: Run, networks: Networks, points: Points, targets: Mapping[Field, Array], steps: int = 16, tangent: bool = False
) -> Networks:
    """With `tangent`, a tangent term takes up what the steps on all weights leave."""
    if not targets:
        return networks
    scales = {own: owner(networks, own).scales[owner(networks, own).fields.index(own)] for own in targets}
    terms = tuple(Term(str(own), own.value() - symbol(f"wanted[{own}]"), Place(())) for own in targets)
    block = Block(terms, points | {f"wanted[{own}]": values for own, values in targets.items()})
    by_name = {str(own): 1 / scale for own, scale in scales.items()}
    system = System(networks, run.formulation.channels, [block], lambda term, *_: by_name[term.name])
    parameters, damping = system.parameters, gauss_newton.FIRST_DAMPING
    for _ in range(steps):
        step = gauss_newton.step(system, parameters, damping, enough=1e-9)
        parameters, damping = step.parameters, step.damping
    if not tangent:
        return with_parameters(networks, parameters)
    solver = system.solver(parameters, [parameters])
    direction = solver.solve(-system.residuals(parameters)) if solver.factor(1e-12) else 0 * parameters
    return with_parameters(networks, parameters, [Tangent(parameters, direction)])
