"""Cell metadata in delimited text."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import InputError, listing, warn
from ..progress import counted
from .columns import typed
from .tables import read_table

_BARCODE_HEADERS = ("barcode", "barcodes", "cell_id", "cell_barcode")


def read_metadata(path: Path, cells: pd.Index, wanted: Iterable[str] = ()) -> pd.DataFrame:
    """A table's columns for these cells, matched by the column that names the most of them.

    A header is respelt as in `wanted` if it differs only in letter case. Cells without a row get missing values.
    """
    spelt = {name.lower(): name for name in wanted}
    table = read_table(path, header_hint=[*spelt, *_BARCODE_HEADERS])
    matches = [cells.isin(table.iloc[:, at]).sum() for at in range(table.shape[1])]
    if not any(matches):
        raise InputError(f'No column of "{path}" names the cells ({listing(cells, 2)}). Use the same barcodes in both.')
    key = int(np.argmax(matches))
    if table.columns[key] in cells:
        raise InputError(f'"{path}" begins with the cell "{table.columns[key]}". Add a header that names each column.')
    names = pd.Index(table.iloc[:, key].to_numpy())
    table = table.iloc[:, np.arange(table.shape[1]) != key].set_axis(names).loc[names.isin(cells)]
    table.columns = [name if spelt.get(name.lower()) in table else spelt.get(name.lower(), name) for name in table]
    table = table.loc[:, table.columns != ""]
    for kind, labels in (("cell", table.index), ("column", table.columns)):
        if not labels.is_unique:
            raise InputError(
                f'"{path}" repeats the {kind} {listing(labels[labels.duplicated()], 1)}. Keep one of them.'
            )
    if not cells.is_unique and (shared := cells[cells.duplicated()].intersection(table.index)).size:
        raise InputError(
            f'Several cells are named {listing(shared, 1)}, so "{path}" cannot tell them apart. Rename them.'
        )
    strays = names[~names.isin(cells)]
    if len(strays) and len(table) < len(cells):
        warn(
            f'"{path}" has no row for {counted(len(cells) - len(table), "cell")}, and {counted(len(strays), "row")} '
            f"for no cell ({listing(strays, 2)}). Check that the barcodes are spelt alike."
        )
    return pd.DataFrame({name: typed(column) for name, column in table.items()}, table.index).reindex(cells)
