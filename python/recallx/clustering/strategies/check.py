"""Verdicts on the user's own clusters."""

import numpy as np

from ...compute.threads import each
from ...evidence.verdict import LEAST_TESTED, Comparison
from ...knockoffs.filter import knockoff_filter
from ...preprocess.labels import by_size, members
from ..agglomerate import NEIGHBOURING
from ..confirm import AS_TYPES, WITH_GRADIENTS, Judge, Level, confirm
from ..inputs import Tissue
from ..inside import Explorer
from ..outcome import Outcome, history_of
from ..settings import Settings
from ..views import whole_view


class _KeepsItsWord(Judge):
    """Groups that hold two clusters which were kept apart stay apart by that verdict, whatever else they took in."""

    def __call__(self, first: np.ndarray, second: np.ndarray, link: float) -> Comparison:
        groups = self.views[0].data.cells[first], self.views[0].data.cells[second]
        if min(map(len, groups)) < LEAST_TESTED:
            nothing = np.zeros(0, int)
            return Comparison(groups, nothing, knockoff_filter(nothing, self.calibration.q), "untested", link=link)
        own = super().__call__(first, second, link)
        if own.verdict in AS_TYPES:
            return own
        return next((earlier for earlier in self.standing if _across(earlier, groups)), own)

    @property
    def standing(self) -> list[Comparison]:
        return [test for _, test in sorted(self.done.copy().items()) if test.verdict in AS_TYPES]


def _across(test: Comparison, groups: tuple[np.ndarray, np.ndarray]) -> bool:
    """Groups only grow, so one cell says where each went."""
    first, second = (cells[0] for cells in test.groups)
    return (first in groups[0] and second in groups[1]) or (first in groups[1] and second in groups[0])


def check_given(tissue: Tissue, given: np.ndarray, settings: Settings) -> Outcome:
    """Merge the user's own clusters by the same verdicts. The states of the result are the types that each hides."""
    data = tissue.sample_by_group(given, settings.seed)
    whole = whole_view(tissue.variable(data, settings), settings.columns, tissue.embedding)
    groups, judge = members(by_size(given[data.cells])), _KeepsItsWord([whole], settings, as_types=True)
    types = confirm(groups, judge, WITH_GRADIENTS if settings.keep_gradients else AS_TYPES, least_link=NEIGHBOURING)
    explorer = Explorer(data, whole, settings)

    def hidden(cells: np.ndarray) -> Level:
        if len(pieces := explorer.with_hidden_types([cells])) == 1 or (inside := explorer.inside(cells)) is None:
            return Level([cells], [], [])
        views = [inside.view, *explorer.views]
        level = confirm([np.searchsorted(cells, piece) for piece in pieces], Judge(views, settings, True), AS_TYPES)
        return Level([cells[group] for group in level.groups], level.splits, level.comparisons)

    states = each(hidden, types.groups)
    tests = {id(test): test for test in (*types.comparisons, *(test for _, test in sorted(judge.done.items())))}
    return Outcome(
        data,
        [level.groups for level in states],
        [split for level in (types, *states) for split in level.splits],
        [*tests.values(), *(test for level in states for test in level.comparisons)],
        history_of({"given": len(groups), "confirmed": len(types.groups)}),
        {},
    )
