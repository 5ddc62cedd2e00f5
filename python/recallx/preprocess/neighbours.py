"""Nearest neighbours and Seurat's shared-neighbour graph."""

import math

import numpy as np
import scipy.sparse as sp

from ..compute.simd import WIDTH, add_squared_distance, below, first_lane, load, store, zero_vector
from ..compute.sparse import compressed
from ..compute.threads import each, even_spans, inner, kernel, spans
from .labels import group_means

NEIGHBOURS = 20
PRUNE = 1 / 15
_BATCH, _VISITED_FIRST = 256, 8
_TILE = 4 * WIDTH
_BUCKET_CELLS = 256
_EXACT_UP_TO = 10_240  # cells. Beyond, only the nearest buckets are searched, which takes linear time.

# Coordinates, indices, and each bucket's start and radius.
type Tiles = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
# One tile's distances; each query's to its best points and to its buckets; those buckets; and lists of their visits.
type Work = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Index:
    """Points, sorted into compact buckets for any number of searches."""

    def __init__(self, points: np.ndarray, bucket_cells: int = _BUCKET_CELLS, exact_up_to: int = _EXACT_UP_TO) -> None:
        self._searched = exact_up_to // _BUCKET_CELLS
        self.points = np.ascontiguousarray(points, np.float32)
        centres, self.bucket = _buckets(self.points, math.ceil(len(points) / bucket_cells))
        self._tiles = (
            _tiled(self.points, self.bucket, centres),
            _tiled(centres, np.zeros(len(centres), int), centres[:1]),
        )

    def nearest(self, queries: np.ndarray, count: int, order: np.ndarray | None = None) -> np.ndarray:
        """For each query, the indices of its nearest points, nearest first. A good `order` keeps them in the cache."""
        queries, turns = np.ascontiguousarray(queries, np.float32), np.arange(len(queries)) if order is None else order
        found = np.empty((len(queries), min(count, len(self.points))), np.int32)
        work = len(queries) * (min(len(self.points), self._searched * _BUCKET_CELLS) + 100 * count)
        each(
            lambda part: _search(
                queries, turns[part], *self._tiles, found, _work(found.shape[1], len(self._tiles[0][3]), self._searched)
            ),
            even_spans(len(queries), work, grain=400_000),
        )
        return found


def nearest(points: np.ndarray, count: int, exact_up_to: int = _EXACT_UP_TO) -> np.ndarray:
    """Each point's nearest points, itself among them."""
    index = Index(points, exact_up_to=exact_up_to)
    found = index.nearest(points, count, np.argsort(index.bucket, kind="stable"))
    hidden = (found != np.arange(len(found))[:, None]).all(1)  # behind identical cells
    found[hidden, 0] = np.flatnonzero(hidden)
    return found


