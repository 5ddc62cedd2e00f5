"""Counts and cell metadata in delimited text."""

from collections.abc import Iterable
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..errors import InputError, check_choice, listing
from ..genes.identifiers import ENSEMBL_ID
from .tables import read_table

_BARCODE = r"[ACGT]{12}"
_TOTAL = r"(grand |column |row )?(totals?|sum):?"
_TRUTH = {"true": True, "false": False}


def read_count_table(path: Path, cells_in: str | None) -> ad.AnnData:
    table = read_table(path)
    if table.shape[1] < 2 or table.empty:
        raise InputError(f'"{path}" holds no counts. Give a table with names in its first row and first column.')
    rows, columns, text = pd.Index(table.iloc[:, 0].to_numpy()), table.columns[1:], table.iloc[:, 1:].to_numpy()
    codes, spellings = pd.factorize(text.ravel())  # counts repeat, so each spelling is parsed once
    values = pd.to_numeric(pd.Series(spellings), errors="coerce").to_numpy(np.float64)
    # In a table of whole numbers, 1.000 is as likely a thousand as it is one.
    unclear = np.isnan(values) | pd.Series(spellings).str.fullmatch(r"[1-9]\d{0,2}\.000").to_numpy(bool)
    if unclear.any() and (np.isnan(values).any() or "0.000" not in spellings):
        row, column = np.unravel_index(unclear[codes].argmax(), text.shape)
        raise InputError(
            f'"{path}" has "{text[row, column]}" in row "{rows[row]}", column "{columns[column]}". '
            "Write every count as plain digits, with 0 for none, and keep names to the first row and column."
        )
    dense = values.astype(np.float32)[codes].reshape(text.shape)
    # A spreadsheet's totals would pass for one more gene or cell.
    kept = [~names.str.fullmatch(_TOTAL, case=False) for names in (rows, columns)]
    counts, rows, columns = sp.csr_matrix(dense)[kept[0]][:, kept[1]], rows[kept[0]], columns[kept[1]]
    cells_in = _orientation(path, rows, columns) if cells_in is None else cells_in
    check_choice("cells_in", cells_in, ("rows", "columns"))
    counts, cells, genes = (counts, rows, columns) if cells_in == "rows" else (counts.T.tocsr(), columns, rows)
    return ad.AnnData(counts, pd.DataFrame(index=cells.astype(str)), pd.DataFrame(index=genes.astype(str)))


def _orientation(path: Path, rows: pd.Index, columns: pd.Index) -> str:
    def mostly(names: pd.Index, pattern: str) -> bool:
        return bool(names.str.contains(pattern, case=False).mean() > 0.5)

    in_rows = mostly(rows, _BARCODE) or mostly(columns, ENSEMBL_ID.pattern)
    if in_rows == (mostly(columns, _BARCODE) or mostly(rows, ENSEMBL_ID.pattern)):
        raise InputError(
            f'The names in "{path}" do not show whether its rows ({listing(rows, 2)}) are cells or genes. '
            'Say which with `cells_in="rows"` or `cells_in="columns"` in `read_counts`.'
        )
    return "rows" if in_rows else "columns"


def read_metadata(path: Path, cells: pd.Index, wanted: Iterable[str] = ()) -> pd.DataFrame:
    """A table's columns for these cells, matched by the column that names the most of them.

    A header is respelt as in `wanted` if it differs only in letter case. Cells without a row get missing values.
    """
    spelt = {name.lower(): name for name in wanted}
    table = read_table(path, header_hint=spelt)
    table.columns = [spelt.get(name.lower(), name) for name in table]
    matches = [table.iloc[:, at].isin(cells).sum() for at in range(table.shape[1])]
    if not any(matches):
        raise InputError(f'No column of "{path}" names the cells ({listing(cells, 2)}). Use the same barcodes in both.')
    names = pd.Index(table.iloc[:, key := int(np.argmax(matches))].to_numpy())
    table = table.iloc[:, np.arange(table.shape[1]) != key].set_axis(names)
    for kind, labels in (("cell", table.index), ("column", table.columns)):
        if not labels.is_unique:
            raise InputError(
                f'"{path}" repeats the {kind} {listing(labels[labels.duplicated()], 1)}. Keep one of them.'
            )
    return pd.DataFrame({name: _typed(column) for name, column in table.items() if name}, table.index).reindex(cells)


def _typed(column: pd.Series) -> pd.Series:
    """Numbers and truth values where the whole column is such. 007 is a name, and stays one."""
    column = column.mask(column.isin(["", "NA"]))
    given = column.dropna().astype(str)
    if len(given) and given.str.lower().isin(_TRUTH).all():
        return given.str.lower().map(_TRUTH).astype("boolean").reindex(column.index)
    numbers = pd.to_numeric(column, errors="coerce")
    if numbers.nunique() == given.nunique() and numbers.count() == len(given) and not given.str.match(r"0\d").any():
        return numbers
    return column.astype("category")
