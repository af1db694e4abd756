"""The bundled problem files."""

import tomllib
from importlib import resources
from pathlib import Path

from nablafit.errors import ProblemError, nearest, shorten


def _texts() -> dict[str, str]:
    files = (file for file in resources.files(__name__).iterdir() if file.name.endswith(".toml"))
    return dict(sorted((file.name.removesuffix(".toml"), file.read_text("utf-8")) for file in files))


def titles() -> dict[str, str]:
    return {name: tomllib.loads(text)["title"] for name, text in _texts().items()}


def copy(name: str, folder: Path) -> Path:
    """Write an example into `folder`. A file of that name which says something else is left alone."""
    texts, path = _texts(), folder / f"{name}.toml"
    if name not in texts:
        fix = nearest(name, texts, f"The examples are {', '.join(texts)}.")
        raise ProblemError(f"there is no example `{shorten(name, 40)}`. {fix}")
    try:
        if path.exists() and path.read_bytes() != texts[name].encode():
            raise ProblemError(f"{path} exists and differs from the example. Move it away first.")
        path.write_bytes(texts[name].encode())
    except OSError as error:
        raise ProblemError(f"{path} cannot be written ({error.strerror}). Change to another folder.") from None
    return path
