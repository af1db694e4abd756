"""The triangles of an STL file."""

from pathlib import Path

import numpy as np

from nablafit.arrays import Array
from nablafit.data.text import check_size
from nablafit.errors import ProblemError

_LARGEST = 100_000_000


def read_mesh(path: Path) -> Array:
    """As (triangle, corner, axis)."""
    import trimesh

    check_size(path, _LARGEST)
    try:
        mesh = trimesh.load_mesh(path, file_type="stl")
    except (OSError, ValueError, IndexError) as error:
        raise ProblemError(f"this cannot be read as an STL file ({error}). Export it again.") from None
    if not len(mesh.faces):
        raise ProblemError("this holds no triangles. Export the part as an STL file.")
    if not mesh.is_watertight:
        raise ProblemError("the surface is not closed, so it has no inside. Export the part as a solid.")
    return np.array(mesh.triangles[mesh.area_faces > 0], dtype=float)
