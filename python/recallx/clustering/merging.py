"""Merge neighbouring clusters, most connected first, until a rule keeps every pair apart."""

from collections.abc import Callable, Sequence

import numpy as np

from ..preprocess.communities import by_size
from ..preprocess.neighbours import group_means, membership
from ..progress import track
from ..threads import each
from .proposal import Landscape
from .verdict import Fingerprint, fingerprint

_LEAST_CONNECTION = 0.005  # as a share of the smaller cluster's edges

Tried = list[tuple[Fingerprint, ...]]
Centres = Callable[[np.ndarray], np.ndarray]


def members(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable").astype(np.int32)
    return [group.copy() for group in np.split(order, np.bincount(labels).cumsum()[:-1])]


def centroids(land: Landscape) -> Centres:
    return lambda labels: group_means(land.points, labels)


def neighbouring(labels: np.ndarray, land: Landscape, closest_by: Sequence[Centres] = ()) -> list[tuple[int, int]]:
    """Pairs joined by edges, most connected first, then each cluster and the closest to it in each given sense."""
    member = membership(labels)[land.sample]
    links = (member.T @ land.graph @ member).toarray()
    mass = links.sum(1).clip(1e-9)
    connection = links / np.minimum.outer(mass, mass)
    connection[connection < _LEAST_CONNECTION] = 0
    for centres in (find(labels) for find in closest_by):
        products = centres @ centres.T
        np.fill_diagonal(distance := np.diag(products) - 2 * products, np.inf)
        connection[np.arange(len(centres)), distance.argmin(1)] += 1e-9
    connection = np.triu(np.maximum(connection, connection.T), 1)
    first, second = np.nonzero(connection)
    order = np.argsort(-connection[first, second], kind="stable")
    return list(zip(first[order].tolist(), second[order].tolist(), strict=True))


def merge(
    labels: np.ndarray,
    land: Landscape,
    keeps_apart: Callable[[np.ndarray, np.ndarray], bool],
    closest_by: Sequence[Centres] = (),
) -> tuple[np.ndarray, Tried]:
    """The merged labels, and the pairs tried, in order. A merged cluster meets its neighbours afresh."""
    tried: dict[tuple[Fingerprint, ...], None] = {}
    while True:
        groups = members(labels := by_size(labels))
        prints = [fingerprint(group) for group in groups]
        waiting = {tuple(sorted([prints[a], prints[b]])): (a, b) for a, b in neighbouring(labels, land, closest_by)}
        waiting = {key: pair for key, pair in waiting.items() if key not in tried}
        if not waiting:
            return labels, list(tried)
        for batch in track(batches := _disjoint_batches(waiting), "Testing pairs", len(batches)):
            pairs = [(groups[waiting[key][0]], groups[waiting[key][1]]) for key in batch]
            kept = each(lambda pair: keeps_apart(*pair), pairs)
            tried |= dict.fromkeys(batch)
            for (first, second), apart in zip(pairs, kept, strict=True):
                if not apart:
                    labels[second] = labels[first[0]]
            if not all(kept):
                break


def _disjoint_batches(pairs: dict[tuple[Fingerprint, ...], tuple[int, int]]) -> list[Tried]:
    """Pairs that can be tested at once: each waits for every earlier pair that has one of its clusters."""
    batches: list[Tried] = []
    free_from: dict[int, int] = {}
    for key, (a, b) in pairs.items():
        turn = max(free_from.get(a, 0), free_from.get(b, 0))
        if turn == len(batches):
            batches.append([])
        batches[turn].append(key)
        free_from[a] = free_from[b] = turn + 1
    return batches
