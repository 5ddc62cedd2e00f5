"""Boosted trees, walked straight from LightGBM's text model, so that cells stay sparse."""

import re

import numpy as np

from ...genes.alignment import Rows
from ...threads import kernel

_PLAIN_SPLITS = {0, 2, 8, 10}  # numeric, with zero not treated as missing


class Trees:
    """The nodes of all trees in one set of arrays. A leaf is a node whose gene is -1."""

    def __init__(self, text: str, zero_row: np.ndarray) -> None:
        self.text, self.zero_row = text, zero_row
        self.tensors: dict[str, np.ndarray] = {}
        header, *trees = map(_fields, re.split(r"^Tree=\d+$", text.split("end of trees")[0], flags=re.MULTILINE))
        if int(header["max_feature_idx"]) >= len(zero_row) or not header["objective"].startswith("binary"):
            raise ValueError(f"its trees are not a binary classifier of {len(zero_row)} genes")
        parts = [_nodes(tree, len(zero_row)) for tree in trees]
        self._roots = np.cumsum([0] + [len(part[0]) for part in parts[:-1]])
        self._genes, self._values, self._children, self._gains = map(np.concatenate, zip(*parts, strict=True))
        self._children += np.repeat(self._roots, [len(part[0]) for part in parts])[:, None]
        self._scale = 1 / len(trees) if "average_output" in header else 1

    def score(self, offsets: Rows) -> np.ndarray:
        return self._scale * _walk(*offsets, self.zero_row, self._roots, self._genes, self._values, self._children)

    def effects(self) -> np.ndarray:
        """Each gene's share of the gain, signed by whether more of it mostly raises the score."""
        splits = self._genes >= 0
        signed, total = (
            np.bincount(self._genes[splits], gains, len(self.zero_row))
            for gains in (self._gains[splits], abs(self._gains[splits]))
        )
        return np.copysign(total, signed) / (total.sum() or 1)


def _fields(text: str) -> dict[str, str]:
    return {name: value for name, _, value in (line.partition("=") for line in text.splitlines())}


def _nodes(tree: dict[str, str], width: int) -> tuple[np.ndarray, ...]:
    """The gene, the threshold or leaf value, the children and the signed gain of each node."""

    def numbers(name: str, kind: type = float) -> np.ndarray:
        return np.array(tree[name].split(), kind)

    genes, leaves = numbers("split_feature", int), numbers("leaf_value")
    if tree.get("is_linear", "0") != "0" or not _PLAIN_SPLITS.issuperset(numbers("decision_type", int)):
        raise ValueError("its trees have categorical splits, linear leaves or zeros as missing values")
    children = np.column_stack([numbers("left_child", int), numbers("right_child", int)])
    children = np.where(children < 0, len(genes) + ~children, children)
    values, size = np.append(numbers("threshold"), leaves), len(genes) + len(leaves)
    # The walk checks no bounds, and ends only because children follow their parents.
    in_order = (children > np.arange(len(genes))[:, None]).all() and (children < size).all()
    if not (in_order and len(leaves) and len(values) == size and ((genes >= 0) & (genes < width)).all()):
        raise ValueError("one of its trees is malformed")
    means = np.append(numbers("internal_value"), leaves)[children]
    gains = np.copysign(numbers("split_gain"), means[:, 1] - means[:, 0])
    padding = (0, len(leaves))
    return (
        np.pad(genes, padding, constant_values=-1),
        values,
        np.pad(children, (padding, (0, 0))),
        np.pad(gains, padding),
    )


@kernel
def _walk(
    offsets: np.ndarray,
    genes: np.ndarray,
    starts: np.ndarray,
    zero_row: np.ndarray,
    roots: np.ndarray,
    split_genes: np.ndarray,
    values: np.ndarray,
    children: np.ndarray,
) -> np.ndarray:
    scores, row = np.zeros(len(starts) - 1), zero_row.copy()
    for cell in range(len(scores)):
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            row[genes[at]] += offsets[at]
        for node in roots:
            while split_genes[node] >= 0:
                node = children[node, np.int64(row[split_genes[node]] > values[node])]
            scores[cell] += values[node]
        for at in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
            row[genes[at]] = zero_row[genes[at]]
    return scores
