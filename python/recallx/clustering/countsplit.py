"""Count splitting (Neufeld et al. 2022): cluster one half of the counts, and test on the other."""

import numpy as np

from ..knockoffs.filter import Filtered
from ..knockoffs.rank_sum import evidence
from ..nulls.design import Design
from ..nulls.marginals import fit_marginals
from ..preprocess.normalize import log_normalize
from ..preprocess.ranks import rank_genes
from ..preprocess.selection import Selection
from ..preprocess.sparse import with_values
from .resolution import lower_resolution
from .result import Outcome
from .settings import Settings


def split_counts(counts: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One half of each count, independent of the other for negative binomials of these sizes (infinite: Poisson)."""
    share, dispersed = np.full(len(counts), 0.5), np.isfinite(size)
    share[dispersed] = rng.beta(size[dispersed] / 2, size[dispersed] / 2)
    return rng.binomial(counts.astype(np.int64), share)


def cluster_by_count_splitting(data: Selection, settings: Settings) -> Outcome:
    rng, counts = np.random.default_rng(settings.seed), data.by_gene
    size = np.full(counts.shape[1], np.inf)
    if settings.null_method == "NB":
        size = fit_marginals(counts, Design.of(data.library), "NB").size
    first = split_counts(counts.data, np.repeat(size, np.diff(counts.indptr)), rng).astype(np.float32)
    halves = []
    for values in (first, counts.data - first):
        half = with_values(counts, values).copy()
        half.eliminate_zeros()
        halves.append(log_normalize(half, data.library / 2))
    bonferroni = float(-np.log10(settings.q / counts.shape[1]))

    def judge(z: np.ndarray) -> Filtered:
        strength = evidence(z)
        return Filtered(z, strength, np.zeros(len(z)), strength, bonferroni)

    return lower_resolution(halves[0], rank_genes(halves[1]), judge, settings, rng)
