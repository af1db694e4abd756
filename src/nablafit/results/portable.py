"""Models as ONNX files, each checked in ONNX Runtime against nablafit's own prediction."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nablafit.arrays import AnyArray, Array
from nablafit.errors import DomainWarning, optional
from nablafit.networks.functional import values_at
from nablafit.networks.model import Model
from nablafit.problem.problem import Problem
from nablafit.recurrent.neural import Neural
from nablafit.results.export import replacing
from nablafit.verdict.measure import relative_error

if TYPE_CHECKING:
    from nablafit.results.simulator import Simulator

_POINTS, _SAMPLES = 2000, 200


def _written(
    path: Path, title: str, function: Callable[..., Mapping[str, AnyArray]], shapes: Mapping[str, tuple[int, ...]]
) -> Callable[..., dict[str, Array]]:
    """Write a function, and return it as ONNX Runtime runs it."""
    runtime, _ = (optional(own, "onnx onnxruntime") for own in ("onnxruntime", "onnx"))
    from nablafit.results.graphs import graph

    content = graph(function, shapes, title)
    session = runtime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with replacing(path) as whole:
        whole.write_bytes(content)
    names = [own.name for own in session.get_outputs()]
    return lambda *arrays: dict(zip(names, session.run(None, dict(zip(shapes, arrays, strict=True))), strict=True))


def export_solution(problem: Problem, model: Model, path: Path) -> float:
    axes = model.domain.axes

    def fields(*coordinates: AnyArray) -> dict[str, AnyArray]:
        found = values_at(model, problem.parts, dict(zip(axes, coordinates, strict=True)))
        return {part.title: values for part, values in found.items()}

    run, differences = _written(path, problem.spec.title, fields, dict.fromkeys(axes, ())), []
    for part in problem.parts:
        points = model.domain.part(part.region).spread(_POINTS, np.random.default_rng(0))
        found = run(*(points[axis] for axis in axes))[part.title]
        differences.append(relative_error(found, model.evaluate(part.value(), points)))
    return float(np.max(differences))


def export_simulator(result: "Simulator", path: Path) -> float:
    """The step goes to `path`, and the encoders beside it."""
    machine, parameters, title = result.machine, result.parameters, result.problem.spec.title
    dynamics, fields = machine.dynamics, tuple(result.problem.names.fields)
    given = ["inputs", "next_inputs", *["rates", "next_rates"] * bool(machine.degrees.max(initial=0) > 1)]

    def start(state: AnyArray) -> dict[str, AnyArray]:
        return {"memory": machine.remember(parameters, state)}

    def step(memory: AnyArray, *inputs: AnyArray) -> dict[str, AnyArray]:
        following = machine.step(parameters, memory, machine.drive_between(*inputs))
        return {"next_memory": following, "next_fields": machine.fields(parameters, following, inputs[1])}

    low, high = result.extent.ends
    times, state = np.arange(_SAMPLES + machine.warmup)[:, None], ((low + high) / 2)[len(dynamics.inputs) :]
    inputs = ((low + high) / 2 + (high - low) / 4 * np.sin(times / (9 + np.arange(len(low)))))[
        :, : len(dynamics.inputs)
    ]
    signals = dict(zip(dynamics.inputs, inputs.T, strict=True)) | {"t": machine.dt * times[:, 0]}
    memory = _written(_beside(path, "start"), title, start, {"state": state.shape})(state[None])["memory"]
    run = _written(path, title, step, {"memory": memory.shape[1:]} | dict.fromkeys(given, inputs.shape[1:]))
    drive = machine.drive(inputs)
    rates = (drive[:, 1], np.einsum("p,spi->si", np.arange(4), drive)) if "rates" in given else ()

    def difference(memory: Array, expected: Mapping[str, Array]) -> float:
        rows = []
        for n in range(_SAMPLES):
            found = run(memory, inputs[None, n], inputs[None, n + 1], *(own[None, n] / machine.dt for own in rates))
            memory = found["next_memory"]
            rows.append(found["next_fields"][0])
        pairs = zip(np.transpose(rows), fields, strict=True)
        return float(np.max([relative_error(own, expected[name][1 : _SAMPLES + 1]) for own, name in pairs]))

    def predicted(*arguments: Any, **options: Any) -> dict[str, Array]:
        with warnings.catch_warnings(action="ignore", category=DomainWarning):
            return result.predict(*arguments, **options)

    named = dict(zip(dynamics.state_names, state, strict=True))
    differences = [difference(memory, predicted(signals, state=named))]
    if isinstance(machine, Neural):
        measured = predicted(signals, machine.outputs, named)
        samples = np.column_stack([inputs, *measured.values()])[: machine.encoded]

        def warm(samples: AnyArray) -> dict[str, AnyArray]:
            return {"memory": machine.recall(parameters, machine.scaled_samples(samples).reshape(-1))}

        memory = _written(_beside(path, "warmup"), title, warm, {"samples": samples.shape})(samples[None])["memory"]
        differences.append(difference(memory, predicted(signals | measured)))
    return float(np.max(differences))


def _beside(path: Path, name: str) -> Path:
    return path.with_stem(f"{path.stem}-{name}")
