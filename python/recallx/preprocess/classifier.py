"""Tell groups of cells apart by their counts, at any depth.

A cell's scores are weighted sums of its genes' shares, so their mean does not move with depth. Their variance is the
group's own plus that of sampling, which falls with depth. The weights are the groups' log ratios.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ..compute.sparse import rows_times
from ..data.selection import Selection
from .labels import evenly, group_means, members
from .profiles import Profiles

_MOST_SCORES, _MOST_POOLED = 96, 300
_LEAST_GENES, _GENES_A_GROUP, _MOST_GENES = 500, 100, 4000
_DISPERSION = 0.5  # of a typical gene between cells of one group
_PRIOR_MOLECULES = 3
_SHIFT_PRIOR_CELLS = 10


@dataclass(frozen=True)
class Classifier:
    weights: np.ndarray  # genes by scores
    centres: np.ndarray  # groups by scores
    spread: np.ndarray  # each score's variance within groups, at infinite depth. Sampling adds 1 / library.
    shifts: np.ndarray  # batches by scores
    shares: np.ndarray  # of the cells, by group
    ambient: np.ndarray  # the scores of all molecules pooled

    def scores(self, data: Selection) -> np.ndarray:
        """For cells with the genes that were learnt from, before any batch's shift is taken off."""
        return _scores(data, self.weights)

    def log_likelihoods(self, scores: np.ndarray, library: np.ndarray, centres: np.ndarray | None = None) -> np.ndarray:
        """Cells by groups, up to a constant for each cell."""
        centres = self.centres if centres is None else centres
        precision = (1 / (self.spread + 1 / library[:, None])).astype(np.float32)
        return (scores * precision) @ centres.T - precision @ (centres**2).T / 2


def telling_genes(data: Selection, groups: list[np.ndarray]) -> np.ndarray:
    """The places of the genes whose shares differ most between the groups, large and small alike."""
    pools = Profiles.of(data, [evenly(cells, _MOST_POOLED) for cells in groups])
    expected = pools.counts.sum(0) / pools.library.sum() * pools.library
    z = np.abs(pools.counts - expected) / np.sqrt(1 + expected + _DISPERSION * expected**2 / pools.cells + pools.counts)
    count = min(_GENES_A_GROUP * len(groups) + _LEAST_GENES, _MOST_GENES)
    return np.sort(np.argsort(-z.max(0), kind="stable")[:count])


def learn(data: Selection, labels: np.ndarray, batches: int = 1) -> tuple[Classifier, np.ndarray]:
    """The classifier, and each cell's scores under weights that were learnt without it, less its batch's shift."""
    groups = members(labels)
    halves = [[cells[half::2] for cells in groups] for half in (0, 1)]
    pools = [Profiles.of(data, half) for half in halves]
    pooled = (pools[0].counts.sum(0) + pools[1].counts.sum(0)) / data.library.sum()
    weights = [_log_ratios(pool, pooled, float(np.median(data.library))) for pool in pools]
    mean = (weights[0] + weights[1]) / 2
    sampling = mean.T @ (mean * pooled[:, None])
    squares, axes = np.linalg.eigh(sampling.astype(float))
    kept = np.flatnonzero(squares > 1e-5 * squares[-1] + 1e-20)[-_MOST_SCORES:]
    axes = (axes[:, kept] / np.sqrt(squares[kept]) if len(kept) else axes[:, :1]).astype(np.float32)
    scores = np.empty((len(data), axes.shape[1]), np.float32)
    for half, of_other in zip(halves, reversed(weights), strict=True):
        cells = np.concatenate(half)
        scores[cells] = _scores(data.subset(cells), of_other @ axes)
    shifts = batch_shifts(scores - group_means(scores, labels)[labels], data.batch, batches)
    scores -= shifts[data.batch]
    centres = group_means(scores, labels)
    residuals = (scores - centres[labels]) * np.sqrt(data.library / data.library.sum())[:, None]
    variances, turn = scipy.linalg.eigh(residuals.T @ residuals)
    spread = np.maximum(variances - 1 / data.library.mean(), variances / 10)
    turn = turn.astype(np.float32)
    ambient = np.average(scores, axis=0, weights=data.library) @ turn
    sizes = np.bincount(labels)
    classifier = Classifier(
        mean @ (axes @ turn), (centres @ turn).astype(np.float32), spread, shifts @ turn, sizes / sizes.sum(), ambient
    )
    return classifier, scores @ turn


def batch_shifts(residuals: np.ndarray, batch: np.ndarray, batches: int) -> np.ndarray:
    """Each batch's mean residual, shrunk where it has few cells. A last row of zeros serves for batch -1."""
    shifts, sizes = np.zeros((batches + 1, residuals.shape[1]), np.float32), np.bincount(batch)
    shifts[: len(sizes)] = group_means(residuals, batch) * (sizes / (sizes + _SHIFT_PRIOR_CELLS))[:, None]
    return shifts


def _log_ratios(pool: Profiles, pooled: np.ndarray, depth: float) -> np.ndarray:
    """Genes by groups. An abundant gene's molecules come in bursts, so each of them says less."""
    expected = pooled * pool.library
    ratios = np.log((pool.counts + _PRIOR_MOLECULES) / (expected + _PRIOR_MOLECULES))
    return (ratios / (1 + _DISPERSION * depth * pool.shares.max(0))).T.astype(np.float32)


def _scores(data: Selection, weights: np.ndarray) -> np.ndarray:
    return rows_times(data.counts, weights) / data.library[:, None].astype(np.float32)
