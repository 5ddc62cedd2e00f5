"""Raw counts, wherever they lie, handed out in checked blocks of cells."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.blocks import Stack, keep_freed_memory, own_copy, regular_copy, rows_of
from ..compute.threads import spans, stream
from ..errors import InputError
from ..io.structure import check_indices, check_structure, reading
from ..progress import track
from .values import EXPLANATIONS, Fault, first_fault

BLOCK_CELLS = 512
_DASK_WAVE = 256  # chunks whose results are held at once


def is_dask(matrix: Any) -> bool:
    return "dask.array" in sys.modules and isinstance(matrix, sys.modules["dask.array"].Array)


class _BadValue(Exception):
    """Cell, gene, value and kind of fault. Raised where the names are not at hand, such as on a Dask worker."""


@dataclass(frozen=True)
class _Checker:
    """Apart from `Counts`, so that a Dask worker is sent neither the matrix nor its tables."""

    source: str
    columns: np.ndarray | None

    def copy(self, block: Any) -> sp.csr_array:
        with reading(self.source):
            if sp.issparse(block):
                check_indices(block.indices, block.shape[1])
            return self._genes(own_copy(block))

    def _genes(self, block: sp.csr_array) -> sp.csr_array:
        return block if self.columns is None else block[:, self.columns]

    def __call__(self, block: Any, first_cell: int) -> sp.csr_array:
        if (regular := regular_copy(block)) is not None:
            return self._genes(regular)
        block = self.copy(block)
        at, fault = first_fault(block.data)
        if fault != Fault.NONE:
            cell = first_cell + int(np.searchsorted(block.indptr, at, "right")) - 1
            raise _BadValue(cell, int(block.indices[at]), float(block.data[at]), fault)
        return block

    def sound(self, chunk: Any) -> Any:
        with reading(self.source):
            check_structure(chunk)
        return chunk


@dataclass(frozen=True)
class Counts:
    """Raw counts, cells by genes, in memory, on disk or in Dask."""

    matrix: Any
    cells: pd.Index
    var: pd.DataFrame
    source: str
    variable: np.ndarray  # the genes that the object marks as variable
    columns: np.ndarray | None = None  # those of `matrix` that `var` describes, if it has other features too

    def map_blocks[R](self, function: Callable[[sp.csr_array, slice], R], task: str) -> Iterator[tuple[slice, R]]:
        """The rows of each block and `function(block, rows)`, in order. Blocks are checked, and may be changed.

        Copy small results into place as they come. A list of them would keep the memory between them from being reused.
        """
        blocks, checked = spans(len(self.cells), BLOCK_CELLS), _Checker(self.source, self.columns)
        keep_freed_memory()
        if self.in_dask:
            results = _map_dask(self.matrix, checked, function)
        else:
            results = stream(lambda rows: function(checked(self._read(rows), rows.start), rows), blocks)
        with self._naming_bad_values():
            yield from zip(blocks, track(results, task, len(blocks)), strict=True)

    def glance(self, rows: slice) -> sp.csr_array:
        """A few cells, whose values may be anything."""
        checker = _Checker(self.source, self.columns)
        if not self.in_dask:
            return checker.copy(self._read(rows))
        with reading(self.source):
            block = self.matrix.map_blocks(checker.sound, meta=self.matrix._meta)[rows].compute()
        return checker.copy(block.tocsr() if sp.issparse(block) else block)

    def _read(self, rows: slice) -> Any:
        with reading(self.source):
            return rows_of(self.matrix, rows)

    @contextmanager
    def _naming_bad_values(self) -> Iterator[None]:
        try:
            yield
        except _BadValue as bad:
            cell, gene, value, fault = bad.args
            where = f'{value:g} for cell "{self.cells[cell]}" and gene "{self.var.index[gene]}"'
            raise InputError(f"{self.source} holds {where}: {EXPLANATIONS[fault]}.") from None

    @property
    def in_dask(self) -> bool:
        return is_dask(self.matrix)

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


def _map_dask[R](array: Any, checked: _Checker, function: Callable[[sp.csr_array, slice], R]) -> Iterator[R]:
    import dask

    @dask.delayed
    def in_blocks(function: Callable[[sp.csr_array, slice], R], chunk: Any, first: int) -> list[R]:
        chunk = chunk.tocsr() if sp.issparse(chunk) else chunk
        parts = ((rows, slice(first + rows.start, first + rows.stop)) for rows in spans(chunk.shape[0], BLOCK_CELLS))
        return [function(checked(rows_of(chunk, rows), cells.start), cells) for rows, cells in parts]

    # Blocks end where they do in memory, so sums agree to the last bit. The function is sent to each worker once.
    array = array.map_blocks(checked.sound, meta=array._meta)
    array = array.rechunk((max(array.chunksize[0] // BLOCK_CELLS, 1) * BLOCK_CELLS, -1))
    shared, chunks = dask.delayed(function, traverse=False), array.to_delayed().ravel()
    for wave in spans(len(chunks), _DASK_WAVE):
        tasks = (in_blocks(shared, chunks[at], at * array.chunksize[0]) for at in range(wave.start, wave.stop))
        try:
            computed = dask.compute(*tasks)
        except OSError, ValueError:  # as anndata raises for a chunk that it cannot build
            with reading(checked.source):
                raise
        for results in computed:
            yield from results
