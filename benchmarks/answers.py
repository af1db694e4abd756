"""Independent answers to the benchmark problems, as columns of coordinates and fields."""

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.peers.tasks import DIFFUSIVITY, wake


def _table(x, t, u):
    return {"x": np.tile(x, len(t)), "t": np.repeat(t, len(x)), "u": np.ravel(u)}


def oscillator():
    t, frequency = np.linspace(0, 5, 1001), np.sqrt(10 - 0.25**2)
    return {"t": t, "x": np.exp(-0.25 * t) * np.sin(frequency * t) / frequency}


def burgers(viscosity=0.01 / np.pi):
    """The Cole-Hopf integral by the trapezoid rule, which converges exponentially for it."""
    x, times, z = np.linspace(-1, 1, 500), np.linspace(0.05, 1, 20), np.linspace(-16, 16, 1601)
    rows = []
    for t in times:
        source = np.pi * (x[:, None] - np.sqrt(4 * viscosity * t) * z)
        exponent = -np.cos(source) / (2 * np.pi * viscosity) - z**2
        weight = np.exp(exponent - exponent.max(axis=1, keepdims=True))
        rows.append(-(np.sin(source) * weight).sum(axis=1) / weight.sum(axis=1))
    return _table(x, times, rows)


def fourier(start, linear, nonlinear, modes, steps, times):
    """Fourth-order Runge-Kutta with an integrating factor, on the ring from -1 to 1, at so many times up to 1."""
    x, k, h = np.linspace(-1, 1, modes, endpoint=False), np.pi * np.arange(modes // 2 + 1), 1 / steps
    half, v, rows = np.exp(linear(k) * h / 2), np.fft.rfft(start(x)), []

    def change(spectrum):
        return h * nonlinear(np.fft.irfft(spectrum), k)

    for step in range(1, steps + 1):
        a = change(v)
        b = change(half * (v + a / 2))
        c = change(half * v + b / 2)
        v = half**2 * (v + a / 6) + half * (b + c) / 3 + change(half * (half * v + c)) / 6
        if step % (steps // times) == 0:
            rows.append(np.fft.irfft(v))
    return np.array(rows)


def _fourier(start, linear, nonlinear, modes, steps):
    rows = fourier(start, linear, nonlinear, modes, steps, 20)[:, :: modes // 512]
    return _table(np.linspace(-1, 1, 512, endpoint=False), np.linspace(0.05, 1, 20), rows)


def allen_cahn():
    def reaction(u, k):
        return np.fft.rfft(5 * u * (1 - u * u))

    return _fourier(lambda x: x**2 * np.cos(np.pi * x), lambda k: -1e-4 * k**2, reaction, 32768, 1000)


def kdv():
    def steepening(u, k):
        return -0.5j * k * np.fft.rfft(u * u)

    return _fourier(lambda x: np.cos(np.pi * x), lambda k: 1j * 0.022**2 * k**3, steepening, 512, 20_000)


def robertson(end=10.0):
    def rates(_, y):
        slow, back, fast = 0.04 * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [back - slow, slow - back - fast, fast]

    t = np.geomspace(1e-4, end, 400)
    a, b, c = solve_ivp(rates, (0, end), [1, 0, 0], "Radau", t, rtol=1e-12, atol=1e-18).y
    return {"t": t, "a": a, "b": b, "c": c}


def heat_flux():
    x, y, t = np.random.default_rng(0).random((3, 4000)) * [[0.2], [0.1], [40]]
    a, b = np.pi / 0.2, np.pi / 0.1
    amplitude = 60 * np.exp(-400 / 3.45e6 * (a**2 + b**2) * t)
    return {
        "x": x,
        "y": y,
        "t": t,
        "T": 290 + amplitude * np.sin(a * x) * np.sin(b * y),
        "qx": -400 * a * amplitude * np.cos(a * x) * np.sin(b * y),
        "qy": -400 * b * amplitude * np.sin(a * x) * np.cos(b * y),
    }


def helmholtz():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 4000))
    return {"x": x, "y": y, "u": np.sin(np.pi * x) * np.sin(4 * np.pi * y)}


def kovasznay():
    x, y = np.random.default_rng(0).uniform([[-0.5], [-0.5]], [[1], [1.5]], (2, 4000))
    return {"x": x, "y": y, **dict(zip("uvp", wake(np, x, y), strict=True))}


def diffusivity(size=4000, seed=0):
    x, t = np.random.default_rng(seed).random((2, size))
    modes = (np.sin(n * np.pi * x) * np.exp(-DIFFUSIVITY * (n * np.pi) ** 2 * t) * by for n, by in ((1, 1), (3, 0.5)))
    return {"x": x, "t": t, "u": sum(modes)}
