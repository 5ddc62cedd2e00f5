"""Write results as a table, or into a copy of the input."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import pandas as pd

from .atomic import replacing
from .storable import storable
from .stores import in_memory

_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(text: Any) -> Any:
        return text.astype("string").astype(object).str.replace(_FORMULA, "'", regex=True)

    table = table.reset_index(allow_duplicates=True) if table.index.name else table.copy()
    for at, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind) and table.iloc[:, at].notna().any():
            table.isetitem(at, inert(table.iloc[:, at]))
    with replacing(path) as scratch:
        table.to_csv(scratch, index=False, lineterminator="\n", header=list(inert(table.columns)))


def write_h5ad(adata: Any, path: Path) -> None:
    """All of what `opened` opened, with the cell metadata and the records that it now has. `path` is a new file."""
    store, obs = getattr(adata, "store", None), storable(adata.obs)
    if isinstance(store, h5py.File):
        shutil.copyfile(store.filename, path)  # so the counts never have to fit in memory
        with _HoldingFaults(path, "r+") as raw, h5py.File(raw, "r+") as file:
            _update(file, adata, obs)
        return
    with _HoldingFaults(path, "w+") as raw, h5py.File(raw, "w") as file:
        if isinstance(store, h5py.Group):  # one modality of several
            file.attrs.update({name: store.attrs[name] for name in ("encoding-type", "encoding-version")})
            for name in store:
                store.copy(name, file)
            _update(file, adata, obs)
        else:
            loaded = in_memory(adata)
            given, loaded.obs, loaded.var = loaded.obs, obs, storable(loaded.var)
            loaded.strings_to_categoricals()
            ad.io.write_elem(file, "/", loaded)
            if loaded.raw is None:
                file.pop("raw", None)  # earlier releases of anndata cannot read a None
            loaded.obs = given  # the report names columns as the user does


def _update(file: h5py.File, adata: Any, obs: pd.DataFrame) -> None:
    before = ad.io.read_elem(file["obs"])
    ad.io.write_elem(file, "obs", obs)
    if "uns" not in file:
        ad.io.write_elem(file, "uns", {})
    for key, record in adata.uns.maps[0].items():  # the others are in the file already
        ad.io.write_elem(file["uns"], key, record)
    for name in obs.columns.intersection(before.columns):
        if not obs[name].equals(before[name]):
            file["uns"].pop(f"{name}_colors", None)  # scanpy's, for the earlier labels


class _HoldingFaults(io.FileIO):
    """HDF5 crashes the process after a write has failed, as on a full disk. So it is raised once HDF5 is done."""

    _fault: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        with self._held():
            while rest and not self._fault:
                rest = rest[super().write(rest) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        with self._held():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _held(self) -> Iterator[None]:
        try:
            yield
        except OSError as fault:
            self._fault = self._fault or fault

    def __exit__(self, *_: object) -> None:
        self.close()
        if self._fault:
            raise self._fault
