"""The merge strategy: propose clusters, and keep a pair apart only if it has markers and a gap."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..errors import listing, warn
from ..preprocess.communities import by_size
from ..preprocess.normalize import TARGET_SUM
from ..preprocess.selection import Selection
from ..progress import counted, say, track
from ..threads import each, stream
from .gap import gap_between, through_valley
from .merging import Centres, Tried, centroids, members, merge, neighbouring
from .proposal import Landscape, close_up, overview, sample_of
from .result import Outcome
from .settings import Settings
from .strays import without_strays
from .verdict import Fingerprint, Judge, fingerprint, pair_key

_LEAST_FOUND_INSIDE = 10
_MOST_FOR_A_BOUNDARY = 4000
_MOST_POOLED = 1000


def cluster_by_merging(data: Selection, settings: Settings) -> Outcome:
    rng = np.random.default_rng(settings.seed)
    land = overview(data, settings.columns, rng)
    judge, steps = Judge(data, settings, land.points), []

    def reached(step: str, labels: np.ndarray) -> np.ndarray:
        steps.append((step, labels.max() + 1))
        say(f"{step.capitalize()}: {counted(labels.max() + 1, 'cluster')}.")
        return labels

    def wide_or_judged_apart(first: np.ndarray, second: np.ndarray) -> bool:
        # Pairs with a plain gap wait for the last round, when their cells are final.
        return gap_between(land.points, first, second).is_open or judge.keeps_apart(first, second)

    labels, early = merge(reached("proposed", land.propose(settings, rng)), land, wide_or_judged_apart)
    groups = members(reached("merged", labels))
    pieces = [piece for found in each(lambda cells: _look_inside(data, cells, settings), groups) for piece in found]
    for number, piece in enumerate(pieces):
        labels[piece] = number
    labels = _sharpen(reached("looked inside", without_strays(by_size(labels), data, rng)), land, data, settings)
    labels, late = _confirm(labels, land, judge)
    tried = early + late + _batches_within(reached("confirmed", labels), judge)

    final = [str(number) for number in range(labels.max() + 1)]
    pieces_of: dict[int, int] = {}

    def name_piece(cells: np.ndarray) -> str:
        home = int(np.bincount(labels[cells]).argmax())
        pieces_of[home] = pieces_of.get(home, 0) + 1
        return f"{home}_{pieces_of[home]}"

    dims = np.arange(land.points.shape[1]) if settings.columns is None else settings.columns
    facts = {settings.level_name: settings.start, "dims": dims + 1}
    return _outcome(labels, final, name_piece, judge, tried, steps, facts)


def check_given(data: Selection, given: np.ndarray, names: pd.Index, settings: Settings) -> Outcome:
    """Merge the user's own clusters by the same verdicts. Merged clusters are named like "1+4"."""
    land = overview(data, settings.columns, np.random.default_rng(settings.seed))
    judge = Judge(data, settings, land.points)
    labels, tried = _confirm(given, land, judge)

    def name(cells: np.ndarray) -> str:
        return "+".join(names[np.unique(given[cells])])

    steps = [("given", len(np.unique(given))), ("confirmed", labels.max() + 1)]
    return _outcome(labels, [name(cells) for cells in members(labels)], name, judge, tried, steps, {})


def _confirm(labels: np.ndarray, land: Landscape, judge: Judge) -> tuple[np.ndarray, Tried]:
    """Merge by full verdicts. Pairs with a plain gap will most likely stay, so all are tested at once beforehand."""
    closest_by, groups = [centroids(land), _profiles(judge.data)], members(labels := by_size(labels))
    pairs = [(groups[a], groups[b]) for a, b in neighbouring(labels, land, closest_by)]
    ahead = stream(lambda pair: gap_between(land.points, *pair).is_open and judge.keeps_apart(*pair), pairs)
    list(track(ahead, "Testing pairs", len(pairs)))
    return merge(labels, land, judge.keeps_apart, closest_by)


