"""Count splitting (Neufeld et al. 2022): cluster one half of the counts, and test on the other."""

import numpy as np
import scipy.sparse as sp

from ..knockoffs.filter import Filtered
from ..knockoffs.rank_sum import evidence
from ..nulls.design import Design
from ..nulls.marginals import fit_marginals
from ..preprocess.normalize import log_normalize
from ..preprocess.selection import Selection
from ..preprocess.sparse import compressed, gene_spans, pointers
from ..threads import each, kernel
from .resolution import lower_resolution
from .result import Outcome
from .settings import Settings

_LARGEST_URN = 12  # past this count, one beta and one binomial are quicker


def split_counts(counts: sp.csc_array, size: np.ndarray, rng: np.random.Generator) -> list[sp.csc_array]:
    """Two halves, which are independent for negative binomial genes of these sizes (infinite: Poisson)."""

    def split(job: tuple[slice, np.random.Generator]) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        genes, own_rng = job
        values, cells, lengths = _split(counts.data, counts.indices, pointers(counts, genes), size[genes], own_rng)
        return [(values[half, :end], cells[half, :end], lengths[half]) for half, end in enumerate(lengths.sum(1))]

    parts = gene_spans(counts)
    halves = zip(*each(split, zip(parts, rng.spawn(len(parts)), strict=True)), strict=True)
    return [sp.csc_array(compressed(half), counts.shape) for half in halves]


@kernel
def _split(
    data: np.ndarray, cells: np.ndarray, indptr: np.ndarray, size: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values, rows = np.empty((2, indptr[-1] - indptr[0]), np.float32), np.empty((2, indptr[-1] - indptr[0]), np.int32)
    lengths, ends = np.zeros((2, len(size)), np.int64), np.zeros(2, np.int64)
    for gene in range(len(size)):
        for at in range(indptr[gene], indptr[gene + 1]):
            count, first, pull = int(data[at]), 0, 1 / size[gene]
            if count > _LARGEST_URN:
                first = rng.binomial(count, rng.beta(size[gene] / 2, size[gene] / 2) if pull else 0.5)
            else:
                for drawn in range(count):  # Pólya's urn gives the same beta-binomial
                    first += rng.random() * (1 + drawn * pull) < 0.5 + first * pull
            for half, value in enumerate((first, count - first)):
                values[half, ends[half]], rows[half, ends[half]] = value, cells[at]
                ends[half] += value > 0
                lengths[half, gene] += value > 0
    return values, rows, lengths


def cluster_by_count_splitting(data: Selection, settings: Settings) -> Outcome:
    rng, counts = np.random.default_rng(settings.seed), data.by_gene()
    size = np.full(len(data.genes), np.inf)
    if settings.null_method == "NB":
        size = fit_marginals(counts, Design.of(data.library), "NB").size
    clustered, tested = (log_normalize(half, data.library / 2) for half in split_counts(counts, size, rng))
    del counts
    bonferroni = float(-np.log10(settings.q / len(data.genes)))

    def judge(z: np.ndarray) -> Filtered:
        strength = evidence(z)
        return Filtered(z, strength, np.zeros(len(z)), strength, bonferroni)

    return lower_resolution(clustered, tested, judge, settings, rng)
