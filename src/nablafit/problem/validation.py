"""Keys to a checked description, or to a message about the key or value that does not fit."""

from collections.abc import Mapping, Sized
from typing import Any

from pydantic import BaseModel, ValidationError

from nablafit.errors import ProblemError, nearest, shorten
from nablafit.problem.schema import Data, Discover, Entry, Estimate, Input, Recurrent, Shape, Spec, Training, Weights

_SHAPES = {
    "fields": 'a list such as ["u(x, t)"]',
    "vectors": 'lists of fields, such as { U = ["u", "v"] }',
    "equations": 'a list whose entries are text, or { text = "...", weight = 10 }',
    "conditions": 'a list whose entries are text, or { text = "...", weight = 10 }',
    "periodic": 'a list of axes, such as ["x"]',
    "space": 'a list of axes, such as ["x1", "x2"]',
    "domain": 'two ends for each axis, such as t = [0, 5], or a shape, such as "x, y" = "plate"',
    "constants": "a finite number, an expression in quotes, or one of those for each region",
    "regions": 'an inequality or a shape in quotes, such as "x < 0.5"',
    "guess": "an expression in quotes for each field",
    "reference": 'an expression in quotes for each field, or file = "..."',
}


_TABLES: dict[str, type[BaseModel]] = {
    "equations": Entry,
    "conditions": Entry,
    "unknowns": Estimate,
    "inputs": Input,
    "shapes": Shape,
    "data": Data,
    "recurrent": Recurrent,
    "discover": Discover,
    "training": Training,
}


_MOST_ENTRIES = {
    "domain": 24,
    "fields": 64,
    "vectors": 64,
    "shapes": 200,
    "regions": 24,
    "inputs": 64,
    "unknowns": 600,
    "equations": 200,
    "conditions": 500,
    "constants": 2000,
    "data": 1000,
}


def validate(keys: Mapping[str, Any]) -> Spec:
    _check_strays(keys)
    for key, most in _MOST_ENTRIES.items():
        if isinstance(entries := keys.get(key), Sized) and not isinstance(entries, str) and len(entries) > most:
            raise ProblemError(f"{key}: {len(entries):,} entries are past the limit of {most:,}. Use fewer.")
    try:
        return Spec.model_validate(keys)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        raise _explain(min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")) from None


def _check_strays(keys: Mapping[str, Any]) -> None:
    """TOML files every key below a table's header under that table."""
    for table in (
        "domain",
        "constants",
        "shapes",
        "regions",
        "reference",
        "guess",
        "unknowns",
        "inputs",
        "data",
        "recurrent",
        "discover",
        "training",
    ):
        entries = keys.get(table)
        entries = entries[-1] if isinstance(entries, list) and entries else entries
        for key, value in entries.items() if isinstance(entries, Mapping) else ():
            could_be_a_name = isinstance(value, int | float | Mapping) or key in keys
            if key in Spec.model_fields and (
                table in ("data", "recurrent", "discover", "training") or not could_be_a_name
            ):
                raise ProblemError(f"`{key}` has slipped under [{table}]. Move it above the first table header.")


def _explain(error: Mapping[str, Any]) -> ProblemError:
    top, *inner = error["loc"]
    if top in ("domain", "constants", "reference", "guess", "regions", "vectors"):
        inner = inner[:1]
    place = shorten(top + "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in inner))
    if error["type"] == "extra_forbidden":
        key = error["loc"][-1]
        known = (Weights if "weights" in inner[:-1] else _TABLES[top] if inner else Spec).model_fields
        fix = nearest(key, known, f"The keys here are {', '.join(known)}.")
        if not inner and key in Training.model_fields:
            fix = "Move it under [training]."
        return ProblemError(f"{place}: unknown key. {fix}")
    if error["type"] == "missing" and not inner:
        return ProblemError(f"`{place}` is missing. Add it, as {_SHAPES[top]}.")
    fix = (
        f"Write {_SHAPES[top]}"
        if top in _SHAPES and "weight" not in inner
        else error["msg"].removeprefix("Value error, ").capitalize()
    )
    return ProblemError(f"{place}: {shorten(repr(error['input']), 60)} cannot be used. {fix}.")
