"""Binomial thinning: what the counts would have been with less sequencing."""

import numpy as np
import scipy.sparse as sp

from ..compute.rows import Rows
from ..compute.threads import kernel

_ONE_BY_ONE = 12  # molecules. NumPy's binomial is quicker for more.


def thin(counts: sp.csr_array, shares: np.ndarray, rng: np.random.Generator) -> sp.csr_array:
    """Keep each molecule with the probability that `shares` gives its cell."""
    at = np.flatnonzero(counts.data > _ONE_BY_ONE)
    large = rng.binomial(
        counts.data[at].astype(int), shares.clip(max=1)[np.searchsorted(counts.indptr, at, "right") - 1]
    )
    thinned = np.empty_like(counts.data), np.empty_like(counts.indices), np.zeros_like(counts.indptr)
    _thin(counts.data, counts.indices, counts.indptr, shares, large, rng, *thinned)
    return sp.csr_array(thinned, counts.shape)


def composition_shift(totals: np.ndarray, exposure: np.ndarray) -> float:
    """The median gene's log2 ratio between two sides, from their pooled counts (genes by 2) and libraries.

    A few abundant transcripts that swell one side's libraries would otherwise make every other gene a marker.
    """
    measured = np.flatnonzero(totals[:, 0] + totals[:, 1] >= 10 * exposure.sum() / exposure.min())
    if len(measured) < 20:
        return 0.0
    ratios = np.sort(np.log2((totals[measured, 0] + 0.5) / (totals[measured, 1] + 0.5) * (exposure[1] / exposure[0])))
    shift = float(ratios[len(ratios) // 2] + ratios[(len(ratios) - 1) // 2]) / 2
    return (
        0.0 if np.count_nonzero(np.abs(ratios - shift) > 0.5) > len(ratios) / 2 else shift
    )  # if most differ, none is a baseline


def without_composition(counts: sp.csr_array, library: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Libraries rescaled so that the median gene is level between the sides."""
    sides, rows = np.column_stack([side, ~side]), Rows.of(counts)
    totals = np.array([rows.pooled(np.flatnonzero(own), library, counts.shape[1])[0] for own in sides.T])
    return library * 2 ** (composition_shift(totals.T, library @ sides) * (side - 0.5))


def matching_depths(library: np.ndarray, side: np.ndarray) -> np.ndarray:
    """The deepest libraries, none above its own, at which both sides have one distribution of depth."""
    matched = library.copy()
    for own in (side, ~side):
        cells, others = np.flatnonzero(own)[np.argsort(library[own], kind="stable")], np.sort(library[~own])
        ranks = (np.arange(len(cells)) + 0.5) / len(cells) * len(others) - 0.5
        matched[cells] = np.minimum(library[cells], np.interp(ranks, np.arange(len(others)), others))
    return matched


@kernel
def _thin(
    data: np.ndarray,
    genes: np.ndarray,
    indptr: np.ndarray,
    shares: np.ndarray,
    large: np.ndarray,
    rng: np.random.Generator,
    new_data: np.ndarray,
    new_genes: np.ndarray,
    new_indptr: np.ndarray,
) -> None:
    stored = used = 0
    for cell in range(len(shares)):
        for at in range(indptr[cell], indptr[cell + 1]):
            count = int(data[at])
            if count > _ONE_BY_ONE:
                count, used = large[used], used + 1
            elif shares[cell] < 1:
                for _ in range(count):
                    count -= rng.random() >= shares[cell]
            new_data[stored], new_genes[stored] = count, genes[at]
            stored += count > 0
        new_indptr[cell + 1] = stored
