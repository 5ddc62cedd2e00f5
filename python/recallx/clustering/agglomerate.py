"""Join groups of cells by their links.

A link is the weight of the edges between two groups, over the geometric mean of their total edge weights. It
measures the bottleneck between them and does not fade as they grow, so one merge does not invite the next.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ..compute.threads import kernel
from ..preprocess.labels import labels_of

NEIGHBOURING = 0.003  # a weaker link is made by stray cells


class Join(NamedTuple):
    """Two branches of a tree, as the groups that they hold, and the closest two groups across them."""

    left: list[int]
    right: list[int]
    closest: tuple[int, int]


def edge_weights(graph: sp.csr_array, groups: list[np.ndarray]) -> np.ndarray:
    """Groups by groups."""
    return _edge_weights(graph.data, graph.indices, graph.indptr, labels_of(groups), len(groups))


@kernel
def _edge_weights(
    weights: np.ndarray, others: np.ndarray, indptr: np.ndarray, labels: np.ndarray, groups: int
) -> np.ndarray:
    sums = np.zeros((groups, groups))
    for cell, label in enumerate(labels):
        for at in range(indptr[cell], indptr[cell + 1]):
            sums[label, labels[others[at]]] += weights[at]
    return sums


def links_of(weights: np.ndarray) -> np.ndarray:
    root_mass = np.sqrt(weights.sum(1).clip(1e-9))
    links = weights / root_mass / root_mass[:, None]
    np.fill_diagonal(links, 0)
    return links


def _absorb(weights: np.ndarray, kept: int, gone: int) -> None:
    weights[kept] += weights[gone]
    weights[:, kept] += weights[:, gone]
    weights[gone] = weights[:, gone] = 0


def _highest(scores: np.ndarray) -> tuple[int, int]:
    return divmod(int(scores.argmax()), scores.shape[1])


def together(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sort(np.append(first, second))


def merge_linked(
    groups: list[np.ndarray], graph: sp.csr_array, keeps_apart: Callable[[np.ndarray, np.ndarray, float], bool]
) -> list[np.ndarray]:
    """Merge neighbours, best linked first, until a rule keeps every pair apart. A merged group meets its own afresh."""
    weights, left = edge_weights(graph, groups), dict(enumerate(groups))
    apart = np.zeros(weights.shape, bool)
    while (links := links_of(weights) * ~apart).max() >= NEIGHBOURING:
        a, b = _highest(links)
        if keeps_apart(left[a], left[b], links[a, b]):
            apart[a, b] = apart[b, a] = True
        else:
            left[a] = together(left[a], left.pop(b))
            _absorb(weights, a, b)
            apart[a] = apart[:, a] = False
    return list(left.values())


def joins(weights: np.ndarray, distances: np.ndarray) -> Iterator[Join]:
    """A tree over the groups, from the leaves: by link while branches touch, and then by their mean distance."""

    def closeness(links: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return np.where(links >= NEIGHBOURING, links, -1 - distances)

    of_groups = closeness(links_of(weights), distances)
    weights, distances, branches = weights.copy(), distances.copy(), {at: [at] for at in range(len(weights))}
    while len(branches) > 1:
        a, b = sorted(_highest(closeness(links_of(weights), distances)))
        left, right = branches[a], branches.pop(b)
        row, column = _highest(of_groups[np.ix_(left, right)])
        yield Join(left, right, (left[row], right[column]))
        branches[a] = left + right
        _absorb(weights, a, b)
        distances[a] = distances[:, a] = np.average(distances[[a, b]], axis=0, weights=[len(left), len(right)])
        distances[b] = distances[:, b] = np.inf
