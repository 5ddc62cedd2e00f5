"""What a clustering returns, and its record in `uns`."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, listing
from ..progress import counted
from ..version import __version__
from .outcome import Outcome
from .record import FORMAT_VERSION, read_record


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

    @classmethod
    def from_anndata(cls, adata: Any, key: str = "recall_clusters") -> ClusterResult:
        """The result stored under `key`, as after reading a saved file."""
        return cls(**read_record(adata, key))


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


def find_pair(pairs: pd.DataFrame, pair: Any = None) -> tuple[int, str]:
    """The row of two clusters' test, or of the closest call that stood, and a title for it."""
    tested = list(zip(pairs["cluster_1"], pairs["cluster_2"], strict=True))
    if not tested:
        raise InputError("No pair was tested, since the clustering ended with one cluster. Plot the calibration path.")
    if pair is None:
        stood = pairs["final"] if "final" in pairs else np.ones(len(pairs), bool)
        row = int(np.lexsort((pairs["n_markers"], ~stood))[0])
    elif (wanted := set(map(str, pair))) in (sets := [set(names) for names in tested]):
        row = sets.index(wanted)
    else:
        raise InputError(f"`pair` was not tested. Choose one of {listing(map(' / '.join, tested))}.")
    return row, f"{' against '.join(tested[row])}: {pairs['n_markers'].iloc[row]} markers"
