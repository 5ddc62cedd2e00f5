"""Metadata in the forms that an .h5ad file can hold."""

import pandas as pd
from anndata.utils import make_index_unique

from ..errors import listing, warn


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """HDF5 takes a slash for a folder, and has no type for mixed values or for text that is all missing."""
    table = table.copy()
    for at, kind in enumerate(table.dtypes):
        if pd.api.types.is_object_dtype(kind) and pd.api.types.infer_dtype(table.iloc[:, at], skipna=False) != "string":
            column = table.iloc[:, at].convert_dtypes()
            table.isetitem(at, column.astype(str).astype("category").array if column.dtype == object else column.array)
    given = table.columns.astype(str)
    plain = given.str.replace("/", "_").where(~given.isin(["", ".", "_index"]), "unnamed")
    order = (plain != given).argsort(kind="stable")  # names that were fine are the first to keep theirs
    table.columns = make_index_unique(plain[order])[order.argsort()]
    if (changed := table.columns != given).any():
        warn(
            f"An .h5ad file cannot have a column {listing(given[changed])}, so it is {listing(table.columns[changed])}."
        )
    if table.index.name in table.columns or "/" in str(table.index.name):
        table = table.rename_axis(None)
    return table
