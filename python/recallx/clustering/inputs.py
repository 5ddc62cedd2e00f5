"""From an AnnData to the plain arrays that clustering works on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.counts import Counts
from ..data.depth import Depths, measure_depths
from ..data.groups import Nuisance
from ..data.selection import Selection, SomeCells, select, select_in_chunks
from ..errors import InputError, check_choice
from ..evidence.pair import SEVERAL_COPIES
from ..evidence.verdict import LEAST_TESTED
from ..preprocess.labels import at_most, members
from ..preprocess.variable_genes import choose_genes
from .settings import Settings

MOST_LEARNT_FROM = 30_000
_SHARE_OF_MANY = 0.06  # very large data sets are made for their rare types, so up to twice as many are learnt from
_LEAST_OF_A_GROUP = 300
_CHUNK_CELLS = 20_000


@dataclass(frozen=True)
class Tissue:
    """Every barcode of an object. Clusters are learnt from some, and the others are placed afterwards."""

    counts: Counts
    depths: Depths
    nuisance: Nuisance
    embedding: np.ndarray | None
    usable: np.ndarray  # the cells that may be learnt from

    @classmethod
    def of(cls, counts: Counts, adata: Any, settings: Settings) -> Tissue:
        depths = measure_depths(counts)
        nuisance = Nuisance.of(adata, settings.batch_key, settings.covariates, depths.deep)
        return cls(counts, depths, nuisance, _embedding(adata, settings, depths.deep), depths.deep)

    def among(self, cells: np.ndarray) -> Tissue:
        """To be learnt from these cells alone."""
        return replace(self, usable=np.isin(np.arange(len(self.usable)), cells))

    def read(self, cells: np.ndarray, genes: np.ndarray | None = None) -> Selection:
        wanted = np.zeros(len(self.counts.cells), bool)
        wanted[cells] = True
        genes = np.arange(len(self.counts.var)) if genes is None else genes
        return self.nuisance.added_to(select(SomeCells(self.counts, wanted), genes))

    def chunks(self, wanted: np.ndarray, genes: np.ndarray) -> Iterator[Selection]:
        return map(self.nuisance.added_to, select_in_chunks(SomeCells(self.counts, wanted), genes, _CHUNK_CELLS))

    def sample(self, seed: int) -> Selection:
        """Deep cells, with all their genes."""
        most = int(np.clip(self.usable.sum() * _SHARE_OF_MANY, MOST_LEARNT_FROM, 2 * MOST_LEARNT_FROM))
        return self.read(at_most(np.flatnonzero(self.usable), most, np.random.default_rng(seed)))

    def sample_by_group(self, given: np.ndarray, seed: int) -> Selection:
        """Deep cells of each group, and small groups whole. A group that has too few to test shows its deepest."""
        groups, rng = members(given + 1)[1:], np.random.default_rng(seed)
        share = MOST_LEARNT_FROM / (self.depths.deep & (given >= 0)).sum().clip(1)
        library, chosen = self.depths.library, []
        for cells in groups:
            if len(deep := cells[self.depths.deep[cells]]) < LEAST_TESTED:
                deepest = cells[np.argsort(-library[cells], kind="stable")[: LEAST_TESTED - 1]]
                deep = deepest[library[deepest] > 0]
            chosen.append(at_most(deep, max(int(share * len(deep)), _LEAST_OF_A_GROUP), rng))
        return self.read(np.concatenate(chosen))

    def variable(self, data: Selection, settings: Settings) -> Selection:
        """`data`, which has all genes, cut down to the variable ones."""
        genes = choose_genes(self.counts, data, settings.n_top_genes)
        self._check_size(len(data), len(genes), settings, SEVERAL_COPIES)
        return data if len(genes) == len(data.genes) else data.subset(genes=genes)

    def all_deep_cells(self, settings: Settings, copies: float) -> Selection:
        """By the variable genes. `copies` is the most knockoffs a gene that the test will draw."""
        deep = SomeCells(self.counts, self.usable)
        genes = choose_genes(self.counts, deep, settings.n_top_genes)
        self._check_size(len(deep), len(genes), settings, copies)
        return self.nuisance.added_to(select(deep, genes))

    def _check_size(self, cells: int, genes: int, settings: Settings, copies: float) -> None:
        settings.check_enough_genes(genes, copies)
        if self.embedding is None:
            settings.check_dims_within(min(cells - 1, genes), "these cells and genes allow")


def _embedding(adata: Any, settings: Settings, needed: np.ndarray) -> np.ndarray | None:
    if settings.use_rep is None:
        return None
    check_choice("use_rep", settings.use_rep, list(adata.obsm))
    embedding = np.asarray(adata.obsm[settings.use_rep], np.float32).reshape(adata.n_obs, -1)
    settings.check_dims_within(embedding.shape[1], f'"{settings.use_rep}" has')
    if not np.isfinite(embedding[needed]).all():
        raise InputError(f'`use_rep` "{settings.use_rep}" has missing values. Drop those cells, or compute it again.')
    return np.nan_to_num(embedding if settings.columns is None else embedding[:, settings.columns])
