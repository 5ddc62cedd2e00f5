"""What a null model knows about cells: their depth and their batch."""

from dataclasses import dataclass

import numpy as np

from ..preprocess.labels import numbered

_LOG_DEPTH_STEP = 0.25


@dataclass(frozen=True)
class Design:
    """Cells by batch and falling depth, cut into strata of one batch and nearly one depth.

    Sums over all cells, zeros included, then cost one term for each stratum.
    """

    order: np.ndarray
    depth: np.ndarray  # in that order, with mean 1
    starts: np.ndarray  # of the strata in that order, and the end of the last
    stratum_of: np.ndarray  # for each cell in its given order
    stratum_batch: np.ndarray
    stratum_depth: np.ndarray

    @classmethod
    def of(cls, library: np.ndarray, batch: np.ndarray | None = None) -> Design:
        batch = np.zeros(len(library), np.int64) if batch is None else numbered(batch)
        order = np.lexsort((-library, batch)).astype(np.int32)
        depth, batch = library[order] / library.mean(), batch[order]
        level, opens = np.floor(np.log(depth) / _LOG_DEPTH_STEP), np.ones(len(order) + 1, bool)
        opens[1:-1] = (level[1:] != level[:-1]) | (batch[1:] != batch[:-1])
        starts, opens = np.flatnonzero(opens), opens[:-1]
        stratum_of = np.empty(len(order), np.uint32)
        stratum_of[order] = opens.cumsum() - 1
        mean_depth = np.add.reduceat(depth, starts[:-1]) / np.diff(starts)
        return cls(order, depth, starts, stratum_of, batch[opens], mean_depth)

    @classmethod
    def flat(cls, cells: int) -> Design:
        """Identically distributed cells, as in the published procedure."""
        return cls.of(np.ones(cells))
