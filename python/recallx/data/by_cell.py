"""Any matrix of counts in a form whose rows can be sliced."""

import math
import tempfile
import threading
from functools import cached_property
from typing import Any

import anndata as ad
import h5py
import scipy.sparse as sp

from ..compute.threads import spans
from ..io.structure import CompressedOnDisk, check_indices, check_pointers, check_structure, on_disk

_TRANSPOSED_AT_ONCE = 20_000_000


def by_cell(matrix: Any) -> Any:
    """A CSR matrix's indices are left to be checked block by block, on all threads and while they are in the cache."""
    if isinstance(matrix, ad.abc.CSRDataset):
        return on_disk(matrix)
    if isinstance(matrix, ad.abc.CSCDataset):
        return _TurnedOnDisk(on_disk(matrix))
    if not sp.issparse(matrix):
        return matrix
    if matrix.format == "csr":
        check_pointers(matrix, matrix.shape[0])
        return matrix
    check_structure(matrix)
    return matrix.tocsr()


class _TurnedOnDisk:
    """Rows of a matrix that lies on disk by gene. It is turned once, a band of genes at a time, in a scratch file."""

    def __init__(self, by_gene: CompressedOnDisk) -> None:
        self.shape, self.group, self._by_gene = by_gene.shape[::-1], by_gene.group, by_gene
        self._turning = threading.Lock()

    @cached_property
    def _bands(self) -> list[Any]:
        """Not before the first read, so that a call that is refused is refused at once."""
        self._scratch = h5py.File(tempfile.TemporaryFile(), "w")  # noqa: SIM115
        bands = math.ceil(self.group["data"].shape[0] / _TRANSPOSED_AT_ONCE) or 1
        parts = spans(self.shape[1], math.ceil(self.shape[1] / bands))
        for genes in parts:
            band = self._by_gene[genes]
            check_indices(band.indices, self.shape[0])
            turned = sp.csc_matrix((band.data, band.indices, band.indptr), band.shape[::-1]).tocsr()
            ad.io.write_elem(self._scratch, str(genes.start), turned)
        return [ad.io.sparse_dataset(self._scratch[str(genes.start)]) for genes in parts]

    def __getitem__(self, rows: slice) -> Any:
        with self._turning:
            bands = self._bands
        return sp.hstack([band[rows] for band in bands], format="csr")
