"""Is there a gap between two groups of cells, or only a cut through one population?"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import bdtr

from ..preprocess.labels import evenly

PAIR_DIMS = 10
_CELLS_PER_DIM = 25  # with fewer, a discriminant finds gaps in any cloud of points
_SHALLOW_VALLEY, _DEEP_VALLEY = 0.75, 0.2
_P_AT_UNIT_SEPARATION, _DECADES_PER_SEPARATION, _MOST_VALLEY_P = 1e-4, 8, 0.005
_SAME_SPLIT = 0.5  # the least correlation between two cuts
_WEAK_LINK, _CLEAR_SEPARATION = 0.05, 1.05
_MOST_A_SIDE = 1000  # a gap separates single cells, so more add time and no power
BINS = 40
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
        return self.is_open or (link < _WEAK_LINK and self.separation > _CLEAR_SEPARATION)

    def histogram(self) -> np.ndarray:
        """Each side's cells along the axis, in `BINS` bins that leave out the far tails."""
        if not len(self.position):
            return np.zeros((2, BINS))
        sides = self.side, ~self.side
        tails = np.array([np.quantile(self.position[own], [0.005, 0.995]) for own in sides])
        limits = tails.min(), tails.max() + 1e-9
        return np.array([np.histogram(self.position[own], BINS, limits, weights=self.weights[own])[0] for own in sides])


def usable_dims(cells: int) -> int:
    return min(max(cells // _CELLS_PER_DIM, 2), PAIR_DIMS)


def leading_axes(points: np.ndarray) -> np.ndarray:
    """These cells' own top components within a wider embedding."""
    centred = points - points.mean(0, dtype=np.float64)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : usable_dims(len(points))]


def discriminant(points: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Positions along Fisher's axis, higher on `side`."""
    centred = points - points.mean(0, dtype=np.float64)
    return centred @ np.linalg.lstsq(centred.T @ centred, centred.T @ side, rcond=1e-10)[0]


def cut(position: np.ndarray, side: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The likelier side of each cell, under one normal for each side, with a single boundary between their means."""
    between = np.linspace(position[~side].mean(), position[side].mean(), 101)

    def log_density(own: np.ndarray) -> np.ndarray:
        variance = position[own].var() + 1e-4 * position.var() + 1e-200
        return np.log(weights[own].sum() / np.sqrt(variance)) - (between - position[own].mean()) ** 2 / (2 * variance)

    return position > between[np.abs(log_density(side) - log_density(~side)).argmin()]


def agree(side: np.ndarray, redrawn: np.ndarray) -> bool:
    """Whether two cuts are the same split, give or take cells near the boundary."""
    return bool(redrawn.any() and not redrawn.all() and np.corrcoef(side, redrawn)[0, 1] > _SAME_SPLIT)


def measure_gap(points: np.ndarray, side: np.ndarray, weights: np.ndarray | None = None) -> Gap:
    """`weights` says how many cells each point stands for, where a side was sampled."""
    weights = np.ones(len(side)) if weights is None else weights
    position = discriminant(points, side)
    if not agree(side, redrawn := cut(position, side, weights)):
        return Gap(position=position, side=side, weights=weights)
    moments = np.cov(position, redrawn, aweights=weights)
    share = np.average(redrawn, weights=weights)
    smaller, cells = (share, redrawn.sum()) if share < 0.5 else (1 - share, (~redrawn).sum())
    # What a cut at this share explains of one population.
    of_uniform, of_exponential = 3 * smaller * (1 - smaller), smaller * np.log(smaller) ** 2 / (1 - smaller)
    most = max(of_uniform, of_exponential) + _CHANCE_MARGIN / np.sqrt(cells)
    explained = moments[0, 1] ** 2 / (moments[0, 0] * moments[1, 1])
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
    ordered, mass, low = position[order], np.append(0, weights[order].cumsum()), np.count_nonzero(~side)
    found = []
    for width in max(_shortest_half(ordered[:low]), _shortest_half(ordered[low:]), 1e-9) * np.array([0.5, 1, 2, 4]):
        ends = np.searchsorted(ordered, ordered + width, "right")
        ends[:low] = ends[:low].clip(max=low)
        within = mass[ends] - mass[:-1]
        left, right = within[:low].argmax(), low + within[low:].argmax()
        lower = min(left, right, key=within.__getitem__)
        peak, unit = within[lower], weights[order[lower]]
        for stretch in (1, 2, 4, 8):
            # Windows open just after a cell. Stretched ones must fit between the peaks.
            ends = np.searchsorted(ordered, ordered[left:right] + width * stretch, "right")
            valleys = (mass[ends] - mass[left + 1 : right + 1])[(ends <= right) | (stretch == 1)]
            if len(valleys):
                inside, total = round(valleys.min() / unit), round((valleys.min() + peak) / unit)
                found.append((bdtr(inside, total, stretch / (1 + stretch)), valleys.min() / stretch / peak))
    p, depth = min(found)
    return float(depth), float(p)


def _shortest_half(ordered: np.ndarray) -> float:
    half = len(ordered) // 2
    return float((ordered[half:] - ordered[: len(ordered) - half]).min())
