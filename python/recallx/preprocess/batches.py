"""Align batches in an embedding by their mutual nearest neighbours (Haghverdi et al. 2018)."""

import numpy as np

from ..compute.threads import kernel
from .labels import at_most, evenly, group_means
from .neighbours import NEIGHBOURS, Index

_FEW_ANCHORED, _MOST_ANCHORED = 500, 3000  # for the shift of a whole batch, and of each cell
_MOST_IN_REFERENCE = 6000
_WHOLE_SHIFTS, _LOCAL_SHIFTS = 2, 2
_SMOOTHED_OVER = 30
_LEAST_COSINE = 0.5
_CELLS_A_GROUP, _MOST_GROUPS, _SHIFT_ROUNDS = 40, 12, 10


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
        reference = Index(points[at_most(placed, _MOST_IN_REFERENCE, rng)])
        moving = at_most(cells, _MOST_ANCHORED, rng)
        for step in range(_WHOLE_SHIFTS + _LOCAL_SHIFTS):
            anchors, shifts = _anchors(
                points[evenly(moving, _FEW_ANCHORED) if step < _WHOLE_SHIFTS else moving], reference
            )
            if step < _WHOLE_SHIFTS:
                points[cells] += np.median(shifts, axis=0)
            else:
                points[cells] += _means(shifts, Index(anchors).nearest(points[cells], _SMOOTHED_OVER))
        placed = np.append(placed, cells)
    return points


def remove_shifts(points: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """Within one type, a batch is one shift. It is measured within k-means groups, as batches differ in make-up."""
    if not np.ptp(batch):
        return points
    centres = points[
        evenly(np.argsort(points[:, 0], kind="stable"), min(1 + len(points) // _CELLS_A_GROUP, _MOST_GROUPS))
    ]
    for _ in range(_SHIFT_ROUNDS):
        group = (points @ centres.T - (centres**2).sum(1) / 2).argmax(1)
        centres = group_means(points, group).astype(np.float32)
        points = points - group_means(points - centres[group], batch).astype(np.float32)[batch]
    return points


def _anchors(moving: np.ndarray, in_reference: Index) -> tuple[np.ndarray, np.ndarray]:
    """The moving cells that have mutual neighbours, and the mean step to those neighbours."""
    reference, in_moving = in_reference.points, Index(moving)
    forward = in_reference.nearest(moving, NEIGHBOURS)
    asked = np.bincount(forward.ravel(), minlength=len(reference)) > 0
    few = min(NEIGHBOURS, 1 + len(moving) // 5)
    mutual = _mutual(forward, asked.cumsum() - 1, in_moving.nearest(reference[asked], few))
    mutual[:, 0] |= ~mutual.any()  # identical cells can hide even the closest pair from each other
    anchored = mutual.any(1)
    targets = _means(reference, np.where(mutual, forward, -1)[anchored])
    anchors, centre = moving[anchored], reference.mean(0)
    # Two types that each batch has alone can be mutual neighbours too, but lie in different directions.
    own = _means(moving, in_moving.nearest(anchors, few)) - centre
    their = _means(reference, in_reference.nearest(targets, NEIGHBOURS)) - centre
    alike = (own * their).sum(1) >= _LEAST_COSINE * np.linalg.norm(own, axis=1) * np.linalg.norm(their, axis=1)
    alike |= ~alike.any()
    return anchors[alike], (targets - anchors)[alike]


@kernel
def _mutual(forward: np.ndarray, row_of: np.ndarray, backward: np.ndarray) -> np.ndarray:
    """Whether each of a cell's neighbours has it for a neighbour too."""
    mutual = np.zeros(forward.shape, np.bool_)
    for cell in range(len(forward)):
        for turn, neighbour in enumerate(forward[cell]):
            for other in backward[row_of[neighbour]]:
                mutual[cell, turn] |= other == cell
    return mutual


@kernel
def _means(points: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each row of `chosen`, the mean of the points that it names. -1 names none."""
    means = np.zeros((len(chosen), points.shape[1]), np.float32)
    for row in range(len(chosen)):
        mean, count = means[row], 0
        for point in chosen[row]:
            if point >= 0:
                count += 1
                for dim in range(len(mean)):
                    mean[dim] += points[point, dim]
        mean /= count
    return means
