"""The clustering functions that users call: AnnData in, labels and a record out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..compute.threads import running
from ..data.groups import as_label, given_groups
from ..data.selection import Selection
from ..errors import InputError, check_choice
from ..evidence.markers import marker_table
from ..evidence.pair import SEVERAL_COPIES
from ..io.matrices import opened
from ..progress import counted, say
from .inputs import gather
from .outcome import Outcome
from .result import ClusterResult, assemble
from .settings import CountSplitSettings, Settings
from .strategies.check import check_given
from .strategies.countsplit import cluster_by_count_splitting
from .strategies.merge import cluster_by_merging
from .strategies.resolution import cluster_by_resolution

_STRATEGIES = {"merge": cluster_by_merging, "resolution": cluster_by_resolution}


def find_clusters(
    adata: Any,
    *,
    null_method: str = "ZIP",
    strategy: str = "merge",
    q: float = 0.05,
    resolution_start: float = 0.8,
    reduction_percentage: float = 0.2,
    num_clusters_start: int = 20,
    dims: int | Sequence[int] | None = None,
    algorithm: str = "louvain",
    n_top_genes: int = 2000,
    layer: str | None = None,
    use_rep: str | None = None,
    batch_key: str | None = None,
    keep_gradients: bool = False,
    key_added: str = "recall_clusters",
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> ClusterResult:
    """Find the clusters that real genes support against knockoff genes.

    Writes the labels to `obs[key_added]` and the evidence to `uns[key_added]`.

    Parameters
    ----------
    adata
        Raw counts, cells by genes: an AnnData in memory, backed or in Dask, or a path. Files are only read.
    null_method
        The model of the knockoffs: "ZIP", "NB", "ZIP-copula" or "NB-copula".
    strategy
        "merge" keeps neighbouring clusters apart only if they have markers and a gap. "resolution" is the published
        recall procedure, which lowers one resolution until every pair has markers.
    q
        The false discovery rate of the knockoff filter.
    resolution_start
        The resolution of the first Louvain or Leiden clustering.
    reduction_percentage
        The share by which each round of the "resolution" strategy lowers the resolution.
    num_clusters_start
        The first number of clusters for k-means. Each round of the "resolution" strategy takes one fewer.
    dims
        The number of components, or a list of them counted from 1. By default "merge" takes those above the noise,
        from 10 to 128, or all of `use_rep`; "resolution" takes 10, or 20 with a copula.
    algorithm
        "louvain", "leiden" or "kmeans".
    n_top_genes
        How many variable genes to find, if `var["highly_variable"]` marks none.
    layer
        The layer of raw counts. By default, the first of `X`, `layers["counts"]` and `.raw` that holds them.
    use_rep
        A key of `obsm`, such as Harmony's embedding, to propose clusters from. Tests still use the counts.
    batch_key
        A column of `obs` whose effect must not become clusters.
    keep_gradients
        Also keep splits that have markers but no gap, such as naive and memory T cells.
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
    check_choice("strategy", strategy, _STRATEGIES)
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
        batch_key=batch_key,
        keep_gradients=keep_gradients,
    )
    for name in ("use_rep", "keep_gradients"):
        if strategy == "resolution" and getattr(settings, name):
            raise InputError(f'The published procedure has no `{name}`. Leave it out, or use `strategy="merge"`.')
    with running(n_jobs, verbose), opened(adata) as adata:
        data = gather(adata, layer, n_top_genes, settings, SEVERAL_COPIES if strategy == "merge" else 1)
        return _store(adata, key_added, strategy, _STRATEGIES[strategy](data, settings), data, settings)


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
    gene's Bonferroni-adjusted rank-sum p-value is at most `q`; in the result, `W` is -log10 p. The other arguments
    are those of `find_clusters`. Writes `obs[key_added]` and `uns[key_added]`.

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
    )
    with running(n_jobs, verbose), opened(adata) as adata:
        data = gather(adata, layer, n_top_genes, settings, np.inf)
        return _store(adata, key_added, "countsplit", cluster_by_count_splitting(data, settings), data, settings)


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
    batch_key: str | None = None,
    keep_gradients: bool = False,
    key_added: str = "checked_clusters",
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> ClusterResult:
    """Give a verdict on each neighbouring pair of the clusters in `obs[groupby]`, and merge those that fail.

    Clusters keep their names, and merged ones join theirs, as in "1+4". Cells without a label are left out. The
    other arguments are those of `find_clusters`. Writes `obs[key_added]` and `uns[key_added]`.

    Examples
    --------
    >>> import recallx
    >>> checked = recallx.check_clusters(recallx.simulate_counts(600, groups=2), "truth", verbose=False)
    >>> list(checked.pairs["verdict"])
    ['distinct']
    """
    settings = Settings(
        null_method, q, seed, dims=dims, use_rep=use_rep, batch_key=batch_key, keep_gradients=keep_gradients
    )
    with running(n_jobs, verbose), opened(adata) as adata:
        data, given, names = given_groups(adata, groupby, gather(adata, layer, n_top_genes, settings, SEVERAL_COPIES))
        outcome = check_given(data, given, names, settings)
        outcome.facts["groupby"] = groupby
        return _store(adata, key_added, "check", outcome, data, settings)


