"""Blocks of cells as CSR arrays: cut from any matrix, and stacked into one."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .threads import kernel

_USUAL_INDICES = (np.int32, np.int64)
_USUAL_VALUES = (np.float32, np.float64, *_USUAL_INDICES)


def keep_freed_memory() -> None:
    """Until it has seen a larger one freed, glibc hands each block back to the system, which triples a pass's time."""
    np.empty(30 << 20, np.uint8)  # never written, and just under the most that it learns from


@kernel
def _non_zeros(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """CSR arrays, in the memory of `dense`. SciPy's conversion takes several times as long."""
    values, genes, indptr = dense.ravel(), np.empty(dense.size, np.int32), np.zeros(len(dense) + 1, np.int32)
    stored = np.uint64(0)
    for cell in range(len(dense)):
        for gene, value in enumerate(dense[cell]):
            values[stored], genes[stored] = value, gene
            stored += np.uint64(value != 0)
        indptr[cell + 1] = stored
    return values[:stored], genes[:stored], indptr


@kernel
def _copy_counts(values: np.ndarray, copies: np.ndarray) -> bool:
    """Whether all are whole and above 0. No early exit, so that it is vectorised."""
    odd = np.int32(0)
    for at in range(len(values)):
        copies[at] = value = np.float32(values[at])
        odd = np.int32(odd | np.int32((value <= 0) | (value - np.floor(value) != 0)))
    return odd == 0


@kernel
def _copy_genes(genes: np.ndarray, indptr: np.ndarray, n_genes: int, copies: np.ndarray) -> bool:
    """Whether each cell's genes rise, and lie within `n_genes`."""
    if not len(genes):
        return True
    copies[0], later, later_copies = genes[0], genes[1:], copies[1:]
    falls, strays = np.int32(0), False
    for at in range(len(later)):
        later_copies[at] = later[at]
        falls = np.int32(falls + np.int32(later[at] <= genes[at]))
    for cell in range(len(indptr) - 1):
        start, stop = indptr[cell], indptr[cell + 1]
        if start < stop:
            falls -= np.int32(start > 0 and genes[start] <= genes[start - 1])  # from one cell to the next
            strays |= genes[start] < 0 or genes[stop - 1] >= n_genes
    return falls == 0 and not strays


def regular_copy(block: Any) -> sp.csr_array | None:
    """`own_copy` of the usual block, which is sorted CSR of counts above 0. It is checked as it is copied."""
    if not (sp.issparse(block) and block.format == "csr" and block.data.dtype in _USUAL_VALUES):
        return None
    values, genes = np.empty(len(block.data), np.float32), np.empty(len(block.data), np.int32)
    indptr = block.indptr.astype(np.int32)
    if block.indices.dtype not in _USUAL_INDICES or not _copy_genes(block.indices, indptr, block.shape[1], genes):
        return None
    return sp.csr_array((values, genes, indptr), block.shape) if _copy_counts(block.data, values) else None


def own_copy(block: Any) -> sp.csr_array:
    """float32 CSR with one entry for each non-zero, whatever the storage. The caller's arrays are never written."""
    if not sp.issparse(block):
        return sp.csr_array(_non_zeros(np.array(block, np.float32, order="C")), shape=block.shape)
    block = block.tocsr()
    arrays = (block.data.astype(np.float32), block.indices.astype(np.int32), block.indptr.astype(np.int32))
    copy = sp.csr_array(arrays, shape=block.shape)
    if not copy.has_sorted_indices:
        copy = copy.tocsc().tocsr()  # two counting sorts, in a third of the time of `sort_indices`
    copy.sum_duplicates()
    if not copy.data.all():
        copy.eliminate_zeros()
    return copy


def rows_of(matrix: Any, rows: slice) -> Any:
    if not sp.issparse(matrix):
        return matrix[rows]
    view = sp.csr_array((rows.stop - rows.start, matrix.shape[1]), dtype=matrix.dtype)
    stored = slice(matrix.indptr[rows.start], matrix.indptr[rows.stop])
    view.data, view.indices = matrix.data[stored], matrix.indices[stored]
    view.indptr = matrix.indptr[rows.start : rows.stop + 1] - stored.start
    return view


class Stack:
    """Blocks of cells, copied into one matrix as they come, so that they are never held twice."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape, self._indptr = shape, np.zeros(shape[0] + 1, np.int64)
        self._arrays = [np.empty(0, np.float32), np.empty(0, np.int32)]

    def add(self, rows: slice, values: np.ndarray, genes: np.ndarray, indptr: np.ndarray) -> None:
        start, stop = (ends := self._indptr[rows.start] + indptr.astype(np.int64))[[0, -1]]
        self._indptr[rows.start : rows.stop + 1] = ends
        for at, part in enumerate((values, genes)):
            if stop > len(held := self._arrays[at]):  # room that is never written takes no memory
                self._arrays[at] = np.empty(int(1.5 * stop * self._shape[0] / rows.stop), part.dtype)
                self._arrays[at][:start] = held[:start]
            self._arrays[at][start:stop] = part

    def matrix(self, n_rows: int | None = None) -> sp.csr_array:
        """Every row, or only the first `n_rows`. Nothing can be added afterwards."""
        indptr = self._indptr if n_rows is None else self._indptr[: n_rows + 1]
        for array in self._arrays:
            array.resize(indptr[-1], refcheck=False)
        indptr = indptr.astype(np.int32) if indptr[-1] < 2**31 else indptr
        return sp.csr_array((*self._arrays, indptr), (len(indptr) - 1, self._shape[1]))
