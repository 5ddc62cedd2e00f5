"""Open counts from a path. AnnData files stay on disk, and are read in blocks."""

import os
import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import anndata as ad
import h5py
import pandas as pd

from ..errors import InputError
from .count_tables import read_count_table
from .tenx import is_tenx_folder, read_tenx_folder, read_tenx_h5

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}
_DASK_CELLS = 8192


@contextmanager
def opened(data: Any, *, cells_in: str | None = None, dask: bool = False) -> Iterator[Any]:
    """An AnnData as it is, or the one at a path. With `dask`, its matrices on disk become Dask arrays."""
    if not isinstance(data, str | os.PathLike):
        yield data
        return
    path = Path(data).expanduser()
    if not path.exists():
        raise InputError(f'There is no file or folder "{data}". Check the path.')
    with ExitStack() as stack:
        try:
            adata = _open(path, stack, cells_in, dask)
        except InputError:
            raise
        except (OSError, KeyError, ValueError, EOFError) as fault:
            raise InputError(
                f'"{data}" cannot be read ({fault}). It may be damaged or incomplete: copy it again.'
            ) from fault
        adata.is_scratch = True  # what a call writes to it never reaches the file
        yield adata


def read_counts(path: str | os.PathLike, *, cells_in: str | None = None) -> ad.AnnData:
    """Read an .h5ad file, a Zarr store, a 10x .h5 file or matrix folder, or a table of counts, into memory.

    From 10x data only gene expression features are kept, named by symbol, with `var["gene_ids"]`. For a table,
    `cells_in` is "rows" or "columns"; it is needed only if the names are neither barcodes nor Ensembl IDs.
    The clustering and prediction functions also take these paths directly.

    Examples
    --------
    >>> import recallx, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     recallx.simulate_counts(30, 40).to_df().to_csv(f"{folder}/counts.csv")
    ...     read_counts(f"{folder}/counts.csv", cells_in="rows").shape
    (30, 40)
    """
    with opened(path, cells_in=cells_in) as adata:
        if isinstance(adata, ad.AnnData):
            del adata.is_scratch
            return adata
    return ad.read_zarr(path) if Path(path).is_dir() else ad.read_h5ad(path)


def _open(path: Path, stack: ExitStack, cells_in: str | None, dask: bool) -> Any:
    if is_tenx_folder(path):
        return read_tenx_folder(path)
    if path.is_dir() and (path / "obs").is_dir():
        import zarr

        return _lazy(zarr.open_group(path, mode="r"), dask)
    if path.suffix in {".h5", ".h5ad"} or h5py.is_hdf5(path):
        file = stack.enter_context(h5py.File(path))
        if "obs" not in file:
            return read_tenx_h5(file)
        if "encoding-type" in file.attrs:
            return _lazy(file, dask)
        with warnings.catch_warnings(action="ignore"):  # anndata remarks on every old element that it reads
            return ad.read_h5ad(path)
    if _TABLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes[-2:]}:
        return read_count_table(path, cells_in)
    raise InputError(
        f'"{path}" is not a kind of input that is known here. Give an .h5ad file, a Zarr store, a 10x .h5 file or '
        "matrix folder, or a .csv, .tsv or .txt table. A Seurat object goes through the R package."
    )


def like_anndata(obs: pd.DataFrame, var: pd.DataFrame, **parts: Any) -> SimpleNamespace:
    """What this package reads of an AnnData, around matrices that anndata would load or refuse."""
    names = {"obs_names": obs.index, "var_names": var.index, "n_obs": len(obs), "n_vars": len(var)}
    return SimpleNamespace(obs=obs, var=var, **names, **parts)


def _lazy(store: Any, dask: bool) -> SimpleNamespace:
    """anndata's own backed mode would load every layer."""

    def matrix(element: Any) -> Any:
        kind = element.attrs["encoding-type"] if element is not None else "null"
        if kind == "null":
            return None
        if dask and kind != "csc_matrix":
            columns = (element.attrs.get("shape") if kind == "csr_matrix" else element.shape)[1]
            return ad.experimental.read_elem_lazy(element, (_DASK_CELLS, int(columns)))
        # A file grown by appending may keep each pointer in its own chunk, and reading all at once takes 4 kB a cell.
        return element if kind == "array" else ad.io.sparse_dataset(element, should_cache_indptr=False)

    def members(name: str, read: Any) -> dict[str, Any]:
        return {key: read(store[name][key]) for key in store[name]} if name in store else {}

    obs, raw = ad.io.read_elem(store["obs"]), None
    if "raw/X" in store:
        raw = SimpleNamespace(X=matrix(store["raw/X"]), var=ad.io.read_elem(store["raw/var"]))
    return like_anndata(
        obs,
        ad.io.read_elem(store["var"]),
        X=matrix(store.get("X")),
        layers=members("layers", matrix),
        raw=raw,
        obsm=_OnDemand(store.get("obsm", {})),
        uns=ChainMap({}, cast(dict, _OnDemand(store.get("uns", {})))),
    )


class _OnDemand(Mapping):
    def __init__(self, group: Any) -> None:
        self._group = group

    def __getitem__(self, key: str) -> Any:
        return ad.io.read_elem(self._group[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._group)

    def __len__(self) -> int:
        return len(self._group)
