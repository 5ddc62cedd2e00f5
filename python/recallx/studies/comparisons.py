"""Abundance and expansion between conditions, with samples as the replicates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..compute.threads import running
from ..data.metadata import text_column
from ..errors import InputError, check_whole, listing, warn
from ..expansion.summary import expansion_columns, read_expansion
from ..io.matrices import opened
from ..progress import counted, say
from .design import Design, levels_of, read_design
from .shares import compare_shares

OVERALL = "overall"
_MOST_CLUSTERS = 1000
_UNEVEN = 2  # the ratio of two conditions' cells a sample at which labels from TCRs stop being comparable


def compare_conditions(
    adata: Any,
    groupby: str,
    condition_key: str,
    *,
    sample_key: str | None = None,
    patient_key: str | None = None,
    conditions: Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    min_cells: int = 10,
    verbose: bool = True,
) -> pd.DataFrame:
    """Find the types or states that are more common in one condition. Samples are the replicates, never cells.

    Parameters
    ----------
    adata
        An AnnData, or the path of one. Only `obs` is read.
    groupby, condition_key
        The columns of the clusters and of the conditions. Cells that lack either are left out.
    sample_key
        The column of the samples. By default `sample` or `orig.ident`.
    patient_key
        The column of the donors, by default `patient` or `donor` if there is one. Their samples are paired across
        conditions, and count once within one.
    conditions
        The conditions to compare, with the reference first. By default all, in the order of their categories.
    covariates
        Columns to allow for, such as age or batch. Numbers enter as a slope, and categories each by themselves.
    min_cells
        Replicates with fewer cells are left out.
    verbose
        Say what was compared.

    Returns
    -------
    A row for each cluster: its mean share and the number of replicates in each condition (`share_*`, `n_*`), whether
    they were `paired`, the `odds_ratio` to the reference with its 95% interval from `low` to `high`, the `p_value`, and
    `p_adjusted` by Benjamini and Hochberg. A test needs two replicates in each condition. With three or more conditions
    it is of any difference, and has no ratio. `pandas.DataFrame(result.attrs["samples"])` has each sample's shares.

    Examples
    --------
    >>> import recallx
    >>> result = compare_conditions(recallx.simulate_t_cells(), "imputed_labels", "tissue_type", verbose=False)
    >>> result["paired"].to_dict()
    {'CD4': True, 'CD8': True, 'Treg': True}
    """
    check_whole("min_cells", min_cells, 1)
    with running(1, verbose), opened(adata) as data:
        design = read_design(data, condition_key, sample_key, patient_key, conditions, covariates)
        hits = _by_cluster(design, *_clusters(data, groupby), np.ones(data.n_obs))
        hits = hits.loc[:, hits.any()]
        if hits.shape[1] < 2:
            raise InputError(f'"{groupby}" has {counted(hits.shape[1], "cluster")}. Give a `groupby` with two or more.')
        cells = pd.DataFrame(dict.fromkeys(hits, hits.sum(axis=1)))
        return _compared(design, hits, cells, min_cells, "Share of cells", moderate=True)


def compare_expansion(
    adata: Any,
    condition_key: str,
    *,
    patient_key: str | None = None,
    sample_key: str | None = None,
    groupby: str | None = None,
    expansion_key: str | None = None,
    conditions: Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    min_cells: int = 5,
    verbose: bool = True,
) -> pd.DataFrame:
    """Compare the share of expanded T cells between conditions, overall and within each cluster.

    Patients are the replicates, and are paired where enough of them are in both conditions.

    Parameters
    ----------
    groupby
        The column of the clusters. By default `recall_clusters`, if there is one.
    expansion_key
        The column of labels or of probabilities. By default `expansion`, unless `expansion_probability` covers more
        samples.
    min_cells
        A replicate is left out of a row if it has fewer labelled or scored cells there.
    adata, condition_key, patient_key, sample_key, conditions, covariates, verbose
        As in `compare_conditions`.

    Returns
    -------
    The table of `compare_conditions`, with the row "overall" first. From predictions, a share is a mean probability.

    Examples
    --------
    >>> import recallx
    >>> result = compare_expansion(recallx.simulate_t_cells(), "tissue_type", verbose=False)
    >>> bool(result.loc["overall", "low"] > 1)
    True
    """
    check_whole("min_cells", min_cells, 1)
    with running(1, verbose), opened(adata) as data:
        design = read_design(data, condition_key, sample_key, patient_key, conditions, covariates)
        key = expansion_key or max(reversed(expansion_columns(data)), key=lambda name: _covered(data, name, design))
        values, are_labels = read_expansion(data, key)
        say(f'Expansion is from the {"labels" if are_labels else "probabilities"} in "{key}".')
        groupings = [([OVERALL], np.zeros(data.n_obs, int))]
        if groupby is not None or "recall_clusters" in data.obs:
            groupings.append(_clusters(data, groupby or "recall_clusters"))
            if OVERALL in groupings[1][0]:
                raise InputError(f'A cluster is named "{OVERALL}", as the row of all cells is. Rename it.')
        hits, cells = (
            pd.concat([_by_cluster(design, *grouping, weights) for grouping in groupings], axis=1)
            for weights in (np.nan_to_num(values), np.isfinite(values))
        )
        cells = cells.loc[:, cells.any() | (cells.columns == OVERALL)]  # clusters of other lineages have no row
        if are_labels:
            _warn_if_uneven(design, cells[OVERALL])
        measure = "Share expanded" if are_labels else "Mean probability of expansion"
        return _compared(design, hits[cells.columns], cells, min_cells, measure, moderate=False)


def _clusters(adata: Any, groupby: str) -> tuple[list[str], np.ndarray]:
    """Their names, and each cell's place among them, or -1."""
    if len(names := levels_of(adata, "groupby", groupby)) > _MOST_CLUSTERS:
        raise InputError(f'"{groupby}" has {len(names):,} values. Give a `groupby` with at most {_MOST_CLUSTERS:,}.')
    return names, pd.Index(names).get_indexer(text_column(adata, "groupby", groupby))


