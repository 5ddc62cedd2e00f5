"""Sparse matrices held by gene, and the few operations on them that must use every thread."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from ..threads import each, even_spans, kernel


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


def times(matrix: sp.csc_array, dense: np.ndarray) -> np.ndarray:
    """matrix @ dense"""
    first, *others = each(lambda genes: _view(matrix, genes) @ dense[genes], gene_spans(matrix, most=4))
    return sum(others, first)


def transposed_times(matrix: sp.csc_array, dense: np.ndarray) -> np.ndarray:
    """matrix.T @ dense"""
    dense = np.ascontiguousarray(dense, np.float32)
    return np.concatenate(each(lambda genes: _view(matrix, genes, sp.csr_array) @ dense, gene_spans(matrix)))


def _view(matrix: sp.csc_array, genes: slice, kind: Any = sp.csc_array) -> Any:
    """Some genes, as columns or as rows. SciPy's own slices and constructors would copy them."""
    shape, indptr = (matrix.shape[0], genes.stop - genes.start), pointers(matrix, genes)
    view, stored = kind(shape if kind is sp.csc_array else shape[::-1], dtype=np.float32), slice(indptr[0], indptr[-1])
    view.data, view.indices, view.indptr = matrix.data[stored], matrix.indices[stored], indptr - indptr[0]
    return view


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
