"""Simulated measurements, independent of nablafit. Run as a module, this writes the examples' data files."""

import numpy as np
from scipy import integrate, signal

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


def ringing(t, m=0.8, c=0.4, k=30.0, amplitude=0.05, phase=0.7):
    decay = c / (2 * m)
    return amplitude * np.exp(-decay * t) * np.cos(np.sqrt(k / m - decay**2) * t + phase)


def conductivity(x):
    return 40 - 25 * np.exp(-(((x - 0.12) / 0.03) ** 2))


def rod(x):
    return np.array([300 + integrate.quad(lambda s: 1e5 * s / conductivity(s), at, 0.2)[0] for at in x])


def integrated(rates, start, t):
    return integrate.solve_ivp(rates, (0, t[-1]), start, "DOP853", t, rtol=1e-11, atol=1e-13).y


def lorenz(_, y):
    return [10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def neuron(t, a=0.3, b=0.4, c=2.5, start=(-1, 1)):
    return integrated(lambda _, y: [c * (y[0] - y[0] ** 3 / 3 + y[1]), -(y[0] - a + b * y[1]) / c], start, t)


def write_fits():
    rng = np.random.default_rng(0)
    for name, header, at, truth, noise in [
        ("ringing", "time [s],position [m]", np.linspace(0, 3, 41), ringing, 0.002),
        ("rod", "x,T", np.linspace(0, 0.2, 41), rod, 0.02),
        ("spikes", "t,V", np.linspace(0, 20, 161), lambda t: neuron(t)[0], 0.05),
    ]:
        table = np.column_stack([at, rng.normal(truth(at), noise)])
        np.savetxt(EXAMPLES / f"{name}.csv", table, fmt="%.6g", delimiter=",", header=header, comments="")


def write_discoveries():
    rng, t = np.random.default_rng(0), np.linspace(0, 20, 401)
    voltage = integrated(lambda _, y: [y[1], 1.5 * (1 - y[0] ** 2) * y[1] - y[0]], [0.3, 0], t)[0]
    table = np.column_stack([t, rng.normal(voltage, 0.02)])
    np.savetxt(EXAMPLES / "circuit.csv", table, fmt="%.4g", delimiter=",", header="t,v", comments="")
    x, t = np.round(rng.random((2, 600)) * [[5], [3]], 3)
    clouds = [(1, 0.12, 0.35), (2.4, 0.25, 0.3)]
    dye = sum(
        mass * np.exp(-((x - at - 0.6 * t) ** 2) / (w + 0.32 * t)) / np.sqrt(w + 0.32 * t) for at, w, mass in clouds
    )
    table = np.column_stack([x, t, rng.normal(dye, 0.01)])
    np.savetxt(EXAMPLES / "dye.csv", table, fmt="%.4g", delimiter=",", header="x,t,c", comments="")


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
    write_fits()
    write_discoveries()
