"""Open counts from a path. AnnData files stay on disk, and are read in blocks."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import anndata as ad
import h5py

from ..errors import InputError
from .count_tables import read_count_table
from .folders import is_zarr, locate
from .loom import read_loom
from .matrix_market import is_matrix_market, read_matrix_market
from .stores import in_memory, open_store, stand_in
from .structure import reading
from .tables import is_table
from .tenx import read_tenx_h5


@contextmanager
def opened(data: Any, *, cells_in: str | None = None, dask: bool = False) -> Iterator[Any]:
    """An AnnData or a stand-in for one, from an object or a path. With `dask`, matrices on disk become Dask arrays."""
    if not isinstance(data, str | os.PathLike):
        yield stand_in(data)
        return
    with ExitStack() as stack:
        with reading(f'"{data}"'):
            adata = _open(locate(data), stack, cells_in, dask)
        adata.is_scratch = True  # what a call writes to it never reaches the file
        yield adata


def read_counts(path: str | os.PathLike, *, cells_in: str | None = None) -> ad.AnnData:
    """Read a file or folder of counts into memory.

    It may be .h5ad, .h5mu, Zarr or loom; the output of Cell Ranger, STARsolo, kallisto or Parse; one of GEO's
    matrix.mtx files; or a table. From all but AnnData only gene expression is kept. For a table, `cells_in` is "rows"
    or "columns"; it is needed only if the names are neither barcodes nor Ensembl IDs.
    The other functions also take these paths directly.

    Examples
    --------
    >>> import recallx, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     recallx.simulate_counts(30, 40).to_df().to_csv(f"{folder}/counts.csv")
    ...     read_counts(f"{folder}/counts.csv", cells_in="rows").shape
    (30, 40)
    """
    with ExitStack() as stack, reading(f'"{path}"'):
        return in_memory(_open(locate(path), stack, cells_in, dask=False))


def _open(path: Path, stack: ExitStack, cells_in: str | None, dask: bool) -> Any:
    if is_table(path):
        return read_count_table(path, cells_in)
    if cells_in is not None:
        raise InputError(f'`cells_in` is for tables, and "{path}" is not one. Leave it out.')
    if is_matrix_market(path):
        return read_matrix_market(path)
    if is_zarr(path):
        import zarr

        return open_store(zarr.open_group(path, mode="r"), dask)
    if path.suffix.lower() in {".h5", ".h5ad", ".h5mu", ".loom"} or h5py.is_hdf5(path):
        file = stack.enter_context(h5py.File(path))
        if "row_attrs" in file:
            return read_loom(file)
        return open_store(file, dask) if "obs" in file or "var" in file else read_tenx_h5(file)
    raise InputError(
        f'"{path}" is not a kind of input that is known here. Give an .h5ad, .h5mu, .loom, 10x .h5 or .mtx file, a '
        "Zarr store, a folder of output, or a .csv, .tsv or .txt table. A Seurat object goes through the R package."
    )
