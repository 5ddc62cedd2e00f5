"""Each gene's non-zero values in order, sorted once for every later use."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..compute.sparse import pointers
from ..compute.threads import each, even_spans, kernel


@dataclass(frozen=True)
class RankedGenes:
    """Each gene's cells with a non-zero value, lowest first. `tied` marks a value equal to the one before."""

    cells: np.ndarray
    tied: np.ndarray
    indptr: np.ndarray


def rank_genes(expression: sp.csc_array) -> RankedGenes:
    """Sort positive float32 values, cells by genes."""
    total, genes = expression.shape
    ranked = RankedGenes(np.empty(expression.nnz, np.int32), np.empty(expression.nnz, bool), expression.indptr)
    cell_bits = total.bit_length()

    def sort(part: slice) -> None:
        # Gene, value and cell share one integer key, so that NumPy's vectorised sort does many genes at once.
        indptr = pointers(expression, part)
        keys = _pack(expression.data.view(np.uint32), expression.indices, indptr, cell_bits)
        keys.sort()
        _unpack(keys, cell_bits, ranked.cells[indptr[0] : indptr[-1]], ranked.tied[indptr[0] : indptr[-1]])

    each(sort, even_spans(genes, max(expression.nnz, genes << cell_bits >> 15), grain=50_000, most=1024))
    return ranked


@kernel
def _pack(value_bits: np.ndarray, cells: np.ndarray, indptr: np.ndarray, cell_bits: int) -> np.ndarray:
    keys = np.empty(indptr[-1] - indptr[0], np.uint64)
    for gene in range(len(indptr) - 1):
        for at in range(indptr[gene], indptr[gene + 1]):
            keys[at - indptr[0]] = (gene << 31 | np.int64(value_bits[at])) << cell_bits | cells[at]
    return keys


@kernel
def _unpack(keys: np.ndarray, cell_bits: int, cells: np.ndarray, tied: np.ndarray) -> None:
    previous = np.int64(-1)
    for at in range(len(keys)):
        key = np.int64(keys[at])
        cells[at], tied[at] = key & ((1 << cell_bits) - 1), key >> cell_bits == previous
        previous = key >> cell_bits
