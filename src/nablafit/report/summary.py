"""A run in a few lines."""

import textwrap
from collections.abc import Mapping
from typing import Any

from nablafit.problem.library import spelled

_ERRORS = {"reference_error": "reference error", "baseline_error": "baseline error"}


def summarize(title: str, record: Mapping[str, Any]) -> str:
    """`record` has the keys of `result.json`."""
    lines = [
        *([title] if title else []),
        f"{record['status']} in {record['seconds']:.1f} s",
        f"  estimated error  {record['estimated_error']:.1e}"
        + f"  (tolerance {record['tolerance']:.1e})" * ("train" not in record.get("rmse", ())),
        *(f"  {label:<15}  {record[key]:.1e}" for key, label in _ERRORS.items() if key in record),
        *(f"  {split} RMSE  {_figures(own)}" for split, own in record.get("rmse", {}).items()),
        *(f"  {name} = {_estimate(own)}" for name, own in record.get("unknowns", {}).items()),
        *(f"  {target} = {spelled(terms)}" for target, terms in record.get("equations", {}).items()),
        *(textwrap.fill(message, 100) for message in record["messages"]),
    ]
    return "\n".join(lines)


def _figures(by_output: Mapping[str, float | None]) -> str:
    return ", ".join(f"{name} {'not finite' if value is None else f'{value:.3g}'}" for name, value in by_output.items())


def _estimate(found: Mapping[str, Any]) -> str:
    return f"{found['value']:.6g} " + (f"± {found['stderr']:.2g}" if found["identifiable"] else "(not identifiable)")
