import sys
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import nablafit

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


RUNS = Path(__file__).parent / "runs" / "format-1"


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def stored():
    """Opens one of the stored runs, of which there is one of each kind."""
    return lambda name: nablafit.load(RUNS / name)


@pytest.fixture
def double_precision():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def spring():
    """The keys of a problem that tests vary."""
    return {
        "fields": ["x(t)"],
        "equations": ["m*x'' + c*x' + k*x = 0"],
        "conditions": ["x(0) = 0", "x'(0) = 1"],
        "domain": {"t": [0, 5]},
        "constants": {"m": 1, "c": 0.5, "k": 10},
    }


@pytest.fixture(scope="session")
def cooling():
    """A solved problem whose answer is exp(-t)*sin(x)."""
    problem = nablafit.Problem(
        title="Rod at $5 and $6",
        fields=["u(x, t)"],
        equations=["u_t = a*u_xx"],
        conditions=["u(x, 0) = sin(x)", "u = 0 on boundary"],
        domain={"x": [0, "pi"], "t": [0, 1]},
        constants={"a": 1, "flux": "-a*u_x"},
        reference={"u": "exp(-t)*sin(x)"},
    )
    return nablafit.solve(problem, tolerance=1e-6, baseline=True)
