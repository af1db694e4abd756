"""The keys of a problem file."""

import math
import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Sampling = Literal["uniform", "random", "residual", "error", "gradient", "coarse-to-fine"]
Activation = Literal["tanh", "sine"]
Signal = Literal["sine", "multisine", "step", "ramp", "chirp", "noise", "prbs", "square", "doublet"]


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


_Number = Annotated[float, BeforeValidator(_not_boolean)]
_Whole = Annotated[int, BeforeValidator(_not_boolean)]
_Positive = Annotated[_Number, Field(gt=0)]
_Count = Annotated[_Whole, Field(gt=0)]
_Quantity = _Number | str
_End = Annotated[_Quantity, BeforeValidator(lambda end: str(end) if end in (math.inf, -math.inf) else end)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Entry(_Table):
    """An equation or a condition."""

    text: str
    weight: _Positive | None = None


class Training(_Table):
    """Optional overrides. What is left as `None` is the product's choice."""

    tolerance: Annotated[_Positive, Field(lt=1)] = 1e-4
    judge: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    time_limit: _Positive = 300.0
    seed: Annotated[_Whole, Field(ge=0)] = 0
    optimizer: Literal["gauss-newton", "adam", "lbfgs"] = "gauss-newton"
    layers: Annotated[tuple[Annotated[_Count, Field(le=1024)], ...], Field(min_length=1, max_length=16)] | None = None
    activation: Activation | None = None
    points: Annotated[_Whole, Field(ge=4, le=1_000_000)] | None = None
    sampling: Sampling = "residual"
    steps: _Count | None = None
    learning_rate: _Positive = 1e-3
    schedule: Literal["constant", "flat-cosine"] = "constant"
    patience: _Count | None = None
    min_delta: Annotated[_Number, Field(ge=0)] = 0.0
    log_every: _Count | None = None


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("the smaller end comes first")
    return ends


def _pair(value: Any) -> Any:
    return (value, value) if isinstance(value, int | float) else value


_Range = Annotated[
    tuple[_Number, _Number], BeforeValidator(_pair, float | tuple[float, float]), AfterValidator(_ordered)
]
_Weight = Annotated[_Number, Field(ge=0)]


class Estimate(_Table):
    """What is known of an unknown beforehand."""

    guess: _Number | None = None
    min: _Number | None = None
    max: _Number | None = None

    @model_validator(mode="after")
    def _is_inside(self) -> "Estimate":
        values = [value for value in (self.min, self.guess, self.max) if value is not None]
        if values != sorted(set(values)):
            raise ValueError("the guess must lie strictly between min and max")
        return self

    @property
    def is_bounded(self) -> bool:
        return self.min is not None or self.max is not None

    def bounded(self, exp: Callable[[Any], Any], parameter: Any) -> Any:
        """A value inside the bounds for every parameter. Zero gives the guess."""
        low, high, guess = self.min, self.max, self.guess
        if low is not None and high is not None:
            odds = 1.0 if guess is None else (high - guess) / (guess - low)
            return low + (high - low) / (1 + odds * exp(-parameter))
        bound, side = (high, -1) if low is None else (low, 1)
        if bound is not None:
            return bound + (side if guess is None else guess - bound) * exp(parameter)
        return (1.0 if guess is None else guess) + parameter * abs(guess or 1.0)

    def scattered(self, by: float) -> float:
        """The guess, with its distance from a bound or from zero changed by the factor exp(by)."""
        return float(self.bounded(math.exp, by) if self.is_bounded else self.bounded(math.exp, 0) * math.exp(by))


class Step(_Table):
    step: _Positive


class Input(_Table):
    file: str | None = None
    sheet: str | None = None
    table: Any = Field(default=None, exclude=True)
    columns: dict[str, str | Step] = {}
    hold: Literal["zero", "linear", "cubic"] = "linear"
    amplitude: _Range | None = None
    mean: _Range | None = None
    frequency: _Range | None = None
    signals: Annotated[tuple[Signal, ...], Field(min_length=1)] = get_args(Signal)


def _deviation(value: Any) -> Any:
    share = re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*%\s*", value) if isinstance(value, str) else None
    if not (float(share[1]) > 0 if share else isinstance(_not_boolean(value), Real) and 0 <= float(value) < math.inf):
        raise ValueError('write a standard deviation, 0 for exact values, or a share such as "5%"')
    return value


def _deviations(noise: Any) -> Any:
    if isinstance(noise, Mapping):
        return {key: _deviation(value) for key, value in noise.items()}
    return None if noise is None else _deviation(noise)


class Data(_Table):
    file: str | None = None
    sheet: str | None = None
    table: Any = Field(default=None, exclude=True)
    columns: dict[str, str | Step] = {}
    noise: Annotated[float | str | dict[str, float | str] | None, BeforeValidator(_deviations)] = None
    weight: _Positive | dict[str, _Positive] | None = None
    rows: tuple[Annotated[_Whole, Field(ge=0)], _Count] | None = None
    use: Literal["train", "valid", "test"] = "train"


class Shape(_Table):
    box: tuple[tuple[_Quantity, ...], tuple[_Quantity, ...]] | None = None
    ball: Annotated[tuple[_Quantity, ...], Field(min_length=1)] | None = None
    radius: _Quantity | None = None
    polygon: Annotated[tuple[tuple[_Quantity, _Quantity], ...], Field(min_length=3, max_length=2000)] | None = None
    mesh: str | None = None

    @model_validator(mode="after")
    def _is_one(self) -> "Shape":
        if {key for key, value in self if value is not None} not in (
            {"box"},
            {"ball", "radius"},
            {"polygon"},
            {"mesh"},
        ):
            raise ValueError("give one of box, polygon and mesh, or a ball with its radius")
        return self


class Discover(_Table):
    targets: Annotated[tuple[str, ...], Field(min_length=1)]
    terms: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    degree: Annotated[_Count, Field(le=8)] = 3
    order: Annotated[_Whole, Field(ge=0, le=6)] = 3
    method: Literal["sparse", "symbolic"] = "sparse"


class Weights(_Table):
    data: _Weight = 1.0
    initial: _Weight = 1.0
    physics: _Weight = 1.0
    generated: _Weight = 1.0


class Recurrent(_Table):
    dt: _Positive | None = None
    cell: Literal["gru", "lstm", "ode"] | None = None
    hidden: Annotated[_Count, Field(le=512)] = 8
    depth: Annotated[_Count, Field(le=8)] = 1
    encoder: Annotated[_Count, Field(le=512)] = 6
    warmup: Annotated[_Count, Field(le=10_000)] | None = None
    window: Annotated[_Whole, Field(ge=2, le=100_000)] | None = None
    stride: _Count | None = None
    batch: Annotated[_Count, Field(le=4096)] | None = None
    weights: Weights = Weights()
    states: dict[str, _Range] = {}


_Entries = tuple[
    Annotated[Entry, BeforeValidator(lambda entry: {"text": entry} if isinstance(entry, str) else entry, str | Entry)],
    ...,
]


class Spec(_Table):
    """A problem as it was written."""

    title: str = ""
    fields: Annotated[tuple[str, ...], Field(min_length=1)]
    vectors: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = {}
    equations: _Entries = ()
    conditions: _Entries = ()
    periodic: tuple[str, ...] = ()
    space: tuple[str, ...] | None = None
    domain: dict[str, tuple[_End, _End] | str] = {}
    shapes: dict[str, Shape] = {}
    regions: dict[str, str] = {}
    constants: dict[str, _Quantity | dict[str, _Quantity]] = {}
    reference: dict[str, _Quantity] = {}
    unknowns: dict[str, Estimate] = {}
    guess: dict[str, _Quantity] = {}
    inputs: dict[str, Input] = {}
    data: tuple[Data, ...] = ()
    recurrent: Recurrent = Recurrent()
    discover: Discover | None = None
    training: Training = Training()
