"""The tree of types and states as a table, and its cuts."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from ..errors import InputError, check_choice, check_whole
from .naming import Clusters
from .outcome import Outcome

ROOT = "all"
EVIDENCE = ["verdict", "n_markers", "link", "separation", "cluster_1", "cluster_2"]

type Leaves = frozenset[int]


def tree_table(outcome: Outcome, clusters: Clusters, pairs: pd.DataFrame) -> pd.DataFrame:
    """A row for each node, after its parent's, with the test that parted it from its sibling."""
    row_of = {id(test): row for row, test in enumerate(outcome.comparisons)}
    everything, first_cells = frozenset(range(len(clusters.leaves))), [cells[0] for cells in clusters.learnt]
    forks: dict[Leaves, tuple[list[Leaves], int]] = {}
    for split in outcome.splits:
        left, right = (
            frozenset(np.flatnonzero(np.isin(first_cells, cells, kind="table")).tolist()) for cells in split.branches
        )
        forks[left | right] = sorted([left, right], key=min), row_of[id(split.evidence)]

    @cache
    def level(node: Leaves) -> str:
        if len(kinds := set(clusters.type_of[list(node)])) > 1:
            return "types"
        if len(node) == np.count_nonzero(clusters.type_of == kinds.pop()):
            return "type"
        return "states" if len(node) > 1 else "state"

    def name(node: Leaves) -> str:
        if level(node).startswith("state"):
            return "+".join(clusters.leaves[leaf] for leaf in sorted(node))
        kinds = np.unique(clusters.type_of[list(node)])
        return ROOT if node == everything and len(kinds) > 1 else "+".join(clusters.types[kind] for kind in kinds)

    # Types open in the order in which they were joined, reversed. Then states do, the least linked first.
    turn, links = {node: at for at, node in enumerate(forks)}, pairs["link"].fillna(0).to_numpy()
    rows, waiting = [(everything, -1, -1, 1)], {everything: 0} if forks else {}
    while waiting:
        node = min(waiting, key=lambda own: (0, turn[own]) if level(own) == "types" else (1, links[forks[own][1]]))
        parent, (children, test), cut = waiting.pop(node), forks[node], rows[-1][3] + 1
        for child in children:
            waiting |= {child: len(rows)} if child in forks else {}
            rows.append((child, parent, test, cut))
    nodes, parents, tests, cuts = zip(*rows, strict=True)
    levels = [level(node) for node in nodes]
    # A user's own cluster may have the name of a branch, and keeps it.
    order = np.argsort([own in ("types", "states") for own in levels], kind="stable")
    names = make_index_unique(pd.Index([name(nodes[at]) for at in order]))[np.argsort(order)]
    sizes = [sum(clusters.sizes[clusters.leaves[leaf]] for leaf in node) for node in nodes]
    table = {"node": names, "parent": ["", *names[list(parents[1:])]], "level": levels, "n_cells": sizes, "cut": cuts}
    evidence = pairs[EVIDENCE].reindex(tests).reset_index(drop=True)
    return pd.DataFrame(table).join(evidence.fillna(dict.fromkeys(["verdict", "cluster_1", "cluster_2"], "")))


def ancestors(tree: pd.DataFrame) -> dict[str, list[str]]:
    """For each node, the path from the root to itself."""
    paths: dict[str, list[str]] = {}
    for node, parent in zip(tree["node"], tree["parent"], strict=True):
        paths[node] = [*paths.get(parent, []), node]
    return paths


def leaves_of(tree: pd.DataFrame) -> list[str]:
    return list(tree["node"][~tree["node"].isin(tree["parent"][1:])])


def cut_tree(tree: pd.DataFrame, n_clusters: int | None, split: Sequence[str]) -> dict[str, str]:
    """For each leaf, the node that holds it in the cut."""
    leaves, paths, nodes = leaves_of(tree), ancestors(tree), tree.set_index("node")
    if n_clusters is not None:
        check_whole("n_clusters", n_clusters, 1)
        if n_clusters > len(leaves):
            raise InputError(f"`n_clusters` is {n_clusters}, but only {len(leaves)} passed the tests. Ask for fewer.")
    for name in split:
        check_choice("split", name, list(paths))
        if name in leaves:
            raise InputError(f'`split` names "{name}", in which no split passed the tests. Leave it out.')
    types = set(nodes.index[nodes["level"] == "type"])
    shown = set(nodes.index[nodes["cut"] <= n_clusters]) if n_clusters else types

    def holder(path: list[str]) -> str:
        [kind] = types.intersection(path)
        opened = [
            path.index(kind) if at < path.index(kind) else len(path) - 1
            for at, node in enumerate(path)
            if node in split
        ]
        return path[max([*opened, *(at for at, node in enumerate(path) if node in shown)])]

    return {leaf: holder(paths[leaf]) for leaf in leaves}
