"""Improve proposed clusters: find groups hidden in them, disband strays, and move boundaries into valleys."""

import numpy as np

from ..compute.threads import each
from ..data.selection import Selection
from ..evidence.gap import gap_between, through_valley
from ..evidence.verdict import fingerprint
from ..preprocess.labels import at_most, by_size, indicators, members
from ..preprocess.normalize import expression_of, regress_out
from .agglomerate import centroids, merge, neighbouring
from .proposal import EmbeddedGraph, embed_subset, sample_of
from .settings import Settings

LEAST_FOUND_INSIDE = 10
_MOST_FOR_A_BOUNDARY = 4000
_MOST_SAMPLED = 100
_LEAST_AT_HOME = 0.25


def without_strays(labels: np.ndarray, data: Selection, rng: np.random.Generator) -> np.ndarray:
    """If few of a cluster's cells are closest to its own mean, over all genes, each joins the closest other.

    Where there are more types than components, a few cells of many types land together. As a group they have markers
    and a gap against any one type, and so would pass the verdict.
    """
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
    adjusted = regress_out(expression_of(data, cells), indicators(data.batch[cells]), keeping=member)
    of_even, of_odd = (adjusted.transposed_times(half / half.sum(0).clip(1)) for half in (member * ~odd, member * odd))
    products = np.where(odd, adjusted.times(of_even), adjusted.times(of_odd))
    return np.split((of_even * of_odd).sum(0) - 2 * products, np.cumsum(sizes)[:-1])


def split_hidden_groups(data: Selection, cells: np.ndarray, settings: Settings) -> list[np.ndarray]:
    """Groups that were lumped together. Searching finds shallow valleys by chance, so only deep ones count."""
    if len(cells) < 2 * LEAST_FOUND_INSIDE:
        return [cells]
    rng = np.random.default_rng([settings.seed, *fingerprint(cells)])
    sample = sample_of(len(cells), rng)
    embedded = EmbeddedGraph.of(embed_subset(data, cells, sample), sample)

    def deep_gap(first: np.ndarray, second: np.ndarray) -> bool:
        return (
            min(len(first), len(second)) >= LEAST_FOUND_INSIDE and gap_between(embedded.points, first, second).is_deep
        )

    groups = members(merge(embedded.propose(settings, rng), embedded, deep_gap, [centroids(embedded)])[0])
    if len(groups) == 1:
        return [cells]
    return [piece for group in groups for piece in split_hidden_groups(data, cells[group], settings)]


def sharpen(labels: np.ndarray, embedded: EmbeddedGraph, data: Selection, settings: Settings) -> np.ndarray:
    """Move the boundary between touching clusters into the valley that their own components show."""

    def moves(pair: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        cells = np.flatnonzero(np.isin(labels, pair))
        sample = sample_of(len(cells), np.random.default_rng([settings.seed, *pair]), _MOST_FOR_A_BOUNDARY)
        side = labels[cells] == pair[0]
        moved = through_valley(embed_subset(data, cells, sample), side) != side
        return cells[moved], np.where(side[moved], pair[1], pair[0])

    sharpened = labels.copy()
    for cells, homes in reversed(
        each(moves, neighbouring(labels, embedded))
    ):  # the most connected pair has the last word
        sharpened[cells] = homes
    return sharpened
