"""The one gate for expression data: find the raw counts, check them, and hand them out in blocks of cells."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp

from .blocks import Stack, own_copy, rows_of
from .errors import InputError, check_choice, listing, warn
from .progress import counted, say, track
from .threads import kernel, spans, stream

R = TypeVar("R")

BLOCK_CELLS = 512
_DASK_WAVE = 256  # chunks whose results are held at once
_TRANSPOSED_AT_ONCE = 20_000_000
_FAULTS = {
    1: "a missing or infinite value. Replace such values with 0, or drop those cells",
    2: "a negative value, as scaled or corrected data do. Give raw counts, or name their place with `layer`",
    3: "a value that is not a whole number, as normalised data do. Give raw counts, or name their place with "
    "`layer`. Round estimated counts first",
}


@kernel
def _first_fault(values: np.ndarray) -> tuple[int, int]:
    faulty = np.int32(0)
    for at in range(len(values)):  # no early exit, so that it is vectorised. The difference is NaN unless it is finite.
        faulty |= np.int32((values[at] < 0) | (values[at] - np.floor(values[at]) != 0))
    if faulty:
        for at, value in enumerate(values):
            if not np.isfinite(value) or value < 0 or value != np.floor(value):
                return at, 1 if not np.isfinite(value) else 2 if value < 0 else 3
    return 0, 0


def _is_dask(matrix: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(matrix, sys.modules["dask.array"].Array)


class _BadValue(Exception):
    """Cell, gene, value and kind of fault. Raised where the names are not at hand, such as on a Dask worker."""


def _checked(block: Any, first_cell: int) -> sp.csr_array:
    block = own_copy(block)
    at, fault = _first_fault(block.data)
    if fault:
        cell = first_cell + int(np.searchsorted(block.indptr, at, "right")) - 1
        raise _BadValue(cell, int(block.indices[at]), float(block.data[at]), fault)
    return block


@dataclass(frozen=True)
class Counts:
    """Raw counts, cells by genes, in memory, on disk or in Dask."""

    matrix: Any
    cells: pd.Index
    var: pd.DataFrame
    source: str

    def map_blocks(self, function: Callable[[sp.csr_array, slice], R], task: str) -> Iterator[tuple[slice, R]]:
        """The rows of each block and `function(block, rows)`, in order. Blocks are checked, and may be changed.

        Copy small results into place as they come. A list of them would keep the memory between them from being reused.
        """
        blocks = spans(len(self.cells), BLOCK_CELLS)
        if self.in_dask:
            results = _map_dask(self.matrix, function)
        else:
            read = ((rows_of(self.matrix, rows), rows) for rows in blocks)
            results = stream(lambda item: function(_checked(item[0], item[1].start), item[1]), read)
        with self._naming_bad_values():
            yield from zip(blocks, track(results, task, len(blocks)), strict=True)

    def read(self, rows: slice) -> sp.csr_array:
        """One checked block of consecutive cells, for work that takes them in an order of its own."""
        block = rows_of(self.matrix, rows)
        with self._naming_bad_values():
            return _checked(block.compute() if _is_dask(block) else block, rows.start)

    @contextmanager
    def _naming_bad_values(self) -> Iterator[None]:
        try:
            yield
        except _BadValue as bad:
            cell, gene, value, fault = bad.args
            where = f'{value:g} for cell "{self.cells[cell]}" and gene "{self.var.index[gene]}"'
            raise InputError(f"{self.source} holds {where}: {_FAULTS[fault]}.") from None

    @property
    def in_dask(self) -> bool:
        return _is_dask(self.matrix)

    @property
    def stored_values(self) -> int:
        """The number of stored non-zeros, where that is known without reading them."""
        if hasattr(self.matrix, "group"):
            return int(self.matrix.group["data"].shape[0])
        return int(self.matrix.nnz) if sp.issparse(self.matrix) else 0

    def in_memory(self) -> sp.csr_array:
        stack = Stack((len(self.cells), len(self.var)))
        for rows, block in self.map_blocks(lambda block, _: block, "Reading counts"):
            stack.add(rows, block.data, block.indices, block.indptr)
        return stack.matrix()


def _map_dask(array: Any, function: Callable[[sp.csr_array, slice], R]) -> Iterator[R]:
    import dask

    @dask.delayed
    def in_blocks(function: Callable[[sp.csr_array, slice], R], chunk: Any, first: int) -> list[R]:
        chunk = chunk.tocsr() if sp.issparse(chunk) else chunk
        parts = ((rows, slice(first + rows.start, first + rows.stop)) for rows in spans(chunk.shape[0], BLOCK_CELLS))
        return [function(_checked(rows_of(chunk, rows), cells.start), cells) for rows, cells in parts]

    # Blocks end where they do in memory, so sums agree to the last bit. The function is sent to each worker once.
    array = array.rechunk((max(array.chunksize[0] // BLOCK_CELLS, 1) * BLOCK_CELLS, -1))
    shared, chunks = dask.delayed(function, traverse=False), array.to_delayed().ravel()
    for wave in spans(len(chunks), _DASK_WAVE):
        tasks = (in_blocks(shared, chunks[at], at * array.chunksize[0]) for at in range(wave.start, wave.stop))
        for results in dask.compute(*tasks):
            yield from results


class _ByCell:
    """Rows of a matrix that lies on disk by gene. It is turned once, a band of genes at a time, in a scratch file."""

    def __init__(self, by_gene: Any) -> None:
        self.shape, self.group, self._by_gene = by_gene.shape, by_gene.group, by_gene

    @cached_property
    def _bands(self) -> list[Any]:
        """Not before the first read, so that a call that is refused is refused at once."""
        self._scratch = h5py.File(tempfile.TemporaryFile(), "w")  # noqa: SIM115
        bands = -(-self.group["data"].shape[0] // _TRANSPOSED_AT_ONCE) or 1
        for genes in (parts := spans(self.shape[1], -(-self.shape[1] // bands))):
            ad.io.write_elem(self._scratch, str(genes.start), self._by_gene[:, genes].tocsr())
        return [ad.io.sparse_dataset(self._scratch[str(genes.start)]) for genes in parts]

    def __getitem__(self, rows: slice) -> Any:
        return sp.hstack([band[rows] for band in self._bands], format="csr")


def _by_cell(matrix: Any) -> Any:
    if sp.issparse(matrix):
        return matrix.tocsr()
    return _ByCell(matrix) if isinstance(matrix, ad.abc.CSCDataset) else matrix


def _as_table(table: Any) -> pd.DataFrame:
    """anndata's `read_lazy` leaves even the metadata on disk."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def _looks_transformed(matrix: Any) -> bool:
    """Judged on the first values. Every value is checked later, as it is read."""
    if sp.issparse(matrix) or hasattr(matrix, "group"):
        values = matrix.data if sp.issparse(matrix) else matrix.group["data"]
        return _first_fault(np.array(values[:100_000], np.float32))[1] > 1
    for rows in spans(matrix.shape[0], 64):
        block = matrix[rows]
        if len(values := own_copy(block.compute() if _is_dask(block) else block).data):
            return _first_fault(values)[1] > 1
    return False


def find_counts(adata: Any, layer: str | None = None, *, least_cells: int = 1) -> Counts:
    """The named layer, or else the first of X, a `counts` layer and `.raw` that holds raw counts."""
    if not all(hasattr(adata, part) for part in ("obs", "var", "layers")):
        raise InputError(f"`adata` is a {type(adata).__name__}. Give an AnnData of raw counts, cells by genes.")
    if adata.n_obs < least_cells:
        raise InputError(f"`adata` has {counted(adata.n_obs, 'cell')}. Give at least {least_cells}.")
    if layer is not None:
        check_choice("layer", layer, [name for name in adata.layers if name is not None])
        places = [(f'The layer "{layer}"', adata.layers[layer], adata.var)]
    else:
        places = [("`X`", adata.X, adata.var), ('The layer "counts"', adata.layers.get("counts"), adata.var)]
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
    return Counts(_by_cell(matrix), adata.obs_names, _as_table(var), source)


def cell_column(adata: Any, argument: str, name: str) -> pd.Series:
    """The column of cell metadata that an argument names."""
    check_choice(argument, name, list(adata.obs.columns))
    return _as_table(adata.obs[[name]])[name]
