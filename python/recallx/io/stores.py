"""AnnData and MuData, in HDF5 or Zarr or in memory, behind the few attributes that this package reads."""

import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any, cast

import anndata as ad
import h5py
import pandas as pd

from ..errors import InputError, listing
from .features import are_genes
from .structure import check_structure, on_disk, reading

_DASK_CELLS = 8192
_RNA_MODALITIES = ("rna", "gex", "gene expression", "gene_expression")


def like_anndata(obs: pd.DataFrame, var: pd.DataFrame, **parts: Any) -> SimpleNamespace:
    """What this package reads of an AnnData, around matrices that anndata would load or refuse."""
    names = {"obs_names": obs.index, "var_names": var.index, "n_obs": len(obs), "n_vars": len(var)}
    return SimpleNamespace(obs=obs, var=var, **names, **parts)


def stand_in(data: Any) -> Any:
    """An object in memory as it is, unless it is a MuData or a view that cannot be written to."""
    if isinstance(getattr(data, "mod", None), Mapping):
        name = _rna_modality({name: modality.var for name, modality in data.mod.items()})
        others = {other: modality.obs for other, modality in data.mod.items() if other != name}
        rna = stand_in(data.mod[name])
        return _with(rna, _joined(rna.obs, data.obs, name, others), rna.uns, owner=rna)
    if isinstance(data, ad.AnnData) and data.is_view and data.isbacked:
        # anndata has no public way to write to such a view. These two are the view's own copies.
        data._obs = pd.DataFrame(data.obs).copy()
        return _with(data, data._obs, data._uns)
    if isinstance(data, ad.AnnData) and not isinstance(data.obs, pd.DataFrame):  # read_lazy leaves records on disk too
        records = {key: part for key, part in data.uns.items() if isinstance(part, dict) and "format_version" in part}
        data.uns.update(_loaded(records))
    return data


def _loaded(part: Any) -> Any:
    if isinstance(part, dict):
        return {key: _loaded(item) for key, item in part.items()}
    if hasattr(part, "to_memory"):
        return part.to_memory()
    return part.compute() if hasattr(part, "compute") else part


def _with(adata: Any, obs: pd.DataFrame, uns: Any, **more: Any) -> SimpleNamespace:
    parts = {name: getattr(adata, name) for name in ("layers", "raw", "obsm")}
    return like_anndata(obs, adata.var, X=main_matrix(adata), uns=uns, **parts, **more)


def main_matrix(adata: Any) -> Any:
    """anndata raises a KeyError for the X of a backed file that has none."""
    try:
        return adata.X
    except KeyError:
        return None


def _rna_modality(features: dict[str, pd.DataFrame]) -> str:
    named = [name for name in features if name.lower() in _RNA_MODALITIES]
    found = named or [name for name, var in features.items() if are_genes(var).any()]
    if len(found) != 1:
        raise InputError(
            f"The modalities ({listing(features)}) do not show which one is gene expression. "
            'Name it "rna", or give that modality alone.'
        )
    return found[0]


def _joined(own: pd.DataFrame, shared: pd.DataFrame, name: str, others: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """A modality's cell metadata, with the object's, and the other modalities' under names such as airr:clone_id."""
    tables = [own, *(table.add_prefix(f"{other}:") for other, table in others.items())]
    tables.append(shared.loc[:, ~shared.columns.astype(str).str.startswith(f"{name}:")])
    aligned = (table if table.index.equals(own.index) else _reindexed(table, own.index) for table in tables)
    joined = pd.concat([table.reset_index(drop=True) for table in aligned], axis=1).set_axis(own.index)
    return joined.loc[:, ~joined.columns.duplicated()].copy()


def _reindexed(table: pd.DataFrame, cells: pd.Index) -> pd.DataFrame:
    return table[~table.index.duplicated(keep=False)].reindex(cells)


def open_store(store: Any, dask: bool) -> Any:
    """The matrices stay on disk. anndata's own backed mode would load every layer."""
    if "mod" in store:
        modalities = {name: store["mod"][name] for name in sorted(store["mod"])}
        name = _rna_modality({name: _table(group, "var") for name, group in modalities.items()})
        adata = _lazy(modalities.pop(name), dask)
        others = {other: _table(group, "obs") for other, group in modalities.items()}
        adata.obs = _joined(adata.obs, _table(store, "obs"), name, others)
        return adata
    if "encoding-type" in store.attrs:
        return _lazy(store, dask)
    if "X" in store and "encoding-type" in store["X"].attrs and "shape" in store["X"].attrs:  # anndata 0.7
        on_disk(ad.io.sparse_dataset(store["X"])).check_ends()
    return _load(store)


def in_memory(adata: Any) -> ad.AnnData:
    """All of what `open_store` opened."""
    if isinstance(adata, ad.AnnData):
        return adata
    loaded = _load(adata.store)
    loaded.obs = adata.obs
    loaded.uns.update(adata.uns.maps[0])
    return loaded


def _load(store: Any) -> ad.AnnData:
    with warnings.catch_warnings(action="ignore"):  # anndata remarks on every old element that it reads
        if isinstance(store, h5py.File):
            adata = ad.read_h5ad(store.filename)
        else:
            adata = ad.io.read_elem(store) if "encoding-type" in store.attrs else ad.read_zarr(store)
    for matrix in (adata.X, *adata.layers.values(), getattr(adata.raw, "X", None)):
        check_structure(matrix)
    return adata


def _table(store: Any, name: str) -> pd.DataFrame:
    table = ad.io.read_elem(store[name])
    if len(table) > 1 and table.index[-1] == table.index[-2] == "":  # as Zarr reads a lost chunk
        raise ValueError(f"names are missing from {name}")
    return table


def _lazy(store: Any, dask: bool) -> SimpleNamespace:
    obs, var, raw = _table(store, "obs"), _table(store, "var"), None

    def matrix(name: str, features: pd.DataFrame) -> Any:
        if name not in store or (kind := (element := store[name]).attrs.get("encoding-type", "array")) == "null":
            return None
        found = element if kind == "array" else ad.io.sparse_dataset(element, should_cache_indptr=False)
        if tuple(found.shape) != (len(obs), len(features)):
            raise ValueError(f"{name} has the shape {found.shape}, for {len(obs):,} cells and {len(features):,} genes")
        if kind != "array":
            on_disk(found).check_ends()
        if dask and kind != "csc_matrix":
            return ad.experimental.read_elem_lazy(element, (_DASK_CELLS, len(features)))
        return found

    if "raw/X" in store:
        raw_var = _table(store, "raw/var")
        raw = SimpleNamespace(X=matrix("raw/X", raw_var), var=raw_var)
    return like_anndata(
        obs,
        var,
        X=matrix("X", var),
        layers={name: matrix(f"layers/{name}", var) for name in store.get("layers", ())},
        raw=raw,
        obsm=_OnDemand(store.get("obsm", {})),
        uns=ChainMap({}, cast(dict, _OnDemand(store.get("uns", {})))),  # the first map takes what is written
        store=store,
    )


class _OnDemand(Mapping):
    def __init__(self, group: Any) -> None:
        self._group = group

    def __getitem__(self, key: str) -> Any:
        element = self._group[key]
        with reading(f'The input\'s "{element.name}"'):
            return ad.io.read_elem(element)

    def __contains__(self, key: object) -> bool:
        return key in self._group

    def __iter__(self) -> Iterator[str]:
        return iter(self._group)

    def __len__(self) -> int:
        return len(self._group)
