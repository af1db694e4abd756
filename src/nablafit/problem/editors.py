"""The JSON Schema of a problem file, with which editors complete and check its keys."""

from typing import Any

from nablafit.problem.schema import Spec

_HINTS = {
    "title": "A heading for the summary and the report.",
    "fields": 'The functions to find, with their arguments: "T(x, y, t)".',
    "vectors": 'Names for groups of fields: { U = ["u", "v"] }.',
    "equations": 'What holds everywhere, or in a region: "u_t = k*u_xx".',
    "conditions": 'What holds at points or on boundaries: "u(x, 0) = sin(x)", "u = 0 on boundary".',
    "periodic": "Axes that wrap around.",
    "space": "The space axes, where they are not those among x, y and z.",
    "domain": 'Two ends for each axis, or a shape for several: "x, y" = "plate - hole".',
    "shapes": "Boxes, balls, polygons and meshes, by name.",
    "regions": "Named parts of the domain: an inequality or a shape.",
    "constants": "A number, an expression, or one of those for each region.",
    "reference": 'A known answer for each field, or file = "...". It only scores the result.',
    "unknowns": 'Numbers to estimate, and functions such as "k(x)".',
    "guess": "A rough starting shape for each field.",
    "inputs": 'Known signals, such as "u(t)".',
    "data": "Files of measurements.",
    "recurrent": "Settings for `learn`.",
    "discover": "The targets and terms for `discover`.",
    "training": "Optional overrides, such as the tolerance.",
}


def json_schema() -> dict[str, Any]:
    schema = Spec.model_json_schema()
    for key, entry in schema["properties"].items():
        entry["description"] = _HINTS[key]
    for name in ("Data", "Input"):
        del schema["$defs"][name]["properties"]["table"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "nablafit problem"}
