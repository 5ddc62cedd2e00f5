"""Look inside clusters, by genes of their own, for hidden types and for states."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..compute.threads import each
from ..data.selection import Selection
from ..evidence.pair import few_copies
from ..evidence.verdict import LEAST_TESTED, Fingerprint, fingerprint
from ..preprocess.communities import Louvain, leiden
from ..preprocess.labels import evenly, members
from ..preprocess.profiles import Profiles
from .agglomerate import merge_linked
from .confirm import WITH_GRADIENTS, Judge, Level, confirm
from .refine import settled
from .settings import Settings
from .views import View, local_view

_STATE_RESOLUTION, _STARTS = 0.5, 2
_NOTABLE_Z, _SPARE_GENES, _MOST_POOLED = 2.5, 1.5, 500


@dataclass(frozen=True)
class Inside:
    view: View
    proposed: list[np.ndarray]  # of the view's cells

    def hidden_types(self) -> list[np.ndarray]:
        """Of the whole's cells. Searching finds shallow valleys by chance, so only deep ones count."""

        def deep_gap(first: np.ndarray, second: np.ndarray, _: float) -> bool:
            return self.view.gap(first, second).is_deep

        return [self.view.cells[group] for group in merge_linked(self.proposed, self.view.graph, deep_gap)]

    def plausible_states(self, q: float) -> list[np.ndarray]:
        """Of the view's cells. Pieces whose sums differ in too few genes to pass the filter merge without its cost."""
        data = self.view.data
        least = _SPARE_GENES / (q * few_copies(len(data.genes)))

        def may_pass(first: np.ndarray, second: np.ndarray, _: float) -> bool:
            pools = Profiles.of(data, [evenly(first, _MOST_POOLED), evenly(second, _MOST_POOLED)])
            variance = np.maximum(pools.sampling_variance, pools.counts.sum(0) / pools.library.sum() / pools.library)
            return int(np.count_nonzero(np.diff(pools.shares, axis=0) ** 2 > _NOTABLE_Z**2 * variance.sum(0))) >= least

        return merge_linked(self.proposed, self.view.graph, may_pass)


@dataclass(frozen=True)
class Explorer:
    """Looks inside each group of cells once."""

    data: Selection  # with all genes
    whole: View
    settings: Settings
    seen: dict[Fingerprint, Inside | None] = field(default_factory=dict)
    levels: dict[Fingerprint, Level] = field(default_factory=dict)

    @property
    def views(self) -> list[View]:
        return [self.whole, *(inside.view for inside in self.seen.copy().values() if inside)]

    def inside(self, cells: np.ndarray) -> Inside | None:
        if (key := fingerprint(cells)) not in self.seen:
            self.seen[key] = self._look(cells, np.random.default_rng([self.settings.seed, *key]))
        return self.seen[key]

    def _look(self, cells: np.ndarray, rng: np.random.Generator) -> Inside | None:
        if len(cells) < 2 * LEAST_TESTED or (view := local_view(self.data, self.whole, cells)) is None:
            return None
        partition = (
            partial(leiden, view.graph, rng=rng)
            if self.settings.algorithm == "leiden"
            else Louvain(view.graph, rng, _STARTS)
        )
        labels = settled(partition(_STATE_RESOLUTION), view.directions)
        proposed = merge_linked(members(labels), view.graph, lambda a, b, _: min(len(a), len(b)) >= LEAST_TESTED)
        return Inside(view, proposed) if len(proposed) > 1 else None

    def with_hidden_types(self, groups: list[np.ndarray], *, and_states: bool = False) -> list[np.ndarray]:
        """Each group, or else the types that it hides, which are searched in their turn.

        Finding the states in the same job keeps threads from waiting twice for the largest group.
        """

        def search(cells: np.ndarray) -> list[np.ndarray]:
            pieces = inside.hidden_types() if (inside := self.inside(cells)) else [cells]
            if and_states and len(pieces) == 1:
                self.states(cells)
            return pieces

        found = []
        while groups:
            pieces = each(search, sorted(groups, key=len, reverse=True))  # the longest job first
            found += [own[0] for own in pieces if len(own) == 1]
            groups = [piece for own in pieces if len(own) > 1 for piece in own]
        return found

    def states(self, cells: np.ndarray) -> Level:
        """As groups of the whole's cells."""
        if (inside := self.inside(cells)) is None:
            return Level([cells], [], [])
        if (key := fingerprint(cells)) not in self.levels:
            judge = Judge([inside.view], self.settings, as_types=False)
            level = confirm(inside.plausible_states(self.settings.q), judge, WITH_GRADIENTS)
            self.levels[key] = Level([cells[group] for group in level.groups], level.splits, level.comparisons)
        return self.levels[key]
