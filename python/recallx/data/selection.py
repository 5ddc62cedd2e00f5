"""The cells and genes that clustering holds in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata.utils import make_index_unique

from ..compute.blocks import Stack
from ..compute.rows import Rows, places_of
from ..compute.sparse import by_gene
from ..errors import listing, warn
from .counts import BLOCK_CELLS, Counts

LEAST_CELLS = 20


@dataclass(frozen=True)
class SomeCells:
    """The counts of the cells that are True in `wanted`, wherever they lie."""

    counts: Counts
    wanted: np.ndarray

    def __len__(self) -> int:
        return int(np.count_nonzero(self.wanted))

    def map_blocks[R](self, function: Callable[[sp.csr_array], R], task: str) -> Iterator[tuple[slice, R]]:
        """As `Counts.map_blocks`, with rows counted among the wanted cells."""
        wanted, before = self.wanted, np.append(0, self.wanted.cumsum())
        genes = np.arange(len(self.counts.var), dtype=np.int32)

        def of_wanted(block: sp.csr_array, rows: slice) -> R | None:
            if not len(cells := np.flatnonzero(wanted[rows])):
                return None
            return function(
                block if len(cells) == block.shape[0] else Rows.of(block).taken(cells, genes).matrix(len(genes))
            )

        for rows, result in self.counts.map_blocks(of_wanted, task):
            if result is not None:
                yield slice(before[rows.start], before[rows.stop]), result


@dataclass(frozen=True)
class Selection:
    """Some of an object's cells, by some of its genes."""

    counts: sp.csr_array
    library: np.ndarray  # over all genes
    cells: np.ndarray  # which of the object's these are
    genes: np.ndarray  # likewise
    batch: np.ndarray
    covariates: np.ndarray  # cells by none or more, standardised

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def rows(self) -> Rows:
        return Rows.of(self.counts)

    def by_gene(self) -> sp.csc_array:
        return by_gene(self.counts, np.arange(len(self)))

    def subset(self, cells: np.ndarray | None = None, genes: np.ndarray | None = None) -> Selection:
        cells = np.arange(len(self)) if cells is None else cells
        genes = np.arange(len(self.genes)) if genes is None else genes
        counts = self.rows.taken(cells, places_of(genes, len(self.genes))).matrix(len(genes))
        parts = {name: getattr(self, name)[cells] for name in ("library", "cells", "batch", "covariates")}
        return replace(self, counts=counts, genes=self.genes[genes], **parts)


def select(source: SomeCells, genes: np.ndarray) -> Selection:
    """Read these genes, as one batch."""
    [selection] = select_in_chunks(source, genes, len(source))
    return selection


def select_in_chunks(source: SomeCells, genes: np.ndarray, least_cells: int) -> Iterator[Selection]:
    """In one pass, with only one chunk in memory."""
    width, cells = len(source.counts.var), np.flatnonzero(source.wanted)
    places = places_of(genes, width)

    def narrow(block: sp.csr_array) -> tuple[np.ndarray, Rows]:
        rows = Rows.of(block)
        library = rows.totals()  # first, as the block is narrowed in its own memory
        return library, rows if len(genes) == width else rows.relabelled(places)

    start, library, stack = 0, np.empty(len(cells)), Stack((min(least_cells + BLOCK_CELLS, len(cells)), len(genes)))
    for rows, (totals, narrowed) in source.map_blocks(narrow, "Reading counts"):
        library[rows] = totals.clip(1)
        stack.add(
            slice(rows.start - start, rows.stop - start),
            narrowed.values,
            narrowed.genes.view(np.int32),
            narrowed.starts,
        )
        if (size := rows.stop - start) >= least_cells or rows.stop == len(cells):
            own, one_batch = slice(start, rows.stop), np.zeros(size, int)
            yield Selection(stack.matrix(size), library[own], cells[own], genes, one_batch, np.zeros((size, 0)))
            start, stack = rows.stop, Stack((least_cells + BLOCK_CELLS, len(genes)))


def gene_names(counts: Counts) -> pd.Index:
    """Genes that share a name are told apart with -1, -2 and so on."""
    if not (genes := counts.var.index.astype(str)).is_unique:
        repeated = listing(genes[genes.duplicated()].unique(), 3)
        warn(f"Some genes share a name ({repeated}). The results tell them apart with -1, -2 and so on.")
    return make_index_unique(genes)
