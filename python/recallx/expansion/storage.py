"""Models on disk: model.json, a safetensors file and, for trees, LightGBM's text model."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import safetensors.numpy
from filelock import SoftFileLock, Timeout

from ..errors import InputError
from ..io.atomic import replacing
from ..version import __version__

FORMAT, FORMAT_VERSION, MANIFEST = "recallx expansion model", 2, "model.json"
TABLES = ("history", "metrics", "trials")
_LOCK, _PATIENCE = "model.lock", 60  # seconds
_FILES = {"weights": "weights-{}.safetensors", "trees": "trees-{}.txt"}


class Parts(NamedTuple):
    """What a model's files hold."""

    description: dict[str, Any]  # whatever JSON can hold, and the tables
    tensors: dict[str, np.ndarray]
    trees: str


def pack(parts: Parts) -> dict[str, bytes]:
    """The contents of a model's folder, with the manifest last."""
    tensors = {name: np.ascontiguousarray(values) for name, values in parts.tensors.items()}
    contents = {"weights": safetensors.numpy.save(tensors)}
    if parts.trees:
        contents["trees"] = parts.trees.encode()
    names = {part: _file_name(part, content) for part, content in contents.items()}
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__, "files": names}
    manifest |= parts.description | {name: _as_json(parts.description[name]) for name in TABLES}
    text = json.dumps(manifest, indent=1, allow_nan=False, default=lambda value: value.tolist())
    return {names[part]: content for part, content in contents.items()} | {MANIFEST: text.encode()}


def unpack(read: Callable[[str], bytes]) -> Parts:
    manifest = json.loads(read(MANIFEST))
    if manifest["format"] != FORMAT:
        raise ValueError(f"its {MANIFEST} is another program's")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(f"The model was saved by recallx {manifest['written_by']}. Upgrade recallx to open it.")
    contents = {part: read(name) for part, name in manifest["files"].items()}
    for part, name in manifest["files"].items():
        if name != _file_name(part, contents[part]):
            raise ValueError(f"{name} has changed since it was saved")
    description = manifest | {name: _as_table(manifest[name]) for name in TABLES}
    return Parts(description, safetensors.numpy.load(contents["weights"]), contents.get("trees", b"").decode())


def check_destination(path: str | os.PathLike, overwrite: bool) -> Path:
    folder = Path(path).expanduser()
    if folder.is_file() or ((folder / MANIFEST).exists() and FORMAT.encode() not in (folder / MANIFEST).read_bytes()):
        raise InputError(f'"{path}" holds something that is not a recallx model. Choose another folder.')
    if (folder / MANIFEST).exists() and not overwrite:
        raise InputError(f'"{path}" already holds a model. Choose another folder, or replace it with `overwrite=True`.')
    return folder


def save(files: dict[str, bytes], path: str | os.PathLike, overwrite: bool) -> None:
    """Weights are named after their contents and the manifest is written last, so one rename switches models."""
    folder = check_destination(path, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Without the lock, each of two saves could clear away the other's weights. A dead process's lock is reclaimed.
        with SoftFileLock(folder / _LOCK, _PATIENCE):
            check_destination(path, overwrite)
            try:
                for name, content in files.items():
                    with replacing(folder / name) as scratch:
                        scratch.write_bytes(content)
            finally:
                _remove_unused(folder)
    except Timeout:
        raise InputError(
            f'Another process is saving a model in "{path}". If none is, delete the file {_LOCK} there.'
        ) from None
    except OSError as fault:
        cause = fault.__cause__ if isinstance(fault.__cause__, OSError) else fault
        raise InputError(
            f'The model could not be saved in "{path}" ({cause.strerror or cause}). Any model that was there '
            "is unchanged. Free some space, or choose another folder."
        ) from None


def _remove_unused(folder: Path) -> None:
    """The weights of the model that was replaced, or of a save that failed."""
    manifest = (folder / MANIFEST).read_bytes() if (folder / MANIFEST).exists() else b""
    for pattern in _FILES.values():
        for file in folder.glob(pattern.format("[0-9a-f]" * 16)):
            if file.name.encode() not in manifest:
                file.unlink()


def _file_name(part: str, content: bytes) -> str:
    return _FILES[part].format(hashlib.sha256(content).hexdigest()[:16])


def _as_json(table: pd.DataFrame) -> dict[str, Any]:
    flat = table.reset_index() if table.index.name else table
    return {"index": table.index.name, "columns": flat.astype(object).where(flat.notna(), None).to_dict("list")}


def _as_table(stored: dict[str, Any]) -> pd.DataFrame:
    columns = {name: [np.nan if x is None else x for x in values] for name, values in stored["columns"].items()}
    return pd.DataFrame(columns).set_index(stored["index"]) if stored["index"] else pd.DataFrame(columns)
