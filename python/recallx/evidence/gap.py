"""Is there a gap between two groups of cells, or only a cut through one population?"""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import bdtr

from ..compute.threads import kernel
from ..preprocess.labels import evenly

PAIR_DIMS = 10
_CELLS_PER_DIM = 25  # with fewer, a discriminant finds gaps in any cloud of points
_SHALLOW_VALLEY, _DEEP_VALLEY = 0.75, 0.2
_P_AT_UNIT_SEPARATION, _DECADES_PER_SEPARATION, _MOST_VALLEY_P = 1e-4, 8, 0.005
_SAME_SPLIT = 0.5  # the least correlation between two cuts
_WEAK_LINK, _CLEAR_SEPARATION = 0.05, 1.05
_MOST_A_SIDE = 1000  # a gap separates single cells, so more add time and no power
BINS, _TAIL = 40, 200  # one cell in so many, at each end
_BOUNDARIES = 101
_WIDTHS, _STRETCHES = np.array([0.5, 1, 2, 4]), np.array([1.0, 2, 4, 8])  # of a peak, and of a valley over that
_CHANCE_MARGIN = 0.2  # of the explained variance, over the root of the smaller side's cells


@dataclass(frozen=True)
class Gap:
    separation: float = 0.0  # the variance that the cut explains, over the most that it could in one population
    valley: float = 1.0  # the lowest density between the sides, over the lower of their peaks
    valley_p: float = 1.0
    position: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)  # along Fisher's axis
    side: np.ndarray = field(default_factory=lambda: np.zeros(0, bool), repr=False)
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False)

    @property
    def is_open(self) -> bool:
        """Separation alone is fooled by a heavy tail, and misses sides of unequal spread, so a valley must show.

        The cut was chosen to look good, which calls for small p-values. The wider the separation, the less is asked.
        """
        allowed_p = _P_AT_UNIT_SEPARATION * 10 ** (_DECADES_PER_SEPARATION * (self.separation - 1))
        significant = self.valley_p < min(allowed_p, _MOST_VALLEY_P)
        return significant and self.valley < (_SHALLOW_VALLEY if self.separation > 1 else _DEEP_VALLEY)

    @property
    def is_deep(self) -> bool:
        return self.is_open and self.valley < _DEEP_VALLEY

    def is_discrete(self, link: float) -> bool:
        """Types that touch show no valley, but a bottleneck in the graph.

        A long trajectory has weak links too, so the sides must also lie further apart than any cut of one leaves them.
        """
        return bool(self.is_open or (link < _WEAK_LINK and self.separation > _CLEAR_SEPARATION))

    def histogram(self) -> np.ndarray:
        """Each side's cells along the axis, in `BINS` bins that leave out the far tails."""
        if not len(self.position):
            return np.zeros((2, BINS))
        ordered = [np.sort(self.position[own]) for own in (self.side, ~self.side)]
        low, high = min(own[len(own) // _TAIL] for own in ordered), max(own[-1 - len(own) // _TAIL] for own in ordered)
        bins = np.floor((self.position - low) * (BINS / (high - low + 1e-9))).astype(int)
        shown = (bins >= 0) & (bins < BINS)
        return np.bincount((bins + BINS * ~self.side)[shown], self.weights[shown], 2 * BINS).reshape(2, BINS)


def usable_dims(cells: int) -> int:
    return min(max(cells // _CELLS_PER_DIM, 2), PAIR_DIMS)


def _centred(points: np.ndarray) -> np.ndarray:
    points = points.astype(np.float64)
    points -= np.full(len(points), 1 / len(points)) @ points
    return points


def leading_axes(points: np.ndarray) -> np.ndarray:
    """These cells' own top components within a wider embedding."""
    centred = _centred(points)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -1 - usable_dims(len(points)) : -1].copy()


def discriminant(points: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Positions along Fisher's axis, higher on `side`."""
    centred = _centred(points)
    products = centred.T @ centred
    products.flat[:: len(products) + 1] += 1e-10 * products.trace() + 1e-200
    return centred @ np.linalg.solve(products, side.astype(float) @ centred)


def cut(position: np.ndarray, side: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The likelier side of each cell, under one normal for each side, with a single boundary between their means."""
    return position > _boundary(position, side, weights, np.zeros((2, 4)))


@kernel
def _boundary(position: np.ndarray, side: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> float:
    for cell in range(len(side)):
        own = np.int64(side[cell])
        sums[own, 0] += 1
        sums[own, 1] += position[cell]
        sums[own, 2] += position[cell] * position[cell]
        sums[own, 3] += weights[cell]
    floor = 1e-4 * (sums[0, 2] + sums[1, 2]) / len(side) + 1e-200
    low, high = sums[0, 1] / sums[0, 0], sums[1, 1] / sums[1, 0]
    of_low, of_high = sums[0, 2] / sums[0, 0] - low * low + floor, sums[1, 2] / sums[1, 0] - high * high + floor
    log_odds, best, closest = math.log(sums[1, 3] / sums[0, 3]) + math.log(of_low / of_high) / 2, low, math.inf
    for step in range(_BOUNDARIES):
        at = low + (high - low) * step / (_BOUNDARIES - 1)
        lead = abs(log_odds + (at - low) ** 2 / (2 * of_low) - (at - high) ** 2 / (2 * of_high))
        if lead < closest:
            best, closest = at, lead
    return best


def agree(side: np.ndarray, redrawn: np.ndarray) -> bool:
    """Whether two cuts are the same split, give or take cells near the boundary."""
    first, second, both = (int(np.count_nonzero(own)) / len(side) for own in (side, redrawn, side & redrawn))
    return both - first * second > _SAME_SPLIT * math.sqrt(first * (1 - first) * second * (1 - second))


def measure_gap(points: np.ndarray, side: np.ndarray, weights: np.ndarray | None = None) -> Gap:
    """`weights` says how many cells each point stands for, where a side was sampled."""
    weights = np.ones(len(side)) if weights is None else weights
    position = discriminant(points, side)
    if not agree(side, redrawn := cut(position, side, weights)):
        return Gap(position=position, side=side, weights=weights)
    chances = weights / weights.sum()
    share, centred = float(chances @ redrawn), position - chances @ position
    smaller, cells = (share, np.count_nonzero(redrawn)) if share < 0.5 else (1 - share, np.count_nonzero(~redrawn))
    # What a cut at this share explains of one population.
    of_uniform, of_exponential = 3 * smaller * (1 - smaller), smaller * np.log(smaller) ** 2 / (1 - smaller)
    most = max(of_uniform, of_exponential) + _CHANCE_MARGIN / np.sqrt(cells)
    explained = ((chances * centred) @ redrawn) ** 2 / ((chances * centred) @ centred * share * (1 - share))
    return Gap(float(explained / most), *_valley(position, redrawn, weights), position, side, weights)


def gap_between(points: np.ndarray, first: np.ndarray, second: np.ndarray) -> Gap:
    """A quick look at two groups in an embedding that is already at hand."""
    samples = evenly(first, _MOST_A_SIDE), evenly(second, _MOST_A_SIDE)
    side = np.repeat([True, False], [len(sample) for sample in samples])
    weights = np.where(side, len(first) / len(samples[0]), len(second) / len(samples[1]))
    return measure_gap(leading_axes(points[np.concatenate(samples)]), side, weights)


def _valley(position: np.ndarray, side: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The depth and the binomial p-value of the clearest valley, over peaks and valleys of several widths."""
    order = np.argsort(position, kind="stable")
    ordered, low = position[order], len(side) - np.count_nonzero(side)
    widths = max(_shortest_half(ordered[:low]), _shortest_half(ordered[low:]), 1e-9) * _WIDTHS
    peaks, valleys = np.zeros((len(widths), 2)), np.full((len(widths), len(_STRETCHES)), np.inf)
    _peaks_and_valleys(ordered, np.append(0, weights[order].cumsum()), low, widths, _STRETCHES, peaks, valleys)
    width, stretch = np.nonzero(valleys < np.inf)
    (peak, unit), valley, stretch = peaks[width].T, valleys[width, stretch], _STRETCHES[stretch]
    p = bdtr(np.rint(valley / unit), np.rint((valley + peak) / unit).astype(int), stretch / (1 + stretch))
    return min(zip(p.tolist(), (valley / stretch / peak).tolist(), strict=True))[::-1]


@kernel
def _peaks_and_valleys(
    ordered: np.ndarray,
    mass: np.ndarray,
    low: int,
    widths: np.ndarray,
    stretches: np.ndarray,
    peaks: np.ndarray,
    valleys: np.ndarray,
) -> None:
    """For each width, the lower peak and the weight of its first cell. For each stretch too, the emptiest window."""
    for at in range(len(widths)):
        left, right, end, of_left, of_right = 0, low, 0, 0.0, 0.0
        for cell in range(len(ordered)):
            while end < len(ordered) and ordered[end] <= ordered[cell] + widths[at]:
                end += 1
            within = mass[min(end, low) if cell < low else end] - mass[cell]
            if cell < low and within > of_left:
                left, of_left = cell, within
            elif cell >= low and within > of_right:
                right, of_right = cell, within
        lower = left if of_left <= of_right else right
        peaks[at, 0], peaks[at, 1] = min(of_left, of_right), mass[lower + 1] - mass[lower]
        for turn in range(len(stretches)):
            end = left
            for cell in range(
                left, right
            ):  # windows open just after a cell. Stretched ones must fit between the peaks.
                while end < len(ordered) and ordered[end] <= ordered[cell] + widths[at] * stretches[turn]:
                    end += 1
                if end <= right or turn == 0:
                    valleys[at, turn] = min(valleys[at, turn], mass[end] - mass[cell + 1])


def _shortest_half(ordered: np.ndarray) -> float:
    half = len(ordered) // 2
    return float((ordered[half:] - ordered[: len(ordered) - half]).min())
