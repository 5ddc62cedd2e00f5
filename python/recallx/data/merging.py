"""Adding a table of the user's to the metadata that cells already have."""

from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, warn
from ..progress import counted
from .ownership import is_ours

_PRINTED_PRECISION = 1e-6


def add_metadata(adata: Any, table: pd.DataFrame, source: str) -> None:
    """`table` has a row for each cell. It fills gaps and corrects cells, and its missing values erase nothing."""
    for name, column in table.items():
        adata.obs[name] = _merged(adata, str(name), column, source) if name in adata.obs.columns else column.array


def _merged(adata: Any, name: str, new: pd.Series, source: str) -> Any:
    old, new = adata.obs[name].reset_index(drop=True), new.reset_index(drop=True)
    if old.dtype.kind in "iuf" and new.dtype.kind in "iuf":
        same = np.isclose(old.astype(float), new.astype(float), rtol=_PRINTED_PRECISION, atol=0)
        merged = new.astype(float).mask(same).fillna(old.astype(float))
    else:
        same = (_labels(old) == _labels(new)).to_numpy()
        merged = _relabelled(old, new.mask(same))
    differs = new.notna().to_numpy() & ~same
    if not differs.any():
        return old.array
    changed = np.count_nonzero(differs & old.notna())
    if changed and not is_ours(adata, name):
        if not getattr(adata, "is_scratch", False) and new[old.notna()].notna().all():
            raise InputError(
                f'{source} would replace the whole column "{name}" of the input, and differs from it for '
                f"{counted(changed, 'cell')}. Rename that column in the table, or list only the cells to correct."
            )
        kept = set_aside(adata, name)
        warn(f'{source} changes "{name}" for {counted(changed, "cell")}. The earlier values are in "{kept}".')
    return merged.array


def set_aside(adata: Any, name: str) -> str:
    """Copy a column to a name that is free, and return that name."""
    copy = f"{name}_original"
    while copy in adata.obs.columns:
        copy += "_original"
    adata.obs[copy] = adata.obs[name].array
    return copy


def _labels(column: pd.Series) -> pd.Series:
    """1, 1.0 and "1" are the same label."""
    return column.convert_dtypes().astype(object).astype(str).where(column.notna())


def _relabelled(old: pd.Series, new: pd.Series) -> pd.Series:
    if old.dtype.kind == new.dtype.kind == "b":
        return new.fillna(old)
    labels = _labels(new).fillna(_labels(old))
    earlier = old.cat.categories.astype(str) if isinstance(old.dtype, pd.CategoricalDtype) else pd.Index([], str)
    return labels.astype(
        pd.CategoricalDtype(earlier.append(pd.Index(labels.dropna().unique(), str).difference(earlier)))
    )
