"""AnnData objects from the parts of a Seurat object, and back."""

from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.threads import running
from ..data.counts import Counts
from ..data.gene_table import contradiction
from ..data.metadata import as_table
from ..data.ownership import RECORD, check_writable, is_record, write_columns
from ..data.samples import is_sample_sheet, read_samples
from ..data.sources import find_counts
from ..errors import InputError, warn
from ..io.features import are_genes
from ..io.matrices import opened
from ..io.storable import storable
from ..io.stores import like_anndata
from .tables import to_r

MOST_NON_ZEROS = 2**31 - 1
_IDENTITIES = "active_ident"


def check_columns(obs: pd.DataFrame, uns: dict[str, Any], columns: list[str], argument: str | None) -> None:
    check_writable(like_anndata(obs, pd.DataFrame(), uns=uns or {}), columns, argument)


def note_columns(table: pd.DataFrame, uns: dict[str, Any]) -> dict[str, Any]:
    """The record of written columns, with those of `table` added."""
    cells = like_anndata(table.iloc[:, :0], pd.DataFrame(), uns=uns or {})
    write_columns(cells, table)
    return cells.uns[RECORD]


def add_layer(joined: Any, **parts: Any) -> None:
    joined.add(**parts)


def gene_contradiction(var: pd.DataFrame) -> str | None:
    return contradiction(var)


def which_are_genes(var: pd.DataFrame) -> np.ndarray:
    return are_genes(var)


def as_anndata(view: Any) -> ad.AnnData:
    """With its own copy of the counts, whatever their values, and with metadata that can be saved."""
    genes = are_genes(view.var)
    obs, var, details = storable(view.obs), storable(view.var), view.uns["seurat"]
    if (renamed := obs.columns != view.obs.columns).any():
        details["renamed"] = pd.DataFrame({"column": obs.columns[renamed], "name": view.obs.columns[renamed]})
    # So that the way back can tell identities that the user chose from those that a later clustering outdates.
    keys = _clusterings(view)
    details["clusterings"] = np.array([key for key in keys if not _same_labels(obs[key], obs[_IDENTITIES])], object)
    counts = view.X.in_memory()
    if not genes.all() and genes.any():
        warn(f"Only gene expression is converted: {(~genes).sum():,} other features are left behind.")
        counts, var = counts[:, genes], var[genes]
    return ad.AnnData(sp.csr_matrix(counts), obs, var, uns=view.uns, obsm=view.obsm)


def _clusterings(adata: Any) -> list[str]:
    """The keys of the results that R would have made the identities, with the usual one first."""
    records = {key: adata.uns[key] for key in adata.obs.columns if is_record(adata.uns.get(key))}
    keys = [key for key, record in records.items() if record.get("strategy", "check") != "check"]
    return sorted(keys, key=lambda key: key != "recall_clusters")


def _same_labels(first: pd.Series, second: pd.Series) -> bool:
    return first.astype(str).equals(second.astype(str))


def _check_size(counts: Counts) -> None:
    """A dense or lazy matrix does not know its non-zeros. If it is large enough, they are counted and not kept."""
    stored = counts.stored_values
    if not stored and len(counts.cells) * len(counts.var) > MOST_NON_ZEROS:
        for _, more in counts.map_blocks(lambda block, _: block.nnz, "Counting non-zeros"):
            if (stored := stored + more) > MOST_NON_ZEROS:
                break
    if stored > MOST_NON_ZEROS:
        raise InputError(
            f"`adata` has {stored:,} non-zero counts or more, and an R matrix holds at most {MOST_NON_ZEROS:,}. "
            "Convert a subset of the cells, or analyse the file from Python or the command line."
        )


def seurat_parts(adata: Any, layer: str | None = None) -> dict[str, Any]:
    if isinstance(adata, list | dict) or (isinstance(adata, str) and is_sample_sheet(Path(adata).expanduser())):
        adata, layer = read_samples(adata, layer=layer), None
    with running(None, verbose=True), opened(adata) as adata:
        counts = find_counts(adata, layer)
        _check_size(counts)
        var = counts.var.assign(highly_variable=counts.variable)
        if not (var.index.is_unique and adata.obs_names.is_unique):
            warn("Seurat needs unique names, so repeated ones end in .1, .2 and so on.")
        details = dict(adata.uns.get("seurat", {}))
        obs, identities = _cell_table(adata, details)
        return {
            "slots": _Slots(counts.in_memory()),
            "obs": obs,
            "identities": identities,
            "var": var,
            "obsm": _embeddings(adata),
            "records": _records(adata),
            "seurat": details,
        }


def knockoff_parts(adata: Any, **options: Any) -> dict[str, Any]:
    """Counts that were just drawn need neither the checks nor the copy of `seurat_parts`."""
    from ..nulls.api import make_knockoffs

    knockoffs = make_knockoffs(adata, **options)
    return {"slots": _Slots(knockoffs.X), "obs": knockoffs.obs, "var": knockoffs.var}


class _Slots:
    """The vectors of a dgCMatrix. R fetches one at a time, and each is freed once R has its copy."""

    def __init__(self, matrix: sp.csr_array) -> None:
        self._vectors = {"x": matrix.data, "i": matrix.indices, "p": matrix.indptr}

    def take(self, name: str) -> np.ndarray:
        vector = self._vectors.pop(name)
        return vector if name == "x" else vector.astype(np.int32, copy=False)


def _cell_table(adata: Any, details: dict[str, Any]) -> tuple[pd.DataFrame, pd.Series | None]:
    """The metadata, and the identities: those that came from R, unless the cells have been clustered since."""
    obs = as_table(adata.obs)
    newer = [key for key in _clusterings(adata) if key not in details.get("clusterings", ())]
    identities = obs[newer[0]] if newer else obs.get(_IDENTITIES)
    if _IDENTITIES in obs and _same_labels(obs[_IDENTITIES], identities):
        identities, obs = obs[_IDENTITIES], obs.drop(columns=_IDENTITIES)
    if "renamed" in details:
        obs = obs.rename(columns=dict(zip(details["renamed"]["column"], details["renamed"]["name"], strict=True)))
    return obs, identities


def _embeddings(adata: Any) -> dict[str, np.ndarray]:
    tables = {name: np.asarray(x) for name, x in adata.obsm.items() if isinstance(x, np.ndarray | pd.DataFrame)}
    return {
        name: values.astype(float) for name, values in tables.items() if values.dtype.kind == "f" and values.ndim == 2
    }


def _records(adata: Any) -> dict[str, Any]:
    """Without the rankings for scanpy's plots, which have `params`."""
    return {key: _for_misc(record) for key, record in adata.uns.items() if is_record(record) and "params" not in record}


def _for_misc(value: Any) -> Any:
    """A record whose lists of one value stay lists on the way back. R would take them for scalars."""
    if isinstance(value, dict):
        return {key: _for_misc(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray) and np.shape(value) == (1,):
        return to_r(np.asarray(value)) | {"keep_dim": True}
    return value
