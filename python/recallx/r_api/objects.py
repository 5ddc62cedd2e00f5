"""AnnData objects from the parts of a Seurat object, and back."""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..counts import find_counts
from ..errors import InputError, warn
from ..io.matrices import opened
from ..preprocess.selection import given_variable_genes
from .tables import from_r

MOST_NON_ZEROS = 2**31 - 1


class Gatherer:
    """Collects blocks of cells from R, which can free each block before it cuts the next."""

    def __init__(self, genes: int) -> None:
        self._genes = genes
        self._blocks: list[sp.csr_matrix] = []
        self._cells: list[np.ndarray] = []

    def add(self, x: np.ndarray, i: np.ndarray, p: np.ndarray, genes: np.ndarray, cells: np.ndarray, rest: Any) -> None:
        """The slots of a dgCMatrix, and where its rows and columns belong. `rest` is each cell's other counts."""
        columns = i.copy() if np.array_equal(genes, np.arange(self._genes)) else genes[i]
        block = sp.csr_matrix((x.astype(np.float32), columns, p.copy()), (len(cells), self._genes))
        if rest is not None:
            last = np.full(len(cells), self._genes - 1, np.int32), np.arange(len(cells) + 1, dtype=np.int32)
            block = block + sp.csr_matrix((rest.astype(np.float32), *last), block.shape)
        self._blocks.append(block)
        self._cells.append(np.array(cells))

    def anndata(self, parts: dict[str, Any]) -> ad.AnnData:
        parts, cells = from_r(parts), np.concatenate(self._cells)
        counts = self._blocks[0] if len(self._blocks) == 1 else sp.vstack(self._blocks, format="csr")
        self._blocks.clear()
        if not np.array_equal(cells, np.arange(len(parts["obs"]))):
            placing = np.ones(len(cells), np.float32), (cells, np.arange(len(cells)))
            counts = sp.csr_matrix(placing, (len(parts["obs"]), len(cells))) @ counts
        obsm = {name: np.array(values) for name, values in (parts["obsm"] or {}).items()}
        return ad.AnnData(counts, parts["obs"], parts["var"], uns=parts["uns"] or {}, obsm=obsm)


def cells_only(obs: pd.DataFrame) -> ad.AnnData:
    return ad.AnnData(obs=obs)


def seurat_parts(adata: Any, layer: str | None = None) -> dict[str, Any]:
    with opened(adata) as adata:
        counts = find_counts(adata, layer)
        if (stored := counts.stored_values) > MOST_NON_ZEROS:
            raise InputError(
                f"`adata` has {stored:,} non-zero counts, and an R matrix holds at most {MOST_NON_ZEROS:,}. "
                "Convert a subset of the cells, or analyse the file from Python or the command line."
            )
        matrix = counts.in_memory()
        var = counts.var.assign(highly_variable=given_variable_genes(adata, counts))
        if not (var.index.is_unique and adata.obs_names.is_unique):
            warn("Seurat needs unique names, so repeated ones end in .1, .2 and so on.")
        embeddings = {
            name: np.asarray(values)
            for name, values in adata.obsm.items()
            if isinstance(values, np.ndarray | pd.DataFrame)
        }
        slots = {"x": matrix.data.astype(np.float64), "i": matrix.indices, "p": matrix.indptr.astype(np.int32)}
        return {
            **{name: values[:, None] for name, values in slots.items()},  # matrices cross as they are
            "obs": adata.obs,
            "var": var,
            "obsm": {
                name: values.astype(float)
                for name, values in embeddings.items()
                if values.dtype.kind == "f" and values.ndim == 2
            },
            "seurat": dict(adata.uns.get("seurat", {})),
        }
