"""From a strategy's outcome to the result that users read."""

import platform
from typing import Any

import numba
import numpy as np
import pandas as pd

from ..compute.threads import meanwhile
from ..data.selection import gene_names
from ..preprocess.labels import labels_of
from ..version import __version__
from .cautions import caution
from .description import describe, families_of
from .inputs import Tissue
from .naming import Clusters, Given
from .outcome import Outcome
from .pairs import gene_evidence, pair_table
from .placement import place
from .result import ClusterResult
from .tree import tree_table


def assemble(
    tissue: Tissue, outcome: Outcome, given: Given | None, key: str, settings: dict[str, Any], warnings: list[str]
) -> ClusterResult:
    families = meanwhile(lambda: families_of(outcome, tissue.depths))
    placement = place(tissue, outcome, _given_types(outcome, given) if given else None)
    clusters, genes = Clusters.of(outcome, placement.leaf, given), gene_names(tissue.counts)
    pairs = pair_table(outcome.comparisons, clusters)
    tree, by_gene = tree_table(outcome, clusters, pairs), gene_evidence(outcome.comparisons, pairs, genes)
    symbols = genes.to_numpy(object)[outcome.data.genes]
    table, expression = describe(tissue, families(), clusters, pairs, placement.confidence, symbols)
    caution(tissue, clusters, pairs, table)
    facts = {"counts": tissue.counts.source.replace("`", ""), "version": __version__}
    facts["libraries"] = f"Python {platform.python_version()}, NumPy {np.__version__} and Numba {numba.__version__}"
    cells = tissue.counts.cells
    return ClusterResult(
        labels=pd.Series(pd.Categorical.from_codes(clusters.kind, clusters.types), cells, name=key),
        fine_labels=pd.Series(pd.Categorical.from_codes(clusters.leaf, clusters.leaves), cells, name=f"{key}_fine"),
        confidence=pd.Series(placement.confidence, cells, name=f"{key}_confidence"),
        tree=tree,
        clusters=table,
        pairs=pairs,
        expression=expression,
        history=outcome.history,
        settings=settings | outcome.facts | facts,
        warnings=warnings,
        **by_gene,
    )


def _given_types(outcome: Outcome, given: Given) -> np.ndarray:
    """Each cell's type is the one that its given cluster went into."""
    went = np.full(len(given.names) + 1, -1)
    went[given.codes[outcome.data.cells]] = labels_of([np.concatenate(states) for states in outcome.leaves])
    return went[given.codes]
