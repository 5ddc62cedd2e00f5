"""What each plot of a clustering shows, as tables that Python and R draw alike."""

import colorsys
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..data.groups import as_label
from ..data.metadata import cell_column
from ..errors import InputError, check_choice
from ..evidence.gap import BINS
from .pairs import find_pair
from .result import ClusterResult

LEVELS = "type", "state"
_GOLDEN_TURN = 0.381966
_MOST_DOTTED, _MOST_NUMBERED, _MOST_SAMPLES = 75, 16, 200


def colours(result: ClusterResult) -> dict[str, str]:
    """Types far apart in hue, and their states as shades."""

    def code(hue: float, lightness: float) -> str:
        return "#{:02X}{:02X}{:02X}".format(
            *(round(255 * part) for part in colorsys.hls_to_rgb(hue % 1, lightness, 0.65))
        )

    table, found = result.clusters, {}
    for at, kind in enumerate(table.index[table["level"] == "type"]):
        hue, states = 0.58 + at * _GOLDEN_TURN, table.index[(table["type"] == kind) & (table["level"] == "state")]
        found[kind] = code(hue, (0.45, 0.62, 0.33)[at // 5 % 3])
        for step, state in zip(np.linspace(-1, 1, len(states)), states, strict=True):
            found[state] = code(hue + 0.03 * step, 0.52 + 0.22 * step)
    return found


def tree_nodes(result: ClusterResult, level: str = "state") -> pd.DataFrame:
    """Each node's place and its parent's. Leaves lie one apart, and types line up at x = 0."""
    check_choice("level", level, LEVELS)
    tree = result.tree if level == "state" else result.tree[~result.tree["level"].str.startswith("state")]
    children = {parent: list(own) for parent, own in tree[1:].groupby("parent", sort=False)["node"]}
    levels, places, leaves = dict(zip(tree["node"], tree["level"], strict=True)), dict[str, list[float]](), list[str]()

    def place(node: str, depth: int) -> None:
        own = children.get(node, [])
        for child in own:
            place(child, 0 if levels[node] == "types" else depth + 1)
        leaves.extend([] if own else [node])
        x = min(places[child][0] for child in own) - 1 if levels[node] == "types" else depth
        places[node] = [x, np.mean([places[child][1] for child in own]) if own else len(leaves) - 1]

    place(tree["node"].iloc[0], 0)
    xy = pd.DataFrame.from_dict(places, orient="index", columns=["x", "y"])
    xy["x"] /= np.where(xy["x"] < 0, -xy["x"].min(), 2.5 * max(xy["x"].max(), 1))
    nodes = tree.join(xy, on="node").join(xy.add_prefix("parent_"), on="parent").assign(leaf=tree["node"].isin(leaves))
    about = result.clusters.reindex(nodes["node"]).fillna({"flag": "", "markers": ""})
    notes = [
        f"[{flag}]" if flag else ", ".join(genes.split(", ")[:3])
        for flag, genes in zip(about["flag"], about["markers"], strict=True)
    ]
    labels = [
        f"{node} ({size:,})  {note}" for node, size, note in zip(nodes["node"], nodes["n_cells"], notes, strict=True)
    ]
    return nodes.assign(label=labels, support=nodes["n_markers"].map(_short))


def marker_dots(result: ClusterResult, within: Any = None) -> pd.DataFrame:
    """For the types, or for the states `within` one. `scaled` is the expression over the gene's highest."""
    dots = result.expression
    if within is not None:
        check_choice("within", within := as_label(within), list(dots["within"][dots["within"] != ""].unique()))
    elif result.n_clusters == 1 and len(dots):
        within = dots["within"].iloc[-1]
    if (dots := dots[dots["within"] == (within or "")]).empty:
        raise InputError("The record holds no markers, as with one cluster or an earlier release. Cluster again.")
    if dots["gene"].nunique() > _MOST_DOTTED:
        each = max(_MOST_DOTTED // dots["cluster"].nunique(), 1)
        top = result.clusters.loc[dots["cluster"].unique(), "markers"].str.split(", ").str[:each].explode()
        dots = dots[dots["gene"].isin(top)]
    return dots.assign(scaled=dots["expression"] / dots.groupby("gene")["expression"].transform("max"))


def gap_bars(result: ClusterResult, pair: Any = None) -> pd.DataFrame:
    """`attrs` has the title."""
    row, title = find_pair(result.pairs, pair)
    if not result.gaps[row].any():
        raise InputError("No gap was measured for this pair. Only the merge strategy and checks measure one.")
    test = result.pairs.iloc[row]
    sides = np.repeat([test["cluster_1"], test["cluster_2"]], BINS)
    bars = pd.DataFrame({"cluster": sides, "position": np.tile(np.arange(BINS), 2), "cells": result.gaps[row]})
    bars.attrs = {"title": f"{title}, {test['verdict']}"}
    return bars


def pair_genes(result: ClusterResult, pair: Any = None) -> pd.DataFrame:
    """The genes that one pair tested, strongest first. `attrs` has the title and the threshold."""
    row, title = find_pair(result.pairs, pair)
    genes = pd.DataFrame({"gene": np.atleast_1d(result.genes), "W": result.W[row], "real": result.gene_evidence[row]})
    genes["knockoff"] = result.knockoff_evidence[row]
    genes = genes[genes["real"] + genes["knockoff"] > 0].sort_values(
        "W", ascending=False, kind="stable", ignore_index=True
    )
    genes["selected"] = genes.index < result.pairs["n_markers"].iloc[row]
    genes.attrs = {"title": title, "threshold": result.pairs["threshold"].iloc[row]}
    return genes


def verdict_tiles(result: ClusterResult) -> pd.DataFrame:
    """Between types, or between states if there is only one type. Each pair stands on both sides of the diagonal."""
    pairs, table = result.pairs, result.clusters
    of_states = pairs["cluster_1"].isin(table.index[table["level"] == "state"])
    pairs = pairs if of_states.all() else pairs[~of_states]
    names = _naturally({*pairs["cluster_1"], *pairs["cluster_2"]} or result.labels.cat.categories)
    ends = [
        pd.Categorical([*pairs[own], *pairs[other]], names)
        for own, other in (("cluster_1", "cluster_2"), ("cluster_2", "cluster_1"))
    ]
    counts = pairs["n_markers"].map(_short) if len(names) <= _MOST_NUMBERED else pd.Series("", pairs.index)
    return pd.DataFrame({"x": ends[0], "y": ends[1], "verdict": [*pairs["verdict"]] * 2, "markers": [*counts] * 2})


def sample_shares(result: ClusterResult, adata: Any, sample_key: str, level: str = "type") -> pd.DataFrame:
    check_choice("level", level, LEVELS)
    labels, samples = (
        result.labels if level == "type" else result.fine_labels,
        cell_column(adata, "sample_key", sample_key),
    )
    if samples.nunique() > _MOST_SAMPLES:
        raise InputError(f'`sample_key` "{sample_key}" has over {_MOST_SAMPLES} values. Give the column of samples.')
    shares = pd.crosstab(samples.array, labels.array, normalize="index", rownames=["sample"], colnames=["cluster"])
    shares = shares.stack().rename("share").reset_index().astype({"sample": str, "cluster": str})
    return shares.assign(colour=shares["cluster"].map(colours(result)))


def _short(count: float) -> str:
    """At most four characters, to fit a tile."""
    return "" if pd.isna(count) else f"{count:.0f}" if count < 1000 else f"{count / 1000:.{int(count < 9950)}f}k"


def _naturally(names: Iterable[str]) -> list[str]:
    return sorted(
        names, key=lambda name: [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]
    )
