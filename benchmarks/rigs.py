"""Simulated measurements, independent of nablafit. Run as a module, this writes the examples' data files."""

import numpy as np
from scipy import signal

from benchmarks.harness import EXAMPLES


def multisine(t, low, high, rng):
    """Twelve sines between two frequencies, with a peak of 1."""
    total = sum(np.sin(2 * np.pi * (hertz * t + rng.random())) for hertz in np.geomspace(low, high, 12))
    return total / np.abs(total).max()


def spring(u, dt=0.01, start=(0, 0), m=1.0, c=0.1, k=1.0):
    """The exact position and speed under a force that is linear between samples."""
    system = ([[0, 1], [-k / m, -c / m]], [[0], [1 / m]], np.eye(2), [[0], [0]])
    return signal.lsim(system, u, dt * np.arange(len(u)), start)[1].T


def motor(torque, dt, inertia=0.02, viscous=0.05, dry=0.12):
    """The angle under a torque that is held between samples, by small implicit steps that let the load stick."""
    angles, angle, speed, h = [], 0.0, 0.0, dt / 200
    for applied in torque.tolist():
        angles.append(angle)
        for _ in range(200):
            momentum = inertia * speed + h * applied
            speed = np.sign(momentum) * max(abs(momentum) - h * dry, 0) / (inertia + h * viscous)
            angle += h * speed
    return np.array(angles)


def write_examples():
    rng, t = np.random.default_rng(0), 0.01 * np.arange(1500)
    u = np.round(2 * multisine(t, 0.1, 3, rng), 5)
    table = np.column_stack([t, u, *(spring(u) + rng.normal(0, 0.002, (2, len(t))))])
    np.savetxt(EXAMPLES / "spring.csv", table, fmt="%.6g", delimiter=",", header="t,u,x,v", comments="")
    torque = np.round(0.6 * multisine(t, 0.2, 2, rng), 4)
    table = np.column_stack([t, torque, motor(torque, 0.01) + rng.normal(0, 0.002, len(t))])
    header = "time [s],torque [N m],angle [rad]"
    np.savetxt(EXAMPLES / "friction.csv", table, fmt="%.5g", delimiter=",", header=header, comments="")


if __name__ == "__main__":
    write_examples()
