"""Feeds the grammar and the loader with atheris. Anything but a `ProblemError` is a fault. Not part of `make test`.

Usage, after `pip install atheris`:
    python tests/fuzz.py -max_total_time=600 -timeout=10 -len_control=0 -max_len=200 -rss_limit_mb=8000
"""

import contextlib
import copy
import sys
import tempfile
import tomllib
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nablafit"]):
    from nablafit import Problem, ProblemError, cli, examples

FOLDER = Path(examples.__file__).parent
TEXTS = [path.read_text("utf-8") for path in sorted(FOLDER.glob("*.toml"))]
WORDS = [
    *"+-*/^()[],'=<>",
    *("x", "t", "y", "u", "T", "k", "0", "1", "2", "-1", "0.5", "1e308", "1e-320", "9^9^9", "pi", "inf", "1j", "²"),
    *("u_x", "u_t", "x''", " on boundary", " where ", " and ", " or ", " in ", " between ", "normal", ">=", " "),
    *(f"{name}(" for name in ("diff", "where", "grad", "div", "lap", "curl", "dot", "advect", "dn", "transpose")),
    *(f"{name}(" for name in ("sqrt", "log", "exp", "abs", "sign", "min", "atan2", "tan", "erf", "acos", "u", "x")),
    *(f"{name}(" for name in ("integral", "delta", "real", "conj")),
]
VALUES = [0, -1, 1e308, 1e-320, 10**30, float("nan"), True, "", "x", "inf", [], [0], [1, 1], [[0, 0]], {}, {"x": 1}]


def spliced(text, source):
    start = source.ConsumeIntInRange(0, len(text))
    words = "".join(source.PickValueInList(WORDS) for _ in range(source.ConsumeIntInRange(0, 7)))
    return text[:start] + words + text[start + source.ConsumeIntInRange(0, 6) :]


def mutated(value, source):
    if isinstance(value, dict | list) and value and source.ConsumeIntInRange(0, 15):
        key = source.PickValueInList(list(value) if isinstance(value, dict) else list(range(len(value))))
        value[key] = mutated(value[key], source)
        if isinstance(key, str) and not source.ConsumeIntInRange(0, 15):
            value[spliced(key, source)] = value.pop(key)
        return value
    is_text = isinstance(value, str) and source.ConsumeIntInRange(0, 15)
    return spliced(value, source) if is_text else copy.deepcopy(source.PickValueInList(VALUES))


def one(data):
    source = atheris.FuzzedDataProvider(data)
    text = source.PickValueInList(TEXTS)
    with contextlib.suppress(ProblemError):
        if source.ConsumeIntInRange(0, 9):
            keys = tomllib.loads(text)
            for _ in range(source.ConsumeIntInRange(1, 3)):
                key = source.PickValueInList([*keys, "equations", "conditions"])
                keys[key] = mutated(keys.get(key), source)
            problem = Problem(FOLDER, **keys)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                cut, path = source.ConsumeIntInRange(0, len(text)), Path(scratch, "problem.toml")
                path.write_bytes(text[:cut].encode() + source.ConsumeBytes(40) + text[cut:].encode())
                problem = Problem.load(path)
        str(problem)
        cli._verbs(problem)


if __name__ == "__main__":
    atheris.Setup(sys.argv, one)
    atheris.Fuzz()
