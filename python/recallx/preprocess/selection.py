"""The variable genes' counts, which are all that clustering holds in memory."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata.utils import make_index_unique

from ..blocks import Stack
from ..counts import Counts, find_counts
from ..errors import InputError, check_whole, listing, warn
from ..progress import counted, say
from ..threads import kernel
from .normalize import log_normalize
from .sparse import by_gene
from .variable_genes import count_totals, row_sums, variability

LEAST_CELLS = 20


@dataclass(frozen=True)
class Selection:
    """The cells that have counts, by the chosen genes."""

    counts: sp.csr_array
    library: np.ndarray  # over all genes
    genes: pd.Index
    kept: np.ndarray  # which of the object's cells these are
    source: str
    batch: np.ndarray
    embedding: np.ndarray | None = None

    def by_gene(self) -> sp.csc_array:
        return by_gene(self.counts, np.arange(len(self.library)))

    def expression(self, cells: np.ndarray) -> sp.csc_array:
        return log_normalize(by_gene(self.counts, cells), self.library[cells])

    def subset(self, cells: np.ndarray) -> "Selection":
        parts = {name: getattr(self, name) for name in ("counts", "library", "kept", "batch", "embedding")}
        return replace(self, **{name: part[cells] for name, part in parts.items() if part is not None})


def select_genes(adata: Any, layer: str | None, n_top_genes: int) -> Selection:
    """The object's variable genes if it has any, and otherwise the top genes by Seurat's vst."""
    check_whole("n_top_genes", n_top_genes, 1)
    counts = find_counts(adata, layer, least_cells=LEAST_CELLS)
    chosen = given_variable_genes(adata, counts)
    if chosen.any():
        say(f"Using the object's {counted(chosen.sum(), 'variable gene')}.")
    else:
        scores = variability(counts, count_totals(counts))
        chosen[np.argsort(-scores, kind="stable")[:n_top_genes]] = True
        chosen &= scores > 0
        say(f"Found {counted(chosen.sum(), 'variable gene')}.")

    column = np.where(chosen, chosen.cumsum() - 1, -1).astype(np.int32)

    def narrow(block: sp.csr_array, _: slice) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        library = row_sums(block.data, block.indptr)  # first, as the block is narrowed in its own memory
        return library, _keep_columns(block.data, block.indices, block.indptr, column)

    cells, genes = len(counts.cells), _unique(counts.var.index[chosen].astype(str))
    library, stack = np.empty(cells), Stack((cells, len(genes)))
    for rows, (totals, narrowed) in counts.map_blocks(narrow, "Reading the variable genes"):
        library[rows] = totals
        stack.add(rows, *narrowed)
    selection = Selection(stack.matrix(), library, genes, np.arange(cells), counts.source, np.zeros(cells, int))
    if library.all():
        return selection
    if (usable := np.count_nonzero(library)) < LEAST_CELLS:
        raise InputError(f"`adata` has {counted(usable, 'cell')} with any counts. Give at least {LEAST_CELLS}.")
    empty = counts.cells[library == 0]
    warn(f"Leaving out {counted(len(empty), 'cell')} with no counts: {listing(empty, 3)}.")
    return selection.subset(np.flatnonzero(library))


def given_variable_genes(adata: Any, counts: Counts) -> np.ndarray:
    if "highly_variable" not in adata.var:
        return np.zeros(len(counts.var), bool)
    flags = pd.Index(np.asarray(adata.var["highly_variable"], object)).isin([True, "True", "TRUE"])
    return flags if counts.var.index.equals(adata.var_names) else counts.var.index.isin(adata.var_names[flags])


def _unique(genes: pd.Index) -> pd.Index:
    if not genes.is_unique:
        repeated = listing(genes[genes.duplicated()].unique(), 3)
        warn(f"Some genes share a name ({repeated}). The results tell them apart with -1, -2 and so on.")
    return make_index_unique(genes)


@kernel
def _keep_columns(
    data: np.ndarray, genes: np.ndarray, indptr: np.ndarray, column: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    stored, new_indptr = 0, np.zeros_like(indptr)
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            target = column[np.uint32(genes[at])]
            data[stored], genes[stored] = data[at], target
            stored += target >= 0
        new_indptr[row + 1] = stored
    return data[:stored].copy(), genes[:stored].copy(), new_indptr
