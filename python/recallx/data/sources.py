"""Finding an object's raw counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.threads import spans
from ..errors import InputError, check_choice, listing, warn
from ..io.features import are_genes, check_some_genes
from ..io.stores import main_matrix
from ..io.structure import reading
from ..progress import counted, say
from .by_cell import by_cell
from .counts import Counts
from .gene_table import contradiction, raw_gene_table
from .metadata import as_table
from .values import are_transformed

_GLANCED_VALUES, _GLANCED_CELLS = 100_000, 64
# Dropping rare, mitochondrial or receptor genes keeps more of the non-zeros than this. Keeping variable genes does not.
_LEAST_KEPT = 0.8


def find_counts(adata: Any, layer: str | None = None, *, least_cells: int = 1) -> Counts:
    """Gene expression from the named layer, or else from the first of X, a `counts` layer and `.raw` with raw counts.

    `.raw` also outranks the others if they were cut down to a few of its genes.
    """
    if not all(hasattr(adata, part) for part in ("obs", "var", "layers")):
        several = " `read_samples` joins several." if isinstance(adata, list | tuple | dict) else ""
        raise InputError(
            f"`adata` is a {type(adata).__name__}. Give an AnnData of raw counts, cells by genes.{several}"
        )
    if adata.n_obs < least_cells:
        raise InputError(f"`adata` has {counted(adata.n_obs, 'cell')}. Give at least {least_cells}.")
    places = _places(adata, layer)
    place = next((place for place in places if place.looks_raw), places[0])
    if layer is None and place.source != "`X`":
        say(f"`X` does not hold raw counts. {place.source} does, and is used.")
    if places[-1].source == "`.raw`" and _is_cut_from(place, places[-1]):
        say(f"{place.source} was cut down to {place.size}, so `.raw` is used, with {places[-1].size}. See `layer`.")
        place = places[-1]
    check_some_genes(place.var, place.genes, place.source)
    if example := contradiction(place.var):
        raise InputError(
            f"The table of genes contradicts their names: {example}. Subsetting in Seurat can scramble it. "
            "Correct whichever is wrong, or remove the columns of IDs and symbols."
        )
    if not adata.obs_names.is_unique:
        repeated = adata.obs_names[adata.obs_names.duplicated()].unique()
        warn(f"Some cells share a name ({listing(repeated, 3)}). They are separate cells here, in their given order.")
    return place.counts


@dataclass
class _Place:
    """A matrix that may hold the counts."""

    adata: Any
    source: str
    matrix: Any
    var: pd.DataFrame

    @cached_property
    def genes(self) -> np.ndarray:
        return are_genes(self.var)

    @property
    def size(self) -> str:
        return counted(self.genes.sum(), "gene")

    @cached_property
    def counts(self) -> Counts:
        with reading(self.source):
            if tuple(self.matrix.shape) != (self.adata.n_obs, len(self.var)):
                raise ValueError(f"its shape is {self.matrix.shape}, for {self.adata.n_obs:,} cells and {self.size}")
            if getattr(self.matrix, "dtype", np.dtype(float)).kind not in "biufO":
                raise ValueError(f"its values are of the type {self.matrix.dtype}")
            matrix = by_cell(self.matrix)
        var, columns = (self.var, None) if self.genes.all() else (self.var[self.genes], np.flatnonzero(self.genes))
        return Counts(matrix, self.adata.obs_names, var, self.source, _marked_variable(self.adata, var.index), columns)

    @property
    def looks_raw(self) -> bool:
        """Judged on the first values, of which a placeholder has none. Every value is checked later, as it is read."""
        if self.genes.all() and (sp.issparse(self.matrix) or hasattr(self.matrix, "group")):
            with reading(self.source):
                values = self.matrix.data if sp.issparse(self.matrix) else self.matrix.group["data"]
                first = np.array(values[:_GLANCED_VALUES], np.float32).ravel()
            return len(first) > 0 and not are_transformed(first)
        for rows in spans(self.adata.n_obs, _GLANCED_CELLS):
            if len(values := self.counts.glance(rows).data):
                return not are_transformed(values)
        return False


def _places(adata: Any, layer: str | None) -> list[_Place]:
    var = as_table(adata.var)
    layers = [name for name in adata.layers if name is not None]  # None stands for X
    if layer == "X" and "X" not in layers:
        places = [_Place(adata, "`X`", main_matrix(adata), var)]
    elif layer is not None:
        check_choice("layer", layer, layers)
        places = [_Place(adata, f'The layer "{layer}"', adata.layers[layer], var)]
    else:
        places = [
            _Place(adata, "`X`", main_matrix(adata), var),
            _Place(adata, 'The layer "counts"', adata.layers.get("counts"), var),
        ]
        if (raw := getattr(adata, "raw", None)) is not None:
            places.append(_Place(adata, "`.raw`", raw.X, raw_gene_table(as_table(raw.var), var)))
    places = [place for place in places if place.matrix is not None and len(place.var)]
    if not places:
        raise InputError("`adata` has no expression values. Put raw counts in `X`, or name their place with `layer`.")
    return places


def _is_cut_from(place: _Place, raw: _Place) -> bool:
    """Whether `place` has the counts of `raw` for its variable genes, or for too few genes to stand for the cells."""
    if len(raw.var) <= len(place.var) or not raw.looks_raw:
        return False
    rows = slice(0, min(place.adata.n_obs, _GLANCED_CELLS))
    few, every = place.counts.glance(rows), raw.counts.glance(rows)
    if few.nnz >= _LEAST_KEPT * every.nnz and not place.counts.variable.all():
        return False
    names, raw_names = place.counts.var.index, raw.counts.var.index
    single = np.flatnonzero(~raw_names.duplicated(keep=False))
    columns = raw_names[single].get_indexer(names)
    if (shared := columns >= 0).any() and not (few[:, shared] != every[:, single[columns[shared]]]).nnz:
        return True
    warn(
        f"{place.source} has only {place.size}, and `.raw` has other counts for {raw.size}. The few are used. "
        "To use all, give `adata.raw.to_adata()`."
    )
    return False


def _marked_variable(adata: Any, genes: pd.Index) -> np.ndarray:
    if "highly_variable" not in adata.var:
        return np.zeros(len(genes), bool)
    flags = pd.Index(np.asarray(adata.var["highly_variable"], object)).isin([True, "True", "TRUE"])
    return flags if genes.equals(adata.var_names) else genes.isin(adata.var_names[flags])
