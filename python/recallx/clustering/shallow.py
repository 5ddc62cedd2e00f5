"""Shallow barcodes: so few molecules are a multinomial draw, from some cluster's profile or from the ambient one."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logit, softmax

from ..compute.sparse import rows_times
from ..data.selection import Selection
from ..preprocess.classifier import DISPERSION
from ..preprocess.labels import evenly, membership
from ..preprocess.profiles import Profiles

_MOST_POOLED, _PRIOR_MOLECULES, _ROUNDS = 500, 5, 20
_SHALLOW_CELLS = 0.05  # real cells that are expected to be shallow, for each deep one
_LEAST_AMBIENT = 20_000  # molecules in empty barcodes, for a profile of their own


def place_shallow(
    parts: list[Selection],
    waiting: np.ndarray,
    data: Selection,
    leaves: list[np.ndarray],
    type_of: np.ndarray,
    given_types: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `waiting` barcodes of `parts` that are cells, their leaves and their confidence. The others are empty."""
    counts, cells = sp.vstack([part.counts for part in parts], "csr"), np.concatenate([part.cells for part in parts])
    library, genes = np.concatenate([part.library for part in parts]), np.searchsorted(data.genes, parts[0].genes)
    pools, sizes = (
        Profiles.of(data, [evenly(own, _MOST_POOLED) for own in leaves]),
        np.array([len(own) for own in leaves]),
    )
    molecules = _with_the_rest(pools.counts[:, genes], pools.library[:, 0])
    average = (sizes / pools.cells[:, 0]) @ molecules + 1
    empty, average = ~waiting[cells], average / average.sum()
    if library[empty].sum() >= _LEAST_AMBIENT:
        ambient = _with_the_rest(counts[empty].sum(0)[None], library[empty].sum(keepdims=True))
    else:
        ambient = average[None] * pools.library.sum()
    expected = average * (molecules := np.vstack([molecules, ambient])).sum(1, keepdims=True)
    ratios = np.log((molecules + _PRIOR_MOLECULES) / (expected + _PRIOR_MOLECULES))
    ratios /= 1 + DISPERSION * np.median(library[~empty]) * average  # an abundant gene's molecules come in bursts
    ratios -= np.log(np.exp(ratios) @ average)[:, None]

    counts, cells, library = counts[~empty], cells[~empty], library[~empty]
    # Every molecule counts as one of the other genes, and those of the telling genes make up the difference.
    fits = rows_times(counts, (ratios[:, :-1] - ratios[:, -1:]).T)
    fits += np.outer(library.astype(np.float32), ratios[:, -1].astype(np.float32))
    as_leaves = fits[:, :-1] + np.log(sizes / sizes.sum(), dtype=np.float32)
    if given_types is None:
        best = as_leaves.max(1)
        as_cell = best + np.log(np.exp(as_leaves - best[:, None]).sum(1))
        kept = ~_are_droplets(fits[:, -1] - as_cell, int(empty.sum()), _SHALLOW_CELLS * len(data))
        cells, as_leaves = cells[kept], as_leaves[kept]
    chances = softmax(as_leaves, axis=1) @ membership(type_of)
    types = chances.argmax(1) if given_types is None else given_types[cells]
    leaf = np.where(type_of == types[:, None], as_leaves, -np.inf).argmax(1)
    return cells, leaf, chances[np.arange(len(cells)), types]


def _with_the_rest(counts: np.ndarray, library: np.ndarray) -> np.ndarray:
    """One more column, for all the other genes."""
    return np.column_stack([counts, (library - counts.sum(1)).clip(0)]).astype(float)


def _are_droplets(log_odds: np.ndarray, empty: int, cells: float) -> np.ndarray:
    """Their share among shallow barcodes is fitted by EM, from a prior of so many `empty` ones and so many `cells`.

    Where there is one cluster, it is the ambient profile, and only that prior can decide.
    """
    chance = np.full(len(log_odds), 0.5)
    for _ in range(_ROUNDS):
        chance = expit(log_odds + logit((chance.sum() + empty + 0.5) / (len(chance) + empty + cells + 1)))
    return chance > 0.5
