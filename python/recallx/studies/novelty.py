"""Groups of cells that fit no cluster of a reference."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..clustering.agglomerate import edge_weights, links_of
from ..clustering.confirm import Judge
from ..clustering.strategies.merge import FINE_RESOLUTION, discrete_groups
from ..clustering.views import whole_view
from ..data.selection import Selection
from ..evidence.calibration import Calibration
from ..evidence.lineage import LEAST_PLAIN, LINEAGE_FOLD, PLAIN_FOLD, raised
from ..evidence.verdict import LEAST_TESTED, Comparison
from ..preprocess.communities import Louvain
from ..preprocess.labels import evenly, labels_of, members
from ..preprocess.profiles import Profiles

_MOST_POOLED, _MARKERS, _LEAST_DETECTION, _LEAST_SPECIFICITY = 500, 10, 0.2, 0.3
_TRUSTED_MISFIT = 2  # times the usual, for a group to show the batch's effect on each gene
_CELLS_A_VOTE, _PRIOR_MOLECULES = 50, 5
_LEAST_OWN, _PLAINLY_OWN = 4, 10  # genes in a cell that its cluster lacks
_MOST_LACKING, _NEAR = 2, 0.45  # a log2 change, and a share of the distance from a cluster to the next


class Novel(NamedTuple):
    group: int
    nearest: int
    test: Comparison | None  # against the sample's own cells of that cluster, if it has enough


def find_novel(
    data: Selection, variable: Selection, types: np.ndarray, reference: Profiles, calibration: Calibration
) -> tuple[np.ndarray, list[Novel]]:
    """Each cell's group within its own sample, and the groups that are new. `types` are the cells' best clusters."""
    whole = whole_view(variable, None)
    pieces = members(Louvain(whole.graph, np.random.default_rng(calibration.seed))(FINE_RESOLUTION))
    groups = discrete_groups(pieces, whole)
    pools, labels = Profiles.of(data, [evenly(cells, _MOST_POOLED) for cells in groups]), labels_of(groups)
    shares = np.array([np.bincount(types[cells], minlength=len(reference)) / len(cells) for cells in groups])
    nearest, suspects = shares.argmax(1), _unexplained(pools, shares, reference)
    judge = Judge([whole], calibration, as_types=True)
    known, found = ~np.isin(labels, suspects), []
    for at in suspects:
        test, theirs = None, np.flatnonzero(known & (types == nearest[at])).astype(np.int32)
        if len(theirs) >= LEAST_TESTED:
            sides = members(np.select([labels == at, known & (types == nearest[at])], [0, 1], 2))
            test = judge(groups[at], theirs, links_of(edge_weights(whole.graph, sides))[0, 1])
        found += [Novel(at, int(nearest[at]), test)] if test is None or test.verdict != "noise" else []
    return labels, found


def _unexplained(pools: Profiles, shares: np.ndarray, reference: Profiles) -> list[int]:
    """The groups with plain markers that neither their clusters nor the batch account for.

    A treatment or a donor adds some markers too. So fewer are needed where a group lacks those of its cluster.
    """
    expected, sizes = [reference.mixed(own) for own in shares], pools.cells[:, 0]
    misfit = np.array([_distance(pools[[at]], own) for at, own in enumerate(expected)])
    votes = np.minimum(sizes, _CELLS_A_VOTE)
    usual = np.quantile(misfit, 1 / 3, weights=votes, method="inverted_cdf")
    weights = (votes / sizes * (misfit <= _TRUSTED_MISFIT * usual))[:, None]
    seen, foreseen = pools.counts * weights, np.vstack([own.shares for own in expected]) * pools.library * weights
    all_seen, all_foreseen = seen.sum(0) + _PRIOR_MOLECULES, foreseen.sum(0) + _PRIOR_MOLECULES
    sizeable = reference.cells[:, 0] >= LEAST_TESTED
    spacing = np.where(sizeable, reference.distances(), np.inf).min(1)

    def is_novel(at: int) -> bool:
        own, home = pools[[at]], shares[at].argmax()
        counts = expected[at].counts * (all_seen - seen[at]) / (all_foreseen - foreseen[at])
        in_batch = replace(expected[at], counts=counts, library=counts.sum(1, keepdims=True))
        if raised(in_batch, own, LINEAGE_FOLD).sum() < LEAST_PLAIN:
            return False
        foreign = raised(own, expected[at], PLAIN_FOLD) & raised(own, in_batch, PLAIN_FOLD)
        genes = (own.detection - in_batch.detection)[foreign].clip(0).sum()
        lacking = np.clip(-_marker_change(own, in_batch, reference, home, sizeable), 0, _MOST_LACKING)
        far = _distance(own, in_batch) > _NEAR * spacing[home]
        return bool(genes > _PLAINLY_OWN or (far and (genes * 2**lacking >= _LEAST_OWN or lacking == _MOST_LACKING)))

    return [at for at in range(len(pools)) if sizes[at] >= LEAST_TESTED and is_novel(at)]


def _distance(first: Profiles, second: Profiles) -> float:
    return float(first.beside(second).distances()[0, 1])


def _marker_change(own: Profiles, expected: Profiles, reference: Profiles, home: int, sizeable: np.ndarray) -> float:
    """The median log2 change of the genes that are most particular to a cluster, less that of its usual genes."""
    molecule, detection = 3 / reference.library[home], reference.detection[home]
    elsewhere = reference.shares[sizeable & (np.arange(len(reference)) != home)].max(0, initial=0)
    specificity = np.log2((reference.shares[home] + molecule) / (elsewhere + molecule)) * np.sqrt(detection)
    specificity *= (usual := detection > _LEAST_DETECTION)
    markers = np.argsort(-specificity, kind="stable")[:_MARKERS]
    if not len(markers := markers[specificity[markers] > _LEAST_SPECIFICITY]):
        return 0.0
    changes = np.log2(own.folds_over(expected)[0])
    return float(np.median(changes[markers]) - np.median(changes[usual]))
