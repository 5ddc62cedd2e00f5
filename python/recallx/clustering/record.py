"""A clustering as it is stored in `uns`. Every released format opens."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.metadata import cell_column
from ..errors import InputError, listing
from ..evidence.gap import BINS
from .tree import EVIDENCE, ROOT, leaves_of

FORMAT_VERSION = 2
CELL_COLUMNS = {"labels": "", "fine_labels": "_fine", "confidence": "_confidence"}
_NAMING_COLUMNS = {"node", "parent", "type", "nearest", "within", "cluster", "cluster_1", "cluster_2", "higher_in"}


def read_record(adata: Any, key: str) -> dict[str, Any]:
    """The fields of a `ClusterResult`."""
    stored = adata.uns.get(key)
    if key not in adata.obs.columns:
        raise InputError(f'`adata` has no clustering under `key` "{key}". Run `find_clusters` first.')
    if not hasattr(stored, "keys") or "format_version" not in stored:
        raise InputError(
            f'`adata` has the column "{key}" and no record of a clustering under that `key`. Merging objects drops '
            "records. Run `find_clusters`, or `check_clusters` on these labels."
        )
    if stored["format_version"] > FORMAT_VERSION:
        raise InputError(f'The record "{key}" was written by a newer recallx. Upgrade recallx to read it.')
    record = {name: part for name, part in stored.items() if name not in ("format_version", "strategy")}
    columns = {
        name: cell_column(adata, "key", key + suffix)
        for name, suffix in CELL_COLUMNS.items()
        if key + suffix in adata.obs.columns
    }
    labels = _as_names(columns["labels"])
    if stored["format_version"] == 1:
        return _from_version_1(record, labels)
    record["warnings"] = [str(text) for text in np.atleast_1d(record["warnings"])]
    if "fine_labels" not in columns:
        raise InputError(f'The record "{key}" needs the column "{key}_fine", which is gone. Run `find_clusters` again.')
    cells = {"labels": labels, "fine_labels": _as_names(columns["fine_labels"])}
    names = _present_names(record, key, *cells.values())
    cells["confidence"] = columns.get("confidence", pd.Series(np.nan, labels.index))
    return cells | {name: _renamed(part, names) for name, part in record.items()}


def _as_names(column: pd.Series) -> pd.Series:
    return column.astype("category").cat.rename_categories(str)


def _present_names(record: dict[str, Any], key: str, labels: pd.Series, fine: pd.Series) -> dict[str, str]:
    """The new names of the clusters that the user has renamed. Cells may have been dropped, but not added."""
    table, tree = record["clusters"], record["tree"]
    leaves = table.loc[leaves_of(tree)]
    sizes, names = fine.value_counts(sort=False), {}

    def misfit(reason: str) -> InputError:
        return InputError(f'The record "{key}" no longer fits the cells: {reason}. Run `check_clusters` on the labels.')

    if len(unknown := sizes.index[(sizes > 0) & ~sizes.index.isin(leaves.index)]):
        in_order = [
            leaf
            for kind in table.index[table["level"] == "type"]
            for leaf in table.index[table["type"] == kind]
            if leaf in leaves.index
        ]
        if list(sizes) != list(leaves.loc[in_order, "n_cells"]):
            raise misfit(f'it does not know {listing(unknown, 3)} in "{fine.name}"')
        names = dict(zip(in_order, sizes.index, strict=True))
    leaves = leaves.rename(index=names)
    if len(grown := sizes.index[sizes.to_numpy() > leaves["n_cells"].reindex(sizes.index).to_numpy()]):
        raise misfit(f"{listing(grown, 3)} holds more cells than were clustered, as after merging objects")
    met = pd.DataFrame({"leaf": fine.array, "now": labels.array}).dropna().drop_duplicates().astype(str)
    met = pd.DataFrame(
        {"then": leaves.loc[met["leaf"], "type"].to_numpy(), "now": met["now"].to_numpy()}
    ).drop_duplicates()
    if len(changed := met["now"][met["then"].duplicated(keep=False) | met["now"].duplicated(keep=False)].unique()):
        raise misfit(f'clusters were joined or divided to make {listing(changed, 3)} in "{key}"')
    names = {then: now for then, now in (names | dict(met.to_numpy())).items() if then != now}
    if (after := pd.Index([names.get(node, node) for node in tree["node"]])).has_duplicates:
        raise misfit(f"{listing(after[after.duplicated()], 3)} now names two of its clusters")
    return names


def _renamed(part: Any, names: dict[str, str]) -> Any:
    if not names or not isinstance(part, pd.DataFrame):
        return part
    columns = {name: part[name].map(lambda own: names.get(own, own)) for name in _NAMING_COLUMNS & set(part.columns)}
    return part.assign(**columns).rename(index=names)


def _from_version_1(record: dict[str, Any], labels: pd.Series) -> dict[str, Any]:
    """It has types alone, and no tree: they hang from the root. What it did not measure is missing."""
    sizes, pairs = labels.value_counts(sort=False), record["pairs"]
    names, several = sizes.index.astype(str), len(sizes) > 1
    tree = pd.DataFrame(
        {"node": names, "parent": ROOT * several, "level": "type", "n_cells": sizes.to_numpy(), "cut": len(sizes)}
    )
    if several:
        root = pd.DataFrame([[ROOT, "", "types", sizes.sum(), 1]], columns=tree.columns)
        tree = pd.concat([root, tree], ignore_index=True)
    tree = tree.assign(**{name: "" if name in ("verdict", "cluster_1", "cluster_2") else np.nan for name in EVIDENCE})
    clusters = pd.DataFrame({"level": "type", "type": names, "n_cells": sizes.to_numpy()}, names.rename("cluster"))
    return record | {
        "labels": labels,
        "fine_labels": labels.rename(f"{labels.name}_fine"),
        "confidence": pd.Series(np.nan, labels.index, name=f"{labels.name}_confidence"),
        "tree": tree,
        "clusters": clusters.assign(flag="", markers="", nearest="", verdict=""),
        "expression": pd.DataFrame(columns=["within", "cluster", "gene", "detected", "expression"]),
        "warnings": [],
        "gaps": np.zeros((len(pairs), 2 * BINS), np.float32),
    }
