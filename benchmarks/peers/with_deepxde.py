"""DeepXDE on PyTorch in float64: Adam, then L-BFGS. Networks and points are those of its demo of each kind."""

import os

os.environ["DDE_BACKEND"] = "pytorch"

import deepxde as dde
import numpy as np
import torch

from benchmarks.peers.tasks import GUESS, TASKS
from benchmarks.peers.trace import Trace

SETTINGS = {
    "oscillator": ([50] * 3, "tanh", 100),
    "burgers": ([20] * 3, "tanh", 2500),
    "allen-cahn": ([20] * 3, "tanh", 8000),
    "helmholtz": ([150] * 3, "sin", 800),
    "kovasznay": ([50] * 4, "tanh", 2601),
    "diffusivity": ([32] * 3, "tanh", 400),
}
"""Hidden layers, activation and inner points."""
ADAM_SHARE = 0.35


def build(trace, task, unknown):
    axes, (hidden, activation, points) = list(task.ranges), SETTINGS[trace.problem]
    low, high = zip(*task.ranges.values(), strict=True)
    geometry = dde.geometry.Rectangle(low, high) if len(axes) > 1 else dde.geometry.Interval(*low, *high)

    def equations(x, y):
        def derivative(field, along=""):
            row, columns = task.fields.index(field), [axes.index(axis) for axis in along]
            if len(along) == 2:
                return dde.grad.hessian(y, x, row, *columns)
            return dde.grad.jacobian(y, x, row, *columns) if along else y[:, row : row + 1]

        return task.residuals(torch, derivative, unknown, *x.split(1, dim=1))

    def given(field):
        return lambda x: task.boundary(np, *x.T)[field][:, None]

    conditions = [
        dde.icbc.DirichletBC(geometry, given(n), lambda _, on: on, n)
        for n in range(len(task.fields) if task.boundary else 0)
    ]
    if "a" in trace.answer:
        measured = np.load(f"{trace.folder}/measured.npz")
        conditions.append(dde.icbc.PointSetBC(np.column_stack([measured[own] for own in axes]), measured["u"][:, None]))
    data = dde.data.PDE(geometry, equations, conditions, points, 400 if task.boundary else 0)
    network = dde.nn.FNN([len(task.inputs(np, *low)), *hidden, len(task.fields)], activation, "Glorot normal")
    network.apply_feature_transform(lambda x: torch.cat(task.inputs(torch, *x.split(1, dim=1)), dim=1))
    network.apply_output_transform(lambda x, y: task.output(torch, y, *x.split(1, dim=1)))
    return dde.Model(data, network), equations


class Watch(dde.callbacks.Callback):
    def __init__(self, trace, predict, until):
        super().__init__()
        self._trace, self._predict, self._until, self._due = trace, predict, until, 0

    def on_epoch_end(self):
        if self._trace.elapsed > self._due:
            self._trace.report(self._predict)
            self._due = self._trace.elapsed + 0.5
        self.model.stop_training = self._trace.elapsed > self._until


def main():
    trace = Trace()
    task = TASKS[trace.problem]
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(trace.seed)
    unknown, at = dde.Variable(GUESS), np.column_stack([trace.answer[axis] for axis in task.ranges])
    model, equations = build(trace, task, unknown)
    variables = [unknown] * ("a" in trace.answer)

    def predict():
        return dict(zip(task.fields, model.predict(at).T, strict=True)) | ({"a": unknown.item()} if variables else {})

    def train(optimizer, until, **options):
        model.compile(optimizer, lr=1e-3, external_trainable_variables=variables)
        model.train(callbacks=[Watch(trace, predict, until)], display_every=10**9, verbose=0, **options)

    train("adam", trace.elapsed + ADAM_SHARE * (trace.seconds - trace.elapsed), iterations=10_000)
    dde.optimizers.set_LBFGS_options(gtol=0, maxiter=1000 if task.has_front else 10**6)
    dde.optimizers.LBFGS_options.update(iter_per_step=25, fun_per_step=40)
    train("L-BFGS", trace.seconds)
    while task.has_front and not trace.is_over:
        candidates = model.data.geom.random_points(20_000)
        misses = np.abs(model.predict(candidates, operator=equations)[0]).ravel()
        model.data.add_anchors(candidates[np.argsort(misses)[-100:]])
        train("L-BFGS", trace.seconds)


if __name__ == "__main__":
    main()