def _by_cluster(design: Design, names: list[str], cluster: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """Samples by clusters: the sum of the cells' weights."""
    kept, sums = (design.of_cell >= 0) & (cluster >= 0), np.zeros((len(design.samples), len(names)))
    np.add.at(sums, (design.of_cell[kept], cluster[kept]), weights[kept].astype(float))
    return pd.DataFrame(sums, columns=names)


def _covered(adata: Any, key: str, design: Design) -> int:
    known = (text_column(adata, "expansion_key", key) != "") & (design.of_cell >= 0)
    return len(np.unique(design.of_cell[known]))


def _warn_if_uneven(design: Design, cells: pd.Series) -> None:
    typical = cells[cells > 0].groupby(design.samples["condition"], observed=True).median()
    if typical.max() > _UNEVEN * typical.min():
        warn(
            f'Samples of "{typical.idxmax()}" have {typical.max() / typical.min():.1f} times the labelled cells of '
            f'"{typical.idxmin()}". More cells alone show more clones twice, and so more as expanded. Label equal '
            "numbers of cells, or compare predictions."
        )


def _compared(
    design: Design, hits: pd.DataFrame, cells: pd.DataFrame, min_cells: int, measure: str, *, moderate: bool
) -> pd.DataFrame:
    table = compare_shares(design, hits, cells, min_cells, moderate).rename_axis("cluster")
    pooled = cells.groupby(design.samples["replicate"]).transform("sum")
    if len(small := design.samples["sample"][pooled.iloc[:, 0] < min_cells]):
        say(f"Leaving out {listing(small, 3)}, with fewer cells than `min_cells`.")
    first = table.iloc[0]
    sides = [f'{first[f"n_{level}"]} of "{level}"' for level in design.conditions]
    say(f"Compared {'paired ' if first['paired'] else ''}replicates: {', '.join(sides)}.")
    if table["p_value"].isna().all():
        warn("There are shares but no p-values. A test needs two or more differing replicates in each condition.")
    samples = design.samples[["sample", "patient", "condition"]].astype(str)
    parts = [
        samples.assign(cluster=name, cells=cells[name].astype(int), share=hits[name] / cells[name])[
            (cells[name] > 0) & (pooled[name] >= min_cells)
        ]
        for name in hits
    ]
    # As lists, since pandas compares the `attrs` of tables that it joins.
    table.attrs = {"measure": measure, "conditions": design.conditions, "samples": pd.concat(parts).to_dict("list")}
    return table
