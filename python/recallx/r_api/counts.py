"""A Seurat object's counts, read and written where they lie in R's memory.

reticulate would copy every vector that has no dimensions, which takes several times as long as a prediction.
"""

import ctypes
from types import SimpleNamespace
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
import scipy.sparse as sp

from ..compute.blocks import rows_of
from ..compute.threads import spans
from ..data.counts import BLOCK_CELLS
from ..io.stores import like_anndata
from .tables import from_r


def _memory(data_of: Any, address: str, kind: Any) -> Any:
    """The values of the R vector at an address. `data_of` is an accessor of R's public C interface."""
    data_of.argtypes, data_of.restype = [ctypes.c_void_p], ctypes.c_void_p
    return kind.from_address(data_of(int(address, 16)))


def fill_slots(matrix: sp.csr_array, r_library: str | None, x: str, i: str) -> None:
    """Write the values and indices into two new R vectors of their length, at these addresses."""
    r = ctypes.CDLL(r_library)
    if matrix.nnz:
        np.frombuffer(_memory(r.REAL, x, ctypes.c_double * matrix.nnz), np.float64)[:] = matrix.data
        np.frombuffer(_memory(r.INTEGER, i, ctypes.c_int * matrix.nnz), np.int32)[:] = matrix.indices


class _Part(NamedTuple):
    counts: sp.csr_array
    genes: np.ndarray | None  # the place of each of its genes, unless they are all in place
    cells: np.ndarray  # the places of its cells, ascending
    order: np.ndarray  # the row of each of those


class Layers:
    """One matrix of cells by genes, joined on demand from dgCMatrix objects that each hold some of them."""

    def __init__(self, cells: int, genes: int, r_library: str | None) -> None:
        self.shape, self._parts = (cells, genes), list[_Part]()
        self._data_of = ctypes.CDLL(r_library).DATAPTR_RO

    def add(self, addresses: list[str], p: np.ndarray, genes: np.ndarray, cells: np.ndarray, owner: Any) -> None:
        """The addresses of a matrix's slots x and i, its slot p, and where its rows and columns belong.

        R neither frees nor changes the matrix while Python holds `owner`, and each array holds it.
        """

        def view(address: str, kind: Any) -> np.ndarray:
            memory = _memory(self._data_of, address, kind * int(p[-1]))
            memory.owner = owner
            return np.frombuffer(memoryview(memory).toreadonly(), kind)

        counts = sp.csr_array((len(cells), len(genes)))
        counts.data, counts.indices = map(view, addresses, (ctypes.c_double, ctypes.c_int), strict=True)
        counts.indptr, in_place = p.copy(), np.array_equal(genes, np.arange(len(genes)))
        self._parts.append(_Part(counts, None if in_place else genes.copy(), np.sort(cells), np.argsort(cells)))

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


def as_anndata(view: SimpleNamespace) -> ad.AnnData:
    """With its own copy of the counts."""
    blocks = [view.X[rows].astype(np.float32) for rows in spans(view.n_obs, 16 * BLOCK_CELLS)]
    return ad.AnnData(sp.csr_matrix(sp.vstack(blocks)), view.obs, view.var, uns=view.uns, obsm=view.obsm)
