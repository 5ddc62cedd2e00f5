"""Test the splits of a tree over some groups, and merge those that fail."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..compute.threads import each
from ..evidence.calibration import Calibration
from ..evidence.verdict import Comparison, Fingerprint, compare, pair_key
from ..preprocess.labels import evenly
from ..preprocess.profiles import Profiles
from .agglomerate import Join, edge_weights, joins, links_of, together
from .views import View

AS_TYPES = "distinct", "confounded", "untested"
WITH_GRADIENTS = *AS_TYPES, "gradient"
_MOST_POOLED, _MUCH_CLOSER = 1000, 0.6


class Split(NamedTuple):
    """Two branches, as the object's cells, and the test of the closest clusters across them."""

    branches: tuple[np.ndarray, np.ndarray]
    evidence: Comparison


@dataclass(frozen=True)
class Level:
    """Groups of a view's cells that passed, with their tree and every test between them."""

    groups: list[np.ndarray]
    splits: list[Split]
    comparisons: list[Comparison]


@dataclass(frozen=True)
class Judge:
    """Compares groups of the first view's cells, each pair once, in the smallest view that holds both."""

    views: list[View]
    calibration: Calibration
    as_types: bool
    done: dict[tuple[Fingerprint, ...], Comparison] = field(default_factory=dict)

    def __call__(self, first: np.ndarray, second: np.ndarray, link: float) -> Comparison:
        if (key := pair_key(first, second)) not in self.done:
            view, groups = self._holding(self.views[0].cells[first], self.views[0].cells[second])
            gap = None if view.given and self.as_types else view.gap(*groups)
            self.done[key] = compare(view.data, groups, link, gap, self.calibration, as_types=self.as_types)
        return self.done[key]

    def _holding(self, first: np.ndarray, second: np.ndarray) -> tuple[View, tuple[np.ndarray, np.ndarray]]:
        for view in sorted(self.views, key=lambda view: len(view.cells)):
            if (own := view.places(first)) is not None and (other := view.places(second)) is not None:
                return view, (own, other)
        raise AssertionError("The first view holds every group.")


def confirm(groups: list[np.ndarray], judge: Judge, passing: Collection[str], *, least_link: float = np.inf) -> Level:
    """Each group also meets the most alike, since depth or a batch can part one type in the graph.

    So do all pairs that are linked by `least_link` or more.
    """
    view = judge.views[0]
    while len(groups := sorted(groups, key=lambda cells: (-len(cells), cells[0]))) > 1:
        weights = edge_weights(view.graph, groups)
        distances = Profiles.of(view.data, [evenly(cells, _MOST_POOLED) for cells in groups]).distances()
        links, tree = links_of(weights), list(joins(weights, distances))
        wanted = [*(join.closest for join in tree), *np.argwhere(links >= least_link)]
        wanted += _much_closer(distances, wanted)
        pairs = sorted({_ordered(pair) for pair in wanted}, key=lambda pair: (-links[pair], distances[pair], pair))
        tests = each(lambda job: judge(*job), [(groups[a], groups[b], links[a, b]) for a, b in pairs])
        if not (failed := [pair for pair, test in zip(pairs, tests, strict=True) if test.verdict not in passing]):
            cells = [view.data.cells[group] for group in groups]
            return Level(groups, splits_of(tree, cells, dict(zip(pairs, tests, strict=True))), tests)
        groups = _merged(groups, failed)
    return Level(groups, [], [])


def _much_closer(distances: np.ndarray, tested: list[Any]) -> list[tuple[int, int]]:
    """Each group with the most alike, if that is much closer than any that it is tested against."""
    closest = np.full(len(distances), np.inf)
    np.minimum.at(closest, np.ravel(tested), np.repeat(distances[*np.transpose(tested)], 2))
    return [
        (own, other)
        for own, other in enumerate(distances.argmin(1))
        if distances[own, other] < _MUCH_CLOSER * closest[own]
    ]


def splits_of(tree: Iterable[Join], cells: list[np.ndarray], tests: dict[tuple[int, int], Comparison]) -> list[Split]:
    """From the root."""
    splits = [
        Split(
            (np.concatenate([cells[at] for at in left]), np.concatenate([cells[at] for at in right])),
            tests[_ordered(closest)],
        )
        for left, right, closest in tree
    ]
    return splits[::-1]


def _ordered(pair: Collection[int]) -> tuple[int, int]:
    return int(min(pair)), int(max(pair))


def _merged(groups: list[np.ndarray], pairs: list[tuple[int, int]]) -> list[np.ndarray]:
    """Each group merges once at most, and is then tested again."""
    left, merged = dict(enumerate(groups)), []
    for a, b in pairs:
        if a in left and b in left:
            merged.append(together(left.pop(a), left.pop(b)))
    return [*left.values(), *merged]
