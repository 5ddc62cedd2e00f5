"""The verdict on a pair of clusters: distinct, gradient or noise."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from ..data.selection import Selection
from ..knockoffs.filter import Filtered
from .calibration import Calibration
from .gap import Gap, leading_axes, measure_gap
from .pair import SEVERAL_COPIES, Pair, balanced

# A gap separates single cells, so more cells than this add time and no power.
_MOST_A_SIDE = 1000

type Fingerprint = tuple[int, int]


def fingerprint(cells: np.ndarray) -> Fingerprint:
    """Names a group by its cells. It also seeds the group's random numbers, which so ignore the order of work."""
    return len(cells), zlib.crc32(cells.astype(np.uint32).tobytes())


def pair_key(first: np.ndarray, second: np.ndarray) -> tuple[Fingerprint, ...]:
    return tuple(sorted([fingerprint(first), fingerprint(second)]))


@dataclass(frozen=True)
class Comparison:
    groups: tuple[np.ndarray, np.ndarray]
    gap: Gap
    markers: Filtered
    confounded: bool

    @property
    def verdict(self) -> str:
        if self.markers.n_markers and self.gap.is_open:
            return "distinct"
        # The markers of a confounded pair with no gap left after alignment are those of its batches.
        return "gradient" if self.markers.n_markers and not self.confounded else "noise"

    def stays_apart(self, keep_gradients: bool) -> bool:
        return self.verdict == "distinct" or (keep_gradients and self.verdict == "gradient")


@dataclass(frozen=True)
class PairTester:
    """Compares pairs, each once. `aligned` is an embedding of all cells with the batches aligned."""

    data: Selection
    calibration: Calibration
    aligned: np.ndarray
    done: dict[tuple[Fingerprint, ...], Comparison] = field(default_factory=dict)

    def compare(self, first: np.ndarray, second: np.ndarray) -> Comparison:
        if (key := pair_key(first, second)) in self.done:
            return self.done[key]
        rng = np.random.default_rng([self.calibration.seed, *key[0], *key[1]])
        pair = whole = Pair.of(self.data, first, second, _MOST_A_SIDE, rng)
        # Within a confounded pair, counts cannot tell batch from biology. The other clusters can, through alignment.
        points = leading_axes(self.aligned[pair.cells]) if pair.confounded else pair.components()
        gap = measure_gap(points, pair.side, pair.weights)
        # The cheap test settles nearly every pair. Only one with a gap and no markers gets the thorough one.
        for most, copies in ((_MOST_A_SIDE // 2, 1), (_MOST_A_SIDE, SEVERAL_COPIES)):
            if max(len(first), len(second)) > (cap := balanced(most, first, second)):
                pair = Pair.of(self.data, first, second, cap, rng)
            else:
                pair = whole
            markers = pair.knockoff_test(self.calibration.null_method, self.calibration.q, copies, rng)
            if markers.n_markers or not gap.is_open:
                break
        self.done[key] = Comparison((first, second), gap, markers, whole.confounded)
        return self.done[key]
