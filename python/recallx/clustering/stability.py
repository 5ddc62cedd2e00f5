"""How well each cluster comes back with other seeds and other cells."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from ..compute.threads import running
from ..data.selection import LEAST_CELLS
from ..data.sources import find_counts
from ..errors import InputError, check_between, check_whole
from ..io.matrices import opened
from ..preprocess.labels import labels_of
from ..progress import say, talking
from .api import STRATEGIES
from .inputs import MOST_LEARNT_FROM, Tissue
from .result import ClusterResult
from .settings import CountSplitSettings, Settings


def cluster_stability(
    adata: Any,
    key: str = "recall_clusters",
    *,
    n_runs: int = 5,
    share: float = 0.8,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Cluster again with the stored settings, `n_runs` times, each with another seed and a random `share` of the cells.

    A cluster's `stability` is its mean Jaccard overlap with the closest cluster of each run (Hennig 2007). Above 0.75
    it is stable, and under 0.5 it dissolves. The column is added to the table of clusters in `uns[key]`, which is
    returned.

    Examples
    --------
    >>> import recallx
    >>> adata = recallx.simulate_counts(600, groups=3)
    >>> result = recallx.find_clusters(adata, verbose=False)
    >>> bool(recallx.cluster_stability(adata, n_runs=2, verbose=False)["stability"].min() > 0.9)
    True
    """
    check_whole("n_runs", n_runs, 1)
    check_whole("seed", seed, 0)
    if share != 1:
        check_between("share", share, 0.1, 1, or_low=True)
    with running(n_jobs, verbose), opened(adata) as adata:
        result = ClusterResult.from_anndata(adata, key)
        settings, strategy = _stored_settings(result, key), STRATEGIES.get(result.settings["strategy"])
        counts = find_counts(adata, result.settings.get("layer"), least_cells=LEAST_CELLS)
        tissue, rng, overlaps = Tissue.of(counts, adata, settings), np.random.default_rng(seed), []
        deep = np.flatnonzero(tissue.depths.deep)
        size = max(min(int(share * len(deep)), MOST_LEARNT_FROM), min(LEAST_CELLS, len(deep)))
        for run in range(n_runs):
            say(f"Run {run + 1} of {n_runs}.")
            with talking(False):
                assert strategy
                outcome = strategy(
                    tissue.among(rng.choice(deep, size, replace=False)),
                    replace(settings, seed=int(rng.integers(2**31))),
                )
            types = labels_of([np.concatenate(states) for states in outcome.leaves])
            leaves = labels_of([state for states in outcome.leaves for state in states])
            found = [
                _best_overlaps(own.iloc[outcome.data.cells], types, leaves)
                for own in (result.labels, result.fine_labels)
            ]
            overlaps.append(found[0].combine_first(found[1]))
        table = result.clusters.assign(stability=pd.concat(overlaps, axis=1).mean(axis=1))
        stored = adata.uns[key]
        adata.uns[key] = {**stored, "clusters": stored["clusters"].assign(stability=table["stability"].to_numpy())}
        return table


def _stored_settings(result: ClusterResult, key: str) -> Settings:
    stored = result.settings
    if stored["strategy"] not in STRATEGIES or "n_top_genes" not in stored:
        maker = "checks your own clusters" if stored["strategy"] == "check" else "lacks some of its settings"
        raise InputError(f'The record "{key}" {maker}, so it cannot be run again. Run `find_clusters` first.')
    given = {field.name: stored[field.name] for field in fields(Settings) if field.name in stored}
    if not stored["dims_given"]:
        del given["dims"]
    return (CountSplitSettings if stored["strategy"] == "countsplit" else Settings)(**given)


def _best_overlaps(labels: pd.Series, types: np.ndarray, leaves: np.ndarray) -> pd.Series:
    """With a type or a state of the other run, since a close call only moves a cluster from one level to the other."""
    best = []
    for other in (types, leaves):
        shared = pd.crosstab(labels.astype(object).to_numpy(), other)
        best.append((shared / (shared.sum(axis=1).to_numpy()[:, None] + shared.sum().to_numpy() - shared)).max(axis=1))
    return np.maximum(*best)
