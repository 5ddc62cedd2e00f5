"""The clustering functions that users call: AnnData in, labels and a record out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..compute.threads import running
from ..data.groups import Keys, as_label, given_groups
from ..data.ownership import check_writable, write_columns
from ..data.selection import LEAST_CELLS
from ..data.sources import find_counts
from ..errors import InputError, check_choice, noting_warnings
from ..evidence.compiling import compiling
from ..io.matrices import opened
from ..progress import say
from .assembly import assemble
from .inputs import Tissue
from .naming import Given
from .outcome import Outcome
from .record import CELL_COLUMNS
from .result import ClusterResult
from .settings import CountSplitSettings, Settings
from .strategies.check import check_given
from .strategies.countsplit import cluster_by_count_splitting
from .strategies.merge import cluster_by_merging
from .strategies.resolution import cluster_by_resolution
from .tree import cut_tree

STRATEGIES: dict[str, Callable[[Tissue, Settings], Outcome]] = {
    "merge": cluster_by_merging,
    "resolution": cluster_by_resolution,
    "countsplit": cluster_by_count_splitting,
}


def find_clusters(
    adata: Any,
    *,
    null_method: str = "ZIP",
    strategy: str = "merge",
    q: float = 0.05,
    resolution_start: float | None = None,
    reduction_percentage: float = 0.2,
    num_clusters_start: int = 20,
    dims: int | Sequence[int] | None = None,
    algorithm: str = "louvain",
    n_top_genes: int = 2000,
    layer: str | None = None,
    use_rep: str | None = None,
    batch_key: Keys = None,
    covariates: Keys = None,
    keep_gradients: bool = False,
    key_added: str = "recall_clusters",
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> ClusterResult:
    """Find the types and states that real genes support against knockoff genes, and their tree.

    Writes the types to `obs[key_added]`, the states to `obs[key_added + "_fine"]`, each cell's confidence to
    `obs[key_added + "_confidence"]` and the evidence to `uns[key_added]`. Empty droplets and very shallow cells shape
    no cluster. They are placed afterwards, or get no label.

    Parameters
    ----------
    adata
        Raw counts, cells by genes: an AnnData in memory, backed or in Dask, or a path. Files are only read.
    null_method
        The model of the knockoffs: "ZIP", "NB", "ZIP-copula" or "NB-copula".
    strategy
        "merge" finds types, which have markers and are discrete, and within them states, which have markers.
        "resolution" is the published recall procedure, which lowers one resolution until every pair has markers.
    q
        The false discovery rate of the knockoff filter.
    resolution_start
        The resolution of the first Louvain or Leiden clustering. By default 3 for "merge", which then joins the
        pieces, and 0.8 for "resolution" or with `keep_gradients`.
    reduction_percentage
        The share by which each round of the "resolution" strategy lowers the resolution.
    num_clusters_start
        The first number of clusters for k-means. Each round of the "resolution" strategy takes one fewer.
    dims
        The number of components, or a list of them counted from 1. By default "merge" takes those above the noise,
        from 40 (30 in small data) to 128, or all of `use_rep`; "resolution" takes 10, or 20 with a copula.
    algorithm
        "louvain", "leiden" or "kmeans".
    n_top_genes
        How many variable genes to find, if `var["highly_variable"]` marks none.
    layer
        The layer of raw counts. By default, the first of `X`, `layers["counts"]` and `.raw` that holds them.
    use_rep
        A key of `obsm`, such as Harmony's embedding, to propose clusters from. Tests still use the counts.
    batch_key
        A column of `obs`, or several, whose effect must not become clusters. Each combination is a batch.
    covariates
        Likewise numeric columns, such as a cell-cycle score.
    keep_gradients
        Count as types also the clusters that have markers but no gap, such as naive and memory T cells.
    key_added
        Where to write the result.
    seed
        The same data, arguments and seed give the same result, at any number of threads.
    n_jobs
        The number of threads. By default, every core.
    verbose
        Show progress.

    Examples
    --------
    >>> import recallx
    >>> adata = recallx.simulate_counts(600, groups=3)
    >>> recallx.find_clusters(adata, verbose=False).n_clusters
    3
    """
    check_choice("strategy", strategy, ("merge", "resolution"))
    settings = Settings(
        null_method,
        q,
        seed,
        resolution_start=resolution_start,
        reduction_percentage=reduction_percentage,
        num_clusters_start=num_clusters_start,
        dims=dims,
        algorithm=algorithm,
        use_rep=use_rep,
        n_top_genes=n_top_genes,
        batch_key=batch_key,
        covariates=covariates,
        keep_gradients=keep_gradients,
    )
    for name in ("use_rep", "keep_gradients"):
        if strategy == "resolution" and getattr(settings, name):
            raise InputError(f'The published procedure has no `{name}`. Leave it out, or use `strategy="merge"`.')
    with running(n_jobs, verbose):
        return _cluster(adata, layer, key_added, strategy, settings)


def find_clusters_countsplit(
    adata: Any,
    *,
    null_method: str = "NB",
    q: float = 0.05,
    resolution_start: float = 0.8,
    reduction_percentage: float = 0.2,
    num_clusters_start: int = 20,
    dims: int | Sequence[int] | None = None,
    algorithm: str = "louvain",
    n_top_genes: int = 2000,
    layer: str | None = None,
    key_added: str = "countsplit_clusters",
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> ClusterResult:
    """Cluster one half of the counts, lowering the resolution until the other half tells every pair apart.

    `null_method` is "NB" or "Poisson", the distribution under which the halves are independent. A pair differs if a
    gene's Bonferroni-adjusted rank-sum p-value is at most `q`; in the result, `W` is -log10 p. The other arguments,
    and what is written, are as in `find_clusters`.

    Examples
    --------
    >>> import recallx
    >>> recallx.find_clusters_countsplit(recallx.simulate_counts(600, groups=3), verbose=False).n_clusters
    3
    """
    settings = CountSplitSettings(
        null_method,
        q,
        seed,
        resolution_start=resolution_start,
        reduction_percentage=reduction_percentage,
        num_clusters_start=num_clusters_start,
        dims=dims,
        algorithm=algorithm,
        n_top_genes=n_top_genes,
    )
    with running(n_jobs, verbose):
        return _cluster(adata, layer, key_added, "countsplit", settings)


def check_clusters(
    adata: Any,
    groupby: str,
    *,
    null_method: str = "ZIP",
    q: float = 0.05,
    dims: int | Sequence[int] | None = None,
    n_top_genes: int = 2000,
    layer: str | None = None,
    use_rep: str | None = None,
    batch_key: Keys = None,
    covariates: Keys = None,
    keep_gradients: bool = False,
    key_added: str = "checked_clusters",
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> ClusterResult:
    """Give a verdict on each neighbouring pair of the clusters in `obs[groupby]`, and merge those that fail.

    Clusters keep their names, and merged ones join theirs, as in "1+4". Cells without a label are left out, and
    clusters too small to test are left as they are. Where a cluster hides distinct groups, those are its states. The
    other arguments, and what is written, are as in `find_clusters`.

    Examples
    --------
    >>> import recallx
    >>> checked = recallx.check_clusters(recallx.simulate_counts(600, groups=2), "truth", verbose=False)
    >>> list(checked.pairs["verdict"])
    ['distinct']
    """
    settings = Settings(
        null_method,
        q,
        seed,
        dims=dims,
        use_rep=use_rep,
        n_top_genes=n_top_genes,
        batch_key=batch_key,
        covariates=covariates,
        keep_gradients=keep_gradients,
    )
    with running(n_jobs, verbose):
        return _cluster(adata, layer, key_added, "check", settings, groupby)


def cut_clusters(
    adata: Any,
    n_clusters: int | None = None,
    split: Any = None,
    *,
    key: str = "recall_clusters",
    key_added: str | None = None,
) -> pd.Series:
    """Another cut of the stored tree, without computing anything again. Every cut is made of splits that passed.

    Writes the labels to `obs[key_added]`, by default `key` followed by "_cut", and returns them. Clusters have the
    names of their nodes: "0+3" holds the types 0 and 3.

    Parameters
    ----------
    n_clusters
        How many clusters, from 1 to the number of fine ones. Types part first, and then states, the least linked
        first. By default, the types.
    split
        One name or several. A type is replaced by its states, and a branch of several types by those types.
    key
        The clustering's `key_added`.

    Examples
    --------
    >>> import recallx
    >>> adata = recallx.simulate_counts(600, groups=3)
    >>> result = recallx.find_clusters(adata, verbose=False)
    >>> recallx.cut_clusters(adata, 2).nunique()
    2
    """
    key_added = f"{key}_cut" if key_added is None else key_added
    with opened(adata) as adata:
        result = ClusterResult.from_anndata(adata, key)
        if key_added in result.columns():
            raise InputError(f'`key_added` is "{key_added}", which the record needs as it is. Give another name.')
        check_writable(adata, [key_added], "key_added")
        names = [] if split is None else [as_label(name) for name in np.ravel(np.asarray(split, object))]
        holders, fine = cut_tree(result.tree, n_clusters, names), result.fine_labels
        codes, nodes = pd.factorize(fine.cat.categories.map(holders))
        labels = pd.Series(
            pd.Categorical.from_codes(np.append(codes, -1)[fine.cat.codes], nodes), fine.index, name=key_added
        )
        write_columns(adata, {key_added: labels})
        return labels


def _cluster(
    adata: Any, layer: str | None, key: str, strategy: str, settings: Settings, groupby: str | None = None
) -> ClusterResult:
    with compiling(), noting_warnings() as warnings, opened(adata) as adata:
        counts = find_counts(adata, layer, least_cells=LEAST_CELLS)
        check_writable(adata, [key], "key_added")
        check_writable(adata, [key + suffix for suffix in CELL_COLUMNS.values()], "key_added")
        tissue = Tissue.of(counts, adata, settings)
        given = None if groupby is None else Given(*given_groups(adata, groupby))
        outcome = check_given(tissue, given.codes, settings) if given else STRATEGIES[strategy](tissue, settings)
        named = {"strategy": strategy, "groupby": groupby, "layer": layer}
        record = {name: value for name, value in named.items() if value is not None} | settings.record()
        result = assemble(tissue, outcome, given, key, record, warnings)
        write_columns(adata, result.columns())
        adata.uns[key] = result.record()
    say(repr(result))
    return result
