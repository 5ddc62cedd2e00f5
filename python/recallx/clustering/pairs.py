"""The tests between clusters, as tables and arrays."""

from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, listing
from ..evidence.gap import BINS
from ..evidence.verdict import Comparison
from .naming import Clusters

_COLUMNS = {
    "cluster_1": str, "cluster_2": str, "size_1": int, "size_2": int, "n_markers": int, "threshold": float,
    "verdict": str, "separation": float, "valley": float, "link": float, "confounded": bool, "final": bool,
}  # fmt: skip


def pair_table(comparisons: list[Comparison], clusters: Clusters) -> pd.DataFrame:
    rows, types = [], set(clusters.types)
    for test in comparisons:
        names, sizes = zip(*map(clusters.name, test.groups), strict=True)
        gap = (test.gap.separation, test.gap.valley) if len(test.gap.position) else (np.nan, np.nan)
        filtered = test.markers.n_markers, test.markers.threshold
        rows.append([*names, *sizes, *filtered, test.verdict, *gap, test.link, test.confounded, types >= set(names)])
    columns = zip(*rows, strict=True) if rows else [[]] * len(_COLUMNS)
    return pd.DataFrame(
        {name: pd.Series(own, dtype=kind) for (name, kind), own in zip(_COLUMNS.items(), columns, strict=True)}
    )


def gene_evidence(comparisons: list[Comparison], pairs: pd.DataFrame, names: pd.Index) -> dict[str, Any]:
    """The fields of a result that have a value for each pair and gene."""
    tested = np.zeros(len(names), bool)
    for test in comparisons:
        tested[test.genes] = True
    column, arrays = tested.cumsum() - 1, np.zeros((3, len(comparisons), tested.sum()), np.float32)
    genes, w, higher = [np.zeros(0, int)], [np.zeros(0)], [np.zeros(0, bool)]
    for row, test in enumerate(comparisons):
        own = test.markers
        arrays[:, row, column[test.genes]] = own.w, own.gene_evidence, own.knockoff_evidence
        selected = np.argsort(-own.w, kind="stable")[: own.n_markers]
        genes.append(test.genes[selected])
        w.append(own.w[selected])
        higher.append(own.z[selected] > 0)
    pair = np.repeat(np.arange(len(pairs)), pairs["n_markers"])
    sides = pd.concat([pairs["cluster_1"], pairs["cluster_2"]]).array
    markers = {
        "cluster_1": sides[pair],
        "cluster_2": sides[pair + len(pairs)],
        "gene": names.array[np.concatenate(genes)],
    }
    markers |= {"higher_in": sides[pair + len(pairs) * ~np.concatenate(higher)], "W": np.concatenate(w)}
    return {
        "markers": pd.DataFrame(markers),
        "genes": names[tested].to_numpy(object),
        **dict(zip(("W", "gene_evidence", "knockoff_evidence"), arrays, strict=True)),
        "gaps": np.array([test.gap.histogram() for test in comparisons], np.float32).reshape(-1, 2 * BINS),
    }


def find_pair(pairs: pd.DataFrame, pair: Any = None) -> tuple[int, str]:
    """The row of two clusters' test, or of the closest call that stood, and a title for it."""
    tested = list(zip(pairs["cluster_1"], pairs["cluster_2"], strict=True))
    if not tested:
        raise InputError("No pair was tested, since the clustering ended with one cluster. Plot the calibration path.")
    if pair is None:
        stood = pairs["final"] if "final" in pairs else np.ones(len(pairs), bool)
        row = int(np.lexsort((pairs["n_markers"], ~stood, pairs["verdict"] == "untested"))[0])
    elif (wanted := set(map(str, pair))) in (sets := [set(names) for names in tested]):
        row = sets.index(wanted)
    else:
        raise InputError(f"`pair` was not tested. Choose one of {listing(map(' / '.join, tested))}.")
    return row, f"{' against '.join(tested[row])}: {pairs['n_markers'].iloc[row]} markers"
