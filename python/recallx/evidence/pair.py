"""Two groups of cells, made comparable, and the knockoff test between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ..compute.sparse import side_by_side, with_values
from ..data.selection import Selection
from ..knockoffs.filter import Filtered, knockoff_filter
from ..knockoffs.rank_sum import two_group_z
from ..nulls.copula import fit_copula
from ..nulls.design import Design
from ..nulls.marginals import fit_marginals
from ..nulls.model import NullModel, family_of, has_copula
from ..preprocess.labels import at_most, indicators, numbered
from ..preprocess.normalize import log_normalize, ratio, regress_out, variances
from ..preprocess.pca import count_above_noise, pca
from ..preprocess.ranks import RankedGenes, rank_genes
from ..preprocess.thinning import matching_depths, thin, without_composition
from .gap import PAIR_DIMS, agree, cut, discriminant, usable_dims

SEVERAL_COPIES = 3  # one knockoff a gene cannot select fewer than 1 / q genes; three can select a third of that
_LARGEST_PANEL, _KNOCKOFFS, _MOST_COPIES = 500, 5000, 10
_LANCZOS_STEPS = 5  # enough for components that stand clear of the noise, which are all that a split needs
_FEW_CELLS, _FEW_STEPS = 200, 3  # which then span a quarter of all directions
_CONFOUNDED_BELOW = 0.25  # the share of the split seen within batches. A few misplaced cells can make up less.


@dataclass(frozen=True)
class Pair:
    """Sampled cells of two groups, thinned to one distribution of depth so that depth cannot tell them apart.

    Genes are not scaled here. Scaling lifts rarely seen genes, whose single cells then fill a small pair's components.
    """

    cells: np.ndarray
    side: np.ndarray  # True for the first group
    weights: np.ndarray
    counts: sp.csc_array
    library: np.ndarray
    batch: np.ndarray  # all 0 if the pair is confounded with batch
    covariates: np.ndarray
    confounded: bool

    @classmethod
    def of(
        cls,
        data: Selection,
        first: np.ndarray,
        second: np.ndarray,
        most: int,
        rng: np.random.Generator,
        genes: np.ndarray | None = None,
    ) -> Pair:
        samples = at_most(first, most, rng), at_most(second, most, rng)
        cells, side = np.concatenate(samples), np.repeat([True, False], [len(sample) for sample in samples])
        weights = np.where(side, len(first) / len(samples[0]), len(second) / len(samples[1]))
        batch = numbered(data.batch[cells])
        confounded = is_confounded(batch, side)
        counts = data.subset(cells, genes).counts
        depth = without_composition(counts, data.library[cells], side)
        library = matching_depths(depth, side)
        return cls(
            cells,
            side,
            weights,
            thin(counts, library / depth, rng).tocsc(),
            library,
            batch * (not confounded),
            data.covariates[cells],
            confounded,
        )

    @cached_property
    def expression(self) -> sp.csc_array:
        return self._normalized(self.counts)

    def _normalized(self, counts: sp.csc_array) -> sp.csc_array:
        return log_normalize(counts, self.library, self.library.mean())

    @cached_property
    def _ranked(self) -> RankedGenes:
        return rank_genes(self.expression)

    @property
    def z(self) -> np.ndarray:
        """Each gene's rank-sum score between the sides."""
        return two_group_z(self._ranked, self.side)

    @cached_property
    def _batch_and_depth(self) -> np.ndarray:
        log_depth = np.log(self.library) - np.log(self.library).mean()
        return np.column_stack([indicators(self.batch), log_depth, log_depth**2, self.covariates])

    @cached_property
    def _spared(self) -> np.ndarray:
        """Batch effects are measured within each side, so that uneven mixing does not eat the difference.

        A covariate takes all that it explains, or one that had made the split would be spared.
        """
        if not self.covariates.size:
            return self.side
        centred = self.covariates - self.covariates.mean(0)
        return self.side - centred @ np.linalg.lstsq(centred, self.side.astype(float))[0]

    def components(self) -> np.ndarray:
        nuisance = np.column_stack([indicators(self.batch), self.covariates])
        adjusted = regress_out(self.expression, nuisance, keeping=self._spared)
        return pca(adjusted, usable_dims(len(self.side)), most_steps=_LANCZOS_STEPS).scores

    def null_model(self, null_method: str) -> NullModel:
        """Marginals that ignore the sides. A copula is fitted within them, or it would absorb their difference."""
        design, loadings = Design.of(self.library, self.batch), None
        if has_copula(null_method):
            within = np.column_stack([self._batch_and_depth, self.side])
            loadings = fit_copula(self._ranked, within, PAIR_DIMS, _LANCZOS_STEPS)
        return NullModel(fit_marginals(self.counts, design, family_of(null_method)), design, loadings)

    def knockoff_test(self, null_method: str, q: float, copies: int, rng: np.random.Generator) -> Filtered:
        knockoffs = self.knockoffs(null_method, copies, rng)
        side = cut(discriminant(self.signal(knockoffs), self.side), self.side, np.ones(len(self.side)))
        # Genes that mark some other split say nothing about this one.
        return knockoff_filter(self.scores(knockoffs, side), q, copies, selecting=agree(self.side, side))

    def knockoffs(self, null_method: str, copies: int, rng: np.random.Generator) -> sp.csc_array:
        """Normalised, one set of genes after another."""
        null = self.null_model(null_method)
        return self._normalized(side_by_side([null.draw(rng) for _ in range(copies)]))

    def scores(self, knockoffs: sp.csc_array, side: np.ndarray) -> np.ndarray:
        """The rank-sum scores of the genes, and then of the knockoffs."""
        return np.append(two_group_z(self._ranked, side), two_group_z(rank_genes(knockoffs), side))

    def signal(self, knockoffs: sp.csc_array) -> np.ndarray:
        """The components in which the split is drawn again: of genes and knockoffs, each with its gene's variance.

        The given split was shaped by the real genes' noise. It may therefore steer only among components that stand
        above the noise, on which null genes and their knockoffs load alike.
        """
        variance, copies = variances(self.expression)[1], knockoffs.shape[1] // self.counts.shape[1]
        stretch = np.sqrt(ratio(np.tile(variance, copies), variances(knockoffs)[1])).astype(np.float32)
        matched = with_values(knockoffs, knockoffs.data * np.repeat(stretch, np.diff(knockoffs.indptr)))
        joint = regress_out(side_by_side([self.expression, matched]), self._batch_and_depth, self._spared)
        steps = _FEW_STEPS if len(self.side) <= _FEW_CELLS else _LANCZOS_STEPS
        components = pca(joint, min(max(len(self.side) // 10, 2), 16), most_steps=steps)
        signal = max(count_above_noise(components, variance, copies + 1), 1)
        return components.scores[:, :signal]


def is_confounded(batch: np.ndarray, side: np.ndarray) -> bool:
    if not batch.any():
        return False
    within_batches = side - (np.bincount(batch, side) / np.bincount(batch).clip(1))[batch]
    return bool(within_batches.var() < _CONFOUNDED_BELOW * side.var())


def balanced(most: int, first: np.ndarray, second: np.ndarray) -> int:
    """A cap on each side under which a rare group still shapes the components."""
    return min(most, max(100, 4 * min(len(first), len(second))))


def several_copies(genes: int) -> int:
    """Knockoffs a gene, for a thorough test. A panel needs more, as two types may differ in only a few genes."""
    return min(max(_KNOCKOFFS // genes, SEVERAL_COPIES), _MOST_COPIES)


def few_copies(genes: int) -> int:
    """For a first test."""
    return min(1 + _LARGEST_PANEL // genes, SEVERAL_COPIES)
