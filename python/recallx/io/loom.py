"""Loom files, which anndata no longer reads. They are plain HDF5, with genes in rows."""

import html
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.blocks import Stack, own_copy
from ..compute.threads import spans
from ..errors import InputError, listing

_CELL_NAMES = ("CellID", "obs_names", "cell_id", "cell_names", "barcode")
_GENE_NAMES = ("Gene", "var_names", "gene_names", "gene_name", "Accession", "ensembl_ids")
_CELLS_AT_ONCE = 1024


def read_loom(file: h5py.File) -> ad.AnnData:
    obs, var = _table(file, "col_attrs", _CELL_NAMES), _table(file, "row_attrs", _GENE_NAMES)
    # Seurat's scaled values are dense, and never the counts.
    layers = {name: _by_cell(layer) for name, layer in file.get("layers", {}).items() if name != "scale.data"}
    return ad.AnnData(_by_cell(file["matrix"]), obs, var, layers=layers)


def _table(file: h5py.File, group: str, names: tuple[str, ...]) -> pd.DataFrame:
    table = pd.DataFrame({name: _values(column) for name, column in file[group].items() if _is_vector(column)})
    name = next((name for name in names if name in table), None)
    if name is None:
        raise InputError(f'"{file.filename}" has no {names[0]} among its {group} ({listing(table)}). Add the names.')
    return table.set_axis(pd.Index(table.pop(name).to_numpy()).astype(str))


def _is_vector(column: Any) -> bool:
    return isinstance(column, h5py.Dataset) and column.ndim == 1


def _values(column: h5py.Dataset) -> Any:
    """Loom writes what is not ASCII as XML entities."""
    is_text = h5py.check_string_dtype(column.dtype)
    return [html.unescape(text) for text in column.asstr("utf-8")[:]] if is_text else column[:]


def _by_cell(matrix: h5py.Dataset) -> sp.csr_matrix:
    stack = Stack(matrix.shape[::-1])
    for cells in spans(matrix.shape[1], _CELLS_AT_ONCE):
        block = own_copy(np.transpose(matrix[:, cells]))
        stack.add(cells, block.data, block.indices, block.indptr)
    return sp.csr_matrix(stack.matrix())
