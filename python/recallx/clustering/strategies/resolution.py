"""The published procedure: lower the resolution until every pair of clusters passes a test."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ...compute.sparse import row_sums, side_by_side
from ...compute.threads import each, kernel
from ...data.selection import Selection
from ...knockoffs.filter import Filtered, knockoff_filter
from ...knockoffs.rank_sum import all_pairs, rank_sum_z
from ...nulls.model import has_copula, published_null
from ...preprocess.communities import partitioner
from ...preprocess.labels import by_size, indicators
from ...preprocess.neighbours import NEIGHBOURS, nearest, shared_neighbours
from ...preprocess.normalize import log_normalize, regress_out, scale
from ...preprocess.pca import pca
from ...preprocess.ranks import rank_genes
from ...progress import counted, say
from ..outcome import Outcome
from ..settings import Settings

DEFAULT_DIMS = 10


def cluster_by_resolution(data: Selection, settings: Settings) -> Outcome:
    rng = np.random.default_rng(settings.seed)
    say(f"Drawing {settings.null_method} knockoffs.")
    expression = _with_knockoffs(data, settings.null_method, rng)
    return lower_resolution(expression, expression, partial(knockoff_filter, q=settings.q), settings, rng, data.batch)


def _with_knockoffs(data: Selection, null_method: str, rng: np.random.Generator) -> sp.csc_array:
    counts = data.by_gene()
    counts = side_by_side([counts, published_null(counts, null_method, data.batch).draw(rng)])
    # As in recall, a cell's total runs over the variable genes and their knockoffs.
    return log_normalize(counts, row_sums(counts))


def lower_resolution(
    expression: sp.csc_array,
    tested: sp.csc_array,
    select: Callable[[np.ndarray], Filtered],
    settings: Settings,
    rng: np.random.Generator,
    batch: np.ndarray | None = None,
) -> Outcome:
    """Cluster `expression` ever more coarsely, until `select` selects a gene of `tested` for every pair."""
    dims = DEFAULT_DIMS * (1 + has_copula(settings.null_method))  # a copula's knockoffs fill half of the components
    columns = np.arange(min(dims, *expression.shape)) if settings.columns is None else settings.columns
    scaled = scale(expression)
    if batch is not None and batch.any():
        scaled = regress_out(scaled.values, indicators(batch))
    points = pca(scaled, columns[-1] + 1).scores[:, columns]
    del scaled
    ranked = rank_genes(tested)
    order = np.lexsort(points[:, ::-1].T > 0)  # similar cells together, which keeps a large graph's parts in the cache
    points, place, kmeans = points[order], np.argsort(order), settings.algorithm == "kmeans"
    graph = None if kmeans else shared_neighbours(nearest(points, NEIGHBOURS))
    name, level, partition = settings.level_name, settings.start, partitioner(points, graph, settings.algorithm, rng)
    labels, rounds = by_size(partition(level)[place]), list[dict[str, float]]()
    while True:
        pairs = all_pairs(labels.max() + 1)
        tests = each(select, rank_sum_z(ranked, labels, pairs))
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
    table = pd.DataFrame(
        np.hstack([pairs, np.bincount(labels)[pairs]]), None, ["cluster_1", "cluster_2", "size_1", "size_2"]
    )
    return Outcome(
        labels, table.assign(verdict="distinct"), tests, pd.DataFrame(rounds), {name: level, "dims": columns + 1}
    )


@kernel
def _unconnected(others: np.ndarray, indptr: np.ndarray, labels: np.ndarray) -> bool:
    for cell, label in enumerate(labels):
        for other in others[indptr[cell] : indptr[cell + 1]]:
            if labels[other] != label:
                return False
    return True
