"""Zero-inflated Poisson and negative binomial fits for every gene.

A cell's mean is its depth times the gene's mean in its batch. With a flat design both fits are at the maximum of
the likelihood. With depths, the fit reproduces each batch's total; ZIP also reproduces the number of zeros, and NB
takes the most likely size.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..compute.sparse import pointers
from ..compute.threads import each, even_spans, inner, kernel
from .design import Design

_SUMMED_COUNTS = 64  # digamma differences are summed term by term up to here, and taken from a series beyond
_LARGEST_SIZE = 1e7  # past this, rounding hides the difference from a Poisson

# Each cell's stratum, and each stratum's batch, depth and number of cells.
type Strata = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Marginals:
    """Zero-inflated negative binomials. ZIP has an infinite size, and NB a zero share of 0."""

    rate: np.ndarray  # genes by batches: the mean at depth 1, apart from the extra zeros
    size: np.ndarray
    zero_share: np.ndarray


def fit_marginals(counts: sp.csc_array, design: Design, family: str) -> Marginals:
    genes = counts.shape[1]
    fit = Marginals(np.zeros((genes, design.stratum_batch[-1] + 1)), np.full(genes, np.inf), np.zeros(genes))
    strata = design.stratum_of, design.stratum_batch, design.stratum_depth, np.diff(design.starts).astype(np.float64)

    exposure = np.bincount(design.stratum_batch, strata[3] * design.stratum_depth)
    fit_family, free = (_fit_nb, fit.size) if family == "NB" else (_fit_zip, fit.zero_share)

    def fit_part(part: slice) -> None:
        stored, fitted = (counts.data, counts.indices, pointers(counts, part)), (fit.rate[part], free[part])
        fit_family(*stored, strata, exposure, np.empty((2, len(design.stratum_batch))), *fitted)

    each(fit_part, even_spans(genes, counts.nnz + 10 * genes * len(design.starts)))
    return fit


@kernel
def _fit_zip(
    data: np.ndarray,
    cells: np.ndarray,
    indptr: np.ndarray,
    strata: Strata,
    exposure: np.ndarray,
    scratch: np.ndarray,
    rate: np.ndarray,
    zero_share: np.ndarray,
) -> None:
    for gene in range(len(rate)):
        total = _fit_rates(data, cells, indptr[gene], indptr[gene + 1], strata, exposure, scratch, rate[gene])
        detected = indptr[gene + 1] - indptr[gene]
        if total > detected:  # single molecules alone leave no zeros to spare
            inflation = _inflation(detected, total, scratch[1], strata[3])
            zero_share[gene] = 1 - 1 / inflation
            for batch in range(len(exposure)):
                rate[gene, batch] *= inflation


@kernel
def _fit_nb(
    data: np.ndarray,
    cells: np.ndarray,
    indptr: np.ndarray,
    strata: Strata,
    exposure: np.ndarray,
    scratch: np.ndarray,
    rate: np.ndarray,
    size: np.ndarray,
) -> None:
    for gene in range(len(rate)):
        if _fit_rates(data, cells, indptr[gene], indptr[gene + 1], strata, exposure, scratch, rate[gene]):
            size[gene] = _size(data[indptr[gene] : indptr[gene + 1]], scratch[0], scratch[1], strata[3])


@inner
def _fit_rates(
    data: np.ndarray,
    cells: np.ndarray,
    start: int,
    stop: int,
    strata: Strata,
    exposure: np.ndarray,
    scratch: np.ndarray,
    rate: np.ndarray,
) -> float:
    """One gene's rate in each batch. Returns its total, and leaves each stratum's total and mean in `scratch`."""
    (stratum_of, batch, depth, _), total = strata, 0.0
    for stratum in range(len(batch)):
        scratch[0, stratum] = 0
    for at in range(start, stop):
        scratch[0, stratum_of[cells[at]]] += data[at]
    for stratum in range(len(batch)):
        total += scratch[0, stratum]
        rate[batch[stratum]] += scratch[0, stratum] / exposure[batch[stratum]]
    for stratum in range(len(batch)):
        scratch[1, stratum] = rate[batch[stratum]] * depth[stratum]
    return total


@inner
def _inflation(detected: int, total: float, means: np.ndarray, members: np.ndarray) -> float:
    """c = 1 / (1 - pi), the root of sum(1 - exp(-c mean)) = c detected, or the boundary c = 1.

    For one mean this is the Lambert W solution. The function is concave, so Newton's steps fall straight to it.
    """
    cells = 0.0
    for count in members:
        cells += count
    # At the root, a cell that has the gene holds c mean / (1 - exp(-c mean)) >= 1 + c mean / 2 of it, on average.
    inflation = cells / detected * min(2 * (total - detected) / total, 1.0)
    for _ in range(100):
        value, slope = -inflation * detected, -float(detected)
        for stratum in range(len(means)):
            change = math.expm1(-inflation * means[stratum])
            value -= members[stratum] * change
            slope += members[stratum] * means[stratum] * (1 + change)
        step = value / slope
        inflation -= step
        if not inflation > 1:
            return 1.0
        if step < 1e-7 * inflation:
            break
    return inflation


@inner
def _size(values: np.ndarray, totals: np.ndarray, means: np.ndarray, members: np.ndarray) -> float:
    """The root of the score in log size, by Newton's method inside a shrinking bracket."""
    above, excess, squares, largest = np.zeros(_SUMMED_COUNTS), 0.0, 0.0, 0
    for value in values:
        capped = int(min(value, _SUMMED_COUNTS))
        above[capped - 1] += 1
        largest = max(largest, capped)
        excess += np.float64(value) * (value - 1)
    for stratum in range(len(means)):
        squares += members[stratum] * means[stratum] ** 2
        excess -= 2 * totals[stratum] * means[stratum]
    excess += squares  # the sum of (x - mean)^2 - x
    if excess <= squares / _LARGEST_SIZE:
        return np.inf
    for count in range(largest - 2, -1, -1):
        above[count] += above[count + 1]
    size, low, high = squares / excess, 1e-10, _LARGEST_SIZE
    for _ in range(100):
        score = slope = 0.0
        for count in range(largest):
            score += above[count] / (size + count)
            slope -= above[count] / (size + count) ** 2
        if largest == _SUMMED_COUNTS:
            start = size + _SUMMED_COUNTS - 0.5
            for value in values:
                if value > _SUMMED_COUNTS:
                    end = size + value - 0.5
                    score += np.log1p((end - start) / start) + (1 / end**2 - 1 / start**2) / 24
                    slope += 1 / end - 1 / start
        for stratum in range(len(means)):
            mean, shortfall = means[stratum], members[stratum] * means[stratum] - totals[stratum]
            score += shortfall / (size + mean) - members[stratum] * np.log1p(mean / size)
            slope += members[stratum] * mean / (size * (size + mean)) - shortfall / (size + mean) ** 2
        low, high = (size, high) if score > 0 else (low, size)
        step = -score / (size * slope + score)  # on size * score, which is nearly linear in log size
        size *= np.exp(min(max(step, -2.0), 2.0))
        if abs(step) < 1e-4:
            break
        if not low < size < high:
            size = np.sqrt(low * high)
    return size
