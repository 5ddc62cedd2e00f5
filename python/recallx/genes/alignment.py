"""Putting the columns of a matrix in the order of a model's genes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..threads import kernel
from .identifiers import given_names, identify, resolve, spelling


class Rows(NamedTuple):
    """Sparse rows as bare CSR arrays, whose genes may come in any order. Unsigned indices spare numba a check."""

    values: np.ndarray  # float32
    genes: np.ndarray  # uint32
    starts: np.ndarray  # int64

    @classmethod
    def of(cls, block: sp.csr_array) -> "Rows":
        return cls(
            block.data, block.indices.astype(np.int32, copy=False).view(np.uint32), block.indptr.astype(np.int64)
        )

    @property
    def cells(self) -> int:
        return len(self.starts) - 1

    def times(self, weights: np.ndarray) -> np.ndarray:
        return _times(*self, weights)

    def dense(self, chosen: np.ndarray, genes: int) -> np.ndarray:
        """Cells by the chosen genes."""
        places = np.full(genes, -1, np.int32)
        places[chosen] = np.arange(len(chosen))
        return self.gathered(places, len(chosen))

    def gathered(self, places: np.ndarray, width: int) -> np.ndarray:
        """A dense table in which each gene is added to the column `places[gene]`, unless that is -1."""
        return _gathered(*self, places, width)

    def matrix(self, genes: int) -> sp.csr_array:
        return sp.csr_array((self.values, self.genes.view(np.int32), self.starts.astype(np.int32)), (self.cells, genes))


@kernel
def _times(values: np.ndarray, genes: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.empty(len(starts) - 1)
    for cell in range(len(sums)):
        total = 0.0
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            total += values[at] * weights[genes[at]]
        sums[cell] = total
    return sums


@kernel
def _gathered(values: np.ndarray, genes: np.ndarray, starts: np.ndarray, places: np.ndarray, width: int) -> np.ndarray:
    table = np.zeros((len(starts) - 1, width), np.float32)
    for cell in range(len(table)):
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            place = places[genes[at]]
            if place >= 0:
                table[cell, place] += values[at]
    return table


@kernel
def _relabel(values: np.ndarray, genes: np.ndarray, indptr: np.ndarray, targets: np.ndarray) -> np.ndarray:
    starts, kept = np.zeros(len(indptr), np.int64), np.uint64(0)
    for cell in range(len(indptr) - 1):
        for at in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            target = targets[genes[at]]
            values[kept], genes[kept] = values[at], target  # always written, as a branch here is unpredictable
            kept += np.uint64(target >= 0)
        starts[cell + 1] = kept
    return starts


@kernel
def _sum_repeats(values: np.ndarray, genes: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    summed, place, kept = np.zeros_like(starts), np.full(width, -1), 0
    for cell in range(len(starts) - 1):
        for at in range(starts[cell], starts[cell + 1]):
            gene = genes[at]
            if place[gene] >= summed[cell]:
                values[place[gene]] += values[at]
            else:
                values[kept], genes[kept], place[gene] = values[at], gene, kept
                kept += 1
        summed[cell + 1] = kept
    return summed


@dataclass(frozen=True)
class Alignment:
    targets: np.ndarray  # for each column of the data, its place among the model's genes, or -1
    width: int

    @cached_property
    def sources(self) -> np.ndarray:
        """How many columns each of the model's genes has."""
        return np.bincount(self.targets[self.targets >= 0], minlength=self.width)

    @cached_property
    def _is_identity(self) -> bool:
        return np.array_equal(self.targets, np.arange(len(self.targets)))

    def apply(self, block: sp.csr_array) -> Rows:
        """Drop extra genes and sum duplicates, in the block's own memory. Missing genes are zeros."""
        values, genes, starts = rows = Rows.of(block)
        if self._is_identity:
            return rows
        starts = _relabel(values, genes, starts, self.targets)
        if self.sources.max() > 1:
            starts = _sum_repeats(values, genes, starts, self.width)
        return Rows(values[: starts[-1]], genes[: starts[-1]], starts)


class Catalogue:
    """A model's genes, under every name that may stand for them."""

    def __init__(self, genes: Sequence[str], symbols: Sequence[str] = ()) -> None:
        self.genes = list(genes)
        ids = identify(pd.DataFrame(index=self.genes))
        self._place = {name: at for names in (ids, self.genes) for at, name in reversed(list(enumerate(names)))}
        self._by_spelling: dict[str, list[str]] = {}
        for gene, symbol, known in zip(self.genes, symbols or [""] * len(ids), ids, strict=True):
            if symbol or not known.startswith("ENS"):
                self._by_spelling.setdefault(spelling(symbol or gene), []).append(gene)

    def align(self, var: pd.DataFrame) -> Alignment:
        """Match by Ensembl ID, then by exact name, then by symbol."""
        ids, symbols = given_names(var)
        place = self._place.get
        targets = [place(gene, place(name, -1)) for gene, name in zip(ids, var.index.tolist(), strict=True)]
        matched = set(targets)
        unmatched = [symbol if target < 0 else "" for symbol, target in zip(symbols, targets, strict=True)]
        if any(unmatched):
            for column, gene in enumerate(resolve(unmatched, self._by_spelling, ids)):
                # A symbol may rescue an ID from an older genome, but two different IDs are two genes.
                if gene and not (ids[column] and place(gene, -1) in matched):
                    targets[column] = place(gene, -1)
        return Alignment(np.array(targets, np.int32), len(self.genes))


def genes_of(var: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The distinct genes of a gene table, in order, and the symbol that it gives each."""
    symbols: dict[str, str] = {}
    for gene, symbol in zip(identify(var), given_names(var)[1], strict=True):
        symbols.setdefault(gene, symbol)
    return list(symbols), list(symbols.values())
