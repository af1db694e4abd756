"""SciPy's classical `solve_ivp`, on a spectral grid where there is a space axis."""

import numpy as np
from scipy import fft, integrate

from benchmarks.peers.trace import Trace


def lines(answer, start, rates, modes):
    """The method of lines on the ring from -1 to 1. Burgers' solution is odd, so it is periodic too."""
    x, k = np.linspace(-1, 1, modes, endpoint=False), np.pi * np.arange(modes // 2 + 1)
    times, rows = np.unique(answer["t"], return_inverse=True)

    def change(_, u):
        return rates(u, lambda values, order: fft.irfft((1j * k) ** order * fft.rfft(values)))

    spectra = fft.rfft(integrate.solve_ivp(change, (0, 1), start(x), t_eval=times, rtol=1e-9, atol=1e-11).y.T) / modes
    spectra[:, 1:-1] *= 2
    places, columns = np.unique(answer["x"], return_inverse=True)
    return {"u": (spectra @ np.exp(1j * np.outer(k, places + 1))).real[rows, columns]}


def solve(problem, answer):
    if problem == "oscillator":
        options = {"method": "DOP853", "t_eval": answer["t"], "rtol": 1e-12, "atol": 1e-14}
        return {"x": integrate.solve_ivp(lambda _, y: [y[1], -0.5 * y[1] - 10 * y[0]], (0, 5), [0, 1], **options).y[0]}
    if problem == "burgers":
        return lines(answer, lambda x: -np.sin(np.pi * x), lambda u, d: 0.01 / np.pi * d(u, 2) - d(u * u, 1) / 2, 1536)
    if problem == "allen-cahn":
        return lines(
            answer, lambda x: x**2 * np.cos(np.pi * x), lambda u, d: 1e-4 * d(u, 2) + 5 * u * (1 - u * u), 4096
        )
    force, t = answer["u"], 0.01 * np.arange(answer["u"].shape[1])

    def rates(now, state):
        x, v = state.reshape(2, -1)
        return np.append(v, [np.interp(now, t, own) for own in force] - 0.1 * v - x)

    states = integrate.solve_ivp(rates, t[[0, -1]], np.zeros(2 * len(force)), t_eval=t, rtol=1e-10, atol=1e-12).y
    return dict(zip("xv", states.reshape(2, *force.shape), strict=True))


if __name__ == "__main__":
    trace = Trace()
    found = solve(trace.problem, trace.answer)
    trace.report(lambda: found)
