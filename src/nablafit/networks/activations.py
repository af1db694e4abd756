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
    derivatives, square = [value], value * value if terms > 1 else None
    for order in range(1, terms):
        # The polynomials are alternately even and odd.
        even = _horner(_tanh_polynomial(order).coef[1 - order % 2 :: 2].tolist(), square)
        derivatives.append(even if order % 2 else even * value)
    return derivatives


def _sine(xp: ModuleType, z: AnyArray, terms: int) -> list[AnyArray]:
    if xp is np:
        # NumPy vectorises the tangent but not the sine, and one half-angle tangent gives the cosine too.
        half = np.tan(0.5 * z)
        doubled = 2 / (1 + half * half)
        derivatives = [half * doubled, doubled - 1]
    else:
        # XLA calls the C library for each sine, anew in every loop that uses it. A series vectorises.
        half_turns = xp.round(z / np.pi)
        sign, angle = 1 - 2 * (half_turns - 2 * xp.floor(half_turns / 2)), z - np.pi * half_turns
        square = angle * angle
        derivatives = [sign * angle * _horner(_SINE_SERIES, square), sign * _horner(_COSINE_SERIES, square)]
    while len(derivatives) < terms:
        derivatives.append(-derivatives[-2] if len(derivatives) < 4 else derivatives[-4])
    return derivatives


def _horner(coefficients: list[float], z: AnyArray) -> AnyArray:
    total = coefficients[-1] * z
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= z
    total += coefficients[0]
    return total


ACTIVATIONS = {"tanh": _tanh, "sine": _sine}
