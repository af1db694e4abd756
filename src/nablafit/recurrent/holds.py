"""What the inputs do between samples."""

from collections.abc import Sequence

import numpy as np

from nablafit.arrays import AnyArray, Array

DEGREES = {"zero": 0, "linear": 1, "cubic": 3}


def drive_of(inputs: Array, holds: Sequence[str]) -> Array:
    """Each input over each step as a polynomial in the fraction of the step.

    `inputs` is (..., sample, input), and the result (..., sample, power, input). After its last sample an input stays.
    """
    drive = np.zeros((*inputs.shape[:-1], 1 + max((DEGREES[hold] for hold in holds), default=0), len(holds)))
    drive[..., 0, :] = inputs
    for index, hold in enumerate(holds if inputs.shape[-2] > 1 else ()):
        if hold == "linear":
            drive[..., :-1, 1, index] = np.diff(inputs[..., index])
        elif hold == "cubic":
            from scipy.interpolate import CubicSpline

            spline = CubicSpline(np.arange(inputs.shape[-2]), inputs[..., index], axis=-1)
            drive[..., :-1, :, index] = np.moveaxis(spline.c[::-1], (0, 1), (-1, -2))
    return drive


def held(drive: AnyArray, fraction: AnyArray) -> AnyArray:
    """The inputs part of the way through one step."""
    value = drive[-1]
    for coefficient in drive[-2::-1] if len(drive) > 1 else ():
        value = value * fraction + coefficient
    return value
