"""The steps from raw counts to what a model sees, which training and prediction share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..compute.rows import Rows
from ..compute.threads import kernel
from ..data.sources import find_counts
from ..genes.alignment import Catalogue
from ..io.matrices import opened

_EPSILON = np.float32(1e-10)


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

    def __repr__(self) -> str:
        steps = [f"scaled to {self.target_sum:g}", "log1p" * self.log, f"z-scored within {self.clip:g}" * self.zscore]
        return f"{len(self.genes):,} genes, {', '.join(filter(None, steps))}"

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.genes, self.symbols)

    @cached_property
    def _centre_and_scale(self) -> np.ndarray:
        return np.column_stack([self.mean, 1 / (self.sd.astype(np.float32) + _EPSILON)]).astype(np.float32)

    @cached_property
    def zero_row(self) -> np.ndarray:
        """What a count of zero becomes in each gene."""
        centre, scale = self._centre_and_scale.T
        return np.maximum(-centre * scale, np.float32(-self.clip)) if self.zscore else np.zeros_like(centre)

    def offsets(self, counts: Rows, library: np.ndarray | None = None) -> Rows:
        """Turn aligned counts, in place, into their distance from `zero_row`. Zeros stay zeros, so nothing is dense."""
        library = library if self.whole_library else counts.totals()
        _scale(counts.values, counts.starts, library, float(self.target_sum), np.float32(self.log))
        if self.log:
            np.log(counts.values, out=counts.values)  # vectorised on more processors than log1p
        if self.zscore:
            _standardise(counts.values, counts.genes, self._centre_and_scale, np.float32(self.clip))
        return counts

    def transform(self, data: Any, *, layer: str | None = None) -> pd.DataFrame:
        """Cells by genes as the model sees them, as a dense table for inspection."""
        with opened(data) as adata:
            counts = find_counts(adata, layer)
            block = counts.in_memory()
        library = block.sum(1, dtype=float)
        offsets = self.offsets(self.catalogue.align(counts.var).apply(block), library)
        return pd.DataFrame(offsets.matrix(len(self.genes)).toarray() + self.zero_row, counts.cells, self.genes)


def fingerprints(counts: Rows) -> np.ndarray:
    """A number for each cell's aligned counts, by which a model knows its training cells under any name."""
    return _fingerprints(*counts)


@kernel
def _scale(values: np.ndarray, starts: np.ndarray, library: np.ndarray, target_sum: float, plus: np.float32) -> None:
    for cell in range(len(library)):
        own, factor = values[starts[cell] : starts[cell + 1]], np.float32(target_sum / max(library[cell], 1))
        for at in range(len(own)):
            own[at] = own[at] * factor + plus


@kernel
def _standardise(values: np.ndarray, genes: np.ndarray, centre_and_scale: np.ndarray, clip: np.float32) -> None:
    flat = centre_and_scale.ravel()
    for at in range(len(values)):
        place = np.uint64(2) * genes[at]
        centre, scale = flat[place], flat[place + np.uint64(1)]
        values[at] = min(max((values[at] - centre) * scale, -clip), clip) - max(-centre * scale, -clip)


@kernel
def _fingerprints(values: np.ndarray, genes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    prints = np.zeros(len(starts) - 1, np.uint64)
    for cell in range(len(prints)):
        total = np.uint64(0)
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            mixed = (np.uint64(genes[at]) << np.uint64(32) | np.uint64(np.int32(values[at]))) * np.uint64(
                0x9E3779B97F4A7C15
            )
            total += (mixed ^ mixed >> np.uint64(32)) * mixed
        prints[cell] = total
    return prints.view(np.int64)
