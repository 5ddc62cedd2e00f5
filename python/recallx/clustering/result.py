"""What a clustering returns, and its record in `uns`."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from .. import __version__
from ..errors import InputError
from ..knockoffs.filter import Filtered
from ..progress import counted

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    """What a strategy hands back. `tests` has an entry for each row of `pairs`."""

    labels: np.ndarray
    pairs: pd.DataFrame
    tests: list[Filtered]
    history: pd.DataFrame
    facts: dict[str, Any]
    names: list[str] | None = None


@dataclass(frozen=True, repr=False)
class ClusterResult:
    """The clusters, and the evidence for them.

    Attributes
    ----------
    labels
        The cluster of each cell, from "0" for the largest. Cells with no counts have none.
    pairs
        One row for each tested pair: `cluster_1`, `cluster_2`, `size_1`, `size_2`, `n_markers`, `threshold` and
        `verdict`. The merge strategy adds `separation`, `valley`, `confounded` and `final` (both are final clusters).
        Its earlier groups are named after the cluster where they ended: "2_1", "2_2".
    markers
        The genes selected for each pair, strongest first, with `W` and the cluster that they are `higher_in`.
    history
        One row for each round of the published procedure, or for each step of the merge strategy.
    settings
        The arguments, with `strategy`, the final `resolution`, the `dims` used and the package's `version`.
    genes, W, gene_evidence, knockoff_evidence
        The tested genes, and three arrays of pairs by genes. Evidence is -log10 p.
    """

    labels: pd.Series
    pairs: pd.DataFrame
    markers: pd.DataFrame
    history: pd.DataFrame
    settings: dict[str, Any]
    genes: np.ndarray
    W: np.ndarray
    gene_evidence: np.ndarray
    knockoff_evidence: np.ndarray

    @property
    def n_clusters(self) -> int:
        return len(self.labels.cat.categories)

    @property
    def resolution(self) -> float | None:
        """The last resolution used, or None for k-means."""
        return self.settings.get("resolution")

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {size:,}" for name, size in self.labels.value_counts(sort=False).items())
        method = f'strategy "{self.settings["strategy"]}", {self.settings["null_method"]} null'
        return f"{counted(self.n_clusters, 'cluster')} ({method})\nCells: {sizes}"

    def record(self) -> dict[str, Any]:
        """Everything but the labels, in types that `write_h5ad` and R can hold."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {"format_version": FORMAT_VERSION, "strategy": self.settings["strategy"], **parts}

    def for_r(self) -> dict[str, Any]:
        return {"labels": self.labels, "record": self.record()}

    @classmethod
    def from_anndata(cls, adata: Any, key: str = "recall_clusters") -> "ClusterResult":
        """The result stored under `key`, as after reading a saved file."""
        record = adata.uns.get(key)
        if key not in adata.obs or "format_version" not in (record or ()):
            raise InputError(f'`adata` has no clustering under `key` "{key}". Run `find_clusters` first.')
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f'The record "{key}" was written by a newer recallx. Upgrade recallx to read it.')
        return cls(adata.obs[key].astype("category"), *(record[field.name] for field in fields(cls)[1:]))


def assemble(outcome: Outcome, labels: pd.Series, genes: pd.Index, settings: dict[str, Any]) -> ClusterResult:
    def stacked(part: str) -> np.ndarray:
        return np.array([getattr(test, part) for test in outcome.tests], float).reshape(len(outcome.tests), len(genes))

    w, names = stacked("w"), genes.to_numpy(object)
    pairs = outcome.pairs.astype({"cluster_1": str, "cluster_2": str, "verdict": str})
    pairs.insert(4, "n_markers", np.array([test.n_markers for test in outcome.tests], int))
    pairs.insert(5, "threshold", np.array([test.threshold for test in outcome.tests], float))
    pair, gene = np.nonzero(w >= pairs["threshold"].to_numpy()[:, None])
    pair, gene = (index[np.lexsort((-w[pair, gene], pair))] for index in (pair, gene))
    first, second = (pairs[side].to_numpy(object)[pair] for side in ("cluster_1", "cluster_2"))
    higher_in = np.where(stacked("z")[pair, gene] > 0, first, second)
    markers = pd.DataFrame({"cluster_1": first, "cluster_2": second, "gene": names[gene], "higher_in": higher_in})
    markers = markers.astype(str).assign(W=w[pair, gene])
    arrays = (part.astype(np.float32) for part in (w, stacked("gene_evidence"), stacked("knockoff_evidence")))
    settings = settings | outcome.facts | {"version": __version__}
    return ClusterResult(labels, pairs, markers, outcome.history, settings, names, *arrays)
