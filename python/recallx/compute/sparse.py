"""Sparse matrices held by gene, and the few operations on them that must use every thread."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .simd import WIDTH, add_scaled, load, store, zero_vector, zeros
from .threads import each, even_spans, kernel, spans

_JOINED_AT_ONCE = 1_000_000


def with_values(matrix: sp.csc_array, values: np.ndarray) -> sp.csc_array:
    other = copy.copy(matrix)  # the constructor would check the structure again
    other.data = values
    return other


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

    def fill(genes: slice) -> None:
        source, target = (slice(own[genes.start], own[genes.stop]) for own in (matrix.indptr, indptr))
        _copy_non_zeros(matrix.data[source], matrix.indices[source], values[target], cells[target])

    each(fill, parts)
    return sp.csc_array((values, cells, indptr), matrix.shape)


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """`np.concatenate`. Touching new memory is most of its cost, and threads can share that."""
    if len(arrays) == 1:
        return arrays[0]
    if sum(map(len, arrays)) < 2 * _JOINED_AT_ONCE:
        return np.concatenate(arrays)
    starts = np.cumsum([0, *map(len, arrays)])
    whole = np.empty(starts[-1], arrays[0].dtype)
    each(
        lambda part: np.concatenate(arrays[part], out=whole[starts[part.start] : starts[part.stop]]),
        even_spans(len(arrays), len(whole), grain=_JOINED_AT_ONCE),
    )
    return whole


def compressed(parts: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays of one sparse matrix, from the values, indices and lengths of its runs of rows or of columns."""
    values, indices, lengths = map(joined, zip(*parts, strict=True))
    return values, indices, np.append(0, lengths.cumsum()).astype(np.int32 if len(values) < 2**31 else np.int64)


def side_by_side(matrices: Sequence[sp.csc_array]) -> sp.csc_array:
    if len(matrices) == 1:
        return matrices[0]
    values, cells, indptr = compressed([(part.data, part.indices, np.diff(part.indptr)) for part in matrices])
    return sp.csc_array((values, cells, indptr), (matrices[0].shape[0], len(indptr) - 1))


def row_sums(matrix: sp.csc_array) -> np.ndarray:
    """In double precision, for which SciPy would copy the matrix."""
    return _add_by_row(matrix.data, matrix.indices, np.zeros(matrix.shape[0]))


def times(matrix: sp.csc_array, dense: np.ndarray) -> np.ndarray:
    """matrix @ dense"""

    def product(genes: slice, panel: np.ndarray) -> np.ndarray:
        sums = np.zeros((matrix.shape[0], WIDTH), np.float32)
        return scatter_products(matrix.data, matrix.indices, pointers(matrix, genes), panel[genes], sums)

    parts = gene_spans(matrix, most=4)
    return _by_panels(dense, lambda panel: sum(each(partial(product, panel=panel), parts)))


def transposed_times(matrix: sp.csc_array, dense: np.ndarray) -> np.ndarray:
    """matrix.T @ dense"""

    def product(genes: slice, panel: np.ndarray) -> np.ndarray:
        return gather_products(matrix.data, matrix.indices, pointers(matrix, genes), panel)

    return _by_panels(dense, lambda panel: np.vstack(each(partial(product, panel=panel), gene_spans(matrix))))


def rows_times(matrix: sp.csr_array, dense: np.ndarray) -> np.ndarray:
    """matrix @ dense, for a matrix held by cell."""
    return transposed_times(matrix.T, dense)


def _by_panels(dense: np.ndarray, product: Callable[[np.ndarray], Any]) -> np.ndarray:
    """A product with `dense`, taken WIDTH columns at a time."""
    parts, panel = [], zeros(len(dense), WIDTH)
    for columns in spans(dense.shape[1], WIDTH):
        panel[:, : (width := columns.stop - columns.start)] = dense[:, columns]
        parts.append(product(panel)[:, :width])
    return np.hstack(parts)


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


def column_sums(matrix: sp.csc_array) -> np.ndarray:
    """Of the values, and of their squares."""
    return np.concatenate(each(lambda genes: _column_sums(matrix.data, pointers(matrix, genes)), gene_spans(matrix))).T


@kernel
def _column_sums(data: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    sums = np.empty((len(indptr) - 1, 2))
    for gene in range(len(sums)):
        total = squares = 0.0
        for value in data[indptr[gene] : indptr[gene + 1]]:
            total += value
            squares += np.float64(value) * value
        sums[gene, 0], sums[gene, 1] = total, squares
    return sums


@kernel
def add_gram(
    data: np.ndarray, cells: np.ndarray, indptr: np.ndarray, block: np.ndarray, loads: np.ndarray
) -> np.ndarray:
    """Add `values.T @ block` to `loads`, and return `values @ loads`, reading each gene once."""
    image = np.zeros_like(block)
    for gene in range(len(loads)):
        values, rows = data[indptr[gene] : indptr[gene + 1]], cells[indptr[gene] : indptr[gene + 1]]
        total = load(loads, gene)
        for at in range(len(values)):
            total = add_scaled(total, values[at], load(block, rows[at]))
        store(loads, gene, total)
        for at in range(len(values)):
            store(image, rows[at], add_scaled(load(image, rows[at]), values[at], total))
    return image


@kernel
def gather_products(values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, panel: np.ndarray) -> np.ndarray:
    """For each compressed line of a sparse matrix, its product with a dense panel that is WIDTH wide."""
    sums = np.empty((len(indptr) - 1, WIDTH), np.float32)
    for line in range(len(sums)):
        total = zero_vector()
        for at in range(np.uint64(indptr[line]), np.uint64(indptr[line + 1])):
            total = add_scaled(total, values[at], load(panel, indices[at]))
        store(sums, line, total)
    return sums


@kernel
def scatter_products(
    values: np.ndarray, indices: np.ndarray, indptr: np.ndarray, panel: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """The transposed product: each line's row of `panel`, times each of its values, is added to `sums`."""
    for line in range(len(panel)):
        own = load(panel, line)
        for at in range(np.uint64(indptr[line]), np.uint64(indptr[line + 1])):
            store(sums, indices[at], add_scaled(load(sums, indices[at]), values[at], own))
    return sums


@kernel
def _add_by_row(values: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> np.ndarray:
    for at in range(len(values)):
        sums[np.uint32(rows[at])] += values[at]
    return sums
