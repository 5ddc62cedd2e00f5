"""The merge strategy: propose clusters, and keep a pair apart only if it has markers and a gap."""

import numpy as np

from ...compute.threads import each
from ...data.selection import Selection
from ...evidence.gap import gap_between
from ...evidence.verdict import PairTester, pair_key
from ...preprocess.labels import by_size, members
from ...progress import counted, say
from ..agglomerate import Tried, confirm, merge
from ..outcome import Outcome, tested_outcome
from ..proposal import embed_all
from ..refine import LEAST_FOUND_INSIDE, sharpen, split_hidden_groups, without_strays
from ..settings import Settings


def cluster_by_merging(data: Selection, settings: Settings) -> Outcome:
    rng = np.random.default_rng(settings.seed)
    embedded = embed_all(data, settings.columns, rng)
    tester, steps = PairTester(data, settings, embedded.points), []

    def reached(step: str, labels: np.ndarray) -> np.ndarray:
        steps.append((step, labels.max() + 1))
        say(f"{step.capitalize()}: {counted(labels.max() + 1, 'cluster')}.")
        return labels

    def wide_or_judged_apart(first: np.ndarray, second: np.ndarray) -> bool:
        # Pairs with a plain gap wait for the last round, when their cells are final.
        return gap_between(embedded.points, first, second).is_open or tester.compare(first, second).stays_apart(
            settings.keep_gradients
        )

    labels, early = merge(reached("proposed", embedded.propose(settings, rng)), embedded, wide_or_judged_apart)
    groups = members(reached("merged", labels))
    pieces = [
        piece for found in each(lambda cells: split_hidden_groups(data, cells, settings), groups) for piece in found
    ]
    for number, piece in enumerate(pieces):
        labels[piece] = number
    labels = sharpen(reached("looked inside", without_strays(by_size(labels), data, rng)), embedded, data, settings)
    labels, late = confirm(labels, embedded, tester, settings.keep_gradients)
    tried = early + late + _batches_within(reached("confirmed", labels), tester)

    final = [str(number) for number in range(labels.max() + 1)]
    pieces_of: dict[int, int] = {}

    def name_piece(cells: np.ndarray) -> str:
        home = int(np.bincount(labels[cells]).argmax())
        pieces_of[home] = pieces_of.get(home, 0) + 1
        return f"{home}_{pieces_of[home]}"

    dims = np.arange(embedded.points.shape[1]) if settings.columns is None else settings.columns
    facts = {settings.level_name: settings.start, "dims": dims + 1}
    return tested_outcome(labels, final, name_piece, tester, tried, steps, facts)


def _batches_within(labels: np.ndarray, tester: PairTester) -> Tried:
    """Compare a batch that lies wholly in one cluster with the rest of it: alignment may have hidden a cell type."""
    batch, tried = tester.data.batch, []
    for cells in members(labels):
        sizes = np.bincount(batch[cells], minlength=batch.max() + 1)
        sizes *= sizes >= 0.95 * np.bincount(batch)
        alone = batch[cells] == sizes.argmax()
        if LEAST_FOUND_INSIDE <= sizes.max() <= len(cells) - LEAST_FOUND_INSIDE:
            tester.compare(cells[alone], cells[~alone])
            tried.append(pair_key(cells[alone], cells[~alone]))
    return tried
