"""Whether a sparse matrix fits its shape. Kernels, SciPy's too, trust it, and would end the process if it did not."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..errors import InputError
from .gzipped import quickly_sliced


@contextmanager
def reading(what: str) -> Iterator[None]:
    """The readers of HDF5, Zarr and their codecs raise a dozen kinds of exception for damaged data."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except PermissionError as fault:
        raise InputError(f"{what} may not be read ({fault.strerror}). Check its permissions.") from fault
    except Exception as fault:
        raise InputError(
            f"{what} cannot be read ({fault}). It may be damaged or incomplete: copy it or make it again."
        ) from fault


def check_structure(matrix: Any) -> None:
    """Raise a ValueError unless a matrix in memory is sound."""
    if not sp.issparse(matrix):
        return
    if matrix.format == "coo":
        for places, size in zip(matrix.coords, matrix.shape, strict=True):
            check_indices(places, size)
    elif matrix.format in ("csr", "csc"):
        major, minor = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
        check_pointers(matrix, major)
        check_indices(matrix.indices, minor)


def check_pointers(matrix: Any, n_rows: int, rows: slice = slice(None)) -> np.ndarray:
    """The pointers that bound some `rows` of compressed arrays, which may lie on disk."""
    if any(len(part.shape) != 1 for part in (matrix.data, matrix.indices, matrix.indptr)):
        raise ValueError("its sparse arrays are not vectors")
    stored = matrix.data.shape[0]
    if matrix.indices.shape[0] != stored:
        raise ValueError(f"it has {stored:,} values and {matrix.indices.shape[0]:,} indices")
    if matrix.indptr.shape[0] != n_rows + 1:
        raise ValueError(f"it has {matrix.indptr.shape[0]:,} pointers, and its shape needs {n_rows + 1:,}")
    start, stop, _ = rows.indices(n_rows)
    pointers = np.asarray(matrix.indptr[start : stop + 1])
    begins_well = pointers[0] == 0 if start == 0 else pointers[0] >= 0
    ends_well = pointers[-1] == stored if stop == n_rows else pointers[-1] <= stored
    if pointers.dtype.kind not in "iu" or not begins_well or not ends_well or (pointers[1:] < pointers[:-1]).any():
        raise ValueError(f"its pointers do not rise from 0 to its {stored:,} values")
    return pointers.astype(np.int64)


def check_indices(indices: np.ndarray, size: int) -> None:
    if not len(indices):
        return
    if indices.dtype.kind not in "iu":
        raise ValueError("its indices are not whole numbers")
    if indices.view(indices.dtype.str.replace("i", "u")).max() >= size:  # one pass, as negative ones become huge
        stray = indices.min() if indices.min() < 0 else indices.max()
        raise ValueError(f"it has the index {stray:,}, and its shape allows 0 to {size - 1:,}")


class CompressedOnDisk:
    """The rows of a CSR matrix in HDF5 or Zarr, or the columns of a CSC one as rows. Indices are left unchecked."""

    def __init__(self, group: Any, shape: tuple[int, int]) -> None:
        self.group, self.shape = group, shape
        self.data, self.indices = (quickly_sliced(group[name]) for name in ("data", "indices"))
        self.indptr = group["indptr"]
        self.dtype = self.data.dtype

    def __getitem__(self, rows: slice) -> sp.csr_array:
        # A file grown by appending may keep each pointer in its own chunk, and reading all at once takes 4 kB a cell.
        pointers = check_pointers(self, self.shape[0], rows)
        stored = slice(int(pointers[0]), int(pointers[-1]))
        block = sp.csr_array((len(pointers) - 1, self.shape[1]))
        block.data, block.indices, block.indptr = self.data[stored], self.indices[stored], pointers - pointers[0]
        return block

    def check_ends(self) -> None:
        """What can be seen without reading the matrix. SciPy would drop the values beyond the last pointer."""
        for end in (slice(0), slice(self.shape[0], None)):
            check_pointers(self, self.shape[0], end)
        # Zarr reads a lost chunk as zeros, which no chunk of values or indices really is.
        for part in (self.data, self.indices):
            if hasattr(part, "nchunks") and part.shape[0] > 1 and part.nchunks_initialized < part.nchunks:
                raise ValueError(f"files are missing from {part.path}")


def on_disk(dataset: Any) -> CompressedOnDisk:
    """From one of anndata's sparse datasets."""
    return CompressedOnDisk(dataset.group, dataset.shape if dataset.format == "csr" else dataset.shape[::-1])
