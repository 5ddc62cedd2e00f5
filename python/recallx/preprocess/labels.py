"""Helpers for arrays that give each cell a group, numbered from 0."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from ..compute.threads import kernel


def by_size(labels: np.ndarray) -> np.ndarray:
    """Number the groups from 0, largest first, and equal sizes by their first cell."""
    sizes = np.bincount(codes := numbered(labels))
    np.minimum.at(first := np.full(len(sizes), len(codes)), codes, np.arange(len(codes)))
    return np.argsort(np.lexsort((first, -sizes)))[codes]


def numbered(labels: np.ndarray) -> np.ndarray:
    """From 0 without gaps, in their order. -1 comes first."""
    return ((np.bincount(labels + 1) > 0).cumsum() - 1)[labels + 1]


def members(labels: np.ndarray) -> list[np.ndarray]:
    ends = np.bincount(labels).cumsum().tolist()
    order = np.argsort(labels.astype(np.min_scalar_type(len(ends))), kind="stable")  # short integers sort by radix
    return [order[start:stop].astype(np.int32) for start, stop in pairwise([0, *ends])]


def membership(labels: np.ndarray) -> sp.csr_array:
    """Cells by groups, with a 1 for each cell's group."""
    return sp.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (len(labels), labels.max() + 1))


def indicators(labels: np.ndarray) -> np.ndarray:
    """A dense column of 0s and 1s for each label that occurs."""
    return (labels[:, None] == np.flatnonzero(np.bincount(labels + 1)) - 1).astype(np.float64)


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
