"""Columns of cell metadata."""

from typing import Any

import numpy as np
import pandas as pd

from ..errors import check_choice
from ..io.text import as_text


def as_table(table: Any) -> pd.DataFrame:
    """anndata's `read_lazy` leaves even the metadata on disk."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()


def cell_column(adata: Any, argument: str, name: str) -> pd.Series:
    """The column of cell metadata that an argument names."""
    check_choice(argument, name, list(adata.obs.columns))
    return as_table(adata.obs[[name]])[name]


def text_column(adata: Any, argument: str, name: str) -> np.ndarray:
    """A column as text, with "" where a value is missing."""
    codes, values = pd.factorize(cell_column(adata, argument, name))
    return np.append(as_text(pd.Series(np.asarray(values, object))).to_numpy(object), "")[codes]
