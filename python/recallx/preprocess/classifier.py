"""Tell groups of cells apart by their counts.

These are linear discriminants of log expression, with each cell at unit length so that depth hardly moves it. They
lie in the span of the groups' differences and of the main variation within groups, which they thereby discount.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from ..compute.rows import Rows
from ..compute.sparse import by_gene, rows_times, with_values
from ..compute.threads import each, even_spans, kernel
from ..data.selection import Selection
from .labels import evenly, group_means, members
from .normalize import Scaled
from .pca import pca
from .profiles import Profiles

_MOST_LEARNT_FROM, _MOST_SCORES, _WITHIN_DIMS, _LANCZOS_STEPS = 300, 96, 10, 4
_MOST_DECOMPOSED = 3000
_LEAST_GENES, _GENES_A_GROUP, _MOST_GENES = 500, 100, 4000
DISPERSION = 0.5  # of a typical gene between cells of one group
_TARGET_LIBRARIES, _RIDGE = 2, 0.1
_PRIOR_CELLS, _ROUNDS, _SCALES = 10, 8, (0.2, 1.5)


@dataclass(frozen=True)
class Classifier:
    genes: np.ndarray  # ascending
    target_sum: np.ndarray
    weights: np.ndarray  # genes by scores, which have unit variance within groups
    means: np.ndarray  # groups by genes
    shares: np.ndarray  # of the cells, by group
    sharpness: np.ndarray  # what makes differences in fit log odds. Scores are not normal, so the model is too sure.

    def scores(self, data: Selection, cells: np.ndarray | None = None) -> np.ndarray:
        own = data.subset(cells, np.searchsorted(data.genes, self.genes))
        return rows_times(_features(own, float(self.target_sum)), self.weights)

    @property
    def centres(self) -> np.ndarray:
        return self.means @ self.weights

    def fits(self, scores: np.ndarray) -> np.ndarray:
        """Cells by groups: the log posterior, up to a constant for each cell."""
        centres = self.centres
        centres = centres - (middle := centres.mean(0))
        return (scores - middle) @ centres.T + (np.log(self.shares) - (centres**2).sum(1) / 2).astype(np.float32)

    def chances(self, fits: np.ndarray) -> np.ndarray:
        return softmax(fits * self.sharpness, axis=1)

    def restricted(self, present: np.ndarray, share: float) -> Classifier:
        """To the genes that are True in `present`, which hold this share of the molecules and are numbered afresh."""
        kept = present[self.genes]
        scale = np.float32(np.linalg.norm(self.means) / max(np.linalg.norm(self.means[:, kept]), 1e-9))
        parts = {"weights": self.weights[kept] / scale, "means": self.means[:, kept] * scale}
        return replace(self, genes=present.cumsum()[self.genes[kept]] - 1, target_sum=self.target_sum * share, **parts)

    def alignment(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The stretch and shift that take the groups' centres to the cells of another batch."""
        centres, scale, shift = self.centres, 1.0, np.zeros(scores.shape[1], np.float32)
        middle, prior = centres.mean(0), _PRIOR_CELLS * centres.var(0).sum() + 1e-9
        for _ in range(_ROUNDS if len(scores) >= _PRIOR_CELLS else 0):
            targets = centres[self.fits((scores - shift) / scale).argmax(1)]
            centred = targets - targets.mean(0)
            scale = float(
                np.clip(((centred * (scores - middle)).sum() + prior) / ((centred**2).sum() + prior), *_SCALES)
            )
            shift = np.median(scores - scale * targets, axis=0)
        return scale, shift


