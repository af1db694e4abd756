"""Activation functions. Each gives its value and its first derivatives, at least `terms` arrays in all."""

import functools
import math
from types import ModuleType

import numpy as np

from nablafit.arrays import AnyArray

_SINE_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]
_COSINE_SERIES = [(-1) ** k / math.factorial(2 * k) for k in range(11)]


@functools.cache
def _tanh_polynomial(order: int) -> np.polynomial.Polynomial:
    """A derivative of tanh, as a polynomial in tanh."""
    if order == 0:
        return np.polynomial.Polynomial([0, 1])
    return _tanh_polynomial(order - 1).deriv() * np.polynomial.Polynomial([1, 0, -1])


def _tanh(xp: ModuleType, z: AnyArray, terms: int) -> list[AnyArray]:
    value = xp.tanh(z)
    derivatives = [value]
    for order in range(1, terms):
        # The polynomials are alternately even and odd.
        even = _horner(_tanh_polynomial(order).coef[1 - order % 2 :: 2].tolist(), value * value)
        derivatives.append(even if order % 2 else even * value)
    return derivatives


def _sine(xp: ModuleType, z: AnyArray, terms: int) -> list[AnyArray]:
    # XLA calls the C library for each sine, anew in every loop that uses it. A series vectorises.
    half_turns = xp.round(z / np.pi)
    sign, angle = 1 - 2 * (half_turns - 2 * xp.floor(half_turns / 2)), z - np.pi * half_turns
    derivatives = [sign * angle * _horner(_SINE_SERIES, angle * angle), sign * _horner(_COSINE_SERIES, angle * angle)]
    while len(derivatives) < terms:
        derivatives.append(-derivatives[-2])
    return derivatives


def _horner(coefficients: list[float], z: AnyArray) -> AnyArray:
    return functools.reduce(lambda total, coefficient: total * z + coefficient, reversed(coefficients))


ACTIVATIONS = {"tanh": _tanh, "sine": _sine}
