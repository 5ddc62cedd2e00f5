"""Align batches in an embedding by their mutual nearest neighbours (Haghverdi et al. 2018)."""

import numpy as np

from .neighbours import NEIGHBOURS, nearest

_MOST_ANCHORED = 3000
_MOST_IN_REFERENCE = 6000
_WHOLE_SHIFTS, _LOCAL_SHIFTS = 2, 2
_SMOOTHED_OVER = 30
_LEAST_COSINE = 0.5


def align_batches(points: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """Move each batch, largest first, onto those before it.

    A batch first moves as a whole, then each cell follows the anchors around it, since cell types answer to a batch
    differently. A type that the others lack has no mutual neighbours there, and so keeps its place.
    """
    if not np.ptp(batch):
        return points
    points, rng = points.copy(), np.random.default_rng(0)
    groups = sorted((np.flatnonzero(batch == code) for code in np.unique(batch)), key=len, reverse=True)
    placed = groups[0]
    for cells in groups[1:]:
        reference, moving = points[at_most(placed, _MOST_IN_REFERENCE, rng)], at_most(cells, _MOST_ANCHORED, rng)
        for step in range(_WHOLE_SHIFTS + _LOCAL_SHIFTS):
            anchors, shifts = _anchors(points[moving], reference)
            if step < _WHOLE_SHIFTS:
                points[cells] += np.median(shifts, axis=0)
            else:
                around = nearest(anchors, _SMOOTHED_OVER, points[cells])
                points[cells] += sum(shifts[column] for column in around.T) / around.shape[1]
        placed = np.append(placed, cells)
    return points


def at_most(cells: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return cells if len(cells) <= most else np.sort(rng.choice(cells, most, replace=False))


def _anchors(moving: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The moving cells that have mutual neighbours, and the mean step to those neighbours."""
    forward = nearest(reference, NEIGHBOURS, moving)
    asked, place = np.unique(forward, return_inverse=True)
    few = min(NEIGHBOURS, 1 + len(moving) // 5)
    backward = nearest(moving, few, reference[asked])
    mutual = (backward[place.reshape(forward.shape)] == np.arange(len(moving))[:, None, None]).any(2)
    mutual[:, 0] |= ~mutual.any()  # identical cells can hide even the closest pair from each other
    anchored = mutual.any(1)
    targets = (reference[forward[anchored]] * mutual[anchored, :, None]).sum(1) / mutual[anchored].sum(1)[:, None]
    anchors, centre = moving[anchored], reference.mean(0)
    # Two types that each batch has alone can be mutual neighbours too, but lie in different directions.
    own = moving[nearest(moving, few, anchors)].mean(1) - centre
    their = reference[nearest(reference, NEIGHBOURS, targets)].mean(1) - centre
    alike = (own * their).sum(1) >= _LEAST_COSINE * np.linalg.norm(own, axis=1) * np.linalg.norm(their, axis=1)
    alike |= ~alike.any()
    return anchors[alike], (targets - anchors)[alike].astype(np.float32)
