"""Differential expression with samples as the replicates: weighted moderated t-tests on pooled counts.

The weights follow voom (Law et al. 2014), and the moderation limma (Smyth 2004).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, ndtri, polygamma, stdtr

from ..data.selection import Selection
from ..errors import InputError
from ..preprocess.profiles import Profiles

LEAST_CELLS = 3  # of a sample on one side
_LEAST_MEAN_COUNT, _LEVEL_COUNT, _LEAST_FOR_LEVEL = 2, 10, 20
_MOST_PRIOR_FREEDOM = 50


class Bulk(NamedTuple):
    z: np.ndarray  # the normal score with the test's p-value, and 0 for a gene with too few counts
    log2_fold_change: np.ndarray
    paired: bool
    n_samples: int


def pseudobulk_test(data: Selection, first: np.ndarray, second: np.ndarray, samples: np.ndarray) -> Bulk:
    """Paired if most samples have cells on both sides. Those that do not are then left out."""
    enough = [np.bincount(samples[cells], minlength=samples.max() + 1) >= LEAST_CELLS for cells in (first, second)]
    shared = enough[0] & enough[1]
    paired = bool(shared.sum() >= max(2, (enough[0] | enough[1]).sum() / 2))
    used = [np.flatnonzero(shared if paired else own) for own in enough]
    if min(map(len, used)) < 2:
        raise InputError(
            f"`sample_key` gives the two sides {len(used[0])} and {len(used[1])} samples of {LEAST_CELLS} cells or "
            "more. A test between samples needs at least 2 a side. Give more samples."
        )
    groups = [
        cells[samples[cells] == sample] for cells, own in zip((first, second), used, strict=True) for sample in own
    ]
    counts = Profiles.of(data, groups).counts.astype(float)
    side = np.arange(len(counts)) < len(used[0])
    tested, sizes = counts.mean(0) >= _LEAST_MEAN_COUNT, size_factors(counts)[:, None]
    logs = np.log(counts / sizes + 0.5 / sizes.min())  # one offset for all, or a zero would depend on its sample's size
    # Sampling's variance, from the count that both sides together predict, and that between samples.
    sampling = 1 / (sizes * counts.sum(0) / sizes.sum() + 0.5)
    change, squares, unit, freedom = fit(logs, np.ones(logs.shape), side, paired)
    between = np.median((squares / (1 + paired) - sampling.mean(0))[tested]) if tested.any() else 0
    change, squares, unit, freedom = fit(logs, sampling + max(between, 0), side, paired)
    z = np.zeros(len(change))
    if tested.any():
        change -= _usual_change(change[tested])
        variance, freedom = moderated(squares[tested], freedom, np.log(counts.mean(0)[tested]))
        t = change[tested] / np.sqrt(variance * unit[tested])
        z[tested] = -np.sign(t) * ndtri(stdtr(freedom, -np.abs(t)).clip(1e-300))
    return Bulk(z, change / np.log(2), paired, len(np.union1d(*used)))


def _usual_change(changes: np.ndarray) -> float:
    """Of the genes that do not change. Those that do pull the size factors along, which a paired test would see."""
    if len(changes) < _LEAST_FOR_LEVEL:
        return 0.0
    for _ in range(3):
        distances = np.abs(changes - (centre := float(np.median(changes))))
        changes = changes[distances <= 3 * np.median(distances)]
    return centre


def size_factors(counts: np.ndarray) -> np.ndarray:
    """The median ratio to the pooled profile, over well measured genes, with a mean of 1."""
    sizes = counts.sum(1).clip(1)
    if (measured := counts.sum(0) * sizes.min() / sizes.sum() >= _LEVEL_COUNT).sum() >= _LEAST_FOR_LEVEL:
        sizes = np.median((counts[:, measured] + 0.5) / (counts[:, measured] / sizes[:, None]).mean(0), axis=1)
    return sizes / sizes.mean()


def fit(
    values: np.ndarray, variances: np.ndarray, side: np.ndarray, paired: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Weighted least squares for each gene: the difference, the residual variance, the former's variance for each
    unit of the latter, and the degrees of freedom."""
    parts = [(values[own], 1 / variances[own]) for own in (side, ~side)]
    if paired:
        parts = [(values[side] - values[~side], 1 / (variances[side] + variances[~side]))]
    means = [np.average(own, axis=0, weights=weights) for own, weights in parts]
    squares = np.sum(
        [(weights * (own - mean) ** 2).sum(0) for (own, weights), mean in zip(parts, means, strict=True)], 0
    )
    freedom = sum(len(own) - 1 for own, _ in parts)
    unit = np.sum([1 / weights.sum(0) for _, weights in parts], 0)
    return means[0] if paired else means[0] - means[1], squares / freedom, unit, freedom


def moderated(variances: np.ndarray, freedom: float, abundance: np.ndarray) -> tuple[np.ndarray, float]:
    """Variances drawn towards their trend with abundance, and their degrees of freedom."""
    logs = np.log(variances.clip(1e-5 * np.median(variances) + 1e-12)) - digamma(freedom / 2) + np.log(freedom / 2)
    terms = np.vander(abundance - abundance.mean(), 4 if len(logs) >= 100 else 1)
    trend = terms @ np.linalg.lstsq(terms, logs)[0]
    candidates = np.geomspace(0.5, _MOST_PRIOR_FREEDOM, 200)
    prior = candidates[np.abs(polygamma(1, candidates / 2) + polygamma(1, freedom / 2) - (logs - trend).var()).argmin()]
    expected = np.exp(trend + digamma(prior / 2) - np.log(prior / 2))
    return (prior * expected + freedom * variances) / (prior + freedom), float(prior + freedom)