def _buckets(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A few rounds of k-means. The buckets only have to be compact."""
    if count == 1:
        return points.mean(0, keepdims=True), np.zeros(len(points), np.int64)
    centres = points[np.random.default_rng(0).choice(len(points), count, replace=False)]
    for _ in range(3):
        closest = Index(centres, count).nearest(points, 1)[:, 0]
        bucket = (np.bincount(closest) > 0).cumsum()[closest] - 1
        centres = group_means(points, bucket).astype(np.float32)
    return centres, bucket


def _work(count: int, buckets: int, most: int) -> Work:
    searched = _BATCH, min(most, buckets)
    distances = np.empty((4, WIDTH), np.float32), np.empty((_BATCH, count), np.float32), np.empty(searched, np.float32)
    return *distances, np.empty(searched, np.int32), np.empty(searched, np.int32), np.empty(buckets, np.int32)


def _tiled(points: np.ndarray, bucket: np.ndarray, centres: np.ndarray) -> Tiles:
    """Each bucket's points in tiles, one dimension after another. The spare places are infinitely far away."""
    order, sizes = np.argsort(bucket, kind="stable"), np.bincount(bucket, minlength=len(centres))
    starts, firsts, ordered = (
        np.append(0, ((sizes + _TILE - 1) // _TILE).cumsum()),
        sizes.cumsum() - sizes,
        points[order],
    )
    places = np.arange(len(points)) + np.repeat(starts[:-1] * _TILE - firsts, sizes)
    tiles, names = (
        np.full((starts[-1] * _TILE, points.shape[1]), np.inf, np.float32),
        np.zeros(starts[-1] * _TILE, np.int32),
    )
    tiles[places], names[places] = ordered, order
    ordered -= np.repeat(centres, sizes, axis=0)
    radii = np.sqrt(np.maximum.reduceat(np.einsum("ij,ij->i", ordered, ordered), firsts))
    return np.ascontiguousarray(tiles.reshape(starts[-1], _TILE, -1).mT).reshape(-1, WIDTH), names, starts, radii


@kernel
def _search(
    queries: np.ndarray, order: np.ndarray, points: Tiles, centres: Tiles, found: np.ndarray, work: Work
) -> None:
    """A batch of queries visits its nearest buckets one query at a time, and the others one bucket at a time."""
    radii, (scratch, best, to_centre, buckets, earlier, latest) = points[3], work
    for start in range(0, len(order), _BATCH):
        for bucket in range(len(latest)):
            latest[bucket] = -1
        for row in range(min(_BATCH, len(order) - start)):
            query = order[start + row]
            for at in range(best.shape[1]):
                best[row, at] = math.inf
            for turn in range(buckets.shape[1]):
                to_centre[row, turn] = math.inf
            _keep_nearest(queries[query], centres, np.int64(0), to_centre[row], buckets[row], scratch)
            for turn in range(buckets.shape[1]):
                bucket = int(buckets[row, turn])
                if turn >= _VISITED_FIRST:
                    earlier[row, turn], latest[bucket] = latest[bucket], row << 8 | turn
                elif math.sqrt(to_centre[row, turn]) - radii[bucket] <= math.sqrt(best[row, -1]):
                    _keep_nearest(queries[query], points, np.int64(bucket), best[row], found[query], scratch)
        for bucket in range(len(latest)):
            waiting = int(latest[bucket])
            while waiting >= 0:
                row, turn = waiting >> 8, waiting & 255
                if math.sqrt(to_centre[row, turn]) - radii[bucket] <= math.sqrt(best[row, -1]):
                    query = order[start + row]
                    _keep_nearest(queries[query], points, bucket, best[row], found[query], scratch)
                waiting = int(earlier[row, turn])


@inner
def _keep_nearest(
    query: np.ndarray, points: Tiles, bucket: int, best: np.ndarray, found: np.ndarray, scratch: np.ndarray
) -> None:
    """Let the points of one bucket into `found`, which stays sorted by the squared distances in `best`."""
    tiles, names, starts, _ = points
    for tile in range(starts[bucket], starts[bucket + 1]):
        a = b = c = d = zero_vector()
        for dim in range(len(query)):
            x, row = query[dim], 4 * (tile * len(query) + dim)
            a, b = add_squared_distance(a, x, load(tiles, row)), add_squared_distance(b, x, load(tiles, row + 1))
            c, d = add_squared_distance(c, x, load(tiles, row + 2)), add_squared_distance(d, x, load(tiles, row + 3))
        store(scratch, 0, a), store(scratch, 1, b), store(scratch, 2, c), store(scratch, 3, d)
        waiting = -1
        while True:
            worst = best[-1]
            waiting &= below(a, worst) | below(b, worst) << 16 | below(c, worst) << 32 | below(d, worst) << 48
            if not waiting:
                break
            lane, slot, waiting = first_lane(waiting), len(best) - 1, waiting & (waiting - 1)
            distance = scratch[lane // WIDTH, lane % WIDTH]
            while slot > 0 and best[slot - 1] > distance:
                best[slot], found[slot] = best[slot - 1], found[slot - 1]
                slot -= 1
            best[slot], found[slot] = distance, names[tile * _TILE + lane]


def shared_neighbours(neighbours: np.ndarray) -> sp.csr_array:
    """The Jaccard overlap of neighbourhoods, pruned under 1/15, without the diagonal."""
    cells, count = neighbours.shape
    pointers = np.arange(0, neighbours.size + 1, count)
    chosen_by = sp.csr_array((np.ones(neighbours.size, bool), neighbours.ravel(), pointers), (cells, cells)).tocsc()
    lists = chosen_by.indices.astype(np.int32), chosen_by.indptr.astype(np.int64)
    reach, least = np.diff(lists[1])[neighbours].sum(1), math.ceil(2 * count * PRUNE / (1 + PRUNE) - 1e-9)

    def overlaps(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        room, scratch = reach[part].sum() + 1, np.zeros((2, cells + 1), np.int32)
        found = np.empty(room, np.float32), np.empty(room, np.int32), np.empty(part.stop - part.start, np.int64)
        edges = _overlaps(neighbours, *lists, part.start, least, *scratch, *found)
        return found[0][:edges].copy(), found[1][:edges].copy(), found[2]

    return sp.csr_array(compressed(each(overlaps, spans(cells, 512))), (cells, cells))


@kernel
def _overlaps(
    neighbours: np.ndarray,
    chosen_by: np.ndarray,
    indptr: np.ndarray,
    start: int,
    least: int,
    shared: np.ndarray,
    touched: np.ndarray,
    weights: np.ndarray,
    others: np.ndarray,
    degrees: np.ndarray,
) -> int:
    count, edges = neighbours.shape[1], 0
    for cell in range(start, start + len(degrees)):
        seen, before = 0, edges
        for turn in range(count):
            for at in range(np.uint64(indptr[neighbours[cell, turn]]), np.uint64(indptr[neighbours[cell, turn] + 1])):
                touched[np.uint64(seen)] = other = np.uint32(chosen_by[at])
                seen += shared[other] == 0
                shared[other] += 1
        for turn in range(seen):
            other = np.uint32(touched[turn])
            weights[edges], others[edges] = np.float32(shared[other]) / np.float32(2 * count - shared[other]), other
            edges += (shared[other] >= least) & (other != cell)
            shared[other] = 0
        degrees[cell - start] = edges - before
    return edges
