"""Nearest neighbours and Seurat's shared-neighbour graph."""

import numpy as np
import scipy.sparse as sp

from ..threads import each, kernel, spans

NEIGHBOURS = 20
PRUNE = 1 / 15
_BUCKET_CELLS = 256
_BUCKETS_SEARCHED = 40  # so the search is exact up to 10,240 cells, and takes linear time beyond


def nearest(points: np.ndarray, count: int, queries: np.ndarray | None = None) -> np.ndarray:
    """For each query, by default each point, the indices of its nearest points, nearest first."""
    points = np.ascontiguousarray(points, np.float32)
    own = queries is None
    centres, bucket = _buckets(points)
    order = np.argsort(bucket, kind="stable").astype(np.int32)
    starts = np.searchsorted(bucket[order], np.arange(len(centres) + 1))
    radii = np.maximum.reduceat(np.linalg.norm(points - centres[bucket], axis=1)[order], starts[:-1])
    index = (np.ascontiguousarray(points[order].T), order, starts, np.ascontiguousarray(centres.T), radii)
    asked = points[order] if queries is None else np.ascontiguousarray(queries, np.float32)  # in cache order
    found = np.empty((len(asked), min(count, len(points))), np.int32)
    each(lambda part: _search(asked[part], *index, found[part]), spans(len(asked), 512))
    if own:
        found[order] = found.copy()
        hidden = (found != np.arange(len(found))[:, None]).all(1)  # behind identical cells
        found[hidden, 0] = np.flatnonzero(hidden)
    return found


def _buckets(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few rounds of k-means. The buckets only have to be compact."""
    count = -(-len(points) // _BUCKET_CELLS)
    if count == 1:  # aligning 50 small batches asks for thousands of these
        return points.mean(0, keepdims=True), np.zeros(len(points), np.int64)
    centres = points[np.random.default_rng(0).choice(len(points), count, replace=False)]

    def closest(part: slice) -> np.ndarray:
        return (points[part] @ centres.T - (centres**2).sum(1) / 2).argmax(1)

    for _ in range(3):
        bucket = np.unique(np.concatenate(each(closest, spans(len(points), 4096))), return_inverse=True)[1]
        centres = group_means(points, bucket).astype(np.float32)
    return centres, bucket


def membership(labels: np.ndarray) -> sp.csr_array:
    """Cells by groups, with a 1 for each cell's group."""
    return sp.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), (len(labels), labels.max() + 1))


def indicators(labels: np.ndarray) -> np.ndarray:
    """A dense column of 0s and 1s for each label that occurs."""
    return (labels[:, None] == np.unique(labels)).astype(np.float64)


def group_means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return membership(labels).T @ points / np.bincount(labels).clip(1)[:, None]


@kernel
def _squared_distances(query: np.ndarray, columns: np.ndarray, start: int, out: np.ndarray) -> None:
    out[:] = 0
    for dim in range(len(query)):
        row, origin = columns[dim, start : start + len(out)], query[dim]
        for at in range(len(out)):
            out[at] += (row[at] - origin) * (row[at] - origin)


@kernel
def _search(
    queries: np.ndarray,
    columns: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
    found: np.ndarray,
) -> None:
    count = found.shape[1]
    best, to_centre = np.empty(count, np.float32), np.empty(len(radii), np.float32)
    scratch = np.empty(np.diff(starts).max(), np.float32)
    for query in range(len(queries)):
        best[:] = np.inf
        _squared_distances(queries[query], centres, 0, to_centre)
        for _ in range(min(_BUCKETS_SEARCHED, len(radii))):
            bucket = to_centre.argmin()
            too_far = np.sqrt(to_centre[bucket]) - radii[bucket] > np.sqrt(best[-1])
            to_centre[bucket] = np.inf
            if too_far:
                continue
            distances, worst = scratch[: starts[bucket + 1] - starts[bucket]], best[-1]
            _squared_distances(queries[query], columns, starts[bucket], distances)
            for at in range(len(distances)):
                if distances[at] < worst:
                    slot = count - 1
                    while slot and best[slot - 1] > distances[at]:
                        best[slot], found[query, slot] = best[slot - 1], found[query, slot - 1]
                        slot -= 1
                    best[slot], found[query, slot] = distances[at], order[starts[bucket] + at]
                    worst = best[-1]


def shared_neighbours(neighbours: np.ndarray) -> sp.csr_array:
    """The Jaccard overlap of neighbourhoods, pruned under 1/15, without the diagonal."""
    cells, count = neighbours.shape
    pointers = np.arange(0, neighbours.size + 1, count)
    chosen_by = sp.csr_array((np.ones(neighbours.size, bool), neighbours.ravel(), pointers), (cells, cells)).tocsc()
    lists = chosen_by.indices.astype(np.int32), chosen_by.indptr.astype(np.int64)
    parts = each(lambda part: _overlaps(neighbours, *lists, part.start, part.stop), spans(cells, 512))
    weights, others, degrees = map(np.concatenate, zip(*parts, strict=True))
    return sp.csr_array((weights, others, np.append(0, degrees.cumsum()).astype(np.int32)), (cells, cells))


@kernel
def _overlaps(
    neighbours: np.ndarray, chosen_by: np.ndarray, indptr: np.ndarray, start: int, stop: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells, count = neighbours.shape
    room = 1
    for neighbour in neighbours[start:stop].ravel():
        room += indptr[neighbour + 1] - indptr[neighbour]
    weights, others, degrees = np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(stop - start, np.int64)
    shared, touched, edges = np.zeros(cells, np.int32), np.empty(cells + 1, np.int32), 0
    least = np.ceil(2 * count * PRUNE / (1 + PRUNE) - 1e-9)
    for cell in range(start, stop):
        seen, before = 0, edges
        for neighbour in neighbours[cell]:
            for other in chosen_by[indptr[neighbour] : indptr[neighbour + 1]]:
                touched[seen] = other
                seen += shared[other] == 0
                shared[other] += 1
        for other in touched[:seen]:
            weights[edges], others[edges] = shared[other] / (2 * count - shared[other]), other
            edges += (shared[other] >= least) & (other != cell)
            shared[other] = 0
        degrees[cell - start] = edges - before
    return weights[:edges].copy(), others[:edges].copy(), degrees
