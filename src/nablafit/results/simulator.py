"""The result of `learn`: a model that simulates a driven system."""

import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import numpy as np
from numpy.typing import ArrayLike

from nablafit.arrays import Array
from nablafit.errors import ProblemError, located, optional
from nablafit.problem.driven import STEP_TOLERANCE, dynamics_of
from nablafit.problem.measurements import check_complete, sampling_step, stated_step
from nablafit.recurrent.extent import Extent
from nablafit.recurrent.grey import GreyBox
from nablafit.recurrent.machine import AbstractMachine
from nablafit.recurrent.neural import Neural
from nablafit.recurrent.stepper import Stepper
from nablafit.recurrent.unknowns import Bumps, Unknowns
from nablafit.results.folder import Contents
from nablafit.results.result import Result

if TYPE_CHECKING:
    from nablafit.report.plot import Panel


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulator(Result):
    verb: ClassVar[str] = "learn"
    machine: AbstractMachine = field(repr=False)
    parameters: Array = field(repr=False)
    extent: Extent = field(repr=False)
    shown: Mapping[str, Array] = field(repr=False)
    """Some validation records, with columns for the inputs, the measured and the simulated outputs."""

    def predict(
        self,
        signals: Mapping[str, ArrayLike],
        of: str | Sequence[str] | None = None,
        state: Mapping[str, ArrayLike] | None = None,
    ) -> dict[str, Array]:
        """Simulate: each field, or each expression in `of`, at each sample of the inputs.

        `signals` has an array for each input, with time along its last axis; any other axes are a batch. The model
        starts from `state` if that is given; else from the outputs in the first `warmup` samples of `signals`; else
        from zero. An input or state outside what was trained on gets a `DomainWarning`.
        """
        machine, dynamics = self.machine, self.machine.dynamics
        columns = _arrays(signals, (*dynamics.inputs, *machine.outputs, "t"))
        if not columns or set(dynamics.inputs) - columns.keys():
            raise ProblemError(f"the signals need an array for each of {', '.join(dynamics.inputs or 't')}. Add it.")
        check_complete(columns, dynamics.inputs)
        shape = next(iter(columns.values())).shape
        flat = {name: values.reshape(-1, shape[-1]) for name, values in columns.items()}
        step = sampling_step(flat["t"][0]) if "t" in flat else stated_step(signals)
        if step and abs(step / machine.dt - 1) > STEP_TOLERANCE:
            raise ProblemError(
                f"the time step is {step:.8g}, and the model's is {machine.dt:.8g}. Resample the signals."
            )
        inputs = np.empty((math.prod(shape[:-1]), shape[-1], len(dynamics.inputs)))
        for index, name in enumerate(dynamics.inputs):
            inputs[..., index] = flat[name]
        texts = (of,) if isinstance(of, str) else tuple(of or self.problem.names.fields)
        with jax.enable_x64(True), np.errstate(all="ignore"):
            drive = machine.drive(inputs)
            states = machine.run(self.parameters, self._memories(flat, drive, state), drive)
            found = machine.evaluate(self.parameters, texts, states, inputs)
        self.extent.check(inputs, states)
        return {text: found[..., index].reshape(shape) for index, text in enumerate(texts)}

    def start(self, state: Mapping[str, float] | None = None) -> Stepper:
        """A running copy of the model for a control loop, from `state` or else from zero."""
        with jax.enable_x64(True):
            memory = self._start(dict.fromkeys(self.machine.dynamics.state_names, 0.0) if state is None else state, 1)
        return Stepper(self.machine, self.parameters, memory[0], self.extent)

    def to_pandas(
        self,
        signals: Mapping[str, ArrayLike],
        of: str | Sequence[str] | None = None,
        state: Mapping[str, ArrayLike] | None = None,
    ) -> Any:
        """What `predict` gives for one record, as a pandas DataFrame with the time as its index."""
        pandas, found = optional("pandas"), self.predict(signals, of, state)
        if (first := next(iter(found.values()))).ndim > 1:
            raise ProblemError("a DataFrame holds one record. Use `to_xarray` for a batch.")
        return pandas.DataFrame(found, pandas.Index(self._times(signals, first), name="t"))

    def to_xarray(
        self,
        signals: Mapping[str, ArrayLike],
        of: str | Sequence[str] | None = None,
        state: Mapping[str, ArrayLike] | None = None,
    ) -> Any:
        """The same as an xarray Dataset, for a batch too."""
        xarray, found = optional("xarray"), self.predict(signals, of, state)
        first = next(iter(found.values()))
        dimensions = [*(f"batch_{number}" for number in range(first.ndim - 1)), "t"]
        return xarray.Dataset(
            {name: (dimensions, own) for name, own in found.items()}, {"t": self._times(signals, first)}
        )

    def _times(self, signals: Mapping[str, ArrayLike], like: Array) -> Array:
        return (np.ravel(signals["t"])[0] if "t" in signals else 0) + self.machine.dt * np.arange(like.shape[-1])

    def function(self) -> Callable[..., dict[str, Any]]:
        """One free run as a pure JAX function: `function()({"u": u}, {"x": 0, "v": 0})`. It needs 64-bit mode."""
        from nablafit.results.functions import of_signals

        return of_signals(self.machine, self.parameters)

    def export(self, path: str | os.PathLike[str], at: Mapping[str, float] | None = None) -> float:
        """Write one step as `.onnx`, with the encoders beside it. Returns how far ONNX Runtime lies from `predict`."""
        from nablafit.results.portable import export_simulator

        with located(os.fspath(path)):
            if Path(path).suffix.lower() != ".onnx" or at:
                raise ProblemError("a `learn` run has no grid, and is exported whole as .onnx. Or use `predict`.")
            return export_simulator(self, Path(path))

    def _memories(self, columns: Mapping[str, Array], drive: Array, state: Mapping[str, ArrayLike] | None) -> Array:
        machine, names = self.machine, self.machine.dynamics.state_names
        given = [name for name in machine.outputs if name in columns and np.isfinite(columns[name]).any()]
        if state is None and given:
            early = np.stack([columns[name][:, : machine.warmup] for name in given], axis=-1)
            if early.shape[1:] != (machine.warmup, len(machine.outputs)) or not np.isfinite(early).all():
                raise ProblemError(
                    f"the warm-up is partial. Give {', '.join(machine.outputs)} in each of the first {machine.warmup} "
                    "row(s), or give the starting state."
                )
            return machine.warm(self.parameters, drive[:, : machine.warmup], early)
        if state is None:
            warnings.warn("no state and no measured outputs are given, so the model starts from zero", stacklevel=3)
            state = dict.fromkeys(names, 0.0)
        return self._start(state, len(drive))

    def _start(self, state: Mapping[str, ArrayLike], records: int) -> Array:
        names = self.machine.dynamics.state_names
        for name in (*(name for name in state if name not in names), *(name for name in names if name not in state)):
            cause = f"the state lacks `{name}`." if name in names else f"`{name}` is not a state."
            raise ProblemError(f"{cause} Give all of {', '.join(names)}.")
        values = np.stack(list(_arrays(state, names).values()), axis=-1).reshape(-1, len(names))
        if len(values) not in (1, records) or not np.isfinite(values).all():
            raise ProblemError("the state cannot be used. Give a finite number, or one for each record of the batch.")
        return self.machine.start(self.parameters, np.broadcast_to(values, (records, len(names))))

    def _rehearse(self) -> None:
        size = self.machine.estimates.size if isinstance(self.machine, GreyBox) else getattr(self.machine, "size", 0)
        if self.parameters.shape != (size,) or not self.machine.dt > 0:
            raise ValueError("the parameters do not fit the model")

    def _panels(self) -> list["Panel"]:
        from nablafit.report.plot import Curve, Curves

        inputs, outputs = self.machine.dynamics.inputs, self.machine.outputs
        panels: list[Panel] = []
        for name, table in self.shown.items():
            t = self.machine.dt * np.arange(len(table))
            given, measured, simulated = np.split(table.T, [len(inputs), len(inputs) + len(outputs)])
            truth = "reference" if "valid" not in (self.rmse or {}) else "measured"

            def lines(names: Sequence[str], rows: Array, t: Array = t) -> list[Curve]:
                return [Curve("solution", t, row, n, own) for n, (own, row) in enumerate(zip(names, rows, strict=True))]

            panels += [
                Curves(f"input, record {name}", "t", lines(inputs, given)),
                Curves("output", "t", [*lines(outputs, simulated), *(Curve(truth, t, row) for row in measured)]),
                Curves("error", "t", lines(outputs, simulated - measured), section="Where the error lies"),
            ]
        return panels

    def _encode(self) -> tuple[dict[str, Any], dict[str, Array]]:
        settings = {own.name: getattr(self.machine, own.name) for own in fields(self.machine)[1:]}
        arrays = {name: settings.pop(name) for name, value in list(settings.items()) if isinstance(value, np.ndarray)}
        description = {"machine": settings, "arrays": list(arrays), "shown": list(self.shown)}
        if isinstance(self.machine, GreyBox):
            bumps = settings.pop("estimates").bumps
            description["functions"] = list(bumps)
            arrays |= {f"function {n}": np.vstack([own.widths, own.centres]) for n, own in enumerate(bumps.values())}
        arrays |= {f"shown {n}": table for n, table in enumerate(self.shown.values())}
        return description, arrays | {"parameters": self.parameters, "extent": self.extent.ends}

    @classmethod
    def _decode(cls, contents: Contents) -> dict[str, Any]:
        description, arrays = contents.description, contents.arrays
        settings = description["machine"] | {name: arrays[name] for name in description["arrays"]}
        dynamics = dynamics_of(contents.problem)
        settings |= {"dynamics": dynamics, "outputs": tuple(settings["outputs"])}
        if "functions" in description:
            tables = {name: arrays[f"function {n}"] for n, name in enumerate(description["functions"])}
            settings["estimates"] = Unknowns.of(
                contents.problem, {name: Bumps(t[1:], t[0]) for name, t in tables.items()}
            )
        return {
            "machine": (GreyBox if "functions" in description else Neural)(**settings),
            "parameters": arrays["parameters"],
            "extent": Extent((*dynamics.inputs, *dynamics.state_names), arrays["extent"]),
            "shown": {name: arrays[f"shown {n}"] for n, name in enumerate(description["shown"])},
        }


def _arrays(given: Mapping[str, ArrayLike], names: Sequence[str]) -> dict[str, Array]:
    present = [name for name in names if name in given]
    try:
        arrays = np.broadcast_arrays(*(np.array(given[name], dtype=float, ndmin=1, copy=None) for name in present))
    except (TypeError, ValueError) as error:
        raise ProblemError(f"the values cannot be used ({error}). Give numbers, in shapes that agree.") from None
    if any(array.size == 0 for array in arrays):
        raise ProblemError("there are no samples. Give at least one.")
    return dict(zip(present, arrays, strict=True))
