import json

import numpy as np
import pytest

import nablafit
from nablafit import DomainWarning, ProblemError

X = np.linspace(0, np.pi, 7)


def test_any_expression_of_the_fields(cooling):
    found = cooling.predict({"x": X[:, None], "t": [0.25, 0.5]}, of=["flux", "u_t - u_xx", "u(pi/2, t)*x"])
    decay = np.exp([-0.25, -0.5])
    np.testing.assert_allclose(found["flux"], -np.cos(X)[:, None] * decay, atol=1e-4)
    np.testing.assert_allclose(found["u_t - u_xx"], np.zeros((7, 2)), atol=1e-3)
    np.testing.assert_allclose(found["u(pi/2, t)*x"], X[:, None] * decay, atol=1e-5)


def test_points_outside_the_domain(cooling):
    with pytest.warns(DomainWarning, match="2 point") as caught:
        found = cooling.predict({"x": [np.pi * (1 + 1e-12), 4, 1], "t": [1, 1, np.nan]}, of="max(u, 0)")
    assert len(caught) == 1
    np.testing.assert_allclose(found["max(u, 0)"], [0, np.nan, np.nan], atol=1e-5)


@pytest.mark.parametrize("points", [{"x": X}, {"x": X, "t": [0, 1]}, {"x": "a", "t": 0}])
def test_unusable_points(cooling, points):
    with pytest.raises(ProblemError, match="points"):
        cooling.predict(points)


def test_a_saved_run_is_whole(cooling, tmp_path):
    cooling.save(tmp_path)
    loaded, points = nablafit.load(tmp_path), {"x": X, "t": 0.3}
    np.testing.assert_array_equal(loaded.predict(points, "flux")["flux"], cooling.predict(points, "flux")["flux"])
    assert str(loaded) == str(cooling)
    np.testing.assert_equal(dict(loaded.history), dict(cooling.history))
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "history.csv",
        "model.npz",
        "plot.png",
        "report.html",
        "result.json",
    ]
    record = json.loads((tmp_path / "result.json").read_text())
    assert (record["format"], record["reference_error"]) == (1, cooling.reference_error)
    assert (tmp_path / "history.csv").read_text().startswith("step,seconds,loss,equation 1,condition 1,condition 2")
    with np.load(tmp_path / "model.npz", allow_pickle=False) as arrays:
        assert {array.dtype.name for array in arrays.values()} == {"float64", "uint8"}


def test_the_plot_shows_all_three_curves(cooling):
    curves = next(axes for axes in cooling.plot() if axes.lines and axes.get_title() == "u")
    assert {"t = 0.5", "exact", "data only"} <= {text.get_text() for text in curves.get_legend().texts}
    x, u = curves.lines[0].get_data()
    np.testing.assert_allclose(u, np.sin(x), atol=1e-5)


def test_saving_replaces_only_an_earlier_run(cooling, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    cooling.save(tmp_path)
    cooling.save(tmp_path, report=False)
    assert not (tmp_path / "plot.png").exists()
    (tmp_path / "plot.png").write_text("mine")
    with pytest.raises(ProblemError, match="is in the way"):
        cooling.save(tmp_path)
    assert (tmp_path / "plot.png").read_text() == (tmp_path / "notes.txt").read_text() == "mine"


def test_a_failed_save_leaves_the_earlier_run(cooling, tmp_path, monkeypatch):
    cooling.save(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(nablafit.Result, "_report", full_disk)
    with pytest.raises(ProblemError, match="No space left"):
        cooling.save(tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_folders_that_cannot_be_opened(cooling, tmp_path):
    with pytest.raises(ProblemError, match="not a run folder"):
        nablafit.load(tmp_path)
    cooling.save(tmp_path, report=False)
    model = tmp_path / "model.npz"
    model.write_bytes(model.read_bytes()[:5000])
    with pytest.raises(ProblemError, match="damaged"):
        nablafit.load(tmp_path)
    np.savez(model, index=np.frombuffer(b'{"format": 99}', np.uint8))
    with pytest.raises(ProblemError, match="newer"):
        nablafit.load(tmp_path)
