"""Partitions of cells: Louvain and Leiden on the shared-neighbour graph, and k-means."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from ..compute.simd import WIDTH, prefetch
from ..compute.threads import each, kernel
from .labels import by_size

_STARTS = 4
_PASSES = 2
_AHEAD = 3


def partitioner(
    points: np.ndarray, graph: sp.csr_array, algorithm: str, rng: np.random.Generator
) -> Callable[[float], np.ndarray]:
    """A function from a resolution, or for k-means a number of clusters, to labels by size."""
    if algorithm == "kmeans":
        return lambda count: kmeans(points, int(count), rng)
    return partial(leiden, graph, rng=rng) if algorithm == "leiden" else Louvain(graph, rng)


class Louvain:
    """The best modularity of several random starts.

    Most of the time goes on gathering single cells into small communities. A later call, at a lower resolution, goes
    on from those.
    """

    def __init__(self, graph: sp.csr_array, rng: np.random.Generator) -> None:
        self._graph = graph
        self._starts = [(np.arange(graph.shape[0], dtype=np.int32), own_rng) for own_rng in rng.spawn(_STARTS)]

    def __call__(self, resolution: float) -> np.ndarray:
        graph = self._graph
        arrays = graph.data, graph.indices.astype(np.int32, copy=False), graph.indptr.astype(np.int64)
        runs = each(lambda start: _louvain(*arrays, float(resolution), *start), self._starts)
        return by_size(join_singletons(max(runs, key=lambda run: run[1])[0], graph))


def leiden(graph: sp.csr_array, resolution: float, rng: np.random.Generator) -> np.ndarray:
    import igraph
    import leidenalg

    edges = sp.triu(graph, format="coo")
    partition = leidenalg.find_partition(
        igraph.Graph(graph.shape[0], np.column_stack(edges.coords)),
        leidenalg.RBConfigurationVertexPartition,
        weights=edges.data.tolist(),
        resolution_parameter=resolution,
        seed=int(rng.integers(2**31)),
    )
    return by_size(join_singletons(np.array(partition.membership), graph))


def kmeans(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    # Its threads add up in any order. Fewer distinct cells than clusters is no fault.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return by_size(KMeans(min(count, len(points)), n_init=4, random_state=rng.integers(2**31)).fit_predict(points))


def join_singletons(labels: np.ndarray, graph: sp.csr_array) -> np.ndarray:
    """Each lone cell joins the cluster with the highest mean weight to it, or the largest if it has no edge."""
    labels, sizes = labels.copy(), np.bincount(labels)
    clusters = sizes > 1
    if not clusters.any():
        return np.zeros_like(labels)
    for cell in np.flatnonzero(sizes[labels] == 1):
        edges = slice(graph.indptr[cell], graph.indptr[cell + 1])
        pull = np.bincount(labels[graph.indices[edges]], graph.data[edges], len(sizes)) / sizes.clip(1) * clusters
        labels[cell] = pull.argmax() if pull.any() else sizes.argmax()
        sizes[labels[cell]] += 1
    return labels


@kernel
def _louvain(
    weights: np.ndarray,
    others: np.ndarray,
    indptr: np.ndarray,
    resolution: float,
    labels: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Move nodes, collapse communities, repeat; then start again from the result. Returns labels and modularity.

    The given `labels` are the first communities, and are left as the first moves made them.
    """
    cells = len(indptr) - 1
    degrees = np.zeros(cells)
    for cell in range(cells):
        for weight in weights[indptr[cell] : indptr[cell + 1]]:
            degrees[cell] += weight
    total, modularity = max(degrees.sum(), 1e-300), 0.0
    for _ in range(_PASSES):
        graph, community, node_of = (weights, others, indptr, degrees), labels, np.arange(cells).astype(np.int32)
        while True:
            count = _move_nodes(*graph, community, resolution / total, rng)
            node_of = community[node_of]
            if count == len(community):
                break
            graph, community = _collapse(*graph, community, count), np.arange(count).astype(np.int32)
        labels = node_of
        modularity = 1 - graph[0].sum() / total - resolution * ((graph[3] / total) ** 2).sum()
    return labels, modularity


