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
    """Write an example and its data into `folder`. A file of the same name that says something else is left alone."""
    texts = _texts()
    if name not in texts:
        fix = nearest(name, texts, f"The examples are {', '.join(texts)}.")
        raise ProblemError(f"there is no example `{shorten(name, 40)}`. {fix}")
    keys = tomllib.loads(texts[name])
    entries = [*keys.get("data", ()), *keys.get("inputs", {}).values()]
    names = [f"{name}.toml", *(entry["file"] for entry in entries if "file" in entry)]
    files = {folder / own: resources.files(__name__).joinpath(own).read_bytes() for own in names}
    try:
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise ProblemError(f"{path} exists and differs from the example. Move it away first.")
        for path, content in files.items():
            path.write_bytes(content)
    except OSError as error:
        raise ProblemError(
            f"{error.filename} cannot be written ({error.strerror}). Change to another folder."
        ) from None
    return folder / names[0]
