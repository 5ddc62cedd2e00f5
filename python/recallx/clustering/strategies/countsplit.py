"""Count splitting (Neufeld et al. 2022): cluster one half of the counts, and test on the other."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import scipy.sparse as sp

from ...compute.sparse import by_cell, gene_spans, pointers, with_values, without_zeros
from ...compute.threads import each, kernel
from ...evidence.pair import Pair
from ...knockoffs.filter import Filtered
from ...knockoffs.rank_sum import evidence
from ...nulls.design import Design
from ...nulls.marginals import fit_marginals
from ...preprocess.labels import members
from ...preprocess.normalize import log_normalize
from ..inputs import Tissue
from ..outcome import Outcome
from ..settings import Settings
from .resolution import lower_resolution, pair_tests

_LARGEST_URN = 12  # past this count, one beta and one binomial are quicker
_CELLS_A_SIDE = 100, 5000  # a few settle the plain pairs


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


def cluster_by_count_splitting(tissue: Tissue, settings: Settings) -> Outcome:
    data, rng = tissue.all_deep_cells(settings, copies=np.inf), np.random.default_rng(settings.seed)
    counts, size = data.by_gene(), np.full(len(data.genes), np.inf)
    if settings.null_method == "NB":
        size = fit_marginals(counts, Design.of(data.library), "NB").size
    clustered, tested = split_counts(counts, size, rng)
    del counts
    bonferroni = float(-np.log10(settings.q / len(data.genes)))

    def select(z: np.ndarray) -> Filtered:
        strength = evidence(z)
        return Filtered(z, strength, np.zeros(len(z)), strength, bonferroni)

    held_out = replace(data, counts=by_cell(tested), library=data.library / 2)
    as_they_are = pair_tests(log_normalize(tested, held_out.library), select)

    def at_one_depth(groups: tuple[np.ndarray, np.ndarray], own_rng: np.random.Generator) -> Filtered:
        """Both halves share each cell's depth, so clusters that differ only in depth would pass as they are."""
        for most in _CELLS_A_SIDE:
            test = select(Pair.of(held_out, *groups, most, own_rng).z)
            if test.gene_evidence.max() > 2 * bonferroni or most >= max(map(len, groups)):
                break
        return test

    def test_pairs(labels: np.ndarray) -> list[Filtered]:
        tests = as_they_are(labels)
        if not all(test.n_markers for test in tests):
            return tests
        pairs = list(combinations(members(labels), 2))
        matched = each(lambda job: at_one_depth(*job), zip(pairs, rng.spawn(len(pairs)), strict=True))
        return [own if retest.n_markers else retest for own, retest in zip(tests, matched, strict=True)]

    expression = log_normalize(clustered, held_out.library)
    return lower_resolution(data, expression, np.ones((len(data), 1)), test_pairs, settings, rng)
