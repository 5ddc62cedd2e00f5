"""What each type and state is like: its markers, its neighbour, its depth and its batches."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.depth import Depths
from ..preprocess.classifier import telling_genes
from ..preprocess.labels import evenly, members
from ..preprocess.normalize import TARGET_SUM
from ..preprocess.profiles import Profiles
from .flags import flags
from .inputs import Tissue
from .naming import Clusters
from .outcome import Outcome

_TOP_MARKERS, _DOTTED_MARKERS = 5, 3
_LEAST_FOLD, _LEAST_DETECTION, _MOST_LOG_FOLD = 1.5, 0.1, 4
_MOST_POOLED = 500


class Family(NamedTuple):
    """The types, or the states of one type, in the order of the outcome. They are set against each other."""

    leaves: np.ndarray  # the first of each member
    pools: Profiles
    top: list[np.ndarray]
    flags: list[str]
    distances: np.ndarray


def families_of(outcome: Outcome, depths: Depths) -> list[Family]:
    """The types first. This needs only the cells that were learnt from, and so need not wait for the others."""
    data, states = outcome.data, [state for own in outcome.leaves for state in own]
    type_of = np.repeat(np.arange(len(outcome.leaves)), [len(own) for own in outcome.leaves])
    leaves = Profiles.of(data, [evenly(cells, _MOST_POOLED) for cells in states]).standing_for(
        [len(own) for own in states]
    )
    types, telling, kinds = leaves.joined(type_of), telling_genes(leaves), members(type_of)
    measures = np.column_stack([depths.library, depths.mitochondrial])[data.cells]
    of_types = np.array([np.median(measures[np.concatenate(own)], axis=0) for own in outcome.leaves])
    sources = types.columns(telling)
    first_leaves = np.array([own[0] for own in kinds])
    found = [Family(first_leaves, types, _top_markers(types), flags(sources, of_types, len(types)), types.distances())]
    for kind, own in enumerate(kinds):
        if len(own) > 1:  # a state may be its siblings mixed with another type
            pools, others = leaves[own], np.arange(len(types)) != kind
            medians = np.vstack([*(np.median(measures[states[at]], axis=0) for at in own), of_types[others]])
            flagged = flags(pools.columns(telling).beside(sources[others]), medians, len(own))
            found.append(Family(own, pools, _top_markers(pools), flagged, pools.distances()))
    return found


def describe(
    tissue: Tissue,
    families: list[Family],
    clusters: Clusters,
    pairs: pd.DataFrame,
    confidence: np.ndarray,
    genes: np.ndarray,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of clusters, and that of their top markers' expression."""
    cells = dict(zip(clusters.leaves, members(clusters.leaf + 1)[1:], strict=True))
    cells |= dict(zip(clusters.types, members(clusters.kind + 1)[1:], strict=True))
    verdicts = {frozenset(pair): verdict for *pair, verdict in pairs[["cluster_1", "cluster_2", "verdict"]].to_numpy()}
    rows, dots = [], []
    for family in [families[0], *sorted(families[1:], key=lambda own: clusters.renumbered[own.leaves[0]])]:
        leaves = clusters.renumbered[family.leaves]
        kinds, order = [clusters.types[kind] for kind in clusters.type_of[leaves]], np.argsort(leaves)
        parent, names = ("", kinds) if family is families[0] else (kinds[0], [clusters.leaves[at] for at in leaves])
        for at in order:
            name = names[at]
            # Of those that it was tested against, the cluster whose pooled counts are most alike.
            tested = (names[other] for other in np.argsort(family.distances[at], kind="stable"))
            nearest = next((other for other in tested if frozenset((name, other)) in verdicts), "")
            row: dict[str, Any] = {"cluster": name, "level": "state" if parent else "type", "type": kinds[at]}
            row |= {"n_cells": len(cells[name]), "flag": family.flags[at], "markers": ", ".join(genes[family.top[at]])}
            row |= {"nearest": nearest, "verdict": verdicts.get(frozenset((name, nearest)), "")}
            rows.append(row | _quality(tissue, cells[name], confidence))
        dots.append(_dots(parent, [names[at] for at in order], family, order, genes))
    expression = {name: np.concatenate([own[name] for own in dots]) for name in dots[0]}
    text = dict.fromkeys(["within", "cluster", "gene"], str)
    return pd.DataFrame(rows).set_index("cluster"), pd.DataFrame(expression).astype(text)


def _top_markers(pools: Profiles) -> list[np.ndarray]:
    """The genes that are most raised, in most of a group's cells and few of the others'."""
    if len(pools) == 1:
        return [np.zeros(0, int)]
    others, top = pools.others(), []
    for folds, own, elsewhere in zip(pools.folds_over(others), pools.detection, others.detection, strict=True):
        raised = np.flatnonzero((folds >= _LEAST_FOLD) & (own >= _LEAST_DETECTION))
        scores = np.log2(folds[raised]).clip(max=_MOST_LOG_FOLD) * (own[raised] - elsewhere[raised] / 2)
        top.append(raised[np.argsort(-scores, kind="stable")[:_TOP_MARKERS]])
    return top


def _quality(tissue: Tissue, cells: np.ndarray, confidence: np.ndarray) -> dict[str, float | str]:
    batch, names = tissue.nuisance.batch[cells], tissue.nuisance.batch_names
    shares = np.bincount(batch[batch >= 0], minlength=1) / (batch >= 0).sum().clip(1)
    return {
        "confidence": confidence[cells].mean(),
        "depth": np.median(tissue.depths.library[cells]),
        "mitochondrial": np.median(tissue.depths.mitochondrial[cells]),
        "n_batches": 1 / (shares @ shares).clip(1e-9),
        "main_batch": names[shares.argmax()],
        "main_batch_share": shares.max(),
    }


def _dots(parent: str, names: list[str], family: Family, order: np.ndarray, genes: np.ndarray) -> dict[str, np.ndarray]:
    shown = pd.unique(np.concatenate([family.top[at][:_DOTTED_MARKERS] for at in order]))
    pools = family.pools.columns(shown)[order]
    return {
        "within": np.full(len(names) * len(shown), parent, object),
        "cluster": np.repeat(np.array(names, object), len(shown)),
        "gene": np.tile(genes[shown], len(names)),
        "detected": pools.detection.ravel(),
        "expression": np.log1p(pools.shares * TARGET_SUM).ravel(),
    }
