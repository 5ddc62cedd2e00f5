"""The batches and the groups that columns of metadata give to selected cells."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..progress import counted
from .metadata import cell_column
from .selection import LEAST_CELLS, Selection

_MOST_GROUPS = 1000


def with_batches(adata: Any, batch_key: str | None, data: Selection) -> Selection:
    if batch_key is None:
        return data
    batch = pd.factorize(cell_column(adata, "batch_key", batch_key).iloc[data.kept])[0]
    if (missing := np.count_nonzero(batch < 0)) or batch.max() >= len(batch) / 2:
        cause = f"is missing for {counted(missing, 'cell')}" if missing else f"has {batch.max() + 1:,} values"
        raise InputError(f'`batch_key` "{batch_key}" {cause}. Give a column that names every cell\'s batch.')
    return replace(data, batch=batch)


def given_groups(adata: Any, groupby: str, data: Selection) -> tuple[Selection, np.ndarray, pd.Index]:
    """The cells that have a label, their codes, and the labels as text."""
    codes, values = pd.factorize(cell_column(adata, "groupby", groupby).iloc[data.kept], sort=True)
    labelled = np.flatnonzero(codes >= 0)
    if len(labelled) < LEAST_CELLS or len(values) > min(len(labelled) / 2, _MOST_GROUPS):
        raise InputError(
            f'`groupby` "{groupby}" has {counted(len(values), "value")} on {counted(len(labelled), "cell")}. '
            f"Give a column of at most {_MOST_GROUPS:,} clusters, on {LEAST_CELLS} cells or more."
        )
    names = pd.Index([as_label(value) for value in values])
    return data if len(labelled) == len(codes) else data.subset(labelled), codes[labelled], names


def as_label(value: Any) -> str:
    """1, 1.0 and "1" name the same cluster."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
