"""Finding an object's raw counts."""

import math
import tempfile
from functools import cached_property
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.blocks import own_copy
from ..compute.threads import spans
from ..errors import InputError, check_choice, listing, warn
from ..progress import counted, say
from .counts import Counts, is_dask
from .metadata import as_table
from .values import are_transformed

_TRANSPOSED_AT_ONCE = 20_000_000
_GLANCED_VALUES, _GLANCED_CELLS = 100_000, 64


def find_counts(adata: Any, layer: str | None = None, *, least_cells: int = 1) -> Counts:
    """The named layer, or else the first of X, a `counts` layer and `.raw` that holds raw counts."""
    if not all(hasattr(adata, part) for part in ("obs", "var", "layers")):
        raise InputError(f"`adata` is a {type(adata).__name__}. Give an AnnData of raw counts, cells by genes.")
    if adata.n_obs < least_cells:
        raise InputError(f"`adata` has {counted(adata.n_obs, 'cell')}. Give at least {least_cells}.")
    if layer is not None:
        check_choice("layer", layer, [name for name in adata.layers if name is not None])  # None stands for X
        places = [(f'The layer "{layer}"', adata.layers[layer], adata.var)]
    else:
        places = [
            ("`X`", _main_matrix(adata), adata.var),
            ('The layer "counts"', adata.layers.get("counts"), adata.var),
        ]
        if (raw := getattr(adata, "raw", None)) is not None:
            places.append(("`.raw`", raw.X, raw.var))
    places = [place for place in places if place[1] is not None and place[1].shape[1]]
    if not places:
        raise InputError("`adata` has no expression values. Put raw counts in `X`, or name their place with `layer`.")
    source, matrix, var = next((place for place in places if not _looks_transformed(place[1])), places[0])
    if layer is None and source != "`X`":
        say(f"`X` does not hold raw counts. {source} does, and is used.")
    if not adata.obs_names.is_unique:
        repeated = adata.obs_names[adata.obs_names.duplicated()].unique()
        warn(f"Some cells share a name ({listing(repeated, 3)}). They are separate cells here, in their given order.")
    var = as_table(var)
    return Counts(_by_cell(matrix), adata.obs_names, var, source, _marked_variable(adata, var.index))


def _marked_variable(adata: Any, genes: pd.Index) -> np.ndarray:
    if "highly_variable" not in adata.var:
        return np.zeros(len(genes), bool)
    flags = pd.Index(np.asarray(adata.var["highly_variable"], object)).isin([True, "True", "TRUE"])
    return flags if genes.equals(adata.var_names) else genes.isin(adata.var_names[flags])


def _main_matrix(adata: Any) -> Any:
    """anndata raises a KeyError for the X of a backed file that has none."""
    try:
        return adata.X
    except KeyError:
        return None


def _looks_transformed(matrix: Any) -> bool:
    """Judged on the first values. Every value is checked later, as it is read."""
    if sp.issparse(matrix) or hasattr(matrix, "group"):
        values = matrix.data if sp.issparse(matrix) else matrix.group["data"]
        return are_transformed(np.array(values[:_GLANCED_VALUES], np.float32))
    for rows in spans(matrix.shape[0], _GLANCED_CELLS):
        block = matrix[rows]
        if len(values := own_copy(block.compute() if is_dask(block) else block).data):
            return are_transformed(values)
    return False


def _by_cell(matrix: Any) -> Any:
    if sp.issparse(matrix):
        return matrix.tocsr()
    return _ByCell(matrix) if isinstance(matrix, ad.abc.CSCDataset) else matrix


class _ByCell:
    """Rows of a matrix that lies on disk by gene. It is turned once, a band of genes at a time, in a scratch file."""

    def __init__(self, by_gene: Any) -> None:
        self.shape, self.group, self._by_gene = by_gene.shape, by_gene.group, by_gene

    @cached_property
    def _bands(self) -> list[Any]:
        """Not before the first read, so that a call that is refused is refused at once."""
        self._scratch = h5py.File(tempfile.TemporaryFile(), "w")  # noqa: SIM115
        bands = math.ceil(self.group["data"].shape[0] / _TRANSPOSED_AT_ONCE) or 1
        parts = spans(self.shape[1], math.ceil(self.shape[1] / bands))
        for genes in parts:
            ad.io.write_elem(self._scratch, str(genes.start), self._by_gene[:, genes].tocsr())
        return [ad.io.sparse_dataset(self._scratch[str(genes.start)]) for genes in parts]

    def __getitem__(self, rows: slice) -> Any:
        return sp.hstack([band[rows] for band in self._bands], format="csr")
