"""The merge strategy: types that have markers and are discrete, and within them states that have markers."""

import numpy as np

from ...compute.threads import each
from ...evidence.verdict import own_gap
from ...preprocess.communities import partitioner
from ...preprocess.labels import by_size, labels_of, members
from ...progress import counted, say
from ..agglomerate import merge_linked
from ..confirm import AS_TYPES, WITH_GRADIENTS, Judge, confirm
from ..inputs import Tissue
from ..inside import Explorer
from ..outcome import Outcome, history_of
from ..refine import settled, without_guests, without_strays
from ..settings import USUAL_RESOLUTION, Settings
from ..views import View, whole_view

FINE_RESOLUTION = 3.0  # types are merged from pieces, so no piece should straddle two
_FEW_CELLS = 150  # groups no larger than a few neighbourhoods are always well linked, so they get a second look
_SOUGHT_LINK = 0.7  # a boundary that was sought for its weak link has about this share of an unbiased one's


def cluster_by_merging(tissue: Tissue, settings: Settings) -> Outcome:
    data, steps = tissue.sample(settings.seed), dict[str, int]()
    whole = whole_view(tissue.variable(data, settings), settings.columns, tissue.embedding)
    explorer = Explorer(data, whole, settings)

    def reached(step: str, groups: list[np.ndarray]) -> list[np.ndarray]:
        steps[step] = len(groups)
        say(f"{step.capitalize()}: {counted(len(groups), 'cluster')}.")
        return groups

    start = settings.start(USUAL_RESOLUTION if settings.keep_gradients else FINE_RESOLUTION)
    propose = partitioner(whole.directions, whole.graph, settings.algorithm, np.random.default_rng(settings.seed))
    groups = reached("proposed", members(propose(start)))
    groups = reached("merged", (_settled if settings.keep_gradients else discrete_groups)(groups, whole))
    groups = reached("looked inside", explorer.with_hidden_types(without_guests(groups, data), and_states=True))
    judge = Judge(explorer.views, settings, as_types=True)
    types = confirm(groups, judge, WITH_GRADIENTS if settings.keep_gradients else AS_TYPES)
    states = each(explorer.states, reached("confirmed", types.groups))
    reached("with states", [state for level in states for state in level.groups])

    dims = np.arange(whole.points.shape[1]) if settings.columns is None else settings.columns
    return Outcome(
        data,
        [level.groups for level in states],
        [split for level in (types, *states) for split in level.splits],
        [comparison for level in (types, *states) for comparison in level.comparisons],
        history_of(steps),
        {settings.level_name: start, "dims": dims + 1},
        movable=True,
    )


def discrete_groups(pieces: list[np.ndarray], whole: View) -> list[np.ndarray]:
    def keeps_apart(first: np.ndarray, second: np.ndarray, link: float) -> bool:
        if whole.gap(first, second).is_discrete(link / _SOUGHT_LINK):
            return True
        if len(first) + len(second) > _FEW_CELLS:
            return False
        gap, confounded = own_gap(whole.data, (first, second), np.random.default_rng(0))
        return gap.is_open and not confounded

    return _settled(merge_linked(pieces, whole.graph, keeps_apart), whole)


def _settled(groups: list[np.ndarray], whole: View) -> list[np.ndarray]:
    labels = by_size(labels_of(groups))
    return members(without_strays(labels if whole.given else settled(labels, whole.directions), whole.data))
