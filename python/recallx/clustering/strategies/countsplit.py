"""Count splitting (Neufeld et al. 2022): cluster one half of the counts, and test on the other."""

import numpy as np
import scipy.sparse as sp

from ...compute.sparse import gene_spans, pointers, with_values, without_zeros
from ...compute.threads import each, kernel
from ...data.selection import Selection
from ...knockoffs.filter import Filtered
from ...knockoffs.rank_sum import evidence
from ...nulls.design import Design
from ...nulls.marginals import fit_marginals
from ...preprocess.normalize import log_normalize
from ..outcome import Outcome
from ..settings import Settings
from .resolution import lower_resolution

_LARGEST_URN = 12  # past this count, one beta and one binomial are quicker


def split_counts(counts: sp.csc_array, size: np.ndarray, rng: np.random.Generator) -> list[sp.csc_array]:
    """Two halves, which are independent for negative binomial genes of these sizes (infinite: Poisson)."""
    values, parts = np.empty_like(counts.data), gene_spans(counts)
    jobs = zip(parts, rng.spawn(len(parts)), strict=True)
    each(lambda job: _draw_half(counts.data, pointers(counts, job[0]), size[job[0]], job[1], values), jobs)
    first = without_zeros(with_values(counts, values))
    return [first, without_zeros(with_values(counts, np.subtract(counts.data, values, out=values)))]


@kernel
def _draw_half(
    data: np.ndarray, indptr: np.ndarray, size: np.ndarray, rng: np.random.Generator, out: np.ndarray
) -> None:
    for gene in range(len(size)):
        for at in range(indptr[gene], indptr[gene + 1]):
            count, half, pull = int(data[at]), 0, 1 / size[gene]
            if count > _LARGEST_URN:
                half = rng.binomial(count, rng.beta(size[gene] / 2, size[gene] / 2) if pull else 0.5)
            else:
                for drawn in range(count):  # Pólya's urn gives the same beta-binomial
                    half += rng.random() * (1 + drawn * pull) < 0.5 + half * pull
            out[at] = half


def cluster_by_count_splitting(data: Selection, settings: Settings) -> Outcome:
    rng, counts = np.random.default_rng(settings.seed), data.by_gene()
    size = np.full(len(data.genes), np.inf)
    if settings.null_method == "NB":
        size = fit_marginals(counts, Design.of(data.library), "NB").size
    clustered, tested = (log_normalize(half, data.library / 2) for half in split_counts(counts, size, rng))
    del counts
    bonferroni = float(-np.log10(settings.q / len(data.genes)))

    def select(z: np.ndarray) -> Filtered:
        strength = evidence(z)
        return Filtered(z, strength, np.zeros(len(z)), strength, bonferroni)

    return lower_resolution(clustered, tested, select, settings, rng)
