"""Merge neighbouring clusters, most connected first, until a rule keeps every pair apart."""

from collections.abc import Callable, Sequence

import numpy as np

from ..compute.threads import each, stream
from ..data.selection import Selection
from ..evidence.gap import gap_between
from ..evidence.verdict import Fingerprint, PairTester, fingerprint
from ..preprocess.labels import by_size, group_means, members, membership
from ..preprocess.normalize import TARGET_SUM
from ..progress import track
from .proposal import EmbeddedGraph

_LEAST_CONNECTION = 0.005  # as a share of the smaller cluster's edges
_MOST_POOLED = 1000

type Tried = list[tuple[Fingerprint, ...]]
type Centres = Callable[[np.ndarray], np.ndarray]


def centroids(embedded: EmbeddedGraph) -> Centres:
    return lambda labels: group_means(embedded.points, labels)


def neighbouring(
    labels: np.ndarray, embedded: EmbeddedGraph, closest_by: Sequence[Centres] = ()
) -> list[tuple[int, int]]:
    """Pairs joined by edges, most connected first, then each cluster and the closest to it in each given sense."""
    member = membership(labels)[embedded.sample]
    links = (member.T @ embedded.graph @ member).toarray()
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
    embedded: EmbeddedGraph,
    keeps_apart: Callable[[np.ndarray, np.ndarray], bool],
    closest_by: Sequence[Centres] = (),
) -> tuple[np.ndarray, Tried]:
    """The merged labels, and the pairs tried, in order. A merged cluster meets its neighbours afresh."""
    tried: dict[tuple[Fingerprint, ...], None] = {}
    while True:
        groups = members(labels := by_size(labels))
        prints = [fingerprint(group) for group in groups]
        waiting = {tuple(sorted([prints[a], prints[b]])): (a, b) for a, b in neighbouring(labels, embedded, closest_by)}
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


def confirm(
    labels: np.ndarray, embedded: EmbeddedGraph, tester: PairTester, keep_gradients: bool
) -> tuple[np.ndarray, Tried]:
    """Merge by full verdicts. Pairs with a plain gap will most likely stay, so all are tested at once beforehand."""

    def keeps_apart(first: np.ndarray, second: np.ndarray) -> bool:
        return tester.compare(first, second).stays_apart(keep_gradients)

    labels = by_size(labels)
    closest_by, groups = [centroids(embedded), _profiles(tester.data)], members(labels)
    pairs = [(groups[a], groups[b]) for a, b in neighbouring(labels, embedded, closest_by)]
    ahead = stream(lambda pair: gap_between(embedded.points, *pair).is_open and keeps_apart(*pair), pairs)
    list(track(ahead, "Testing pairs", len(pairs)))
    return merge(labels, embedded, keeps_apart, closest_by)


def _profiles(data: Selection) -> Centres:
    """Pooled expression. Unlike an embedding, it puts one type at two depths in one place."""

    known: dict[Fingerprint, np.ndarray] = {}

    def profile(cells: np.ndarray) -> np.ndarray:
        if (key := fingerprint(cells)) not in known:
            cells = cells[:: 1 + len(cells) // _MOST_POOLED]
            known[key] = np.log1p(TARGET_SUM * data.counts[cells].sum(0, dtype=float) / data.library[cells].sum())
        return known[key]

    def profiles(labels: np.ndarray) -> np.ndarray:
        return np.array(each(profile, members(labels)))

    return profiles
