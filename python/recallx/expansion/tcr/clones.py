"""Which cells share a receptor. IDs are believed only as far as the sequences bear them out."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from ...errors import warn
from ...progress import counted

_RECEPTOR = r"TR[ABGD][VJ]|C[A-Z]{6,}|[ACGT]{9,}"
_NOTHING = r"(?i)(?:^|[\W_])(?:na|nan|none|null|no|unknown|unassigned|missing|false|ambiguous|multichain)$|^-1(?:\.0)?$"


def without_placeholders(ids: pd.Series) -> pd.Series:
    """With "" for the likes of "No", "no TCR", "-", "NA_NA" and "sample1_None", which would make one large clone."""
    distinct = pd.Series(ids.unique(), dtype=object)
    distinct = distinct[distinct != ""]
    is_receptor = distinct.str.contains(_RECEPTOR)
    identifies = is_receptor | distinct.str.contains(r"\d")
    placeholder = (distinct.str.contains(_NOTHING) & ~is_receptor) | ~distinct.str.contains(r"[^\W_]")
    if identifies.mean() > 0.5:  # otherwise the clones are named by letters
        placeholder |= ~identifies
    if distinct.str.contains("[A-Za-z]").mean() > 0.5:  # otherwise the first clone may be number 0
        placeholder |= distinct.isin(["0", "0.0"])
    return ids.where(~ids.isin(distinct[placeholder]), "")


def clones_of(cells: pd.DataFrame) -> np.ndarray:
    """A number for each cell's clone, from its `sample`, its `clone` ID and its `junctions`, which are joined by ";".

    Cells of one ID are a clone if their chains connect them, as one chain often goes undetected. Cells without an ID
    are a clone if all their junctions agree. So are cells of different IDs with the same nucleotides in two chains.
    """
    keys = ["sample", "clone", "junctions"]
    kind_of_cell = cells.groupby(keys, sort=False).ngroup().to_numpy()
    kinds = cells[keys].drop_duplicates(ignore_index=True).astype(object)
    numbered = kinds[kinds["clone"] != ""]
    # A cell whose sequences are missing stays with the others of its ID.
    known = numbered["junctions"].where(numbered["junctions"] != "")
    known = known.fillna(known.groupby([numbered["sample"], numbered["clone"]]).transform("first")).fillna("")
    by_chain = numbered.assign(junctions=known.astype(object).str.split(";")).explode("junctions")
    paired = kinds["junctions"].str.fullmatch(r"(?:(?:\w+:)?[ACGTN]{12,};)+(?:\w+:)?[ACGTN]{12,}")
    links = pd.concat([by_chain, kinds[paired | (kinds["clone"] == "")].assign(clone="")])
    nodes = len(kinds) + links.groupby(keys, sort=False).ngroup().to_numpy()
    graph = sp.coo_array((np.ones(len(links)), (links.index, nodes)), (nodes.max() + 1,) * 2)
    clone = connected_components(graph, directed=False)[1][: len(kinds)]
    parts = pd.Series(clone[numbered.index], numbered.index).groupby([numbered["sample"], numbered["clone"]]).nunique()
    if mixed := (parts > 1).sum():
        warn(f"The cells of {counted(mixed, 'clone ID')} have receptors with no chain in common. The sequences decide.")
    return clone[kind_of_cell]
