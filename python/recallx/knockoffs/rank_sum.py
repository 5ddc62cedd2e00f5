"""Wilcoxon rank-sum tests for every pair of clusters, in one pass over each gene, with the zeros as one tie."""

import math

import numpy as np
from scipy.special import log_ndtr

from ..compute.sparse import pointers
from ..compute.threads import each, even_spans, inner, kernel
from ..preprocess.ranks import RankedGenes


def all_pairs(clusters: int) -> np.ndarray:
    return np.column_stack(np.triu_indices(clusters, 1))


def rank_sum_z(ranked: RankedGenes, labels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Pairs by genes, corrected for ties and continuity, and positive where the first cluster is higher."""
    genes, labels = len(ranked.indptr) - 1, labels.astype(np.uint32)
    sizes, pairs = np.bincount(labels, minlength=2).astype(np.float64), np.ascontiguousarray(pairs, np.int64)
    z = np.empty((genes, len(pairs)))

    def test(part: slice) -> None:
        _z(ranked.cells, ranked.tied, pointers(ranked, part), labels, sizes, pairs, z[part])

    each(test, even_spans(genes, len(ranked.cells) + z.size))
    return z.T


def against_rest_z(ranked: RankedGenes, labels: np.ndarray, groups: int) -> np.ndarray:
    """Groups by genes: as `rank_sum_z`, for each group against all the other cells."""
    genes, labels = len(ranked.indptr) - 1, labels.astype(np.uint32)
    sizes, z = np.bincount(labels, minlength=groups).astype(np.float64), np.zeros((genes, groups))
    each(
        lambda part: _against_rest(ranked.cells, ranked.tied, pointers(ranked, part), labels, sizes, z[part]),
        even_spans(genes, len(ranked.cells) + z.size),
    )
    return z.T


def two_group_z(ranked: RankedGenes, side: np.ndarray) -> np.ndarray:
    return against_rest_z(ranked, ~side, 2)[0]


def evidence(z: np.ndarray) -> np.ndarray:
    """-log10 of the two-sided p-value. It stays finite where p itself underflows."""
    return (log_ndtr(-np.abs(z)) + np.log(2)) / -np.log(10)


@kernel
def _z(
    cells: np.ndarray,
    tied: np.ndarray,
    indptr: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    pairs: np.ndarray,
    z: np.ndarray,
) -> None:
    clusters = len(sizes)
    # wins[a, b]: how often a non-zero cell of a comes after one of b. For a run of t_a + t_b tied values,
    # (t_a + t_b)^3 is t_a^3 + t_b^3 + 3 (t_a^2 t_b + t_b^2 t_a), and cubes[a, b] sums t_a^2 t_b less the t_a of a = b.
    wins, cubes = np.empty((clusters, clusters)), np.empty((clusters, clusters))
    below, run, members = np.empty(clusters), np.zeros(clusters), np.empty(clusters + 1, np.uint32)
    for gene in range(len(z)):
        wins[:], cubes[:], below[:] = 0, 0, 0
        at, stop = indptr[gene], indptr[gene + 1]
        while at < stop:
            if at + 1 == stop or not tied[at + 1]:
                a = labels[np.uint32(cells[at])]
                for b in range(clusters):
                    wins[a, b] += below[b]
                below[a] += 1
                at += 1
                continue
            count = 0
            while count == 0 or (at < stop and tied[at]):
                members[count] = a = labels[np.uint32(cells[at])]
                count += run[a] == 0
                run[a] += 1
                at += 1
            for a in members[:count]:
                for b in range(clusters):
                    wins[a, b] += run[a] * (below[b] + run[b] / 2)
                    cubes[a, b] += run[a] * run[a] * run[b]
                cubes[a, a] -= run[a]
            for a in members[:count]:
                below[a] += run[a]
                run[a] = 0
        for pair in range(len(pairs)):
            first, second = pairs[pair, 0], pairs[pair, 1]
            zeros_first, zeros_second = sizes[first] - below[first], sizes[second] - below[second]
            zeros, total, products = (
                zeros_first + zeros_second,
                sizes[first] + sizes[second],
                sizes[first] * sizes[second],
            )
            excess = wins[first, second] + (below[first] + zeros_first / 2) * zeros_second - products / 2
            ties = zeros**3 - zeros + cubes[first, first] + cubes[second, second]
            ties += 3 * (cubes[first, second] + cubes[second, first])
            z[gene, pair] = _standardised(excess, products, total, ties)


@kernel
def _against_rest(
    cells: np.ndarray, tied: np.ndarray, indptr: np.ndarray, labels: np.ndarray, sizes: np.ndarray, z: np.ndarray
) -> None:
    total = np.float64(len(labels))
    for gene in range(len(z)):
        start, stop = indptr[gene], indptr[gene + 1]
        zeros, at = total - (stop - start), start
        ties = zeros**3 - zeros
        while at < stop:
            end = at + 1
            while end < stop and tied[end]:
                end += 1
            rank, run = (zeros + at + end) / 2 - start, np.float64(end - at)
            ties += run**3 - run
            while at < end:
                z[gene, labels[np.uint32(cells[at])]] += rank  # less that of a zero
                at += 1
        for group in range(len(sizes)):
            size = sizes[group]
            excess = z[gene, group] - size * (stop - start) / 2
            z[gene, group] = _standardised(excess, size * (total - size), total, ties)


@inner
def _standardised(excess: float, products: float, total: float, ties: float) -> float:
    variance = products / 12 * (total + 1 - ties / (total * (total - 1)))
    return (excess - math.copysign(0.5, excess)) / math.sqrt(variance) if excess else 0.0
