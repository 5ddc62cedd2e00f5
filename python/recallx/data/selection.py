"""The variable genes' counts, which are all that clustering holds in memory."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata.utils import make_index_unique

from ..compute.blocks import Stack
from ..compute.rows import Rows
from ..compute.sparse import by_gene
from ..errors import InputError, listing, warn
from ..progress import counted
from .counts import Counts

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

    def subset(self, cells: np.ndarray) -> Selection:
        parts = {name: getattr(self, name) for name in ("counts", "library", "kept", "batch", "embedding")}
        return replace(self, **{name: part[cells] for name, part in parts.items() if part is not None})


def select(counts: Counts, chosen: np.ndarray) -> Selection:
    """Read the genes that are True in `chosen`."""
    column = np.where(chosen, chosen.cumsum() - 1, -1).astype(np.int32)

    def narrow(block: sp.csr_array, _: slice) -> tuple[np.ndarray, Rows]:
        rows = Rows.of(block)
        library = rows.totals()  # first, as the block is narrowed in its own memory
        return library, rows.relabelled(column)

    cells, genes = len(counts.cells), _unique(counts.var.index[chosen].astype(str))
    library, stack = np.empty(cells), Stack((cells, len(genes)))
    for rows, (totals, narrowed) in counts.map_blocks(narrow, "Reading the variable genes"):
        library[rows] = totals
        stack.add(rows, narrowed.values, narrowed.genes.view(np.int32), narrowed.starts)
    selection = Selection(stack.matrix(), library, genes, np.arange(cells), counts.source, np.zeros(cells, int))
    if library.all():
        return selection
    if (usable := np.count_nonzero(library)) < LEAST_CELLS:
        raise InputError(f"`adata` has {counted(usable, 'cell')} with any counts. Give at least {LEAST_CELLS}.")
    empty = counts.cells[library == 0]
    warn(f"Leaving out {counted(len(empty), 'cell')} with no counts: {listing(empty, 3)}.")
    return selection.subset(np.flatnonzero(library))


def _unique(genes: pd.Index) -> pd.Index:
    if not genes.is_unique:
        repeated = listing(genes[genes.duplicated()].unique(), 3)
        warn(f"Some genes share a name ({repeated}). The results tell them apart with -1, -2 and so on.")
    return make_index_unique(genes)
