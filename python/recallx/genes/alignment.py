"""Putting the columns of a matrix in the order of a model's genes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.rows import Rows
from .identifiers import given_names, identify, resolve, spelling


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
        if self._is_identity:
            return Rows.of(block)
        rows = Rows.of(block).relabelled(self.targets)
        return rows.without_repeats(self.width) if self.sources.max() > 1 else rows


class Catalogue:
    """A model's genes, under every name that may stand for them."""

    def __init__(self, genes: Sequence[str], symbols: Sequence[str] = ()) -> None:
        self.genes = list(genes)
        self.ids = ids = identify(pd.DataFrame(index=self.genes))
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
