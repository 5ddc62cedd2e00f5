"""The statistic W and its threshold (Barber and Candès 2015; Gimenez and Zou 2019 for several knockoffs a gene)."""

from dataclasses import dataclass

import numpy as np

from .rank_sum import evidence


@dataclass(frozen=True)
class Filtered:
    """One comparison, with a value for each gene. Genes whose W reaches the threshold are selected."""

    z: np.ndarray
    gene_evidence: np.ndarray
    knockoff_evidence: np.ndarray  # of the gene's strongest knockoff
    w: np.ndarray
    threshold: float

    @property
    def n_markers(self) -> int:
        return int(np.count_nonzero(self.w >= self.threshold))


def knockoff_filter(z: np.ndarray, q: float, copies: int = 1, *, selecting: bool = True) -> Filtered:
    """Filter rank-sum scores: those of the genes, followed by those of `copies` sets of knockoffs.

    |W| is the lead of the strongest of a gene and its knockoffs over the next, and W is positive if the gene leads.
    """
    rivals = evidence(z).reshape(copies + 1, -1)
    real, knockoff = rivals[0], rivals[1:].max(0)
    runner_up = np.sort(rivals, axis=0)[-2] if copies > 1 else real
    w = np.where(real >= knockoff, real, runner_up) - knockoff
    return Filtered(z[: len(w)], real, knockoff, w, threshold(w, q, copies) if selecting else np.inf)


def threshold(w: np.ndarray, q: float, copies: int = 1) -> float:
    """The smallest t > 0 with (1 + #{W <= -t}) / copies / #{W >= t} <= q, or infinity if there is none."""
    ordered, candidates = np.sort(w), np.sort(np.abs(w[w != 0]))
    against, selected = np.searchsorted(ordered, -candidates, "right"), len(w) - np.searchsorted(ordered, candidates)
    passing = candidates[(1 + against) / copies / selected.clip(1e-300) <= q]
    return float(passing[0]) if len(passing) else np.inf
