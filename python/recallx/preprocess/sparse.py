"""Sparse matrices held by gene, and the few operations on them that must use every thread."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..lanes import WIDTH, add_scaled, load, nothing, store, zeros
from ..threads import each, even_spans, kernel, spans


def with_values(matrix: sp.csc_array, values: np.ndarray) -> sp.csc_array:
    return sp.csc_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def gene_spans(matrix: sp.csc_array, most: int = 16) -> list[slice]:
    return even_spans(matrix.shape[1], matrix.nnz, most=most)


def pointers(matrix: Any, genes: slice) -> np.ndarray:
    """Where each of these genes starts among the stored values, and where the last ends."""
    return matrix.indptr[genes.start : genes.stop + 1]


def by_gene(counts: sp.csr_array, cells: np.ndarray) -> sp.csc_array:
    """`counts[cells].tocsc()`, without the copy between."""
    cells, genes = cells.astype(np.int64), counts.shape[1]
    stored = int((counts.indptr[cells + 1] - counts.indptr[cells]).sum())
    parts = even_spans(len(cells), stored, grain=500_000)
    sizes = np.array(each(lambda part: _count_genes(counts.indices, counts.indptr, cells[part], genes), parts))
    ends = sizes.T.cumsum().reshape(genes, len(parts)).T
    values, rows, starts = np.empty(stored, np.float32), np.empty(stored, np.int32), np.ascontiguousarray(ends - sizes)

    def scatter(at: int) -> None:
        _scatter(
            counts.data, counts.indices, counts.indptr, cells[parts[at]], parts[at].start, starts[at], values, rows
        )

    each(scatter, range(len(parts)))
    return sp.csc_array((values, rows, np.append(0, ends[-1]).astype(counts.indptr.dtype)), (len(cells), genes))


def by_cell(matrix: sp.csc_array) -> sp.csr_array:
    """`matrix.tocsr()`"""
    return by_gene(matrix.T, np.arange(matrix.shape[1])).T


def without_zeros(matrix: sp.csc_array) -> sp.csc_array:
    """A copy that stores no zeros."""
    parts = gene_spans(matrix)
    lengths = np.concatenate(each(lambda genes: _count_non_zeros(matrix.data, pointers(matrix, genes)), parts))
    indptr = np.append(0, lengths.cumsum()).astype(matrix.indptr.dtype)
    values, cells = np.empty(indptr[-1], np.float32), np.empty(indptr[-1], np.int32)

    def copy(genes: slice) -> None:
        source, target = (slice(own[genes.start], own[genes.stop]) for own in (matrix.indptr, indptr))
        _copy_non_zeros(matrix.data[source], matrix.indices[source], values[target], cells[target])

    each(copy, parts)
    return sp.csc_array((values, cells, indptr), matrix.shape)


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """`np.concatenate`. Touching new memory is most of its cost, and threads can share that."""
    starts = np.cumsum([0, *map(len, arrays)])
    whole = np.empty(starts[-1], arrays[0].dtype)
    each(
        lambda part: np.concatenate(arrays[part], out=whole[starts[part.start] : starts[part.stop]]),
        even_spans(len(arrays), len(whole), grain=1_000_000),
    )
    return whole


def compressed(parts: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays of one sparse matrix, from the values, indices and lengths of its runs of rows or of columns."""
    values, indices, lengths = map(joined, zip(*parts, strict=True))
    return values, indices, np.append(0, lengths.cumsum()).astype(np.int32 if len(values) < 2**31 else np.int64)


def side_by_side(matrices: Sequence[sp.csc_array]) -> sp.csc_array:
    values, cells, indptr = compressed([(part.data, part.indices, np.diff(part.indptr)) for part in matrices])
    return sp.csc_array((values, cells, indptr), (matrices[0].shape[0], len(indptr) - 1))


def times(matrix: sp.csc_array, dense: np.ndarray) -> np.ndarray:
    """matrix @ dense"""

    def product(genes: slice, panel: np.ndarray) -> np.ndarray:
        return _spread(matrix.data, matrix.indices, pointers(matrix, genes), panel[genes], matrix.shape[0])

    parts = gene_spans(matrix, most=4)
    return _by_panels(dense, lambda panel: sum(each(partial(product, panel=panel), parts)))


def transposed_times(matrix: sp.csc_array, dense: np.ndarray) -> np.ndarray:
    """matrix.T @ dense"""

    def product(genes: slice, panel: np.ndarray) -> np.ndarray:
        return _collect(matrix.data, matrix.indices, pointers(matrix, genes), panel)

    return _by_panels(dense, lambda panel: np.vstack(each(partial(product, panel=panel), gene_spans(matrix))))


def _by_panels(dense: np.ndarray, product: Callable[[np.ndarray], Any]) -> np.ndarray:
    """A product with `dense`, taken WIDTH columns at a time."""
    parts, panel = [], zeros(len(dense), WIDTH)
    for columns in spans(dense.shape[1], WIDTH):
        panel[:, : (width := columns.stop - columns.start)] = dense[:, columns]
        parts.append(product(panel)[:, :width])
    return np.hstack(parts)


@kernel
def _collect(data: np.ndarray, cells: np.ndarray, indptr: np.ndarray, panel: np.ndarray) -> np.ndarray:
    sums = np.empty((len(indptr) - 1, WIDTH), np.float32)
    for gene in range(len(sums)):
        total = nothing()
        for at in range(np.uint64(indptr[gene]), np.uint64(indptr[gene + 1])):
            total = add_scaled(total, data[at], load(panel, cells[at]))
        store(sums, gene, total)
    return sums


@kernel
def _spread(data: np.ndarray, cells: np.ndarray, indptr: np.ndarray, panel: np.ndarray, height: int) -> np.ndarray:
    sums = np.zeros((height, WIDTH), np.float32)
    for gene in range(len(panel)):
        own = load(panel, gene)
        for at in range(np.uint64(indptr[gene]), np.uint64(indptr[gene + 1])):
            store(sums, cells[at], add_scaled(load(sums, cells[at]), data[at], own))
    return sums


@kernel
def _count_non_zeros(data: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(data[indptr[gene] : indptr[gene + 1]]) for gene in range(len(indptr) - 1)])


@kernel
def _copy_non_zeros(data: np.ndarray, cells: np.ndarray, new_data: np.ndarray, new_cells: np.ndarray) -> None:
    at = stored = np.uint64(0)
    while stored < len(new_data):
        new_data[stored], new_cells[stored] = data[at], cells[at]
        stored += np.uint64(data[at] != 0)
        at += np.uint64(1)


@kernel
def _count_genes(genes: np.ndarray, indptr: np.ndarray, cells: np.ndarray, width: int) -> np.ndarray:
    sizes = np.zeros(width, np.int64)
    for cell in cells:
        for gene in genes[indptr[cell] : indptr[cell + 1]]:
            sizes[np.uint32(gene)] += 1
    return sizes


@kernel
def _scatter(
    data: np.ndarray,
    genes: np.ndarray,
    indptr: np.ndarray,
    cells: np.ndarray,
    first_row: int,
    free: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
) -> None:
    for row, cell in enumerate(cells):
        for at in range(indptr[cell], indptr[cell + 1]):
            place = np.uint64(free[np.uint32(genes[at])])
            values[place], rows[place] = data[at], first_row + row
            free[np.uint32(genes[at])] += 1
