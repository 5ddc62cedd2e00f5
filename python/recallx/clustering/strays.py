"""Disband clusters that are only the misplaced cells of others.

Where there are more types than components, a few cells of many types land together. As a group they have markers and a
gap against any one type, and so would pass the verdict.
"""

import numpy as np

from ..preprocess.batches import at_most
from ..preprocess.communities import by_size
from ..preprocess.neighbours import indicators
from ..preprocess.normalize import regress_out
from ..preprocess.selection import Selection
from .merging import members

_MOST_SAMPLED = 100
_LEAST_AT_HOME = 0.25


def without_strays(labels: np.ndarray, data: Selection, rng: np.random.Generator) -> np.ndarray:
    """If few of a cluster's cells are closest to its own mean, over all genes, each joins the closest other."""
    groups = members(labels)
    samples = [at_most(cells, _MOST_SAMPLED, rng) for cells in groups]
    at_home = np.array([np.mean(own.argmin(1) == home) for home, own in enumerate(_distances(data, samples))])
    if not (stray := at_home < _LEAST_AT_HOME).any() or stray.all():
        return labels
    labels, samples = labels.copy(), [groups[at] if stray[at] else sample for at, sample in enumerate(samples)]
    for cells, distances, moves in zip(samples, _distances(data, samples), stray, strict=True):
        if moves:
            labels[cells] = np.where(stray, np.inf, distances).argmin(1)
    return by_size(labels)


def _distances(data: Selection, groups: list[np.ndarray]) -> list[np.ndarray]:
    """For each group, its cells' squared distances to every group's mean, up to a constant for each cell.

    Each product is between two halves of the cells, so that the noise in a small group's mean neither draws nor repels.
    """
    cells, sizes = np.concatenate(groups), [len(group) for group in groups]
    member, odd = indicators(np.repeat(np.arange(len(groups)), sizes)), np.arange(len(cells))[:, None] % 2 == 1
    adjusted = regress_out(data.expression(cells), indicators(data.batch[cells]), keeping=member)
    of_even, of_odd = (adjusted.transposed_times(half / half.sum(0).clip(1)) for half in (member * ~odd, member * odd))
    products = np.where(odd, adjusted.times(of_even), adjusted.times(of_odd))
    return np.split((of_even * of_odd).sum(0) - 2 * products, np.cumsum(sizes)[:-1])
