"""Counts in delimited text."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..errors import InputError, check_choice, listing
from ..progress import say
from .columns import typed
from .table_names import ANNOTATION, CORNER, SUMMARY, check_cell_names, orientation
from .tables import NUMBER, read_rows
from .text import MISSING

_FEWEST_SUMMED, _LEAST_TOTAL = 3, 100  # below these, a row may equal the others' sum by chance


@dataclass
class _Sheet:
    """A table whose values, but for "0", are codes into their `spellings`. Counts repeat, so each is parsed once."""

    rows: pd.Index
    columns: pd.Index
    codes: sp.csr_array
    spellings: pd.Series

    def turned(self) -> _Sheet:
        return _Sheet(self.columns, self.rows, self.codes.T.tocsr(), self.spellings)

    def part(self, rows: np.ndarray, columns: np.ndarray) -> _Sheet:
        codes = self.codes if rows.all() else self.codes[rows]
        return _Sheet(
            self.rows[rows], self.columns[columns], codes if columns.all() else codes[:, columns], self.spellings
        )

    def marked(self, spellings: np.ndarray) -> sp.csr_array:
        """A matrix that gives each spelling a value."""
        return sp.csr_array((spellings[self.codes.data], self.codes.indices, self.codes.indptr), self.codes.shape)

    def text(self) -> pd.DataFrame:
        return pd.DataFrame(self.spellings.to_numpy(object)[self.codes.toarray()], self.rows, self.columns)


def read_count_table(path: Path, cells_in: str | None) -> ad.AnnData:
    """Annotations of the cells and genes become `obs` and `var`. Totals are left out."""
    if cells_in is not None:
        check_choice("cells_in", cells_in, ("rows", "columns"))
    corner, sheet = _read_sheet(path)
    worded_rows, worded_columns = _worded(sheet)
    sheet.columns = _column_names(path, corner, sheet, worded_rows, worded_columns)
    sheet.rows = _row_names(path, corner, sheet, worded_rows, worded_columns)
    about_columns = worded_rows | sheet.rows.str.fullmatch(ANNOTATION)
    about_rows = worded_columns | sheet.columns.str.fullmatch(ANNOTATION)
    blank = sheet.marked((sheet.spellings == "").to_numpy()).sum(1) == len(sheet.columns)  # as under a heading
    rows = ~about_columns & ~blank & ~sheet.rows.str.fullmatch(SUMMARY)
    columns = ~about_rows & ~sheet.columns.str.fullmatch(SUMMARY)
    if not rows.any() or not columns.any():
        raise InputError(
            f'"{path}" holds no counts. Write them as plain digits, with names in the first row and column.'
        )
    body = sheet.part(rows, columns)
    counts = _counts(path, body)
    kept = ~_are_totals(counts), ~_are_totals(counts.T)
    if not all(map(np.all, kept)):
        rows[rows], columns[columns] = kept
        body, counts = body.part(*kept), counts[kept[0]][:, kept[1]]
    obs, var = _typed(sheet.part(rows, about_rows).text()), _typed(sheet.part(about_columns, columns).text().T)
    if (cells_in or orientation(path, body.rows, body.columns)) == "columns":
        counts, obs, var = counts.T.tocsr(), var, obs
    check_cell_names(path, obs.index)
    if others := [*sheet.rows[~rows], *sheet.columns[~columns]]:
        say(f'These rows and columns of "{path}" are not taken for counts: {listing(others)}.')
    return ad.AnnData(sp.csr_matrix(counts), obs, var)


def _read_sheet(path: Path) -> tuple[str, _Sheet]:
    """The first name of the header, and the rest. Zeros are never held, so memory grows with the non-zeros only."""
    lines = read_rows(path)
    corner, *columns = next(lines)
    code_of = defaultdict(itertools.count(1).__next__, {"0": 0})
    rows, places, codes = [], [], []
    for name, *values in lines:
        row = np.fromiter(map(code_of.__getitem__, values), np.int32, len(values))
        rows.append(name.strip())
        places.append(np.flatnonzero(row).astype(np.int32))
        codes.append(row[places[-1]])
    if not rows or not columns:
        raise InputError(f'"{path}" holds no counts. Give a table with names in its first row and first column.')
    starts = np.cumsum([0, *map(len, codes)])
    matrix = sp.csr_array((np.concatenate(codes), np.concatenate(places), starts), (len(rows), len(columns)))
    sheet = _Sheet(pd.Index(rows), pd.Index(columns), matrix, pd.Series(list(code_of)).str.strip())
    empty = sheet.marked((sheet.spellings == "").to_numpy()).sum(0) == len(rows)
    return corner, sheet.part(np.ones(len(rows), bool), ~(empty & (sheet.columns == "")))


def _worded(sheet: _Sheet) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns that hold words and no number."""
    numeric = sheet.spellings.str.fullmatch(NUMBER).to_numpy(bool)
    worded = ~numeric & sheet.spellings.str.contains(r"[^\W\d]").to_numpy(bool)
    worded &= ~sheet.spellings.str.lower().isin(MISSING).to_numpy(bool) & ~sheet.spellings.str.startswith("#").to_numpy(
        bool
    )
    words, others = sheet.marked(worded), sheet.marked(~numeric)
    n_rows, n_columns = sheet.codes.shape
    return (others.sum(1) == n_columns) & (words.sum(1) > 0), (others.sum(0) == n_rows) & (words.sum(0) > 0)