def _look_inside(data: Selection, cells: np.ndarray, settings: Settings) -> list[np.ndarray]:
    """Groups that the overview lumped together. Searching finds shallow valleys by chance, so only deep ones count."""
    if len(cells) < 2 * _LEAST_FOUND_INSIDE:
        return [cells]
    rng = np.random.default_rng([settings.seed, *fingerprint(cells)])
    sample = sample_of(len(cells), rng)
    land = Landscape.of(close_up(data, cells, sample), sample)

    def deep_gap(first: np.ndarray, second: np.ndarray) -> bool:
        return min(len(first), len(second)) >= _LEAST_FOUND_INSIDE and gap_between(land.points, first, second).is_deep

    groups = members(merge(land.propose(settings, rng), land, deep_gap, [centroids(land)])[0])
    if len(groups) == 1:
        return [cells]
    return [piece for group in groups for piece in _look_inside(data, cells[group], settings)]


def _sharpen(labels: np.ndarray, land: Landscape, data: Selection, settings: Settings) -> np.ndarray:
    """Move the boundary between touching clusters into the valley that their own components show."""

    def moves(pair: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        cells = np.flatnonzero(np.isin(labels, pair))
        sample = sample_of(len(cells), np.random.default_rng([settings.seed, *pair]), _MOST_FOR_A_BOUNDARY)
        side = labels[cells] == pair[0]
        moved = through_valley(close_up(data, cells, sample), side) != side
        return cells[moved], np.where(side[moved], pair[1], pair[0])

    sharpened = labels.copy()
    for cells, homes in reversed(each(moves, neighbouring(labels, land))):  # the most connected pair has the last word
        sharpened[cells] = homes
    return sharpened


def _profiles(data: Selection) -> Centres:
    """Pooled expression. Unlike an embedding, it puts one type at two depths in one place."""

    known: dict[Fingerprint, np.ndarray] = {}

    def profile(cells: np.ndarray) -> np.ndarray:
        if (key := fingerprint(cells)) not in known:
            cells = cells[:: 1 + len(cells) // _MOST_POOLED]
            known[key] = np.log1p(TARGET_SUM * data.counts[cells].sum(0, dtype=float) / data.library[cells].sum())
        return known[key]

    def profiles(labels: np.ndarray) -> np.ndarray:
        return np.array(each(profile, members(labels)))

    return profiles


def _batches_within(labels: np.ndarray, judge: Judge) -> Tried:
    """Compare a batch that lies wholly in one cluster with the rest of it: alignment may have hidden a cell type."""
    batch, tried = judge.data.batch, []
    for cells in members(labels):
        sizes = np.bincount(batch[cells], minlength=batch.max() + 1)
        sizes *= sizes >= 0.95 * np.bincount(batch)
        alone = batch[cells] == sizes.argmax()
        if _LEAST_FOUND_INSIDE <= sizes.max() <= len(cells) - _LEAST_FOUND_INSIDE:
            judge.compare(cells[alone], cells[~alone])
            tried.append(pair_key(cells[alone], cells[~alone]))
    return tried


def _outcome(
    labels: np.ndarray,
    names: list[str],
    name_other: Callable[[np.ndarray], str],
    judge: Judge,
    tried: Tried,
    steps: list[tuple[str, int]],
    facts: dict,
) -> Outcome:
    final = {fingerprint(cells): name for cells, name in zip(members(labels), names, strict=True)}
    known: dict[Fingerprint, str] = dict(final)
    comparisons, rows = [judge.done[key] for key in dict.fromkeys(tried) if key in judge.done], []
    for test in comparisons:
        prints = [fingerprint(cells) for cells in test.groups]
        for cells, key in zip(test.groups, prints, strict=True):
            known[key] = known.get(key) or name_other(cells)
        measures = test.verdict, test.gap.separation, test.gap.valley, test.confounded, set(prints) <= final.keys()
        rows.append([*map(known.get, prints), *map(len, test.groups), *measures])
    types = {"cluster_1": str, "cluster_2": str, "size_1": int, "size_2": int, "verdict": str}
    types |= {"separation": float, "valley": float, "confounded": bool, "final": bool}
    pairs = pd.DataFrame(rows, columns=list(types)).astype(types)
    flagged = pairs[pairs["confounded"] & np.array([test.markers.n_markers > 0 for test in comparisons], bool)]
    if len(flagged):
        warn(
            f"{listing(flagged['cluster_1'] + ' / ' + flagged['cluster_2'], 4)}: these cells lie in different batches, "
            "so counts cannot tell whether they differ by batch or by biology. They were kept apart only where a gap "
            'survived the alignment of batches. See "confounded" in the table of pairs.'
        )
    history = pd.DataFrame(steps, columns=["step", "n_clusters"])
    return Outcome(labels, pairs, [test.markers for test in comparisons], history, facts, names)
