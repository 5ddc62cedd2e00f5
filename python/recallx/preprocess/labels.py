"""Helpers for arrays that give each cell a group, numbered from 0."""

import numpy as np
import scipy.sparse as sp

from ..compute.threads import kernel


def by_size(labels: np.ndarray) -> np.ndarray:
    """Number the groups from 0, largest first, and equal sizes by their first cell."""
    _, first, codes, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first, -sizes)))[codes]


def members(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable").astype(np.int32)
    return [group.copy() for group in np.split(order, np.bincount(labels).cumsum()[:-1])]


def membership(labels: np.ndarray, groups: int | None = None) -> sp.csr_array:
    """Cells by groups, with a 1 for each cell's group."""
    return sp.csr_array(
        (np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (len(labels), groups or labels.max() + 1)
    )


def indicators(labels: np.ndarray) -> np.ndarray:
    """A dense column of 0s and 1s for each label that occurs."""
    return (labels[:, None] == np.unique(labels)).astype(np.float64)


def group_means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    sizes = np.bincount(labels)
    return (
        _group_sums(np.ascontiguousarray(points, np.float32), labels.astype(np.int64), len(sizes))
        / sizes.clip(1)[:, None]
    )


@kernel
def _group_sums(points: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
    sums = np.zeros((groups, points.shape[1]))
    for cell, label in enumerate(labels):
        for dim in range(points.shape[1]):
            sums[label, dim] += points[cell, dim]
    return sums


def at_most(cells: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return cells if len(cells) <= most else np.sort(rng.choice(cells, most, replace=False))


def evenly(cells: np.ndarray, most: int) -> np.ndarray:
    """At most so many, at even steps."""
    return cells if len(cells) <= most else cells[np.arange(most) * len(cells) // most]


def labels_of(groups: list[np.ndarray]) -> np.ndarray:
    """The inverse of `members`."""
    labels = np.empty(sum(map(len, groups)), int)
    for number, group in enumerate(groups):
        labels[group] = number
    return labels
