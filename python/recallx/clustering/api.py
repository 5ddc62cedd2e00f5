"""The clustering functions that users call: AnnData in, labels and a record out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, check_choice
from ..nulls.model import NULL_METHODS
from ..preprocess.selection import Selection, select_genes
from ..progress import running, say
from .resolution import cluster_by_resolution
from .result import ClusterResult, Outcome, assemble
from .settings import Settings


def find_clusters(
    adata: Any,
    *,
    null_method: str = "ZIP",
    strategy: str = "resolution",
    q: float = 0.05,
    resolution_start: float = 0.8,
    reduction_percentage: float = 0.2,
    num_clusters_start: int = 20,
    dims: int | Sequence[int] | None = None,
    algorithm: str = "louvain",
    n_top_genes: int = 2000,
    layer: str | None = None,
    key_added: str = "recall_clusters",
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> ClusterResult:
    check_choice("null_method", null_method, NULL_METHODS)
    settings = Settings(
        strategy, null_method, q, seed, resolution_start, reduction_percentage, num_clusters_start, dims, algorithm
    )
    with running(n_jobs, verbose):
        data = select_genes(adata, layer, n_top_genes)
        return _store(adata, key_added, cluster_by_resolution(data, settings), data, settings)


def _store(adata: Any, key: str, outcome: Outcome, data: Selection, settings: Settings) -> ClusterResult:
    """The only write to the user's object, after everything that can fail."""
    codes = np.full(adata.n_obs, -1)
    codes[data.kept] = outcome.labels
    names = outcome.names or [str(number) for number in range(codes.max() + 1)]
    labels = pd.Series(pd.Categorical.from_codes(codes, names), adata.obs_names, name=key)
    result = assemble(outcome, labels, data.genes, settings.record() | {"counts": data.source})
    adata.obs[key] = labels.array.copy()
    adata.uns[key] = result.record()
    adata.uns.pop(f"{key}_colors", None)  # scanpy's, for the earlier labels
    say(repr(result))
    return result
