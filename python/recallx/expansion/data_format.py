"""The steps from raw counts to what a model sees, which training and prediction share."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..compute.rows import Rows
from ..compute.threads import kernel
from ..data.sources import find_counts
from ..genes.alignment import Catalogue
from ..genes.identifiers import identify
from ..io.matrices import opened

_EPSILON = np.float32(1e-10)
_SMALL_COUNTS = 12
_WHOLE, _LEAST_RECOGNISED = 0.9, 2 / 3


@dataclass(frozen=True, eq=False, repr=False)
class DataFormat:
    """A model's genes and preprocessing: align, scale each cell, take log1p, then z-score and clip.

    Attributes
    ----------
    genes, symbols
        The genes in order, by Ensembl ID where they have one, and their symbols in the training data, if any.
    mean, sd
        Of each gene in the training cells, after the logarithm.
    target_sum, log, zscore, clip
        The settings of the three steps.
    whole_library
        Scale by all of a cell's counts, and not only by those in `genes`.
    categories
        The values of each auxiliary target, in order.
    profile
        With `whole_library`, each gene's share of a typical T cell's counts. It tells how much of a library a targeted
        panel has seen.
    as_scxpand
        Round each step as scxpand does. Its trees have thresholds between values that differ only in the last digit.

    Examples
    --------
    >>> import anndata, numpy, pandas
    >>> steps = DataFormat(list("ABCD"), numpy.zeros(4), numpy.ones(4), target_sum=150, log=False, zscore=False)
    >>> cell = anndata.AnnData(pandas.DataFrame({"C": [50], "A": [100], "X": [7]}, ["cell"]))
    >>> steps.transform(cell).to_numpy().tolist()
    [[100.0, 0.0, 50.0, 0.0]]
    """

    genes: list[str]
    mean: np.ndarray
    sd: np.ndarray
    symbols: list[str] = field(default_factory=list)
    target_sum: float = 10_000
    log: bool = True
    zscore: bool = True
    clip: float = 3
    whole_library: bool = False
    categories: dict[str, list[str]] = field(default_factory=dict)
    profile: dict[str, float] = field(default_factory=dict)
    as_scxpand: bool = False

    def __repr__(self) -> str:
        steps = [f"scaled to {self.target_sum:g}", "log1p" * self.log, f"z-scored within {self.clip:g}" * self.zscore]
        return f"{len(self.genes):,} genes, {', '.join(filter(None, steps))}"

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.genes, self.symbols)

    @cached_property
    def _centre_and_scale(self) -> np.ndarray:
        sd = self.sd.astype(np.float32) + _EPSILON
        return np.column_stack([self.mean, sd if self.as_scxpand else 1 / sd]).astype(np.float32)

    @cached_property
    def zero_row(self) -> np.ndarray:
        """What a count of zero becomes in each gene."""
        centre, scale = self._centre_and_scale.T
        if not self.zscore:
            return np.zeros_like(centre)
        return np.maximum(-centre / scale if self.as_scxpand else -centre * scale, np.float32(-self.clip))

    @cached_property
    def average_row(self) -> np.ndarray:
        """What the average training cell becomes. Zeros, if the model does not record it."""
        return np.zeros_like(self.mean) if self.zscore else self.mean

    def coverage(self, ids: list[str], measurable: Collection[str] | None = None) -> float:
        """The share of a T cell's library that lies in the genes with these IDs, among the `measurable` ones.

        It is 1 for anything near a whole transcriptome, and where the names are too unfamiliar to tell.
        """
        present = {gene for gene in ids if gene.startswith("ENSG")}
        if not self.profile or len(present) < _LEAST_RECOGNISED * len(ids):
            return 1.0
        shares = {gene: share for gene, share in self.profile.items() if measurable is None or gene in measurable}
        found = sum(share for gene, share in shares.items() if gene in present) / sum(shares.values())
        return min(found / _WHOLE, 1.0) or 1.0

    def offsets(self, counts: Rows, library: np.ndarray | None = None) -> Rows:
        """Turn aligned counts, in place, into their distance from `zero_row`. Zeros stay zeros, so nothing is dense."""
        if self.as_scxpand:
            return self._offsets_as_scxpand(counts)
        library = library if self.whole_library else counts.totals()
        _scale(counts.values, counts.starts, library, float(self.target_sum), np.float32(self.log))
        if self.log:
            np.log(counts.values, out=counts.values)  # vectorised on more processors than log1p
        if self.zscore:
            _standardise(counts.values, counts.genes, self._centre_and_scale, np.float32(self.clip))
        return counts

    def _offsets_as_scxpand(self, counts: Rows) -> Rows:
        """In double precision, so that adding `zero_row` gives back the very value."""
        library = counts.totals()
        if self.log:
            _scale_and_log1p(counts, (self.target_sum / np.maximum(library, 1)).astype(np.float32))
        else:
            _scale(counts.values, counts.starts, library, float(self.target_sum), np.float32(0))
        if not self.zscore:
            return counts
        statistics = self._centre_and_scale, self.zero_row, np.float32(self.clip)
        return counts._replace(values=_standardised_by_division(counts.values, counts.genes, *statistics))

    def transform(self, data: Any, *, layer: str | None = None) -> pd.DataFrame:
        """Cells by genes as the model sees them, as a dense table for inspection."""
        with opened(data) as adata:
            counts = find_counts(adata, layer)
            block = counts.in_memory()
        library = block.sum(1, dtype=float) / self.coverage(identify(counts.var))
        offsets = self.offsets(self.catalogue.align(counts.var).apply(block), library)
        return pd.DataFrame(offsets.matrix(len(self.genes)).toarray() + self.zero_row, counts.cells, self.genes)


@kernel
def _scale(values: np.ndarray, starts: np.ndarray, library: np.ndarray, target_sum: float, plus: np.float32) -> None:
    for cell in range(len(library)):
        own, factor = values[starts[cell] : starts[cell + 1]], np.float32(target_sum / max(library[cell], 1))
        for at in range(len(own)):
            own[at] = own[at] * factor + plus


def _scale_and_log1p(counts: Rows, factors: np.ndarray) -> None:
    """numpy's log1p takes as long as all the rest of a prediction, so it is taken once for each cell's small counts."""
    table = np.log1p(factors[:, None] * np.arange(_SMALL_COUNTS, dtype=np.float32))
    large = _look_up(counts.values, counts.starts, factors, table)
    counts.values[large] = np.log1p(counts.values[large])


@kernel
def _look_up(values: np.ndarray, starts: np.ndarray, factors: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Replace each count by its entry in the cell's row of the table. Scale larger ones, and return their places."""
    large, n_large = np.empty(len(values), np.int64), 0
    for cell, row in enumerate(table):
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            if values[at] < len(row):
                values[at] = row[np.uint32(values[at])]
            else:
                values[at] *= factors[cell]
                large[n_large] = at
                n_large += 1
    return large[:n_large]


@kernel
def _standardise(values: np.ndarray, genes: np.ndarray, centre_and_scale: np.ndarray, clip: np.float32) -> None:
    flat = centre_and_scale.ravel()
    for at in range(len(values)):
        place = np.uint64(2) * genes[at]
        centre, scale = flat[place], flat[place + np.uint64(1)]
        values[at] = min(max((values[at] - centre) * scale, -clip), clip) - max(-centre * scale, -clip)


@kernel
def _standardised_by_division(
    values: np.ndarray, genes: np.ndarray, centre_and_sd: np.ndarray, zero_row: np.ndarray, clip: np.float32
) -> np.ndarray:
    offsets = np.empty(len(values))
    for at in range(len(values)):
        gene = genes[at]
        score = min(max((values[at] - centre_and_sd[gene, 0]) / centre_and_sd[gene, 1], -clip), clip)
        offsets[at] = np.float64(score) - np.float64(zero_row[gene])
    return offsets
