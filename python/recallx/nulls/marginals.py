"""Zero-inflated Poisson and negative binomial fits for every gene.

A cell's mean is its depth times the gene's mean in its batch. With a flat design both fits are at the maximum of
the likelihood. With depths, the fit reproduces each batch's total; ZIP also reproduces the number of zeros, and NB
takes the most likely size.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..compute.sparse import pointers
from ..compute.threads import each, even_spans, kernel
from .design import Design

_SUMMED_COUNTS = 64  # digamma differences are summed term by term up to here, and taken from a series beyond
_LARGEST_SIZE = 1e7  # past this, rounding hides the difference from a Poisson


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

    def fit_part(part: slice) -> None:
        stored = counts.data, counts.indices, pointers(counts, part)
        _fit(*stored, *strata, family == "NB", fit.rate[part], fit.size[part], fit.zero_share[part])

    each(fit_part, even_spans(genes, counts.nnz + 10 * genes * len(design.starts)))
    return fit


@kernel
def _fit(
    data: np.ndarray,
    cells: np.ndarray,
    indptr: np.ndarray,
    stratum_of: np.ndarray,
    batch: np.ndarray,
    depth: np.ndarray,
    members: np.ndarray,
    negative_binomial: bool,
    rate: np.ndarray,
    size: np.ndarray,
    zero_share: np.ndarray,
) -> None:
    exposure = np.zeros(rate.shape[1])
    for stratum in range(len(batch)):
        exposure[batch[stratum]] += members[stratum] * depth[stratum]
    totals, means = np.empty(len(batch)), np.empty(len(batch))
    for gene in range(len(size)):
        values, rows = data[indptr[gene] : indptr[gene + 1]], cells[indptr[gene] : indptr[gene + 1]]
        if not len(values):
            continue
        totals[:] = 0
        for at in range(len(values)):
            totals[stratum_of[rows[at]]] += values[at]
        for stratum in range(len(batch)):
            rate[gene, batch[stratum]] += totals[stratum] / exposure[batch[stratum]]
        for stratum in range(len(batch)):
            means[stratum] = rate[gene, batch[stratum]] * depth[stratum]
        if negative_binomial:
            size[gene] = _size(values, totals, means, members)
        else:
            inflation = _inflation(len(values), means, members)
            zero_share[gene] = 1 - 1 / inflation
            for column in range(rate.shape[1]):
                rate[gene, column] *= inflation


@kernel
def _inflation(detected: int, means: np.ndarray, members: np.ndarray) -> float:
    """c = 1 / (1 - pi), the root of sum(1 - exp(-c mean)) = c detected, or the boundary c = 1.

    For one mean this is the Lambert W solution. The function is concave, so Newton's steps fall straight to it.
    """
    inflation = members.sum() / detected
    for _ in range(100):
        value, slope = -inflation * detected, -float(detected)
        for stratum in range(len(means)):
            change = np.expm1(-inflation * means[stratum])
            value -= members[stratum] * change
            slope += members[stratum] * means[stratum] * (1 + change)
        step = value / slope
        inflation -= step
        if not inflation > 1:
            return 1.0
        if step < 1e-7 * inflation:
            break
    return inflation


@kernel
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
