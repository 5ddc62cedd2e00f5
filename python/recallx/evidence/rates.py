"""Does a gene take another share of the molecules in one group? Unlike a rank sum, the answer ignores depth."""

import numpy as np
from scipy.special import xlogy

from ..data.selection import Selection
from ..preprocess.profiles import Profiles
from ..preprocess.thinning import composition_shift


def by_batch(data: Selection, cells: np.ndarray, batch: np.ndarray) -> Profiles:
    """A row for each of the batches, which are numbered from 0, whether or not these cells have it."""
    own = batch[cells]
    return Profiles.of(data, [cells[own == number] for number in range(batch.max() + 1)])


def rate_z(first: Profiles, second: Profiles, library: np.ndarray) -> np.ndarray:
    """The signed root of the quasi-Poisson deviance between two groups, within the batches that hold both.

    Each has a row for each batch. `library` is that of their cells.
    """
    shared = (first.cells[:, 0] > 0) & (second.cells[:, 0] > 0)
    sides = first[shared], second[shared]
    totals = np.column_stack([side.counts.sum(0, dtype=float) for side in sides])
    exposure = np.array([side.library.sum(dtype=float) for side in sides])
    if not exposure.all():
        return np.zeros(len(totals))
    levelled = sides[0].library[:, 0] * 2 ** composition_shift(totals, exposure)
    of_first = (levelled / (levelled + sides[1].library[:, 0])).astype(float) @ (sides[0].counts + sides[1].counts)
    expected = np.column_stack([of_first, totals.sum(1) - of_first]).clip(1e-12)
    deviance = 2 * xlogy(totals, totals / expected).sum(1).clip(0)
    # Deep cells hold more of a pool than of Pearson's statistic, and their counts vary more.
    unevenness = np.square(library).mean() / library.mean() ** 2
    excess = [(side.pearson.sum(0) / max(side.cells.sum() - len(side), 1) - 1).clip(0) for side in sides]
    dispersion = 1 + unevenness * np.average(excess, axis=0, weights=exposure[::-1])
    return np.sign(totals[:, 0] - of_first) * np.sqrt(deviance / dispersion)
