"""What a run read, did and wrote. It holds no time and no host, so that a rerun gives the same bytes."""

import hashlib
import json
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..io.atomic import replacing
from ..version import __version__

FILE_NAME = "provenance.json"
FORMAT_VERSION = 1
_LIBRARIES = ("numpy", "scipy", "pandas", "anndata", "numba", "scikit-learn")


def checksums(paths: Iterable[Path]) -> dict[str, str]:
    return {path.as_posix(): _checksum(path) for path in dict.fromkeys(paths)}


def _checksum(path: Path) -> str:
    """SHA-256. That of a folder is of the lines that sha256sum would print for its files, sorted by name."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
    return hashlib.sha256("".join(f"{_checksum(path / name)}  {name}\n" for name in names).encode()).hexdigest()


def without_secrets(value: Any) -> Any:
    """These files get passed around, and a database's URL may hold a password."""
    return re.sub(r"://.*", "://…", value) if isinstance(value, str) else value


def write_provenance(folder: Path, **facts: Any) -> None:
    libraries = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    record = {"format_version": FORMAT_VERSION, "version": __version__, **facts, "libraries": libraries}
    with replacing(folder / FILE_NAME) as scratch:
        scratch.write_text(json.dumps(record, indent=2, ensure_ascii=False, default=_plain) + "\n", "utf-8", newline="")


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return value.as_posix()
    return value.tolist() if hasattr(value, "tolist") else str(value)
