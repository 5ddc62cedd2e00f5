"""Blocks of cells as CSR arrays: cut from any matrix, and stacked into one."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .threads import kernel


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
def _irregularities(values: np.ndarray, genes: np.ndarray, indptr: np.ndarray) -> tuple[bool, bool]:
    """Whether some cell's genes do not rise, and whether a zero is stored. No early exits, so that it is vectorised."""
    disordered = zeros = np.int32(0)
    for cell in range(len(indptr) - 1):
        own = genes[indptr[cell] : indptr[cell + 1]]
        later = own[1:]
        for at in range(len(later)):
            disordered |= np.int32(later[at] <= own[at])
    for at in range(len(values)):
        zeros |= np.int32(values[at] == 0)
    return disordered != 0, zeros != 0


def own_copy(block: Any) -> sp.csr_array:
    """float32 CSR with one entry for each non-zero, whatever the storage. The caller's arrays are never written."""
    if not sp.issparse(block):
        return sp.csr_array(_non_zeros(np.array(block, np.float32, order="C")), shape=block.shape)
    block = block.tocsr()
    arrays = (block.data.astype(np.float32), block.indices.astype(np.int32), block.indptr.astype(np.int32))
    copy = sp.csr_array(arrays, shape=block.shape)
    disordered, zeros = _irregularities(*arrays)
    if disordered:
        copy = copy.tocsc().tocsr()  # two counting sorts, in a third of the time of `sort_indices`
        copy.sum_duplicates()
    if disordered or zeros:
        copy.eliminate_zeros()
    copy.has_canonical_format = True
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
