"""Boosted trees, walked straight from LightGBM's text model, so that cells stay sparse.

LightGBM needs z-scored cells dense. With it, predicting 20,000 cells of 6,000 genes takes 0.36 s, against 0.07 s here.
"""

import re

import numpy as np

from ...compute.rows import Rows
from ...compute.threads import kernel

_PLAIN_SPLITS = {0, 2, 8, 10}  # numeric, with zero not treated as missing


class Trees:
    """The nodes of all trees in one set of arrays. A leaf is a node that is its own child."""

    def __init__(self, text: str, zero_row: np.ndarray) -> None:
        self.text, self.zero_row = text, zero_row
        self.tensors: dict[str, np.ndarray] = {}
        header, *trees = map(_fields, re.split(r"^Tree=\d+$", text.split("end of trees")[0], flags=re.MULTILINE))
        if int(header["max_feature_idx"]) >= len(zero_row) or not header["objective"].startswith("binary"):
            raise ValueError(f"its trees are not a binary classifier of {len(zero_row)} genes")
        parts = [_nodes(tree, len(zero_row)) for tree in trees]
        roots = np.cumsum([0] + [len(part[0]) for part in parts[:-1]])
        genes, thresholds, leaves, children, self._gains, self._means = map(np.concatenate, zip(*parts, strict=True))
        children += np.repeat(roots, [len(part[0]) for part in parts])[:, None]
        self._genes = genes.astype(np.uint32)
        self._arrays = roots.astype(np.uint32), self._genes, thresholds, leaves, children.astype(np.uint32)
        self._scale = 1 / len(trees) if "average_output" in header else 1

    def score(self, offsets: Rows) -> np.ndarray:
        return self._scale * _walk(*offsets, self.zero_row, *self._arrays)

    def effects(self) -> np.ndarray:
        """Each gene's share of the gain, signed by whether more of it mostly raises the score."""
        signed, total = (
            np.bincount(self._genes, gains, len(self.zero_row)) for gains in (self._gains, abs(self._gains))
        )
        return np.copysign(total, signed) / (total.sum() or 1)

    def reliance(self, levels: np.ndarray) -> np.ndarray:
        return abs(self.effects())

    def contributions(self, cells: np.ndarray, average: np.ndarray) -> np.ndarray:
        """For dense inputs: at each split on a cell's path, the change in the mean score goes to that split's gene."""
        roots, genes, thresholds, _, children = self._arrays
        return self._scale * _credit(cells, roots, genes, thresholds, self._means, children)


def _fields(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition("=") for line in text.splitlines())}


def _nodes(tree: dict[str, str], width: int) -> tuple[np.ndarray, ...]:
    """The gene, the threshold, the leaf value, the children, the signed gain and the mean score of each node."""

    def numbers(name: str, kind: type = float) -> np.ndarray:
        return np.array(tree[name].split(), kind)

    genes, leaves = numbers("split_feature", int), numbers("leaf_value")
    if tree.get("is_linear", "0") != "0" or not _PLAIN_SPLITS.issuperset(numbers("decision_type", int)):
        raise ValueError("its trees have categorical splits, linear leaves or zeros as missing values")
    children = np.column_stack([numbers("left_child", int), numbers("right_child", int)])
    children = np.where(children < 0, len(genes) + ~children, children)
    thresholds, size = numbers("threshold"), len(genes) + len(leaves)
    # The walk checks no bounds, and ends only because children follow their parents.
    in_order = (children > np.arange(len(genes))[:, None]).all() and (children < size).all()
    if not (
        in_order
        and len(leaves)
        and len(thresholds) == len(children) == len(genes)
        and ((genes >= 0) & (genes < width)).all()
    ):
        raise ValueError("one of its trees is malformed")
    means = np.append(numbers("internal_value"), leaves)
    if len(means) != size:
        raise ValueError("one of its trees is malformed")
    gains = np.copysign(numbers("split_gain"), means[children[:, 1]] - means[children[:, 0]])
    children = np.vstack([children, np.arange(len(genes), size).repeat(2).reshape(-1, 2)])
    genes, thresholds, gains = (
        np.append(part, np.zeros(len(leaves), part.dtype)) for part in (genes, thresholds, gains)
    )
    return genes, thresholds, np.append(np.zeros(size - len(leaves)), leaves), children, gains, means


@kernel
def _walk(
    offsets: np.ndarray,
    genes: np.ndarray,
    starts: np.ndarray,
    zero_row: np.ndarray,
    roots: np.ndarray,
    split_genes: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    scores, row = np.zeros(len(starts) - 1), zero_row.copy()
    nodes = np.empty_like(roots)
    for cell in range(len(scores)):
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            row[genes[at]] += offsets[at]
        # All trees descend together. One at a time, each step would wait for the last, and guess its branch.
        nodes[:], walking, total = roots, len(roots), 0.0
        while walking:
            before, walking = walking, 0
            for at in range(before):
                node = nodes[at]
                is_split = children[node, 0] != node
                total += leaves[node]
                nodes[np.uint64(walking)] = children[node, np.uint64(row[split_genes[node]] > thresholds[node])]
                walking += is_split
        scores[cell] = total
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            row[genes[at]] = zero_row[genes[at]]
    return scores


@kernel
def _credit(
    cells: np.ndarray,
    roots: np.ndarray,
    split_genes: np.ndarray,
    thresholds: np.ndarray,
    means: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    credit = np.zeros(cells.shape, np.float32)
    for cell in range(len(cells)):
        for node in roots:
            while children[node, 0] != node:
                gene = split_genes[node]
                child = children[node, np.uint64(cells[cell, gene] > thresholds[node])]
                credit[cell, gene] += means[child] - means[node]
                node = child
    return credit
