"""Which gene each column of a matrix is."""

import numpy as np
import pandas as pd

from ..genes.identifiers import ENSEMBL_ID, ID_COLUMNS, SYMBOL_COLUMNS, given_names, resolve

_COMPARED = 300
# Releases of the genome disagree on a few per cent of the symbols.
_MOST_DISAGREEING, _FEWEST_TO_TELL = 0.2, 5


def raw_gene_table(raw: pd.DataFrame, var: pd.DataFrame) -> pd.DataFrame:
    """The table of `.raw` with its genes' names, which converters replace by numbers, and with what only `var` says."""
    if _is_numbered(raw.index) and not _is_numbered(var.index):
        columns = [name for name in ("_index", "features", *SYMBOL_COLUMNS) if name in raw.columns]
        if columns:
            raw = raw.set_axis(pd.Index(raw[columns[0]].to_numpy()).astype(str))
        elif len(raw) == len(var):
            raw = raw.set_axis(var.index)
    if not raw.index.equals(var.index):
        return raw
    return raw.assign(**{str(name): var[name].array for name in var.columns.difference(raw.columns)})


def _is_numbered(names: pd.Index) -> bool:
    return len(names) > 0 and str(names[0]) == "0" and names.astype(str).equals(pd.RangeIndex(len(names)).astype(str))


def contradiction(var: pd.DataFrame) -> str | None:
    """An example, if the columns describe other genes than the rows name. Seurat can cause that on subsetting."""
    columns = [name for name in var.columns if str(name).lower() in (*ID_COLUMNS, *SYMBOL_COLUMNS)]
    if not columns:
        return None
    some = var.iloc[:: max(len(var) // _COMPARED, 1)]
    names = some.index.astype(str).to_numpy(object)
    for column in columns:  # this holds for any species
        values = np.asarray(some[column], object).astype(str).astype(object)
        are_names = var.index.get_indexer(values) >= 0 if var.index.is_unique else pd.Index(values).isin(var.index)
        if example := _example(names, values, values != names, are_names):
            return example
    ids, symbols = (np.array(part, object) for part in given_names(some[columns]))
    if not any(ENSEMBL_ID.match(gene) and symbol for gene, symbol in zip(ids, symbols, strict=True)):
        return None
    expected = np.array(resolve(list(symbols), {}), object)
    return _example(symbols, ids, ids != expected, np.char.startswith(ids.astype(str), "ENSG") & (expected != ""))


def _example(names: np.ndarray, values: np.ndarray, differs: np.ndarray, comparable: np.ndarray) -> str | None:
    wrong = np.flatnonzero(differs & comparable)
    if len(wrong) < max(_FEWEST_TO_TELL, _MOST_DISAGREEING * comparable.sum()):
        return None
    return f'"{names[wrong[0]]}" stands beside "{values[wrong[0]]}", which is another gene'
