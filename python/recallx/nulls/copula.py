"""A Gaussian copula with a factor structure, which can be fitted with more genes than cells."""

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from ..compute.sparse import column_sums, pointers
from ..compute.threads import each, even_spans, kernel
from ..preprocess.normalize import regress_out
from ..preprocess.pca import pca
from ..preprocess.ranks import RankedGenes

MOST_FACTORS = 50
_MOST_SHARED = 0.98


def fit_copula(ranked: RankedGenes, covariates: np.ndarray, factors: int = MOST_FACTORS, steps: int = 10) -> np.ndarray:
    """Loadings L, genes by factors: the genes' latent correlation, given the covariates, is L L' off the diagonal.

    The randomised probability integral transform spreads a tied count over an interval of normal values. Its mean
    over that interval is used here, which removes the added noise and keeps the matrix sparse. Counts still hide
    part of the latent variance, so correlations are divided by the share that they show.
    """
    cells, genes = len(covariates), len(ranked.indptr) - 1
    density = np.exp(-(ndtri(np.arange(cells + 1) / cells) ** 2) / 2) / np.sqrt(2 * np.pi)
    values, shown = np.empty(len(ranked.cells), np.float32), np.zeros(genes)
    each(
        lambda part: _normal_scores(ranked.tied, pointers(ranked, part), density, values, shown[part]),
        even_spans(genes, len(values)),
    )
    sparse = sp.csc_array((values, ranked.cells, ranked.indptr), (cells, genes))
    scores = regress_out(sparse, covariates)
    varying, freedom = int(np.count_nonzero(shown)), cells - np.linalg.matrix_rank(covariates)
    count = min(factors, varying - 1, freedom - 1)
    if count < 1:
        return np.zeros((genes, 0), np.float32)
    components = pca(scores, count, most_steps=steps)
    explained = np.square(np.linalg.qr(scores.design, "r") @ scores.effects).sum()
    strength = _factor_variance(
        components.variance * (cells - 1) / freedom,
        (column_sums(sparse)[1].sum() - explained) / freedom,
        varying,
        freedom,
    )
    latent = components.axes[:, : len(strength)] * np.sqrt(strength) / np.sqrt(shown.clip(1e-12))[:, None]
    latent *= np.sqrt(_MOST_SHARED / (latent**2).sum(1, keepdims=True).clip(_MOST_SHARED))
    return latent.astype(np.float32)


def _factor_variance(eigenvalues: np.ndarray, trace: float, genes: int, freedom: int) -> np.ndarray:
    """The variance of each factor that stands above the noise, less the inflation of sample eigenvalues.

    In the spiked model, a factor of variance v over noise 1 shows as (1 + v)(1 + ratio / v).
    """
    ratio = genes / freedom
    noise_after = (trace - np.append(0, eigenvalues.cumsum())).clip(1e-9) / (genes - np.arange(len(eigenvalues) + 1))
    count = int(np.append(eigenvalues > noise_after[:-1] * (1 + np.sqrt(ratio)) ** 2, False).argmin())
    middle = eigenvalues[:count] / noise_after[count] - 1 - ratio
    return noise_after[count] * (middle + np.sqrt((middle**2 - 4 * ratio).clip(0))) / 2


@kernel
def _normal_scores(
    tied: np.ndarray, indptr: np.ndarray, density: np.ndarray, out: np.ndarray, shown: np.ndarray
) -> None:
    """Standardised mean normal scores, less that of a zero, and their variance before standardising."""
    cells = len(density) - 1
    for gene in range(len(shown)):
        start, stop = indptr[gene], indptr[gene + 1]
        zeros = cells - (stop - start)
        of_zero = -density[zeros] * cells / max(zeros, 1)
        squares, at = zeros * of_zero**2, start
        while at < stop:
            end = at + 1
            while end < stop and tied[end]:
                end += 1
            score = (density[zeros + at - start] - density[zeros + end - start]) * cells / (end - at)
            squares += (end - at) * score**2
            while at < end:
                out[at] = score - of_zero
                at += 1
        shown[gene] = squares / cells
        for at in range(start, stop):
            out[at] = out[at] / np.sqrt(shown[gene]) if squares else 0