def _column_names(
    path: Path, corner: str, sheet: _Sheet, worded_rows: np.ndarray, worded_columns: np.ndarray
) -> pd.Index:
    """The header, unless it labels groups above a row of names."""
    names = sheet.columns[~worded_columns]
    if len(names) and names.str.fullmatch(NUMBER).all() and not (names.is_unique and CORNER.fullmatch(corner)):
        raise InputError(
            f'The first row of "{path}" ("{corner}", {listing(names, 2)}) looks like counts, not names. '
            "Add a header that names each column, and leave its first field empty."
        )
    if not names.is_unique and worded_rows[0]:
        below = pd.Index(sheet.part(np.arange(len(sheet.rows)) == 0, np.ones(len(sheet.columns), bool)).text().iloc[0])
        if below.nunique() > sheet.columns.nunique():
            return below.rename(None)
    if (names == "").any():
        raise InputError(f'A column of counts in "{path}" has no name. Name it in the header, or remove it.')
    return sheet.columns


def _row_names(path: Path, corner: str, sheet: _Sheet, worded_rows: np.ndarray, worded_columns: np.ndarray) -> pd.Index:
    """The first column, unless it numbers the rows beside a column of names."""
    names = sheet.rows[~worded_rows]
    if len(names) and names.str.fullmatch(NUMBER).all():
        numbers = names.astype(float)
        if worded_columns.any() and numbers.is_monotonic_increasing and numbers[0] <= 1:
            first = np.arange(len(sheet.columns)) == worded_columns.argmax()
            beside = pd.Index(sheet.part(np.ones(len(sheet.rows), bool), first).text().iloc[:, 0].to_numpy())
            if beside.nunique() > len(beside) / 2:
                return beside
        if not (names.is_unique and (CORNER.fullmatch(corner) or ANNOTATION.fullmatch(corner))):
            raise InputError(
                f'The first column of "{path}" ("{corner}", {listing(names, 2)}) looks like counts, not names. '
                "Put the names of the rows first, under an empty header."
            )
    if names.nunique() < len(names) / 2:
        raise InputError(f'The first column of "{path}" ("{corner}") keeps repeating itself. Put the names first.')
    if (names == "").any():
        raise InputError(f'A row of counts in "{path}" has no name. Name it in the first column, or remove it.')
    return sheet.rows


def _counts(path: Path, body: _Sheet) -> sp.csr_array:
    values = pd.to_numeric(body.spellings, errors="coerce").to_numpy(np.float64)
    # Among whole numbers, 1.200 is more likely to have thousands than decimals.
    dotted = body.spellings.str.fullmatch(r"\d+\.\d+").to_numpy(bool)
    grouped = body.spellings.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}").to_numpy(bool)
    unclear = np.isnan(values) | (grouped & (grouped == dotted).all())
    if (faults := unclear[body.codes.data]).any():
        at = int(faults.argmax())
        row, column = (
            body.rows[np.searchsorted(body.codes.indptr, at, "right") - 1],
            body.columns[body.codes.indices[at]],
        )
        raise InputError(
            f'"{path}" has "{body.spellings[body.codes.data[at]]}" in row "{row}", column "{column}". '
            "Write every count as plain digits, with 0 for none, and keep names to the first row and column."
        )
    counts = body.marked(values.astype(np.float32)).copy()
    counts.eliminate_zeros()
    return counts


def _are_totals(counts: Any) -> np.ndarray:
    """The first or the last row, if it is the sum of the others, whatever its name."""
    totals, sums = np.zeros(counts.shape[0], bool), counts.sum(0, dtype=float)
    if counts.shape[0] > _FEWEST_SUMMED and sums.sum() >= _LEAST_TOTAL:
        for end in (0, counts.shape[0] - 1):
            totals[end] = np.array_equal(2 * (counts.T @ (np.arange(counts.shape[0]) == end)), sums)
    return totals


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    table = table.loc[:, ~table.columns.duplicated()]
    return pd.DataFrame({name or "unnamed": typed(column).array for name, column in table.items()}, table.index)
