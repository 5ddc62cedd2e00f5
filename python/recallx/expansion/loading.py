"""From a model's name, folder or zip to the model."""

import os
import pickle
import zipfile
import zlib
from contextlib import ExitStack
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
from safetensors import SafetensorError

from ..compute.threads import running
from ..errors import InputError, listing
from . import storage
from .baseline import baseline
from .importers import published, scxpand
from .model import ExpansionModel

_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, EOFError, OSError),
    *(pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, SafetensorError),
)


@cache
def _gene_sets() -> ExpansionModel:
    """Written by scripts/fit_gene_sets.py."""
    return _read(Path(__file__).with_name("gene_sets"))


BUILT_IN = {"gene_sets": _gene_sets, "baseline": baseline}


def load_model(name_or_path: str | os.PathLike | ExpansionModel, *, verbose: bool = True) -> ExpansionModel:
    """Load a model of clonal expansion.

    Parameters
    ----------
    name_or_path
        "gene_sets" or "baseline", which are built in; a published model such as "pan_cancer_autoencoder", which is
        downloaded once (see `list_models`); or a folder or zip saved by recallx or trained by scxpand. No code in a
        model's files is ever run.
    verbose
        Say when a download starts.

    Examples
    --------
    >>> load_model("baseline")
    Expansion model "baseline" (logistic): 29 genes, scaled to 10000, log1p
    """
    if isinstance(name_or_path, ExpansionModel):
        return name_or_path
    if not isinstance(name_or_path, str | os.PathLike):
        raise InputError(f"`model` is a {type(name_or_path).__name__}. Give a model, or the name or path of one.")
    if isinstance(name_or_path, str) and name_or_path in BUILT_IN:
        return BUILT_IN[name_or_path]()
    if name_or_path in published.NAMES:
        with running(1, verbose):
            return _read(published.fetch(str(name_or_path), _check_published))
    if not (path := Path(name_or_path).expanduser()).exists():
        names = listing([*BUILT_IN, *published.NAMES])
        raise InputError(f'There is no model "{name_or_path}". Give the path of a folder or zip, or one of {names}.')
    return _read(path)


def list_models() -> pd.DataFrame:
    """The models that `load_model` knows by name, and whether each is ready to use without a download.

    Examples
    --------
    >>> list_models().index[:3].tolist()
    ['gene_sets', 'baseline', 'pan_cancer_autoencoder']
    """
    rows = [(name, "logistic", True, "built in") for name in BUILT_IN]
    rows += [(name, kind, published.cache_folder(name).exists(), "scXpand") for name, kind in published.NAMES.items()]
    return pd.DataFrame(rows, columns=["name", "kind", "ready", "source"]).set_index("name")


def _read(path: Path) -> ExpansionModel:
    try:
        with ExitStack() as stack:
            root: Any = path
            if path.name in (storage.MANIFEST, *scxpand.FILES):
                root = path = path.parent
            elif path.is_file():
                root = zipfile.Path(stack.enter_context(zipfile.ZipFile(path)))
            found = _model_folders(root, depth=2)
            if len(found) != 1:
                names = listing(PurePosixPath(str(folder)).name for folder in found)
                raise InputError(
                    f'"{path}" holds several models: {names}. Give the folder of one.'
                    if found
                    else f'"{path}" holds no {storage.MANIFEST} or {scxpand.MANIFEST}. Give a model\'s folder or zip.'
                )
            files = _files_in(found[0])

            def read(name: str) -> bytes:
                if name not in files:
                    raise ValueError(f"it has no file {name}")
                return files[name].read_bytes()

            if storage.MANIFEST in files:
                return ExpansionModel.from_files(read)
            return scxpand.from_files(read, files, path.resolve().name.removesuffix(".zip"))
    except InputError:
        raise
    except _DAMAGE as fault:
        cause = f"it lacks {fault}" if isinstance(fault, KeyError) else fault
        raise InputError(f'The model "{path}" cannot be used: {cause}. Copy, download or train it again.') from fault


def _check_published(folder: Path) -> None:
    if (kind := _read(folder).kind) != published.NAMES[folder.name]:
        raise ValueError(f'it holds a model of the kind "{kind}"')


def _files_in(folder: Any) -> dict[str, Any]:
    return {published.plain_name(file.name): file for file in folder.iterdir() if file.is_file()}


def _model_folders(folder: Any, depth: int) -> list[Any]:
    if _files_in(folder).keys() & {storage.MANIFEST, scxpand.MANIFEST}:
        return [folder]
    inner = [child for child in folder.iterdir() if depth and child.is_dir() and not child.name.startswith(".")]
    return [found for child in inner for found in _model_folders(child, depth - 1)]
