"""Seurat's vst scores, in two passes over blocks of cells.

Every sum is of whole numbers, and so exact: the result cannot depend on how the cells are cut into blocks.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..compute.rows import GeneSums, Rows
from ..data.counts import Counts
from ..data.selection import Selection, select
from ..errors import check_whole
from ..progress import counted, say
from .normalize import ratio

SPAN = 0.3


@dataclass(frozen=True)
class Totals:
    library: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @property
    def cells(self) -> int:
        """Empty cells count for nothing."""
        return int(np.count_nonzero(self.library))


def select_genes(counts: Counts, n_top_genes: int) -> Selection:
    """The object's variable genes if it has any, and otherwise the top genes by Seurat's vst."""
    check_whole("n_top_genes", n_top_genes, 1)
    if counts.variable.any():
        say(f"Using the object's {counted(counts.variable.sum(), 'variable gene')}.")
        return select(counts, counts.variable)
    scores, chosen = variability(counts, count_totals(counts)), np.zeros(len(counts.var), bool)
    chosen[np.argsort(-scores, kind="stable")[:n_top_genes]] = True
    chosen &= scores > 0
    say(f"Found {counted(chosen.sum(), 'variable gene')}.")
    return select(counts, chosen)


def count_totals(counts: Counts) -> Totals:
    no_limit = np.full(len(counts.var), np.inf)

    def summarise(block: sp.csr_array, _: slice) -> tuple[np.ndarray, np.ndarray]:
        rows = Rows.of(block)
        return rows.totals(), rows.gene_sums(no_limit)

    library, sums = np.empty(len(counts.cells)), np.zeros((len(GeneSums._fields), len(no_limit)))
    for rows, (block_library, block_sums) in counts.map_blocks(summarise, "Summing counts"):
        library[rows] = block_library
        sums += block_sums
    cells = max(int(np.count_nonzero(library)), 2)
    total, squares, *_ = GeneSums(*sums)
    return Totals(library, total / cells, np.maximum(squares - total**2 / cells, 0) / (cells - 1))


def expected_variance(totals: Totals) -> np.ndarray:
    varies = totals.variance > 0
    expected = np.zeros(len(varies))
    if varies.any():
        expected[varies] = 10 ** loess(np.log10(totals.mean[varies]), np.log10(totals.variance[varies]))
    return expected


def variability(counts: Counts, totals: Totals) -> np.ndarray:
    """The variance of each gene after standardising by the trend, with values clipped at sqrt(cells)."""
    cells, mean, expected = totals.cells, totals.mean, expected_variance(totals)
    limit = mean + np.sqrt(expected * cells)
    blocks = counts.map_blocks(lambda block, _: Rows.of(block).gene_sums(limit), "Ranking genes")
    total, squares, _, clipped = GeneSums(*sum((sums for _, sums in blocks), np.zeros(1)))
    spread = squares - 2 * mean * total + (cells - clipped) * mean**2 + clipped * expected * cells
    return ratio(spread, expected * (cells - 1))


def loess(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """R's default loess: local quadratic fits at the corners of a k-d tree, joined by cubics.

    Least squares by SVD stays finite where many genes share a mean.
    """
    order = np.argsort(x, kind="stable")
    ordered_x, ordered_y = x[order], y[order]
    margin = 0.005 * max(np.ptp(x), 1e-10)
    cuts = _median_cuts(ordered_x, 0, len(x) - 1, max(int(len(x) * SPAN * 0.2), 1))
    corners = np.unique([ordered_x[0] - margin, *cuts, ordered_x[-1] + margin])
    # Genes with one mean enter the fit as one point, weighted by their number.
    means, starts, sizes = np.unique(ordered_x, return_index=True, return_counts=True)
    averages = np.add.reduceat(ordered_y, starts) / sizes
    level, slope = np.transpose([_local_fit(means - corner, averages, sizes) for corner in corners])
    left = np.searchsorted(corners, x, "right") - 1
    width = corners[left + 1] - corners[left]
    t = (x - corners[left]) / width
    from_left = (1 - t) ** 2 * ((1 + 2 * t) * level[left] + t * width * slope[left])
    return from_left + t**2 * ((3 - 2 * t) * level[left + 1] + (t - 1) * width * slope[left + 1])


def _median_cuts(x: np.ndarray, first: int, last: int, leaf: int) -> list[float]:
    if last - first < leaf or x[first] == x[last]:
        return []
    middle = (first + last) // 2
    # Ties stay together: cut at the nearer end of the run of values that holds the middle.
    below, above = int(np.searchsorted(x, x[middle])) - 1, int(np.searchsorted(x, x[middle], "right")) - 1
    middle = above if above < last and (below < first or above - middle <= middle - below) else below
    cut = x[middle] if x[(first + last) // 2] == x[(first + last) // 2 + 1] else (x[middle] + x[middle + 1]) / 2
    return [*_median_cuts(x, first, middle, leaf), cut, *_median_cuts(x, middle + 1, last, leaf)]


def _local_fit(offset: np.ndarray, y: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    nearest = np.argsort(np.abs(offset))
    reach = int(np.searchsorted(np.cumsum(sizes[nearest]), int(sizes.sum() * SPAN)))
    if reach < 3:  # a quadratic needs three distinct means inside the window
        reach = min(3, len(y) - 1)
    radius = abs(offset[nearest[reach]]) * (1 if reach >= 3 else 2) + 1e-300
    inside = nearest[: reach + 1]
    scaled = offset[inside] / radius
    weight = np.sqrt(sizes[inside] * (1 - np.abs(scaled) ** 3).clip(0) ** 3)
    terms = np.vander(scaled, 3, increasing=True) * (np.arange(3) < np.count_nonzero(weight))
    fit = np.linalg.lstsq(terms * weight[:, None], y[inside] * weight)[0]
    return fit[0], fit[1] / radius
