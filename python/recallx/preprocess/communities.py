"""Partitions of cells: Louvain and Leiden on the shared-neighbour graph, and k-means."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from ..compute.simd import WIDTH, prefetch
from ..compute.threads import each, inner, kernel
from .labels import by_size

_STARTS = 4
_PASSES = 2
_AHEAD = 3

type Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # the arrays of a CSR graph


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

    def __init__(self, graph: sp.csr_array, rng: np.random.Generator, starts: int = _STARTS) -> None:
        self._graph = graph
        self._starts = [(np.arange(graph.shape[0], dtype=np.int32), own_rng) for own_rng in rng.spawn(starts)]

    def __call__(self, resolution: float) -> np.ndarray:
        graph = self._graph
        degrees, edges = (
            graph.sum(1).astype(float),
            (graph.data, graph.indices.astype(np.int32, copy=False), graph.indptr.astype(np.int64)),
        )
        runs = each(lambda start: _louvain(edges, degrees, float(resolution), *start), self._starts)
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


def _louvain(
    edges: Edges, degrees: np.ndarray, resolution: float, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Move nodes, collapse communities, repeat; then start again from the result. Returns labels and modularity.

    The given `labels` are the first communities, and are left as the first moves made them.
    """
    total = max(degrees.sum(), 1e-300)
    for _ in range(_PASSES):
        graph, community, node_of = (*edges, degrees), labels, np.arange(len(labels))
        while True:
            _move_nodes(*graph, community, resolution / total, rng.permutation(len(community)).astype(np.int32))
            used = np.bincount(community) > 0
            community[:] = (used.cumsum() - 1)[community]
            node_of = community[node_of]
            if (count := int(used.sum())) == len(community):
                break
            graph, community = _collapsed(*graph, community, count), np.arange(count, dtype=np.int32)
        labels = node_of
    return labels, 1 - graph[0].sum(dtype=float) / total - resolution * ((graph[3] / total) ** 2).sum()


@kernel
def _move_nodes(
    weights: np.ndarray,
    others: np.ndarray,
    indptr: np.ndarray,
    degrees: np.ndarray,
    community: np.ndarray,
    penalty: float,
    order: np.ndarray,
) -> None:
    """Move nodes until none gains, visiting them first in this `order`.

    A node is visited again only once its neighbours' moves may have used up the `lead` of its community over the next.
    """
    nodes = len(community)
    mass, pull, lead = np.zeros(nodes), np.zeros(nodes), np.zeros(nodes)
    touched, queue, queued = np.empty(nodes + 1, np.int32), np.empty(nodes + 1, np.int32), np.empty(nodes, np.int32)
    for node in range(nodes):
        mass[community[node]] += degrees[node]
        queue[node], queued[node] = order[node], True
    head, tail = 0, nodes
    while head != tail:
        node = queue[head]
        head, queued[node] = head + 1 if head < nodes else 0, False
        if (tail - head) % len(queue) > 2 * _AHEAD:  # in a large graph, most of the time is spent waiting for edges
            prefetch(indptr, queue[(head + 2 * _AHEAD) % len(queue)])
            coming = queue[(head + _AHEAD) % len(queue)]
            for at in range(indptr[coming], indptr[coming + 1], WIDTH):
                prefetch(others, at), prefetch(weights, at)
        seen = _gather(weights, others, indptr, node, community, pull, touched, np.int64(0))
        home = best = community[node]
        mass[home] -= degrees[node]
        best_gain, runner_up = pull[home] - penalty * degrees[node] * mass[home] + 1e-9, 0.0
        for turn in range(seen):
            candidate = touched[turn]
            gain = pull[candidate] - penalty * degrees[node] * mass[candidate]
            if candidate != home:
                runner_up = max(runner_up, min(gain, best_gain))
            if gain > best_gain:
                best, best_gain = candidate, gain
            pull[candidate] = 0
        community[node], lead[node] = best, best_gain - runner_up
        mass[best] += degrees[node]
        if best != home:
            for at in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                other = np.uint32(others[at])
                own = community[other]
                lead[other] -= weights[at] * ((own != best) + (own == home))
                if lead[other] < 0 and not queued[other] and own != best:
                    queue[tail], queued[other] = other, True
                    tail = tail + 1 if tail < nodes else 0


@inner
def _gather(
    weights: np.ndarray,
    others: np.ndarray,
    indptr: np.ndarray,
    node: int,
    community: np.ndarray,
    pull: np.ndarray,
    touched: np.ndarray,
    seen: int,
) -> int:
    """Add a node's links to `pull`, by community, and list the communities newly met in `touched`."""
    for at in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
        target = np.uint32(community[np.uint32(others[at])])
        touched[np.uint64(seen)] = target
        seen += pull[target] == 0
        pull[target] += weights[at]
    return seen


def _collapsed(
    weights: np.ndarray, others: np.ndarray, indptr: np.ndarray, degrees: np.ndarray, community: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One node for each community. Inner edges are dropped, since the degrees remember them."""
    new = np.empty_like(weights), np.empty_like(others), np.zeros(count + 1, np.int64)
    order = np.argsort(community.astype(np.min_scalar_type(count)), kind="stable")
    _collapse(weights, others, indptr, community, order.astype(np.int32), *new)
    return new[0][: new[2][-1]], new[1][: new[2][-1]], new[2], np.bincount(community, degrees)


@kernel
def _collapse(
    weights: np.ndarray,
    others: np.ndarray,
    indptr: np.ndarray,
    community: np.ndarray,
    order: np.ndarray,
    new_weights: np.ndarray,
    new_others: np.ndarray,
    new_indptr: np.ndarray,
) -> None:
    pull, touched, edges, turn = np.zeros(len(new_indptr)), np.empty(len(new_indptr), np.int32), 0, 0
    for group in range(len(new_indptr) - 1):
        seen = np.int64(0)
        while turn < len(order) and community[order[turn]] == group:
            seen = _gather(weights, others, indptr, order[turn], community, pull, touched, seen)
            turn += 1
        for at in range(seen):
            target = touched[at]
            if target != group:
                new_weights[edges], new_others[edges] = pull[target], target
                edges += 1
            pull[target] = 0
        new_indptr[group + 1] = edges
