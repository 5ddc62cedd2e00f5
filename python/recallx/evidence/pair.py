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
from ..preprocess.labels import at_most, indicators
from ..preprocess.normalize import log_normalize, ratio, regress_out, variances
from ..preprocess.pca import count_above_noise, pca
from ..preprocess.ranks import RankedGenes, rank_genes
from ..preprocess.thinning import matching_depths, thin, without_composition
from .gap import PAIR_DIMS, agree, cut, discriminant, usable_dims

SEVERAL_COPIES = 3  # one knockoff a gene cannot select fewer than 1 / q genes; three can select a third of that
_LANCZOS_STEPS = 5  # enough for components that stand clear of the noise, which are all that a split needs
_CONFOUNDED_BELOW = 0.1  # the share of the split that must be seen within batches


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
    confounded: bool

    @classmethod
    def of(cls, data: Selection, first: np.ndarray, second: np.ndarray, most: int, rng: np.random.Generator) -> Pair:
        samples = at_most(first, most, rng), at_most(second, most, rng)
        cells, side = np.concatenate(samples), np.repeat([True, False], [len(sample) for sample in samples])
        weights = np.where(side, len(first) / len(samples[0]), len(second) / len(samples[1]))
        batch = np.unique(data.batch[cells], return_inverse=True)[1]
        within_batches = side - (np.bincount(batch, side) / np.bincount(batch))[batch]
        confounded = bool(within_batches.var() < _CONFOUNDED_BELOW * side.var())
        counts = data.counts[cells]
        depth = without_composition(counts, data.library[cells], side)
        library = matching_depths(depth, side)
        return cls(
            cells,
            side,
            weights,
            thin(counts, library / depth, rng).tocsc(),
            library,
            batch * (not confounded),
            confounded,
        )

    @cached_property
    def expression(self) -> sp.csc_array:
        return log_normalize(self.counts, self.library)

    @cached_property
    def _ranked(self) -> RankedGenes:
        return rank_genes(self.expression)

    @cached_property
    def _batch_and_depth(self) -> np.ndarray:
        log_depth = np.log(self.library) - np.log(self.library).mean()
        return np.column_stack([indicators(self.batch), log_depth, log_depth**2])

    def components(self) -> np.ndarray:
        # Batch effects are measured within each side, so that uneven mixing does not eat the difference.
        adjusted = regress_out(self.expression, indicators(self.batch), keeping=self.side)
        return pca(adjusted, usable_dims(len(self.side)), most_steps=_LANCZOS_STEPS).scores

    def null_model(self, null_method: str) -> NullModel:
        """Marginals that ignore the sides. A copula is fitted within them, or it would absorb their difference."""
        design, loadings = Design.of(self.library, self.batch), None
        if has_copula(null_method):
            within = np.column_stack([self._batch_and_depth, self.side])
            loadings = fit_copula(self._ranked, within, PAIR_DIMS, _LANCZOS_STEPS)
        return NullModel(fit_marginals(self.counts, design, family_of(null_method)), design, loadings)

    def knockoff_test(
        self, null_method: str, q: float, copies: int, rng: np.random.Generator, *, redraw: bool = True
    ) -> Filtered:
        null = self.null_model(null_method)
        knockoffs = log_normalize(side_by_side([null.draw(rng) for _ in range(copies)]), self.library)
        side = self._redraw(knockoffs, copies) if redraw else self.side
        # Genes that mark some other split say nothing about this one.
        same_split = agree(self.side, side)
        z = np.append(two_group_z(self._ranked, side), two_group_z(rank_genes(knockoffs), side))
        return knockoff_filter(z, q, copies, selecting=same_split)

    def _redraw(self, knockoffs: sp.csc_array, copies: int) -> np.ndarray:
        """The split as genes and knockoffs draw it together, each knockoff with the variance of its gene.

        The given split was shaped by the real genes' noise. It may therefore steer only among components that stand
        above the noise, on which null genes and their knockoffs load alike.
        """
        variance = variances(self.expression)[1]
        stretch = np.sqrt(ratio(np.tile(variance, copies), variances(knockoffs)[1])).astype(np.float32)
        matched = with_values(knockoffs, knockoffs.data * np.repeat(stretch, np.diff(knockoffs.indptr)))
        joint = regress_out(side_by_side([self.expression, matched]), self._batch_and_depth, self.side)
        components = pca(joint, min(max(len(self.side) // 10, 2), 16), most_steps=_LANCZOS_STEPS)
        signal = max(count_above_noise(components, np.tile(variance, copies + 1)), 1)
        return cut(discriminant(components.scores[:, :signal], self.side), self.side, np.ones(len(self.side)))


def balanced(most: int, first: np.ndarray, second: np.ndarray) -> int:
    """A cap on each side under which a rare group still shapes the components."""
    return min(most, max(100, 4 * min(len(first), len(second))))
