"""Improve proposed clusters: settle their boundaries, disband strays, and take out what alignment put in."""

import numpy as np

from ..compute.sparse import by_gene
from ..compute.threads import each
from ..data.selection import Selection
from ..evidence.lineage import lacks_the_markers, other_lineages
from ..evidence.verdict import LEAST_TESTED
from ..preprocess.labels import by_size, evenly, group_means, indicators, members, numbered
from ..preprocess.normalize import log_normalize, regress_out
from ..preprocess.profiles import Profiles

_ROUNDS, _RIDGE = 3, 1e-3
_MOST_SAMPLED = 100
_LEAST_AT_HOME = 0.25
_MOST_POOLED = 300
_SORTED_SHARE, _SORTED_EXCESS = 0.6, 0.3  # of a batch in one group, and over the other batches' share there


def settled(labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each cell in its likeliest group by linear discriminants. A graph leaves boundaries where chance put them."""
    for _ in range(_ROUNDS if labels.any() else 0):
        centres = group_means(points, labels).astype(np.float32)
        residuals = points - centres[labels]
        within = (residuals.T @ residuals).astype(float) / len(points)
        within += np.eye(len(within)) * (_RIDGE * within.trace() / len(within) + 1e-12)
        axes = np.linalg.solve(within, centres.T).astype(np.float32)
        offsets = np.log(np.bincount(labels)) - (centres.T * axes).sum(0) / 2
        labels = by_size((points @ axes + offsets.astype(np.float32)).argmax(1))
    return labels


def without_strays(labels: np.ndarray, data: Selection) -> np.ndarray:
    """If few of a cluster's cells are closest to its own mean, over all genes, each joins the closest other.

    Where there are more types than components, a few cells of many types land together. As a group they have markers
    and a gap against any one type, and so would pass the verdict.
    """
    groups = members(labels)
    samples = [evenly(cells, _MOST_SAMPLED) for cells in groups]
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
    expression = log_normalize(by_gene(data.counts, cells), data.library[cells], np.median(data.library))
    adjusted = regress_out(expression, indicators(data.batch[cells]), keeping=member)
    of_even, of_odd = (adjusted.transposed_times(half / half.sum(0).clip(1)) for half in (member * ~odd, member * odd))
    products = np.where(odd, adjusted.times(of_even), adjusted.times(of_odd))
    return np.split((of_even * of_odd).sum(0) - 2 * products, np.cumsum(sizes)[:-1])


def without_guests(groups: list[np.ndarray], data: Selection) -> list[np.ndarray]:
    """Part from each group any batch's cells that are of another lineage.

    A sample of one sorted type has nothing to be aligned by, and so lands on whatever is nearest.
    """
    if not np.ptp(data.batch):
        return groups
    batch = numbered(data.batch)
    sizes = np.array([np.bincount(batch[cells], minlength=batch.max() + 1) for cells in groups])
    others = sizes.sum(1, keepdims=True) - sizes
    shares, usual = sizes / sizes.sum(0), others / others.sum(0)
    is_sorted = ((shares >= _SORTED_SHARE) & (shares >= usual + _SORTED_EXCESS)).any(0)
    everyone = Profiles.of(data, [evenly(cells, _MOST_POOLED) for cells in members(batch)]).standing_for(sizes.sum(0))

    def parted(at: int) -> list[np.ndarray]:
        cells, present = groups[at], np.flatnonzero(sizes[at])
        if not (testable := np.minimum(sizes[at], others[at])[present] >= LEAST_TESTED).any():
            return [cells]
        own = Profiles.of(
            data, [evenly(cells[batch[cells] == number], _MOST_POOLED) for number in present]
        ).standing_for(sizes[at, present])
        hosts, guests = own.others(), []
        for row in np.flatnonzero(testable)[other_lineages(own[testable], hosts[testable])]:
            elsewhere = (everyone[present] - own).others()[[row]]
            if is_sorted[present[row]] or lacks_the_markers(own[[row]], hosts[[row]], elsewhere):
                guests.append(present[row])
        return [cells[places] for places in members(by_size(np.where(np.isin(batch[cells], guests), batch[cells], -1)))]

    return [piece for pieces in each(parted, range(len(groups))) for piece in pieces]
