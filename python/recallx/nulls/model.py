"""The four null models by name."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..preprocess.labels import indicators
from ..preprocess.ranks import rank_genes
from .copula import fit_copula
from .design import Design
from .marginals import Marginals, fit_marginals
from .sampling import draw

NULL_METHODS = ("ZIP", "NB", "ZIP-copula", "NB-copula")


@dataclass(frozen=True)
class NullModel:
    marginals: Marginals
    design: Design
    loadings: np.ndarray | None

    def draw(self, rng: np.random.Generator) -> sp.csc_array:
        """One knockoff for each gene."""
        return draw(self.marginals, self.design, rng, self.loadings)


def family_of(null_method: str) -> str:
    return null_method.removesuffix("-copula")


def has_copula(null_method: str) -> bool:
    return null_method.endswith("-copula")


def published_null(counts: sp.csc_array, null_method: str, batch: np.ndarray) -> NullModel:
    """All cells of a batch alike: no depth, and one copula across every cluster."""
    design = Design.of(np.ones(len(batch)), batch)
    loadings = fit_copula(rank_genes(counts), indicators(batch)) if has_copula(null_method) else None
    return NullModel(fit_marginals(counts, design, family_of(null_method)), design, loadings)
