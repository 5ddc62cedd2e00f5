"""The pooled counts of groups of cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..compute.threads import each, even_spans
from ..data.selection import Selection


@dataclass(frozen=True)
class Profiles:
    """Groups by genes. Unlike an embedding, they put one type at two depths in one place."""

    counts: np.ndarray
    relative: np.ndarray  # the sum of each count over its cell's library
    squares: np.ndarray  # likewise of its square
    detected: np.ndarray
    cells: np.ndarray  # a column
    library: np.ndarray  # a column

    @classmethod
    def of(cls, data: Selection, groups: Sequence[np.ndarray]) -> Profiles:
        sums, rows = np.empty((4, len(groups), len(data.genes)), np.float32), data.rows

        def pool(part: slice) -> None:
            for at, cells in enumerate(groups[part], part.start):
                sums[:, at] = rows.pooled(cells, 1 / data.library[cells], len(data.genes))

        each(pool, even_spans(len(groups), sum(map(len, groups)) * len(rows.values) // len(data), grain=500_000))
        sizes = np.array([[len(cells), data.library[cells].sum()] for cells in groups], np.float32)
        return cls(sums[0], sums[1], sums[2], sums[3], sizes[:, :1], sizes[:, 1:])

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, groups: Any) -> Profiles:
        return Profiles(*(part[groups] for part in self._parts))

    def __sub__(self, other: Profiles) -> Profiles:
        return Profiles(*((own - part).clip(0) for own, part in zip(self._parts, other._parts, strict=True)))

    @property
    def _parts(self) -> tuple[np.ndarray, ...]:
        return self.counts, self.relative, self.squares, self.detected, self.cells, self.library

    def columns(self, genes: np.ndarray) -> Profiles:
        counts, relative, squares, detected = (part[:, genes] for part in self._parts[:4])
        return Profiles(counts, relative, squares, detected, self.cells, self.library)

    def of_genes(self, kept: np.ndarray) -> Profiles:
        """As if there were no others."""
        own = self.columns(kept)
        scale = self.library / (library := own.counts.sum(1, keepdims=True)).clip(1)
        return replace(own, relative=own.relative * scale, squares=own.squares * scale, library=library)

    def mixed(self, shares: np.ndarray) -> Profiles:
        """One pool, to which each group gives this share of the cells."""
        weights = shares * (shares @ self.cells[:, 0]) / self.cells[:, 0]
        return Profiles(*((weights @ part)[None].astype(np.float32) for part in self._parts))

    def beside(self, other: Profiles) -> Profiles:
        return Profiles(*map(np.vstack, zip(self._parts, other._parts, strict=True)))

    def standing_for(self, cells: ArrayLike) -> Profiles:
        """Pools of samples, scaled up to groups of so many cells."""
        factors = np.array(cells, np.float32)[:, None] / self.cells
        return Profiles(*(part * factors for part in self._parts))

    def joined(self, labels: np.ndarray) -> Profiles:
        """The groups that share a label, pooled."""
        labelled = [labels == label for label in range(labels.max() + 1)]
        return Profiles(*(np.array([part[own].sum(0) for own in labelled]) for part in self._parts))

    def others(self) -> Profiles:
        """For each group, all the others pooled."""
        return Profiles(*((part.sum(0, dtype=float) - part).astype(np.float32) for part in self._parts))

    @cached_property
    def shares(self) -> np.ndarray:
        """Each gene's share of the group's molecules."""
        return self.counts / self.library.clip(1)

    @property
    def pearson(self) -> np.ndarray:
        """Pearson's statistic for counts in proportion to depth: about 1 for each cell if they are Poisson."""
        return (self.squares * self.library / self.counts.clip(1e-6) - self.counts).clip(0)

    @cached_property
    def sampling_variance(self) -> np.ndarray:
        """Of the shares."""
        return self.pearson / self.cells.clip(1) * self.counts / self.library.clip(1) ** 2

    @cached_property
    def detection(self) -> np.ndarray:
        return self.detected / self.cells.clip(1)

    def folds_over(self, other: Profiles) -> np.ndarray:
        """One molecule is added to the smaller pool, and in proportion to the larger."""
        prior = 1 / np.minimum(self.library, other.library).clip(1)
        return (self.shares + prior) / (other.shares + prior)

    def distances(self) -> np.ndarray:
        """Squared Hellinger distances, less what sampling adds, so that a small group is no further for its noise."""
        roots = np.sqrt(self.shares)
        products = roots @ roots.T
        own = np.diag(products) - np.count_nonzero(self.counts, axis=1) / self.library[:, 0].clip(1) / 4
        distances = own[:, None] + own - 2 * products
        np.fill_diagonal(distances, np.inf)
        return distances
