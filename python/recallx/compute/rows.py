"""Blocks of cells as bare CSR arrays, and their sums."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .threads import kernel, whole_number_kernel


class GeneSums(NamedTuple):
    """Over the values up to each gene's limit."""

    total: np.ndarray
    squares: np.ndarray
    weighted: np.ndarray  # by each cell's weight
    n_above: np.ndarray


class Rows(NamedTuple):
    """Sparse rows as bare CSR arrays, whose genes may come in any order. Unsigned indices spare numba a check."""

    values: np.ndarray  # float32
    genes: np.ndarray  # uint32
    starts: np.ndarray  # int64

    @classmethod
    def of(cls, block: sp.csr_array) -> Rows:
        return cls(
            block.data, block.indices.astype(np.int32, copy=False).view(np.uint32), block.indptr.astype(np.int64)
        )

    @property
    def cells(self) -> int:
        return len(self.starts) - 1

    def totals(self) -> np.ndarray:
        """Each cell's sum. The values must be whole numbers."""
        return _totals(self.values, self.starts)

    def gene_sums(self, limits: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The fields of `GeneSums` by genes, as one array that can be added up over blocks."""
        return _gene_sums(*self, limits, np.zeros(self.cells) if weights is None else weights).T

    def relabelled(self, targets: np.ndarray) -> Rows:
        """Each gene renumbered as `targets[gene]`, or dropped if that is -1, in these rows' own memory."""
        starts = np.zeros_like(self.starts)
        _take(*self, np.arange(self.cells), targets, self.values, self.genes, starts)
        return self._shortened(starts)

    def taken(self, cells: np.ndarray, targets: np.ndarray) -> Rows:
        """A copy of these cells, with their genes relabelled."""
        room = int((self.starts[cells + 1] - self.starts[cells]).sum()) + 1
        copy = Rows(np.empty(room, np.float32), np.empty(room, np.uint32), np.zeros(len(cells) + 1, np.int64))
        _take(*self, cells.astype(np.int64, copy=False), targets, *copy)
        return copy._shortened(copy.starts)

    def pooled(self, cells: np.ndarray, weights: np.ndarray, genes: int) -> np.ndarray:
        """Each gene's total over these cells, its weighted sum and sum of squares, and the cells that have it."""
        return _pooled(*self, cells.astype(np.int64, copy=False), weights, genes).T

    def without_repeats(self, genes: int) -> Rows:
        """The values of a gene that a cell lists twice summed, in these rows' own memory."""
        return self._shortened(_sum_repeats(*self, genes))

    def _shortened(self, starts: np.ndarray) -> Rows:
        return Rows(self.values[: starts[-1]], self.genes[: starts[-1]], starts)

    def times(self, weights: np.ndarray) -> np.ndarray:
        return _times(*self, weights)

    def dense(self, chosen: np.ndarray, genes: int) -> np.ndarray:
        """Cells by the chosen genes."""
        return self.gathered(places_of(chosen, genes), len(chosen))

    def gathered(self, places: np.ndarray, width: int) -> np.ndarray:
        """A dense table in which each gene is added to the column `places[gene]`, unless that is -1."""
        return _gathered(*self, places, width)

    def matrix(self, genes: int) -> sp.csr_array:
        return sp.csr_array((self.values, self.genes.view(np.int32), self.starts.astype(np.int32)), (self.cells, genes))


def places_of(chosen: np.ndarray, genes: int) -> np.ndarray:
    """For each gene, its place among the chosen ones, or -1."""
    places = np.full(genes, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


@kernel
def _times(values: np.ndarray, genes: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.empty(len(starts) - 1)
    for cell in range(len(sums)):
        total = 0.0
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            total += values[at] * weights[genes[at]]
        sums[cell] = total
    return sums


@kernel
def _gathered(values: np.ndarray, genes: np.ndarray, starts: np.ndarray, places: np.ndarray, width: int) -> np.ndarray:
    table = np.zeros((len(starts) - 1, width), np.float32)
    for cell in range(len(table)):
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            place = places[genes[at]]
            if place >= 0:
                table[cell, place] += values[at]
    return table


@kernel
def _take(
    values: np.ndarray,
    genes: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    targets: np.ndarray,
    new_values: np.ndarray,
    new_genes: np.ndarray,
    new_starts: np.ndarray,
) -> None:
    kept = np.uint64(0)
    for row, cell in enumerate(cells):
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            target = targets[genes[at]]
            new_values[kept], new_genes[kept] = values[at], target  # always written, as a branch here is unpredictable
            kept += np.uint64(target >= 0)
        new_starts[row + 1] = kept


@kernel
def _pooled(
    values: np.ndarray, genes: np.ndarray, starts: np.ndarray, cells: np.ndarray, weights: np.ndarray, width: int
) -> np.ndarray:
    sums = np.zeros((width, 4))
    for row, cell in enumerate(cells):
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            value, gene = np.float64(values[at]), genes[at]
            sums[gene, 0] += value
            sums[gene, 1] += value * weights[row]
            sums[gene, 2] += value * value * weights[row]
            sums[gene, 3] += 1
    return sums


@kernel
def _sum_repeats(values: np.ndarray, genes: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    summed, place, kept = np.zeros_like(starts), np.full(width, -1), 0
    for cell in range(len(starts) - 1):
        for at in range(starts[cell], starts[cell + 1]):
            gene = genes[at]
            if place[gene] >= summed[cell]:
                values[place[gene]] += values[at]
            else:
                values[kept], genes[kept], place[gene] = values[at], gene, kept
                kept += 1
        summed[cell + 1] = kept
    return summed


@whole_number_kernel
def _totals(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    sums = np.empty(len(starts) - 1)
    for cell in range(len(sums)):
        own, total = values[starts[cell] : starts[cell + 1]], 0.0
        for at in range(len(own)):
            total += own[at]
        sums[cell] = total
    return sums


@kernel
def _gene_sums(
    values: np.ndarray, genes: np.ndarray, starts: np.ndarray, limits: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    sums = np.zeros((len(limits), 4))
    for cell, weight in enumerate(weights):
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            value, gene = np.float64(values[at]), genes[at]
            if value <= limits[gene]:
                sums[gene, 0] += value
                sums[gene, 1] += value * value
                sums[gene, 2] += value * weight
            else:
                sums[gene, 3] += 1
    return sums
