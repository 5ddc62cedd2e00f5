"""Variable genes: Seurat's vst scores for a tissue, and a quicker choice within one of its types.

Every sum of vst is of whole numbers, and so exact: the result cannot depend on how the cells are cut into blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..compute.rows import GeneSums, Rows
from ..compute.threads import each, even_spans
from ..data.counts import Counts
from ..data.depth import measure_depths
from ..data.selection import Selection, SomeCells, select
from ..errors import check_whole, listing, warn
from ..progress import counted, say
from .normalize import ratio

SPAN = 0.3
_LEAST_DETECTED = 4  # a gene seen in fewer cells can mark no group

type Summing = Callable[[np.ndarray], GeneSums]  # from each gene's limit


@dataclass(frozen=True)
class Totals:
    cells: int
    mean: np.ndarray
    variance: np.ndarray


def summing(source: SomeCells | Selection) -> Summing:
    def over_blocks(limits: np.ndarray) -> GeneSums:
        if isinstance(source, SomeCells):
            blocks = source.map_blocks(lambda block: Rows.of(block).gene_sums(limits), "Ranking genes")
            return GeneSums(*sum((sums for _, sums in blocks), np.zeros(1)))
        rows, parts = source.rows, even_spans(len(source), source.counts.nnz, grain=1_000_000)
        runs = [rows._replace(starts=rows.starts[part.start : part.stop + 1]) for part in parts]
        return GeneSums(*sum(each(lambda run: run.gene_sums(limits), runs), np.zeros(1)))

    return over_blocks


def choose_genes(counts: Counts, among: SomeCells | Selection, count: int) -> np.ndarray:
    """The places of the object's variable genes if it marks any, and otherwise of the top genes by Seurat's vst."""
    check_whole("n_top_genes", count, 1)
    if counts.variable.any():
        say(f"Using the object's {counted(counts.variable.sum(), 'variable gene')}.")
        return np.flatnonzero(counts.variable)
    totals = count_totals(sums := summing(among), len(among), len(counts.var))
    genes = _top(totals.variance if len(counts.var) <= count else variability(sums, totals), count)
    say(f"Found {counted(len(genes), 'variable gene')}.")
    return genes


def select_genes(counts: Counts, count: int) -> Selection:
    """Every cell that has counts, by the variable genes."""
    cells = SomeCells(counts, measure_depths(counts).library > 0)
    if len(empty := counts.cells[~cells.wanted]):
        warn(f"Leaving out {counted(len(empty), 'cell')} with no counts: {listing(empty, 3)}.")
    return select(cells, choose_genes(counts, cells, count))


def locally_variable(data: Selection, cells: np.ndarray, count: int) -> np.ndarray:
    """The genes whose dispersion among these cells, given their depths, lies furthest above the trend."""
    library = data.library[cells]
    total, _, squares, detected = data.rows.pooled(cells, 1 / library, len(data.genes))
    seen = np.flatnonzero(detected >= _LEAST_DETECTED)
    if len(seen) <= count:
        return seen
    pearson = (squares[seen] * library.sum() / total[seen] - total[seen]).clip(1e-3)
    log_mean = np.log(total[seen])
    trend = np.vander(log_mean - log_mean.mean(), 4)
    excess = np.log(pearson) - trend @ np.linalg.lstsq(trend.T @ trend, trend.T @ np.log(pearson))[0]
    return seen[_top(np.exp(excess).astype(np.float32), count)]


def _top(scores: np.ndarray, count: int) -> np.ndarray:
    top = np.argsort(-scores, kind="stable")[:count]
    return np.sort(top[scores[top] > 0])


def count_totals(sums: Summing, cells: int, genes: int) -> Totals:
    total, squares, *_ = sums(np.full(genes, np.inf))
    return Totals(cells, total / cells, np.maximum(squares - total**2 / cells, 0) / (cells - 1))


def expected_variance(totals: Totals) -> np.ndarray:
    varies = totals.variance > 0
    expected = np.zeros(len(varies))
    if varies.any():
        expected[varies] = 10 ** loess(np.log10(totals.mean[varies]), np.log10(totals.variance[varies]))
    return expected


def variability(sums: Summing, totals: Totals) -> np.ndarray:
    """The variance of each gene after standardising by the trend, with values clipped at sqrt(cells)."""
    cells, mean, expected = totals.cells, totals.mean, expected_variance(totals)
    limit = mean + np.sqrt(expected * cells)
    total, squares, _, clipped = sums(limit)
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
    nearest = np.argsort(np.abs(offset), kind="stable")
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
