"""Expansion, predicted or measured, by sample, cluster or any other grouping."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ..data.metadata import cell_column, text_column
from ..errors import InputError
from ..io.matrices import opened
from .annotations import name_column, person_columns, read_labels, sample_column
from .predict import PROBABILITY

USUAL_GROUPS = ("sample", "recall_clusters")
_UPPER = 0.975


def summarize_expansion(
    data: Any, groupby: str | Sequence[str] | None = None, *, expansion_key: str | None = None
) -> pd.DataFrame:
    """Summarise the predictions that `predict_expansion` stored, or the labels from TCRs.

    Parameters
    ----------
    data
        An AnnData, or the path of one.
    groupby
        One or more columns of `obs`. By default `sample` and `recall_clusters`, where they exist.
    expansion_key
        The column of probabilities or of labels. By default `expansion_probability`, or else `expansion`.

    Returns
    -------
    A row for each group. Over its pooled `cells`: how many were `scored` or labelled, how many are `expanded`, their
    `expanded_share` and the `mean_probability`. Then the figures to report, in which no large sample outweighs the
    others: the number of `replicates`, which are its patients or else its samples; the `estimate`, which is the mean of
    their shares, or of their mean probabilities; and its 95% interval from `low` to `high`. A group with one replicate
    has an interval only if it is a sample by definition, and that interval is of the sample alone.

    Examples
    --------
    >>> import recallx
    >>> recallx.summarize_expansion(recallx.simulate_t_cells(300), "tissue_type")["replicates"].tolist()
    [12, 12]
    """
    with opened(data) as adata:
        key = expansion_key or expansion_columns(adata)[0]
        names = [groupby] if isinstance(groupby, str) else groupby
        names = [name for name in USUAL_GROUPS if name in adata.obs] if names is None else names
        if not len(names):
            raise InputError("`data` has no samples or clusters to summarise by. Name a column with `groupby`.")
        groups = [cell_column(adata, "groupby", name).reset_index(drop=True) for name in dict.fromkeys(names)]
        values, are_labels = read_expansion(adata, key)
        calls = key.removesuffix("_probability") + "_prediction"
        expanded = (
            text_column(adata, "data", calls) == "expanded" if not are_labels and calls in adata.obs else values > 0.5
        )
        sample, people = sample_column(adata), person_columns(adata)
        units = [name_column(adata, "data", name) for name in people or filter(None, [sample])]
    cells = pd.DataFrame({"value": values, "expanded": expanded})
    by_group = cells.groupby(groups, observed=True, dropna=False)
    table = by_group.agg(cells=("expanded", "size"), scored=("value", "count"), expanded=("expanded", "sum"))
    table["expanded_share"] = table["expanded"] / table["scored"]
    table["mean_probability"] = np.nan if are_labels else by_group["value"].mean()
    of_replicates = cells["value"].groupby([by_group.ngroup(), *units]).mean().groupby(level=0)
    count, mean, error = (
        part.to_numpy() for part in (of_replicates.count(), of_replicates.mean(), of_replicates.sem())
    )
    interval = mean + np.outer([-1, 1], stdtrit(count - 1, _UPPER) * error)
    if sample in names:
        interval = np.where(count == 1, _wilson(mean, table["scored"].to_numpy().clip(1)), interval)
    low, high = interval.clip(0, 1)
    return table.assign(replicates=count, estimate=mean, low=low, high=high).reset_index(allow_duplicates=True)


def _wilson(share: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """statsmodels has it too, but takes a second to import."""
    added = ndtri(_UPPER) ** 2 / cells
    return (share + added / 2 + np.outer([-1, 1], np.sqrt(added * share * (1 - share) + added**2 / 4))) / (1 + added)


def expansion_columns(adata: Any) -> list[str]:
    """The default columns of predictions and of labels that it has."""
    if not (found := [name for name in (PROBABILITY, "expansion") if name in getattr(adata, "obs", ())]):
        raise InputError(
            "`data` holds no predictions or labels. Run `predict_expansion` or `label_expansion` first, or name "
            "their column with `expansion_key`."
        )
    return found


def read_expansion(adata: Any, key: str) -> tuple[np.ndarray, bool]:
    """Each cell's probability or label, with NaN where it has none, and whether they are labels."""
    numbers = pd.to_numeric(cell_column(adata, "expansion_key", key).astype(object), errors="coerce").to_numpy(float)
    if not key.endswith("_probability") and not (numbers % 1 > 0).any():
        return read_labels(adata, key, "expansion_key"), True
    if ((numbers < 0) | (numbers > 1)).any():
        raise InputError(
            f'The column "{key}" has numbers outside 0 to 1. Name probabilities or labels in `expansion_key`.'
        )
    return numbers, False
