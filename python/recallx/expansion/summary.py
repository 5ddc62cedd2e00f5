"""Predicted expansion by sample, cluster or any other grouping."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..data.metadata import cell_column
from ..errors import InputError
from ..io.matrices import opened
from .predict import CALLS, PREDICTION, PROBABILITY

USUAL_GROUPS = ("sample", "recall_clusters")


def summarize_expansion(data: Any, groupby: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Summarise the predictions that `predict_expansion` stored.

    Parameters
    ----------
    data
        An AnnData, or the path of one.
    groupby
        One or more columns of `obs`. By default `sample` and `recall_clusters`, where they exist.

    Returns
    -------
    For each group: its `cells`, how many were `scored` and called `expanded`, their `expanded_share`, and the
    `mean_probability`, which is the better estimate of the true share when the model is calibrated.

    Examples
    --------
    >>> import recallx
    >>> adata = recallx.simulate_t_cells(300)
    >>> _ = recallx.predict_expansion(adata, verbose=False)
    >>> recallx.summarize_expansion(adata, "tissue_type").shape
    (2, 6)
    """
    with opened(data) as adata:
        if PROBABILITY not in getattr(adata, "obs", ()):
            raise InputError("`data` holds no predictions. Run `predict_expansion` first.")
        names = [groupby] if isinstance(groupby, str) else groupby
        names = [name for name in USUAL_GROUPS if name in adata.obs] if names is None else names
        if not len(names):
            raise InputError("`data` has no samples or clusters to summarise by. Name a column with `groupby`.")
        groups = [cell_column(adata, "groupby", name).reset_index(drop=True) for name in dict.fromkeys(names)]
        probability, call = (cell_column(adata, "data", name).to_numpy() for name in (PROBABILITY, PREDICTION))
    cells = pd.DataFrame({"probability": probability, "call": pd.Series(call).isin(CALLS[1:])})
    table = cells.groupby(groups, observed=True, dropna=False).agg(
        cells=("call", "size"),
        scored=("probability", "count"),
        expanded=("call", "sum"),
        mean_probability=("probability", "mean"),
    )
    table.insert(3, "expanded_share", table["expanded"] / table["scored"])
    return table.reset_index(allow_duplicates=True)