def learn(data: Selection, labels: np.ndarray, cells: np.ndarray | None = None) -> tuple[Classifier, np.ndarray]:
    """From these cells of `data`. Also gives each cell's scores under weights that were learnt without it."""
    cells, groups = np.arange(len(data)) if cells is None else cells, members(labels)
    samples = [evenly(own, _MOST_LEARNT_FROM) for own in groups]
    genes = telling_genes(Profiles.of(data, [cells[own] for own in samples]))
    target_sum = _TARGET_LIBRARIES * np.median(data.library[cells])
    features, sampled = _features(data.subset(cells, genes), target_sum), np.concatenate(samples)
    own_labels, odd, rows = (
        labels[sampled],
        np.concatenate([np.arange(len(own)) % 2 for own in samples]),
        Rows.of(features),
    )
    halves = [own[half::2] for own in samples for half in (0, 1)]
    pooled = np.array(each(lambda own: rows.pooled(own, np.ones(len(own)), len(genes)), halves))
    sums, sizes = pooled[:, 0].reshape(len(groups), 2, -1), np.reshape([len(own) for own in halves], (-1, 2, 1))
    means, grand = sums.sum(1) / sizes.sum(1), sums.sum((0, 1)) / len(sampled)
    within = (pooled[:, 2].sum(0) - (sizes.sum(1) * means**2).sum(0)).clip(0) / len(sampled)
    scale = (1 / np.sqrt(within + within.mean() + 1e-12)).astype(np.float32)  # rarely seen genes are not lifted far
    values = by_gene(features, few := evenly(sampled, _MOST_DECOMPOSED))
    scaled = with_values(values, values.data * np.repeat(scale, np.diff(values.indptr)))
    residuals = Scaled(scaled, np.eye(len(groups), dtype=np.float32)[labels[few]], (means * scale).astype(np.float32))
    nuisance = pca(residuals, min(_WITHIN_DIMS, *values.shape), most_steps=_LANCZOS_STEPS).axes

    def contrasts(group_means: np.ndarray) -> np.ndarray:
        own = ((group_means - grand) * scale).T.astype(np.float32)
        return own - nuisance @ (nuisance.T @ own)

    squares, axes = np.linalg.eigh((whole := contrasts(means)).T @ whole)
    kept = np.flatnonzero(squares > 1e-4 * squares[-1] + 1e-12)[-_MOST_SCORES:]
    axes = axes[:, kept] / np.sqrt(squares[kept])

    def weights_from(group_means: np.ndarray) -> np.ndarray:
        return scale[:, None] * np.hstack([contrasts(group_means) @ axes, nuisance])

    weights, others = weights_from(means), np.setdiff1d(np.arange(len(cells)), sampled, assume_unique=True)
    scores = np.empty((len(cells), weights.shape[1]), np.float32)
    scores[others] = rows_times(features[others], weights) if len(others) else 0
    for half in (0, 1):
        of_other = np.where(sizes[:, 1 - half] > 0, sums[:, 1 - half] / sizes[:, 1 - half].clip(1), grand)
        own, theirs = sampled[odd == half], weights_from(of_other)
        scores[own] = rows_times(features[own], theirs) + (grand @ (weights - theirs)).astype(np.float32)
    centres = group_means(scores[sampled], own_labels)
    covariance = np.atleast_2d(np.cov((scores[sampled] - centres[own_labels]).T, ddof=0))
    covariance += np.eye(len(covariance)) * (_RIDGE * covariance.trace() / len(covariance) + 1e-12)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
    # A group's own noise puts its mean further out than its other cells lie. The held-out scores say where they do.
    means += (centres - means @ weights) @ np.linalg.pinv(weights)
    shares, scores = np.bincount(labels) / len(labels), scores @ whitening
    classifier = Classifier(
        data.genes[genes], np.array(target_sum), weights @ whitening, means.astype(np.float32), shares, np.array(1.0)
    )
    return replace(classifier, sharpness=_sharpness(classifier.fits(scores[sampled]), own_labels)), scores


def batch_shifts(residuals: np.ndarray, batch: np.ndarray, batches: int) -> np.ndarray:
    """Each batch's mean residual, shrunk where it has few cells. A last row of zeros serves for batch -1."""
    shifts, sizes = np.zeros((batches + 1, residuals.shape[1]), np.float32), np.bincount(batch)
    shifts[: len(sizes)] = group_means(residuals, batch) * (sizes / (sizes + _PRIOR_CELLS))[:, None]
    return shifts


def telling_genes(pools: Profiles) -> np.ndarray:
    """The places of the genes whose shares differ most between the groups, large and small alike."""
    expected = pools.counts.sum(0) / pools.library.sum() * pools.library
    z = np.abs(pools.counts - expected) / np.sqrt(1 + expected + DISPERSION * expected**2 / pools.cells + pools.counts)
    count = min(_GENES_A_GROUP * len(pools) + _LEAST_GENES, _MOST_GENES)
    return np.sort(np.argsort(-z.max(0), kind="stable")[:count])


def _sharpness(fits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The factor under which the labels are likeliest."""
    own = np.arange(fits.shape[1]) == labels[:, None]
    margins, factors = evenly(fits[own] - np.where(own, -np.inf, fits).max(1), 3000), np.geomspace(1, 0.05, 16)
    return np.array(factors[np.logaddexp(0, -factors[:, None] * margins).sum(1).argmin()])


def _features(data: Selection, target_sum: float) -> sp.csr_array:
    """In the memory of `data`'s counts."""
    counts = data.counts

    def transform(cells: slice) -> None:
        starts = counts.indptr[cells.start : cells.stop + 1]
        own = counts.data[starts[0] : starts[-1]]
        own *= np.repeat((target_sum / data.library[cells]).astype(np.float32), np.diff(starts))
        np.log(np.add(own, 1, out=own), out=own)
        _to_unit_length(counts.data, starts)

    each(transform, even_spans(len(data), counts.nnz))
    return counts


@kernel
def _to_unit_length(values: np.ndarray, starts: np.ndarray) -> None:
    for cell in range(len(starts) - 1):
        own, squares = values[starts[cell] : starts[cell + 1]], np.float32(0)
        for at in range(len(own)):
            squares += own[at] * own[at]
        factor = 1 / np.sqrt(squares)
        for at in range(len(own)):
            own[at] *= factor
