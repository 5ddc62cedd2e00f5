"""The published procedure: lower the resolution until every pair of clusters passes a test."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ...compute.sparse import row_sums, side_by_side
from ...compute.threads import each, kernel
from ...data.selection import Selection
from ...evidence.verdict import Comparison
from ...knockoffs.filter import Filtered, knockoff_filter
from ...knockoffs.rank_sum import all_pairs, rank_sum_z
from ...nulls.model import has_copula, published_null
from ...preprocess.communities import partitioner
from ...preprocess.labels import by_size, indicators, members
from ...preprocess.neighbours import NEIGHBOURS, nearest, shared_neighbours
from ...preprocess.normalize import log_normalize, regress_out, scale
from ...preprocess.pca import pca
from ...preprocess.profiles import Profiles
from ...preprocess.ranks import rank_genes
from ...progress import counted, say
from ..agglomerate import joins
from ..confirm import splits_of
from ..inputs import Tissue
from ..outcome import Outcome
from ..settings import Settings

DEFAULT_DIMS = 10

type PairTests = Callable[[np.ndarray], list[Filtered]]  # from labels, in the order of `all_pairs`


def cluster_by_resolution(tissue: Tissue, settings: Settings) -> Outcome:
    data, rng = tissue.all_deep_cells(settings, copies=1), np.random.default_rng(settings.seed)
    say(f"Drawing {settings.null_method} knockoffs.")
    expression = _with_knockoffs(data, settings.null_method, rng)
    nuisance = np.column_stack([indicators(data.batch), data.covariates])
    return lower_resolution(
        data, expression, nuisance, pair_tests(expression, partial(knockoff_filter, q=settings.q)), settings, rng
    )


def _with_knockoffs(data: Selection, null_method: str, rng: np.random.Generator) -> sp.csc_array:
    counts = data.by_gene()
    counts = side_by_side([counts, published_null(counts, null_method, data.batch).draw(rng)])
    # As in recall, a cell's total runs over the variable genes and their knockoffs.
    return log_normalize(counts, row_sums(counts))


def pair_tests(expression: sp.csc_array, select: Callable[[np.ndarray], Filtered]) -> PairTests:
    """Rank sums between every pair of clusters, and the genes that `select` takes for their markers."""
    ranked = rank_genes(expression)
    return lambda labels: each(select, rank_sum_z(ranked, labels, all_pairs(labels.max() + 1)))


def lower_resolution(
    data: Selection,
    expression: sp.csc_array,
    nuisance: np.ndarray,
    test_pairs: PairTests,
    settings: Settings,
    rng: np.random.Generator,
) -> Outcome:
    """Cluster `expression`, less what `nuisance` explains, ever more coarsely until every pair has a marker."""
    dims = DEFAULT_DIMS * (1 + has_copula(settings.null_method))  # a copula's knockoffs fill half of the components
    columns = np.arange(min(dims, *expression.shape)) if settings.columns is None else settings.columns
    scaled = scale(expression)
    if nuisance.shape[1] > 1:
        scaled = regress_out(scaled.values, nuisance)
    points = pca(scaled, columns[-1] + 1).scores[:, columns]
    del scaled
    order = np.lexsort(points[:, ::-1].T > 0)  # similar cells together, which keeps a large graph's parts in the cache
    points, place, kmeans = points[order], np.argsort(order), settings.algorithm == "kmeans"
    graph = None if kmeans else shared_neighbours(nearest(points, NEIGHBOURS))
    name, level, partition = settings.level_name, settings.start(), partitioner(points, graph, settings.algorithm, rng)
    labels, rounds = by_size(partition(level)[place]), list[dict[str, float]]()
    while True:
        pairs = all_pairs(labels.max() + 1)
        tests = test_pairs(labels)
        failed = pairs[[not test.n_markers for test in tests]]
        rounds.append({"round": len(rounds) + 1, name: level, "n_clusters": labels.max() + 1})
        rounds[-1] |= {"n_pairs": len(pairs), "n_failed": len(failed)}
        say(f"{name.capitalize()} {level:.3g}: {counted(labels.max() + 1, 'cluster')}, "
            f"{counted(len(failed), 'pair')} without markers.")  # fmt: skip
        if not len(failed):
            break
        if graph is not None and _unconnected(graph.indices, graph.indptr, labels[order]):
            # No resolution joins clusters that share no edge, so recall would go on for ever.
            labels = by_size(np.where(labels == failed[-1, 1], failed[-1, 0], labels))
        else:
            level = int(labels.max()) if kmeans else level * (1 - settings.reduction_percentage)
            labels = by_size(partition(level)[place])
    if len(rounds) == 1:
        start = "num_clusters_start" if kmeans else "resolution_start"
        say(f"Every pair passed at once. A higher `{start}` may find more clusters.")
    return _outcome(data, members(labels), tests, pd.DataFrame(rounds), {name: level, "dims": columns + 1})


def _outcome(
    data: Selection, groups: list[np.ndarray], tests: list[Filtered], history: pd.DataFrame, facts: dict[str, Any]
) -> Outcome:
    """The procedure's clusters are flat. Their tree joins the most alike first."""
    cells = [data.cells[group] for group in groups]
    comparisons = {
        (a, b): Comparison((cells[a], cells[b]), data.genes, test, "distinct")
        for (a, b), test in zip(all_pairs(len(groups)).tolist(), tests, strict=True)
    }
    distances = Profiles.of(data, groups).distances()
    splits = splits_of(joins(np.zeros(distances.shape), distances), cells, comparisons)
    return Outcome(data, [[group] for group in groups], splits, list(comparisons.values()), history, facts)


@kernel
def _unconnected(others: np.ndarray, indptr: np.ndarray, labels: np.ndarray) -> bool:
    for cell, label in enumerate(labels):
        for other in others[indptr[cell] : indptr[cell + 1]]:
            if labels[other] != label:
                return False
    return True
