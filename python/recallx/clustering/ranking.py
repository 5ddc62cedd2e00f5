"""Markers in the shapes that scanpy reads."""

from typing import Any

import numpy as np
import pandas as pd

_COLUMNS = {
    "z": "scores", "log2_fold_change": "logfoldchanges", "p_value": "pvals", "p_adjusted": "pvals_adj",
    "pct_group": "pct_nz_group", "pct_reference": "pct_nz_reference", "W": "W",
}  # fmt: skip
_MOST_RANKED = 200


def as_scanpy_table(tables: dict[str, pd.DataFrame], genes: pd.Index, clusters: pd.Index) -> pd.DataFrame:
    """The selected rows of each cluster's table."""
    parts = [table[table["selected"]] for table in tables.values()]
    sizes, places = [len(part) for part in parts], np.concatenate([np.zeros(0, int), *(part.index for part in parts)])
    columns = {
        "group": pd.Categorical(np.repeat(np.array(list(tables), object), sizes), clusters),
        "names": genes[places],
    }
    columns |= {name: np.concatenate([np.zeros(0), *(part[own] for part in parts)]) for own, name in _COLUMNS.items()}
    references = pd.Index([table.attrs["reference"] for table in tables.values()], dtype=str)
    return pd.DataFrame(columns | {"reference": references.repeat(sizes)})


def scanpy_record(tables: dict[str, pd.DataFrame], genes: pd.Index, groupby: str) -> dict[str, Any]:
    """As `rank_genes_groups` leaves it, for the clusters that have markers.

    Its lists must be of one length. A short one is filled with the next genes, with a score of 0 and p-values of 1.
    """
    tables = {name: table for name, table in tables.items() if table["selected"].any()}
    params = {
        "groupby": groupby,
        "reference": "rest",
        "method": "wilcoxon",
        "use_raw": False,
        "corr_method": "bonferroni",
    }
    if not tables:
        return {"format_version": 1, "params": params}
    length = min(max(table["selected"].sum() for table in tables.values()), *map(len, tables.values()), _MOST_RANKED)
    tops = [table.sort_values("selected", ascending=False, kind="stable")[:length] for table in tables.values()]
    lists = {"names": [genes[top.index].to_numpy(object) for top in tops]}
    for own, filler in {"z": 0.0, "log2_fold_change": 0.0, "p_value": 1.0, "p_adjusted": 1.0}.items():
        lists[_COLUMNS[own]] = [np.where(top["selected"], top[own], filler) for top in tops]
    fields = {
        name: np.rec.fromarrays(own, [(cluster, own[0].dtype) for cluster in tables]) for name, own in lists.items()
    }
    return {"format_version": 1, "params": params} | fields
