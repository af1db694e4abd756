"""A run in a few lines."""

import textwrap
from collections.abc import Mapping
from typing import Any

_ERRORS = {"reference_error": "reference error", "baseline_error": "baseline error"}


def summarize(title: str, record: Mapping[str, Any]) -> str:
    """`record` has the keys of `result.json`."""
    lines = [
        *([title] if title else []),
        f"{record['status']} in {record['seconds']:.1f} s",
        f"  estimated error  {record['estimated_error']:.1e}  (tolerance {record['tolerance']:.1e})",
        *(f"  {label:<15}  {record[key]:.1e}" for key, label in _ERRORS.items() if key in record),
        *(textwrap.fill(message, 100) for message in record["messages"]),
    ]
    return "\n".join(lines)
