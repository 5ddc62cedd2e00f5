"""What a clustering returns."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from ..errors import listing
from ..io.matrices import opened
from ..progress import counted
from .record import CELL_COLUMNS, FORMAT_VERSION, read_record

_MOST_LISTED = 30


@dataclass(frozen=True, repr=False)
class ClusterResult:
    """The clusters, and the evidence for them.

    Attributes
    ----------
    labels
        The type of each cell, from "0" for the largest. Barcodes too shallow to place have none.
    fine_labels
        Its state: "3.1", "3.2". A type without states keeps its name.
    confidence
        From 0 to 1: how firmly it belongs to its type.
    tree
        One row for each node, after its parent's: `node`, `parent`, `level` (types, type, states or state),
        `n_cells`, and `cut`, the number of clusters at which it appears. The other columns are those of `pairs`, for
        the closest two clusters across the split that parted it from its sibling.
    clusters
        One row for each type and state: `level`, `type`, `n_cells`, `flag` (empty, doublets, between or low_quality),
        top raised `markers`, the `nearest` cluster and the `verdict` against it, the mean `confidence`, the median
        `depth` and `mitochondrial` share, the effective `n_batches`, and the `main_batch` with its share. A state is
        set against its siblings. `cluster_stability` adds `stability`.
    pairs
        One row for each tested pair: `cluster_1`, `cluster_2`, `size_1`, `size_2`, `n_markers`, `threshold`,
        `verdict`, `separation`, `valley`, `link`, `confounded` (with batch) and `final` (both are types of `labels`).
    markers
        The genes selected for each pair, strongest first, with `W` and the cluster that they are `higher_in`.
    expression
        For the top markers, each cluster's share of cells that have them `detected`, and its log `expression`.
    history
        One row for each round of the published procedure, or for each step of the merge strategy.
    settings
        The arguments, with `strategy`, the final `resolution`, the `dims` used and the package's `version`.
    warnings
        Those of the call.
    genes, W, gene_evidence, knockoff_evidence
        The tested genes, and three arrays of pairs by genes, 0 where a pair left a gene out. Evidence is -log10 p.
    gaps
        For each pair, the histograms of its two sides along the axis between them, one after the other.
    """

    labels: pd.Series
    fine_labels: pd.Series
    confidence: pd.Series
    tree: pd.DataFrame
    clusters: pd.DataFrame
    pairs: pd.DataFrame
    markers: pd.DataFrame
    expression: pd.DataFrame
    history: pd.DataFrame
    settings: dict[str, Any]
    warnings: list[str]
    genes: np.ndarray
    W: np.ndarray
    gene_evidence: np.ndarray
    knockoff_evidence: np.ndarray
    gaps: np.ndarray

    @property
    def n_clusters(self) -> int:
        """The number of types."""
        return len(self.labels.cat.categories)

    @property
    def resolution(self) -> float | None:
        """The last resolution used, or None for k-means."""
        return self.settings.get("resolution")

    def __repr__(self) -> str:
        sizes = [f"{name}: {size:,}" for name, size in self.labels.value_counts(sort=False).items()]
        more = f" and {len(sizes) - _MOST_LISTED} more" if len(sizes) > _MOST_LISTED else ""
        method = f'strategy "{self.settings["strategy"]}", {self.settings["null_method"]} null'
        lines = [f"{counted(self.n_clusters, 'cluster')} ({method})", f"Cells: {', '.join(sizes[:_MOST_LISTED])}{more}"]
        if len(states := self.clusters[self.clusters["level"] == "state"]):
            lines.append(f"States: {len(states)}, within {listing(states['type'].unique())}")
        for flag, names in self.clusters.groupby("flag").groups.items():
            lines += [f"Flagged as {flag}: {listing(names)}"] if flag else []
        return "\n".join(lines)

    def columns(self) -> dict[str, pd.Series]:
        """What goes into the cell metadata, by name."""
        return {f"{self.labels.name}{suffix}": getattr(self, name) for name, suffix in CELL_COLUMNS.items()}

    def record(self) -> dict[str, Any]:
        """Everything else, in types that `write_h5ad` and R can hold."""
        parts = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in CELL_COLUMNS}
        parts["warnings"] = np.array(self.warnings, object)
        return {"format_version": FORMAT_VERSION, "strategy": self.settings["strategy"], **parts}

    @classmethod
    def from_anndata(cls, adata: Any, key: str = "recall_clusters") -> ClusterResult:
        """The result stored under `key`, as after reading a saved file, under the clusters' present names."""
        with opened(adata) as adata:
            return cls(**read_record(adata, key))


def as_result(source: Any, key: str) -> ClusterResult:
    """A result as it is, or the one that an object or a file stores."""
    return source if isinstance(source, ClusterResult) else ClusterResult.from_anndata(source, key)
