"""Models on disk: model.json, a safetensors file and, for trees, LightGBM's text model."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from .. import __version__
from ..errors import InputError
from ..io.atomic import replacing
from .data_format import DataFormat
from .model import ExpansionModel, scorer_of
from .models.trees import Trees

FORMAT, FORMAT_VERSION, MANIFEST = "recallx expansion model", 1, "model.json"
_TABLES = ("history", "metrics", "trials")
_FILES = {"weights": "weights-{}.safetensors", "trees": "trees-{}.txt"}


def to_files(model: ExpansionModel) -> dict[str, bytes]:
    """The contents of a model's folder, with the manifest last."""
    steps = {field.name: getattr(model.data_format, field.name) for field in fields(DataFormat)}
    tensors = {"mean": steps.pop("mean"), "sd": steps.pop("sd"), "training_cells": model.training_cells}
    tensors = {name: np.ascontiguousarray(values) for name, values in (tensors | model.scorer.tensors).items()}
    parts = {"weights": safetensors.numpy.save(tensors)}
    if isinstance(model.scorer, Trees):
        parts["trees"] = model.scorer.text.encode()
    names = {part: _file_name(part, content) for part, content in parts.items()}
    manifest = {
        **{"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__, "files": names},
        **{name: getattr(model, name) for name in ("name", "kind", "calibration", "settings")},
        **{name: _as_json(getattr(model, name)) for name in _TABLES},
        "data_format": steps,
    }
    text = json.dumps(manifest, indent=1, allow_nan=False, default=lambda value: value.tolist())
    return {names[part]: content for part, content in parts.items()} | {MANIFEST: text.encode()}


def from_files(read: Callable[[str], bytes]) -> ExpansionModel:
    manifest = json.loads(read(MANIFEST))
    if manifest["format"] != FORMAT:
        raise ValueError(f"its {MANIFEST} is another program's")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(f"The model was saved by recallx {manifest['written_by']}. Upgrade recallx to open it.")
    parts = {part: read(name) for part, name in manifest["files"].items()}
    for part, name in manifest["files"].items():
        if name != _file_name(part, parts[part]):
            raise ValueError(f"{name} has changed since it was saved")
    tensors = safetensors.numpy.load(parts["weights"])
    steps = DataFormat(mean=tensors.pop("mean"), sd=tensors.pop("sd"), **manifest["data_format"])
    record = {name: _as_table(manifest[name]) for name in _TABLES} | {"training_cells": tensors.pop("training_cells")}
    scorer = scorer_of(manifest["kind"], tensors, parts.get("trees", b"").decode(), steps.zero_row)
    slope, intercept = manifest["calibration"]
    return ExpansionModel(
        manifest["name"], manifest["kind"], steps, scorer, (slope, intercept), manifest["settings"], **record
    )


def check_destination(path: str | os.PathLike, overwrite: bool) -> Path:
    folder = Path(path).expanduser()
    if folder.is_file() or ((folder / MANIFEST).exists() and FORMAT.encode() not in (folder / MANIFEST).read_bytes()):
        raise InputError(f'"{path}" holds something that is not a recallx model. Choose another folder.')
    if (folder / MANIFEST).exists() and not overwrite:
        raise InputError(f'"{path}" already holds a model. Choose another folder, or replace it with `overwrite=True`.')
    return folder


def save(model: ExpansionModel, path: str | os.PathLike, overwrite: bool) -> None:
    """Weights are named after their contents and the manifest is written last, so one rename switches models."""
    folder, files = check_destination(path, overwrite), to_files(model)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content)
    for pattern in _FILES.values():
        for former in folder.glob(pattern.format("[0-9a-f]" * 16)):
            if former.name not in files:
                former.unlink()


def _file_name(part: str, content: bytes) -> str:
    return _FILES[part].format(hashlib.sha256(content).hexdigest()[:16])


def _as_json(table: pd.DataFrame) -> dict[str, Any]:
    flat = table.reset_index() if table.index.name else table
    return {"index": table.index.name, "columns": flat.astype(object).where(flat.notna(), None).to_dict("list")}


def _as_table(stored: dict[str, Any]) -> pd.DataFrame:
    columns = {name: [np.nan if x is None else x for x in values] for name, values in stored["columns"].items()}
    return pd.DataFrame(columns).set_index(stored["index"]) if stored["index"] else pd.DataFrame(columns)
