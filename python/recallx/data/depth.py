"""Each barcode's depth, and whether it is deep enough to learn from."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..compute.rows import Rows
from ..errors import InputError
from ..progress import counted
from .counts import Counts
from .selection import LEAST_CELLS

# As a share of a typical cell's molecules, and as a number that is enough whatever the other cells have.
_SHALLOW_SHARE, _ENOUGH_TO_LEARN = 0.1, 500
_EMPTY_SHARE, _ENOUGH_TO_PLACE = 0.02, 100
_DROPLET_SHARE = 0.05


@dataclass(frozen=True)
class Depths:
    library: np.ndarray
    mitochondrial: np.ndarray  # the share of each library
    typical: float

    @property
    def deep(self) -> np.ndarray:
        return self.library >= min(_SHALLOW_SHARE * self.typical, _ENOUGH_TO_LEARN)

    @property
    def placeable(self) -> np.ndarray:
        return self.library >= min(_EMPTY_SHARE * self.typical, _ENOUGH_TO_PLACE)


def measure_depths(counts: Counts, least_cells: int = LEAST_CELLS) -> Depths:
    is_mitochondrial = _mitochondrial(counts).astype(float)

    def sums(block: sp.csr_array, _: slice) -> tuple[np.ndarray, np.ndarray | float]:
        rows = Rows.of(block)
        return rows.totals(), rows.times(is_mitochondrial) if is_mitochondrial.any() else np.nan

    library, mitochondrial = np.empty((2, len(counts.cells)))
    for rows, block_sums in counts.map_blocks(sums, "Summing counts"):
        library[rows], mitochondrial[rows] = block_sums
    if (usable := np.count_nonzero(library)) < least_cells:
        raise InputError(f"`adata` has {counted(usable, 'cell')} with any counts. Give at least {least_cells}.")
    return Depths(library, mitochondrial / library.clip(1), _typical(library, least_cells))


def _typical(library: np.ndarray, least_cells: int) -> float:
    """The median cell's library. Droplets may outnumber cells but hold few molecules, so the middle molecule leads."""
    ordered = np.sort(library[library > 0])
    middle = min(int(np.searchsorted(ordered.cumsum(), ordered.sum() / 2)), len(ordered) - least_cells)
    return min(float(np.median(ordered[ordered > _DROPLET_SHARE * ordered[middle]])), ordered[-least_cells])


def _mitochondrial(counts: Counts) -> np.ndarray:
    """By the prefix of their symbols, in the names or in any column of text."""
    texts = counts.var.select_dtypes(["object", "str", "category"]).assign(_name=counts.var.index)
    return np.any([text.astype(str).str.match("mt[-._]", case=False, na=False) for _, text in texts.items()], axis=0)
