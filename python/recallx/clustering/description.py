"""What each type and state is like: its markers, its neighbour, its depth and its batches."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.selection import Selection
from ..preprocess.classifier import telling_genes
from ..preprocess.labels import evenly, members
from ..preprocess.normalize import TARGET_SUM
from ..preprocess.profiles import Profiles
from .flags import flags
from .inputs import Tissue
from .naming import Clusters

_TOP_MARKERS, _DOTTED_MARKERS = 5, 3
_LEAST_FOLD, _LEAST_DETECTION, _MOST_LOG_FOLD = 1.5, 0.1, 4
_MOST_POOLED = 500


def describe(
    tissue: Tissue, data: Selection, clusters: Clusters, pairs: pd.DataFrame, confidence: np.ndarray, genes: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of clusters, and that of their top markers' expression. Types are set against types, and states
    against their siblings."""
    learnt = [np.searchsorted(data.cells, cells) for cells in clusters.learnt]
    leaves = Profiles.of(data, [evenly(cells, _MOST_POOLED) for cells in learnt]).standing_for(
        [len(own) for own in learnt]
    )
    cells = dict(zip(clusters.leaves, members(clusters.leaf + 1)[1:], strict=True))
    cells |= dict(zip(clusters.types, members(clusters.kind + 1)[1:], strict=True))
    families = [("", clusters.types, leaves.joined(clusters.type_of))]
    for name, own in zip(clusters.types, members(clusters.type_of), strict=True):
        families += [(name, [clusters.leaves[at] for at in own], leaves[own])] if len(own) > 1 else []
    telling = telling_genes(leaves)
    rows, dots, symbols = [], [], genes.to_numpy(object)[data.genes]
    for parent, names, pools in families:
        top, nearest = _top_markers(pools), _nearest(names, pools, pairs)
        quality = [_quality(tissue, cells[name], confidence) for name in names]
        depth, mitochondrial = (np.array([own[part] for own in quality]) for part in ("depth", "mitochondrial"))
        if not parent:
            types = pools.columns(telling), depth, mitochondrial
            flagged = flags(*types, len(names))
        else:  # a state may be its siblings mixed with another type
            others = np.array(clusters.types) != parent
            sources = pools.columns(telling).beside(types[0][others]), np.append(depth, types[1][others])
            flagged = flags(*sources, np.append(mitochondrial, types[2][others]), len(names))
        for at, name in enumerate(names):
            row: dict[str, Any] = {"cluster": name, "level": "state" if parent else "type", "type": parent or name}
            row |= {"n_cells": len(cells[name]), "flag": flagged[at], "markers": ", ".join(symbols[top[at]])}
            rows.append(row | nearest[at] | quality[at])
        dots.append(_dots(parent, names, pools, top, symbols))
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


def _nearest(names: list[str], pools: Profiles, pairs: pd.DataFrame) -> list[dict[str, str]]:
    """Of those that it was tested against, the cluster whose pooled counts are most alike."""
    place, verdicts = {name: at for at, name in enumerate(names)}, np.full((len(names),) * 2, "", object)
    for first, second, verdict in zip(
        *(pairs[part].tolist() for part in ("cluster_1", "cluster_2", "verdict")), strict=True
    ):
        if first in place and second in place:
            verdicts[place[first], place[second]] = verdicts[place[second], place[first]] = verdict
    closest = np.where(verdicts != "", pools.distances(), np.inf).argmin(1)
    return [
        {"nearest": names[at] if own[at] else "", "verdict": own[at]} for own, at in zip(verdicts, closest, strict=True)
    ]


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


def _dots(
    parent: str, names: list[str], pools: Profiles, top: list[np.ndarray], symbols: np.ndarray
) -> dict[str, np.ndarray]:
    shown = pd.unique(np.concatenate([own[:_DOTTED_MARKERS] for own in top]))
    return {
        "within": np.full(len(names) * len(shown), parent, object),
        "cluster": np.repeat(np.array(names, object), len(shown)),
        "gene": np.tile(symbols[shown], len(names)),
        "detected": pools.detection[:, shown].ravel(),
        "expression": np.log1p(pools.shares[:, shown] * TARGET_SUM).ravel(),
    }
