"""A solution on a grid, as a table or for ParaView."""

import itertools
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from nablafit.arrays import Array, Points, take
from nablafit.data.tables import write_columns
from nablafit.errors import ProblemError, located
from nablafit.geometry.box import Box
from nablafit.networks.model import Model
from nablafit.notation.symbols import Expr
from nablafit.problem.problem import Problem

_SIDES = 1001, 201, 61
"""The points along each axis of a grid, by its dimension."""
_VTK_CELLS = 3, 8, 11
"""Line, pixel and voxel, whose corners are listed with the first axis running fastest."""


def export(
    problem: Problem, model: Model, expressions: Mapping[str, Expr], path: Path, at: Mapping[str, float]
) -> None:
    domain = model.domain
    with located(str(path)):
        if path.suffix.lower() not in (".csv", ".vtu"):
            raise ProblemError("a solution is exported as .onnx, .csv or .vtu. Change the suffix.")
        for axis, value in at.items():
            if axis not in domain.axes or not domain.contains({axis: np.array([value])}).all():
                raise ProblemError(
                    f"{axis} = {value:g} is not in the domain. Fix one of {', '.join(domain.axes)} inside its range."
                )
        axes = [axis for axis in domain.axes if axis not in at]
        if not 1 <= len(axes) <= 3:
            raise ProblemError(f"a grid has 1 to 3 axes, and {len(axes)} are free. Fix others, as with --at t=0.")
        side = _SIDES[len(axes) - 1]
        points = Box(domain.ranges).only(axes).grid(side ** len(axes))
        points |= {axis: np.full(side ** len(axes), value) for axis, value in at.items()}
        is_inside = domain.contains(points)
        columns = {name: model.evaluate(own, take(points, is_inside)) for name, own in expressions.items()}
        with replacing(path) as whole:
            if whole.suffix == ".vtu":
                _write_vtu(whole, {axis: points[axis] for axis in axes}, is_inside, columns, problem.names.vectors)
            else:
                with whole.open("w", encoding="utf-8", newline="") as file:
                    write_columns(file, take(points, is_inside) | columns)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    try:
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=path.parent) as scratch:
            yield (whole := Path(scratch, "export" + path.suffix.lower()))
            whole.replace(path)
    except OSError as error:
        raise ProblemError(f"this cannot be written ({error.strerror}). Choose another place.") from None


def _write_vtu(
    path: Path, points: Points, is_inside: Array, columns: Mapping[str, Array], vectors: Mapping[str, tuple[str, ...]]
) -> None:
    """The cells are those with all of their corners inside."""
    from pyevtk.hl import unstructuredGridToVTK

    size, side = len(points), _SIDES[len(points) - 1]
    numbers = np.where(is_inside, np.cumsum(is_inside) - 1, -1).reshape((side,) * size)
    corners = (tuple(slice(by, side - 1 + by) for by in own[::-1]) for own in itertools.product((0, 1), repeat=size))
    cells = np.stack([numbers[own].ravel() for own in corners], axis=1)
    cells, zeros = cells[(cells >= 0).all(axis=1)], np.zeros(is_inside.sum())
    data: dict[str, object] = {}
    for name, values in columns.items():
        pairs = (
            {f"real({name})": values.real, f"imag({name})": values.imag} if np.iscomplexobj(values) else {name: values}
        )
        data |= {key: np.array(own) for key, own in pairs.items()}
    for name, parts in vectors.items():
        if len(parts) <= 3 and all(part in data for part in parts):
            data[name] = (*(data[part] for part in parts), zeros, zeros)[:3]
    # The library writes names as ASCII, without escaping them.
    data = {name.encode("ascii", "xmlcharrefreplace").decode(): own for name, own in data.items()}
    unstructuredGridToVTK(
        str(path.with_suffix("")),
        *(*take(points, is_inside).values(), zeros, zeros)[:3],
        connectivity=cells.ravel(),
        offsets=2**size * np.arange(1, len(cells) + 1),
        cell_types=np.full(len(cells), _VTK_CELLS[size - 1], np.uint8),
        pointData=data,
    )
