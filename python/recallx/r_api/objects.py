"""AnnData objects from the parts of a Seurat object, and back."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..compute.threads import using_threads
from ..data.counts import Counts
from ..data.ownership import RECORD, check_writable, is_record, write_columns
from ..data.sources import find_counts
from ..errors import InputError, warn
from ..io.matrices import opened
from ..io.stores import like_anndata
from .counts import fill_slots

MOST_NON_ZEROS = 2**31 - 1


def check_columns(obs: pd.DataFrame, uns: dict[str, Any], columns: list[str], argument: str | None) -> None:
    check_writable(like_anndata(obs, pd.DataFrame(), uns=uns or {}), columns, argument)


def note_columns(table: pd.DataFrame, uns: dict[str, Any]) -> dict[str, Any]:
    """The record of written columns, with those of `table` added."""
    cells = like_anndata(table.iloc[:, :0], pd.DataFrame(), uns=uns or {})
    write_columns(cells, table)
    return cells.uns[RECORD]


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
    with using_threads(None), opened(adata) as adata:
        counts = find_counts(adata, layer)
        _check_size(counts)
        matrix = counts.in_memory()
        var = counts.var.assign(highly_variable=counts.variable)
        if not (var.index.is_unique and adata.obs_names.is_unique):
            warn("Seurat needs unique names, so repeated ones end in .1, .2 and so on.")
        embeddings = {
            name: np.asarray(values)
            for name, values in adata.obsm.items()
            if isinstance(values, np.ndarray | pd.DataFrame)
        }
        return {
            "p": matrix.indptr.astype(np.int32)[:, None],  # matrices cross as they are
            "fill_slots": partial(fill_slots, matrix),
            "obs": adata.obs,
            "var": var,
            "obsm": {
                name: values.astype(float)
                for name, values in embeddings.items()
                if values.dtype.kind == "f" and values.ndim == 2
            },
            "records": {key: record for key, record in adata.uns.items() if is_record(record)},
            "seurat": dict(adata.uns.get("seurat", {})),
        }
