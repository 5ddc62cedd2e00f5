"""The labelled cells, read once from wherever they are, and then in any order."""

import re
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ...compute.rows import Rows
from ...compute.threads import stream
from ...data.counts import BLOCK_CELLS, Counts
from ...data.sources import find_counts
from ...errors import InputError, listing, warn
from ...genes.alignment import Alignment, Catalogue, genes_of
from ...genes.identifiers import symbols_of
from ...io.matrices import opened
from ...progress import counted, say
from ..annotations import read_labels, strata_of
from ..seen import fingerprints
from .split import Patients, patients_of

# A TCR's V, D and J segments name its clone, and mitochondrial genes the state of its sample. Neither carries over.
_NAMES_ITS_SOURCE = re.compile(r"TR[ABGD][VJ]([-_.]?\d|[ABP]\d?$)|TR[BD]D\d|MT[-_.]", re.IGNORECASE)


class Store:
    """Aligned counts in a scratch file. Training is then the same from memory, a file or Dask, and as small."""

    def __init__(self, file: IO[bytes], starts: np.ndarray) -> None:
        self._file, self._starts, self._lock = file, starts, threading.Lock()

    def read(self, cells: np.ndarray) -> Rows:
        first, last = self._starts[cells], self._starts[cells + 1]
        starts = np.append(0, np.cumsum(last - first))
        pairs, runs = np.empty((starts[-1], 2), np.uint32), np.flatnonzero(first != np.append(-1, last[:-1]))
        edges = starts[np.append(runs, len(cells))].tolist()
        with self._lock:
            for place, start, end in zip(first[runs].tolist(), edges, edges[1:], strict=False):
                self._file.seek(8 * place)
                self._file.readinto(pairs[start:end])  # type: ignore[attr-defined]
        return Rows(pairs[:, 0].view(np.float32).copy(), pairs[:, 1].copy(), starts)


@dataclass(frozen=True)
class Cohort:
    """`cells` are rows of `adata`. The other arrays, and the store, have an entry for each of them."""

    adata: Any
    cells: np.ndarray
    labels: np.ndarray
    patients: Patients
    strata: pd.DataFrame
    fingerprints: np.ndarray
    genes: list[str]
    symbols: list[str]
    store: Store
    counts: Counts
    alignment: Alignment

    def total(self, function: Callable[[Rows, np.ndarray], np.ndarray], cells: np.ndarray) -> np.ndarray:
        """The sum of `function(counts, labels)` over these ascending cells, on Dask's workers if they hold the counts.

        The blocks are those of `adata` either way, and so the sum is the same.
        """
        rows, alignment = self.cells[cells], self.alignment
        if not self.counts.in_dask:
            blocks = np.split(cells, np.flatnonzero(np.diff(rows // BLOCK_CELLS)) + 1)
            return sum(stream(lambda own: function(self.store.read(own), self.labels[own]), blocks), np.zeros(1))
        labels = np.full(self.adata.n_obs, np.nan)
        labels[rows] = self.labels[cells]

        def of_block(block: sp.csr_array, span: slice) -> np.ndarray:
            chosen = ~np.isnan(labels[span])
            return function(alignment.apply(block[chosen]), labels[span][chosen])

        return sum((part for _, part in self.counts.map_blocks(of_block, "Summing genes")), np.zeros(1))


@dataclass(frozen=True)
class Source:
    """The arguments that say which cells and genes to train on."""

    data: Any
    label_key: str
    split_by: str | Sequence[str] | None
    genes: Sequence[str] | None
    layer: str | None

    @contextmanager
    def opened(self) -> Iterator[Cohort]:
        with opened(self.data) as adata, tempfile.TemporaryFile() as file:
            counts, labels = find_counts(adata, self.layer), read_labels(adata, self.label_key)
            labelled = ~np.isnan(labels)
            patients = patients_of(adata, self.split_by, np.flatnonzero(labelled))
            alignment, genes, symbols = _choose_genes(counts.var, self.genes)
            one_band = np.zeros(len(genes), np.int8)

            def pack(block: sp.csr_array, rows: slice) -> tuple[np.ndarray, ...]:
                aligned = alignment.apply(block if labelled[rows].all() else block[labelled[rows]])
                pairs = np.column_stack([aligned.values.view(np.uint32), aligned.genes])
                return pairs, np.diff(aligned.starts), fingerprints(aligned, one_band)[:, 0]

            sizes, prints = np.zeros((2, len(labels)), np.int64)
            for rows, (pairs, *record) in counts.map_blocks(pack, "Reading labelled cells"):
                file.write(pairs.ravel().view(np.uint8))
                sizes[rows][labelled[rows]], prints[rows][labelled[rows]] = record
            cells = np.flatnonzero(sizes)
            if len(np.unique(labels[cells])) < 2:
                raise InputError(
                    f'The column "{self.label_key}" lacks expanded or non-expanded cells. Both are needed.'
                )
            if len(cells) < len(labels):
                say(f"Leaving out {counted(len(labels) - len(cells), 'cell')} without a label or without counts.")
            store, strata = Store(file, np.append(0, sizes[cells].cumsum())), strata_of(adata, None, cells)
            by_cell = cells, labels[cells], patients.among(sizes[labelled] > 0), strata, prints[cells]
            yield Cohort(adata, *by_cell, genes, symbols, store, counts, alignment)


def _choose_genes(var: pd.DataFrame, wanted: Sequence[str] | None) -> tuple[Alignment, list[str], list[str]]:
    genes, symbols = genes_of(var)
    if wanted is None:
        kept = np.flatnonzero([not _NAMES_ITS_SOURCE.match(symbol) for symbol in _best_symbols(genes, symbols)])
        if dropped := len(genes) - len(kept):
            say(f"Leaving out {counted(dropped, 'gene')} of TCR segments and mitochondria; see `genes`.")
    elif (isinstance(wanted, str) and wanted == "all") or list(wanted) == ["all"]:
        kept = np.arange(len(genes))
    else:
        names = pd.Index([wanted] if isinstance(wanted, str) else list(wanted)).astype(str)
        places = Catalogue(genes, symbols).align(pd.DataFrame(index=names)).targets
        if len(kept := np.unique(places[places >= 0])) < 2:
            raise InputError(f"`data` has {len(kept)} of `genes`, which begin {listing(names[:3])}. Give two or more.")
        if (places < 0).any():
            warn(
                f"`data` lacks {(places < 0).sum():,} of `genes`, which are left out: {listing(names[places < 0], 3)}."
            )
    genes, symbols = [genes[at] for at in kept], [symbols[at] for at in kept]
    return Catalogue(genes, symbols).align(var), genes, symbols


def _best_symbols(genes: list[str], symbols: list[str]) -> list[str]:
    """Today's symbol of a human gene, and otherwise the one that the data give."""
    return [
        known if known != gene else given or gene
        for gene, given, known in zip(genes, symbols, symbols_of(genes), strict=True)
    ]
