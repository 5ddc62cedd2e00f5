"""A Seurat object's counts, read where they lie in R's memory and never written.

reticulate would copy every vector that has no dimensions, which takes several times as long as a prediction.
"""

import ctypes
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import scipy.sparse as sp

from ..compute.blocks import Stack, own_copy, rows_of
from ..compute.threads import spans
from ..data.counts import BLOCK_CELLS
from ..io.stores import like_anndata
from ..io.structure import check_indices, check_pointers, reading
from .tables import from_r

_SOURCE = "The counts layer"


@cache
def _accessor(r_library: str | None) -> Any:
    """DATAPTR_RO of R's public C interface, if that can be loaded."""
    try:
        data_of = ctypes.CDLL(r_library).DATAPTR_RO
    except OSError, AttributeError, TypeError:
        return None
    data_of.argtypes, data_of.restype = [ctypes.c_void_p], ctypes.c_void_p
    return data_of


class _Part(NamedTuple):
    counts: sp.csr_array
    genes: np.ndarray | None  # the place of each of its genes, unless they are all in place
    cells: np.ndarray  # the places of its cells, ascending
    order: np.ndarray  # the row of each of those


class Layers:
    """One matrix of cells by genes, joined on demand from dgCMatrix objects that each hold some of them."""

    def __init__(self, cells: int, genes: int, r_library: str | None) -> None:
        self.shape, self._parts = (cells, genes), list[_Part]()
        self._data_of = _accessor(r_library)
        self.reads_in_place = self._data_of is not None

    def view(self, address: str, length: int, is_double: bool, owner: Any) -> np.ndarray:
        """R neither frees nor changes the vector at `address` while Python holds `owner`, and the array holds it."""
        kind: Any = ctypes.c_double if is_double else ctypes.c_int
        memory = (kind * int(length)).from_address(self._data_of(int(address, 16)))
        memory.owner = owner
        return np.frombuffer(memoryview(memory).toreadonly(), kind)

    def add(self, x: np.ndarray, i: np.ndarray, p: np.ndarray, genes: np.ndarray, cells: np.ndarray) -> None:
        """A matrix's slots, and where its rows and columns belong. Matrix allows slots that are longer than needed."""
        counts = sp.csr_array((len(cells), len(genes)))
        stored = p[-1] if len(p) and len(x) == len(i) else None
        counts.data, counts.indices, counts.indptr = x[:stored], i[:stored], p.copy()
        with reading(_SOURCE):
            check_pointers(counts, len(cells))
        in_place = np.array_equal(genes, np.arange(self.shape[1]))
        self._parts.append(_Part(counts, None if in_place else genes.copy(), np.sort(cells), np.argsort(cells)))

    def in_memory(self) -> sp.csr_array:
        stack = Stack(self.shape)
        for rows in spans(self.shape[0], BLOCK_CELLS):
            with reading(_SOURCE):
                check_indices((block := self[rows]).indices, self.shape[1])
            block = own_copy(block)
            stack.add(rows, block.data, block.indices, block.indptr)
        return stack.matrix()

    def __getitem__(self, rows: slice) -> sp.csr_array:
        block, pieces, homes = sp.csr_array((rows.stop - rows.start, self.shape[1])), [], []
        for counts, genes, cells, order in self._parts:
            first, last = np.searchsorted(cells, [rows.start, rows.stop])
            if first < last:
                pieces.append(self._taken(counts, genes, order[first:last]))
                homes.append(cells[first:last] - rows.start)
        if pieces:
            places = np.concatenate(homes)
            found = pieces[0] if len(pieces) == 1 else sp.vstack(pieces)[np.argsort(places, kind="stable")]
            lengths = np.bincount(np.sort(places), np.diff(found.indptr), block.shape[0])
            block.data, block.indices, block.indptr[1:] = found.data, found.indices, lengths.cumsum()
        return block

    def _taken(self, counts: Any, genes: Any, own: np.ndarray) -> sp.csr_array:
        """The rows `own` of a part, with its genes in their places."""
        taken = rows_of(counts, slice(own[0], own[-1] + 1)) if (np.diff(own) == 1).all() else counts[own]
        piece = sp.csr_array((len(own), self.shape[1]))
        piece.data, piece.indptr = taken.data, taken.indptr
        if genes is not None:
            check_indices(taken.indices, len(genes))
        piece.indices = taken.indices if genes is None else genes[taken.indices]
        return piece

    def annotated(self, parts: dict[str, Any]) -> SimpleNamespace:
        """For the length of one call."""
        parts = from_r(parts)
        obsm = {name: np.array(x) for name, x in (parts["obsm"] or {}).items()}
        return like_anndata(
            parts["obs"], parts["var"], X=self, layers={}, obsm=obsm, uns=parts["uns"] or {}, is_scratch=True
        )


def cells_only(obs: dict[str, Any], uns: dict[str, Any]) -> ad.AnnData:
    cells = ad.AnnData(obs=from_r(obs), uns=from_r(uns) or {})
    cells.is_scratch = True
    return cells
