"""Short formulas with constants inside them, for laws that no sum of products holds."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from nablafit.arrays import Array, rms

_FORMS: dict[str, tuple[Callable[[Array, float], Array], int]] = {
    "{x}/({k} + {x})": (lambda x, k: x / (k + x), 1),
    "{x}^2/({k} + {x}^2)": (lambda x, k: x**2 / (k + x**2), 2),
    "{x}/({k} + {x}^2)": (lambda x, k: x / (k + x**2), 2),
    "exp({k}*{x})": (lambda x, k: np.exp(k * x), -1),
    "exp({k}/{x})": (lambda x, k: np.exp(k / x), 1),
    "tanh({k}*{x})": (lambda x, k: np.tanh(k * x), -1),
    "sin({k}*{x})": (lambda x, k: np.sin(k * x), -1),
    "log({k}*{x})": (lambda x, k: np.log(k * x), -1),
    "sign({x})*abs({x})^{k}": (lambda x, k: np.sign(x) * np.abs(x) ** k, 0),
}
"""Each with the power of its variable's size that its constant is likely to have."""
_TRIALS = np.concatenate([np.geomspace(0.03, 10, 12), -np.geomspace(0.03, 10, 6)])
_POLISHED = 40


@dataclass(frozen=True)
class Candidate:
    terms: Mapping[str, float]
    """One of them holds the constant, under the name that was asked for."""
    constant: float
    error: float


@np.errstate(all="ignore")
def candidates(variables: Mapping[str, Array], values: Array, name: str) -> list[Candidate]:
    """The best few formulas of each size: a form of one variable, times a plain factor, plus up to two plain terms."""
    plain = {"1": np.ones(len(values)), **variables}
    found: list[Candidate] = []
    for extra in range(3):
        trials = sorted(_rough(variables, plain, values, extra, name), key=lambda own: own[0])[:_POLISHED]
        found += sorted((polish() for _, polish in trials), key=lambda own: own.error)[: 3 - extra]
    return found


def _rough(
    variables: Mapping[str, Array], plain: Mapping[str, Array], values: Array, extra: int, name: str
) -> Iterator[tuple[float, Callable[[], Candidate]]]:
    for (form, (function, power)), variable, factor in itertools.product(_FORMS.items(), variables, plain):
        text = f"{factor}*" * (factor != "1") + form.format(x=variable, k=name)
        starts = _TRIALS * np.float64(rms(variables[variable])) ** power
        for others in itertools.combinations(plain, extra):
            shape = _Shape(
                function, variables[variable], plain[factor], {own: plain[own] for own in others}, values, text
            )
            errors = [float(np.linalg.norm(shape.fitted(start)[0])) for start in starts]
            yield min(errors), functools.partial(shape.polished, starts[np.argmin(errors)])


@dataclass(frozen=True)
class _Shape:
    function: Callable[[Array, float], Array]
    variable: Array
    factor: Array
    others: Mapping[str, Array]
    values: Array
    text: str

    def fitted(self, constant: float) -> tuple[Array, Array]:
        """The residuals and the coefficients."""
        columns = np.column_stack([self.factor * self.function(self.variable, constant), *self.others.values()])
        sizes = np.linalg.norm(columns, axis=0)
        if not np.isfinite(sizes).all() or not sizes.all():
            return self.values, np.zeros(len(sizes))
        coefficients = np.linalg.lstsq(columns / sizes, self.values)[0] / sizes
        return self.values - columns @ coefficients, coefficients

    def polished(self, start: float) -> Candidate:
        size = np.linalg.norm(self.values) or 1.0
        constant = start * float(
            least_squares(lambda by: self.fitted(start * by[0])[0] / size, [1.0], max_nfev=30).x[0]
        )
        residuals, coefficients = self.fitted(constant)
        terms = dict(zip((self.text, *self.others), coefficients.tolist(), strict=True))
        return Candidate(terms, constant, float(np.linalg.norm(residuals) / size))