def find_markers(
    adata: Any,
    groupby: str,
    group: Any,
    reference: Any = None,
    *,
    null_method: str = "ZIP",
    q: float = 0.05,
    redraw: bool = True,
    all_genes: bool = False,
    n_top_genes: int = 2000,
    layer: str | None = None,
    batch_key: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """The variable genes that tell `group` from `reference`, at a false discovery rate of `q`.

    Parameters
    ----------
    groupby
        The column of `obs` with the labels.
    group, reference
        A label or a list of labels each. Without `reference`, or with "rest", all other labelled cells.
    redraw
        Draw the split again from genes and knockoffs together, as is needed when the labels came from these counts.
        Turn it off for labels that did not, such as a treatment.
    all_genes
        Return every tested gene, and not only the selected ones.

    The other arguments are those of `find_clusters`.

    Returns
    -------
    A table by gene, strongest first: `W`, `log2_fold_change` (positive where `group` is higher), the detection rates
    `pct_group` and `pct_reference`, and `selected`. `p_value` and `p_adjusted` (Bonferroni) are the usual rank-sum
    test's, and are too small for labels that came from these counts. `attrs` has the `threshold`.

    Examples
    --------
    >>> import recallx
    >>> markers = recallx.find_markers(recallx.simulate_counts(600), "truth", "group1", "group2", verbose=False)
    >>> len(markers) > 100
    True
    """
    settings = Settings(null_method, q, seed, batch_key=batch_key)
    with running(n_jobs, verbose), opened(adata) as adata:
        data, given, names = given_groups(adata, groupby, gather(adata, layer, n_top_genes, settings, SEVERAL_COPIES))

        def chosen(argument: str, labels: Any) -> np.ndarray:
            wanted = [as_label(label) for label in np.atleast_1d(np.asarray(labels, object))]
            for label in wanted:
                check_choice(argument, label, list(names))
            return names.isin(wanted)[given]

        first = chosen("group", group)
        rest = reference is None or (isinstance(reference, str) and reference == "rest" and "rest" not in names)
        second = ~first if rest else chosen("reference", reference)
        if (first & second).any() or min(first.sum(), second.sum()) < 3:
            raise InputError("`group` and `reference` must be different cells, at least 3 each. Choose other labels.")
        table = marker_table(data, np.flatnonzero(first), np.flatnonzero(second), settings, redraw)
        say(f"{counted(table['selected'].sum(), 'marker')} among {counted(len(table), 'gene')}.")
        if redraw and not table["selected"].any():
            say("If the labels did not come from these counts, as with a treatment, use `redraw=False`.")
        return table if all_genes else table[table["selected"]]


def _store(adata: Any, key: str, strategy: str, outcome: Outcome, data: Selection, settings: Settings) -> ClusterResult:
    """The only write to the user's object, after everything that can fail."""
    if not isinstance(key, str) or not key or "/" in key:
        raise InputError(f"`key_added` is {key!r}. Give a name without slashes.")
    codes = np.full(adata.n_obs, -1)
    codes[data.kept] = outcome.labels
    names = outcome.names or [str(number) for number in range(codes.max() + 1)]
    labels = pd.Series(pd.Categorical.from_codes(codes, names), adata.obs_names, name=key)
    result = assemble(
        outcome,
        labels,
        data.genes,
        {"strategy": strategy} | settings.record() | {"counts": data.source.replace("`", "")},
    )
    adata.obs[key] = labels.array.copy()
    adata.uns[key] = result.record()
    adata.uns.pop(f"{key}_colors", None)  # scanpy's, for the earlier labels
    say(repr(result))
    return result
