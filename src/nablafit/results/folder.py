"""The run folder.

`model.npz` holds the whole run, as JSON text and plain arrays. The other files are views of it for people and
for other programs. So replacing that one file replaces the run, in a single step.
"""

import json
import os
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from nablafit.arrays import Array
from nablafit.data.tables import write_columns
from nablafit.errors import ProblemError, located
from nablafit.problem.problem import Kept, Problem

FORMAT = 1
_MODEL, _RESULT, _HISTORY, _PLOT, _REPORT = "model.npz", "result.json", "history.csv", "plot.png", "report.html"
_DAMAGE: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    zipfile.BadZipFile,
)
_DAMAGE += (ArithmeticError, MemoryError, RuntimeError, StopIteration, zlib.error, SyntaxError, tokenize.TokenError)


@dataclass(frozen=True)
class Contents:
    verb: str
    record: Mapping[str, Any]
    """What `result.json` holds."""
    history: Mapping[str, Array]
    problem: Problem
    description: Mapping[str, Any]
    arrays: Mapping[str, Array]
    """The model, with `description`."""
    extras: Mapping[str, str] = field(default_factory=dict)
    network: Any = None
    """What the caller of `load` gave for a network whose code is not stored."""


def _files(report: bool, verb: str) -> list[str]:
    return [_MODEL, _RESULT, _HISTORY, *[_PLOT, _REPORT] * report, *["discovered.toml"] * (verb == "discover")]


@contextmanager
def _staging(folder: Path, files: list[str]) -> Iterator[tuple[Path, list[str]]]:
    """A scratch folder inside `folder`, and the files of the run that is there now."""
    with located(str(folder)):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            earlier = _files_of_run(folder)
            for name in files:
                if name not in earlier and os.path.lexists(folder / name):
                    raise ProblemError(
                        f"{name} is in the way, and is not part of a run. Move it, or choose another folder."
                    )
            with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder) as scratch:
                yield Path(scratch), earlier
        except OSError as error:
            raise ProblemError(
                f"the run cannot be written ({error.strerror}). Make room, or choose another folder."
            ) from None


def holds_a_run(folder: Path) -> bool:
    return bool(_files_of_run(folder))


def _files_of_run(folder: Path) -> list[str]:
    try:
        with _opened(folder) as (index, _):
            return [name for name in _files(True, "discover") if name in index["files"]]
    except ProblemError:
        return []


def check_writable(folder: Path, report: bool, verb: str = "solve") -> None:
    """Refuse before training what `write` would refuse after it."""
    missing = [own for own in (folder, *folder.parents) if not os.path.lexists(own)]
    with _staging(folder, _files(report, verb)):
        pass
    for own in missing:
        own.rmdir()


def remove(folder: Path) -> None:
    """Delete a run's files, and its folder if that leaves it empty."""
    with suppress(OSError):
        for name in reversed(_files_of_run(folder)):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()


def write(folder: Path, contents: Contents, report: Callable[[Path, Path], object] | None) -> None:
    """`report` writes the plot and the page."""
    files = _files(bool(report), contents.verb)
    index = {
        "format": FORMAT,
        "verb": contents.verb,
        "files": files,
        "record": contents.record,
        "problem": contents.problem.spec.model_dump(exclude_defaults=True),
        "reach": contents.problem.kept.reach,
        "history": list(contents.history),
        "model": contents.description,
    }
    arrays: dict[str, Any] = {"index": np.frombuffer(json.dumps(index).encode(), np.uint8)}
    arrays |= {"history": list(contents.history.values()), **contents.arrays}
    arrays |= {f"mesh {name}": triangles for name, triangles in contents.problem.kept.meshes.items()}
    with _staging(folder, files) as (scratch, earlier):
        with (scratch / _MODEL).open("wb") as whole:
            np.savez(whole, allow_pickle=False, **arrays)
            whole.flush()
            os.fsync(whole.fileno())
        (scratch / _RESULT).write_text(json.dumps(contents.record, indent=2) + "\n", encoding="utf-8")
        with (scratch / _HISTORY).open("w", encoding="utf-8", newline="") as file:
            write_columns(file, contents.history)
        if report:
            report(scratch / _PLOT, scratch / _REPORT)
        for name, text in contents.extras.items():
            (scratch / name).write_text(text, encoding="utf-8")
        for name in set(earlier) - set(files):
            (folder / name).unlink(missing_ok=True)
        for name in files:
            (scratch / name).replace(folder / name)


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, Array]]]:
    if not (folder / _MODEL).is_file():
        raise ProblemError(
            f"this is not a run folder: it has no {_MODEL}. Give the folder that a training command wrote."
        )
    if (folder / _MODEL).is_symlink():
        raise ProblemError(f"{_MODEL} is a link, which is not followed. Put the file itself in the folder.")
    try:
        with (folder / _MODEL).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            # Runs are stored uncompressed, so one that would unpack to more than its size is not ours.
            if sum(member.file_size for member in arrays.zip.infolist()) > os.fstat(file.fileno()).st_size:
                raise ValueError
            index = json.loads(arrays["index"].tobytes())
            if index["format"] > FORMAT:
                raise ProblemError(
                    f"this run has format {index['format']}, which is newer than {FORMAT}. Upgrade nablafit."
                )
            yield index, arrays
    except ProblemError:
        raise
    except _DAMAGE:
        raise ProblemError(f"{_MODEL} is damaged, or is not nablafit's. Copy the run again, or train again.") from None


@contextmanager
def reading(folder: Path) -> Iterator[Contents]:
    """A run's contents. Whatever fails to make sense of them inside is reported as damage."""
    with located(str(folder)), _opened(folder) as (index, arrays):
        history = dict(zip(index["history"], arrays["history"], strict=True))
        problem = Problem(
            None,
            Kept({key[5:]: arrays[key] for key in arrays if key.startswith("mesh ")}, index["reach"]),
            **index["problem"],
        )
        yield Contents(index["verb"], index["record"], history, problem, index["model"], arrays)
