"""Any number of measurements in bounded memory.

A window holds only a sample of each sensor's rows. All rows are then streamed once for their gradient, and the
sample's residuals are shifted until it has the same. So the sample shapes the steps, and all rows say where they end.
"""

import numpy as np
from scipy.linalg import solve

from nablafit.arrays import Array
from nablafit.networks.network import with_parameters
from nablafit.networks.taylor import channels_for
from nablafit.optimize.linear import gram
from nablafit.residuals.system import System
from nablafit.solving.inverse.joint import Joint, Link, Reading

_ENTRIES = 4e6
_RIDGE = 1e-10


def condense(joint: Joint, vector: Array) -> bool:
    """Set the joint's shifts for this vector. False if it holds every row anyway."""
    thinned = [reading for reading in joint.readings if reading.share > 1]
    if not thinned:
        return False
    joint.shifts[:] = 0
    residuals, solver = joint.linearize(vector)
    for reading in thinned:
        rows = joint.rows[reading.window]
        sample = np.concatenate([joint.matrices[reading.window], solver.shared[:, rows]], dtype=float)[:, reading.rows]
        sizes = np.ones(len(sample))
        sizes[len(sample) - len(joint.units) :] = (
            joint.units * np.linalg.norm(sample[: -len(joint.units) or None]) / joint.hold
        )
        sample *= sizes[:, None]
        matrix = gram(sample)
        matrix.flat[:: len(matrix) + 1] += _RIDGE * np.trace(matrix) / len(matrix) or 1.0
        weights = solve(matrix, sizes * _gradient(joint, reading, vector), assume_a="pos", check_finite=False)
        joint.shifts[rows][reading.rows] = weights @ sample - residuals[rows][reading.rows]
    return True


def _gradient(joint: Joint, reading: Reading, vector: Array) -> Array:
    stage, arguments = joint.stage, joint.unpack(vector)[reading.window]
    sensor, whole = stage.sensors[reading.sensor], joint.links[reading.window]
    networks = with_parameters(whole.system.networks, *arguments)
    channels = [
        channels_for(
            [(0,) * len(own.axes), *(value.orders for value in sensor.term.values if value.field in own.fields)]
        )
        for own in networks
    ]
    rows, total = sensor.rows_in(stage.fits[reading.window].survey.window), 0.0
    size = int(_ENTRIES / (len(whole.start) + len(joint.units))) // 512 * 512 + 512
    for start in range(0, len(rows), size):
        block = sensor.block(rows[start : start + size])
        link = Link(System(networks, channels, [block], estimates=whole.system.estimates))
        own = link.arguments(link.start)
        residuals = link.system.residuals(*own)
        residuals /= (stage.noise[reading.sensor] * sensor.units(block, residuals)) ** 2
        total += np.append(link.jacobian(*own) @ residuals, link.system.unknown_jacobian(*own) @ residuals)
    return np.asarray(total)