@kernel
def _move_nodes(
    weights: np.ndarray,
    others: np.ndarray,
    indptr: np.ndarray,
    degrees: np.ndarray,
    community: np.ndarray,
    penalty: float,
    rng: np.random.Generator,
) -> int:
    """Move nodes until none gains, and renumber `community`.

    A node is visited again only once its neighbours' moves may have used up the `lead` of its community over the next.
    """
    nodes = len(community)
    mass, pull, touched = np.zeros(nodes), np.zeros(nodes), np.empty(nodes + 1, np.uint32)
    queue, queued = np.empty(nodes + 1, np.int32), np.ones(nodes, np.bool_)
    for node in range(nodes):
        mass[community[node]] += degrees[node]
        place = int(rng.random() * (node + 1))
        queue[node] = queue[place]
        queue[place] = node
    head, tail, lead = 0, nodes, np.zeros(nodes, np.float32)
    while head != tail:
        node = queue[head]
        head, queued[node] = head + 1 if head < nodes else 0, False
        if (tail - head) % len(queue) > 2 * _AHEAD:  # in a large graph, most of the time is spent waiting for edges
            prefetch(indptr, queue[(head + 2 * _AHEAD) % len(queue)])
            coming = queue[(head + _AHEAD) % len(queue)]
            for at in range(indptr[coming], indptr[coming + 1], WIDTH):
                prefetch(others, at), prefetch(weights, at)
        near, links = others[indptr[node] : indptr[node + 1]], weights[indptr[node] : indptr[node + 1]]
        seen = _gather(near, links, community, pull, touched, 0)
        home = best = community[node]
        mass[home] -= degrees[node]
        best_gain, runner_up = pull[home] - penalty * degrees[node] * mass[home] + 1e-9, 0.0
        for candidate in touched[:seen]:
            gain = pull[candidate] - penalty * degrees[node] * mass[candidate]
            if candidate != home:
                runner_up = max(runner_up, min(gain, best_gain))
            if gain > best_gain:
                best, best_gain = np.int32(candidate), gain
            pull[candidate] = 0
        community[node], lead[node] = best, best_gain - runner_up
        mass[best] += degrees[node]
        if best != home:
            for at in range(len(near)):
                other = np.uint32(near[at])
                own = community[other]
                lead[other] -= links[at] * ((own != best) + (own == home))
                if lead[other] < 0 and not queued[other] and own != best:
                    queue[tail], queued[other] = other, True
                    tail = tail + 1 if tail < nodes else 0
    number, count = np.full(nodes, -1), 0
    for node in range(nodes):
        if number[community[node]] < 0:
            number[community[node]] = count
            count += 1
        community[node] = number[community[node]]
    return count


@kernel
def _gather(
    near: np.ndarray, links: np.ndarray, community: np.ndarray, pull: np.ndarray, touched: np.ndarray, seen: int
) -> int:
    """Add a node's links to `pull`, by community, and list the communities newly met in `touched`."""
    for at in range(len(near)):
        target = np.uint32(community[np.uint32(near[at])])
        touched[seen] = target
        seen += pull[target] == 0
        pull[target] += links[at]
    return seen


@kernel
def _collapse(
    weights: np.ndarray, others: np.ndarray, indptr: np.ndarray, degrees: np.ndarray, community: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One node for each community. Inner edges are dropped, since the degrees remember them."""
    first, following = np.full(count, -1), np.empty(len(community), np.int64)
    for node in range(len(community)):
        following[node], first[community[node]] = first[community[node]], node
    new_weights, new_others = np.empty_like(weights), np.empty_like(others)
    new_indptr, new_degrees = np.zeros(count + 1, np.int64), np.zeros(count)
    pull, touched, edges = np.zeros(count), np.empty(count + 1, np.uint32), 0
    for group in range(count):
        node, seen = first[group], 0
        while node >= 0:
            span = slice(indptr[node], indptr[node + 1])
            seen = _gather(others[span], weights[span], community, pull, touched, seen)
            new_degrees[group] += degrees[node]
            node = following[node]
        for target in touched[:seen]:
            if target != group:
                new_weights[edges], new_others[edges] = pull[target], target
                edges += 1
            pull[target] = 0
        new_indptr[group + 1] = edges
    return new_weights[:edges], new_others[:edges], new_indptr, new_degrees
