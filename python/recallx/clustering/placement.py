"""Give every barcode its type, its state and a confidence, or leave it without."""

from dataclasses import dataclass

import numpy as np

from ..compute.threads import each
from ..data.selection import Selection
from ..preprocess.classifier import Classifier, batch_shifts, learn
from ..preprocess.labels import evenly, group_means, labels_of, members
from .inputs import Tissue
from .outcome import Outcome
from .shallow import place_shallow

_MOST_EMPTY = 20_000  # barcodes pooled for the ambient profile
_MISPLACED = 8  # the lead in fit by which another type takes a cell that was learnt from


@dataclass(frozen=True)
class Placement:
    leaf: np.ndarray  # numbered through all types, and -1 without a label
    confidence: np.ndarray


@dataclass(frozen=True)
class _Sorter:
    """A classifier, and the shift of each batch that it was learnt from."""

    classifier: Classifier
    shifts: np.ndarray

    @classmethod
    def learnt(cls, data: Selection, cells: np.ndarray, labels: np.ndarray, batches: int) -> tuple[_Sorter, np.ndarray]:
        """With the held-out scores of those cells."""
        classifier, scores = learn(data, labels, cells)
        shifts = batch_shifts(scores - classifier.centres[labels], data.batch[cells], batches)
        return cls(classifier, shifts), scores - shifts[data.batch[cells]]

    def chances(self, data: Selection, cells: np.ndarray) -> np.ndarray:
        scores = self.classifier.scores(data, cells) - self.shifts[data.batch[cells]]
        return self.classifier.chances(self.classifier.fits(scores))


def place(tissue: Tissue, outcome: Outcome, given_types: np.ndarray | None = None) -> Placement:
    """With `given_types`, all cells keep their type."""
    data, batches, depths = outcome.data, len(tissue.nuisance.batch_names), tissue.depths
    leaves = [state for states in outcome.leaves for state in states]
    type_of = np.repeat(np.arange(len(outcome.leaves)), [len(states) for states in outcome.leaves])
    first_leaf, own_leaf = np.searchsorted(type_of, np.unique(type_of)), labels_of(leaves)
    leaf, confidence = np.full(len(depths.library), -1), np.full(len(depths.library), np.nan)
    by_type, scores = _Sorter.learnt(data, np.arange(len(data)), type_of[own_leaf], batches)
    fits = by_type.classifier.fits(scores)
    own_leaf = _corrected(own_leaf, type_of, scores, fits) if outcome.movable else own_leaf
    types = type_of[own_leaf]
    leaf[data.cells], confidence[data.cells] = own_leaf, by_type.classifier.chances(fits)[np.arange(len(data)), types]
    if not (waiting := (leaf < 0) & (depths.placeable if given_types is None else given_types >= 0)).any():
        return Placement(leaf, confidence)

    def state_sorter(cells: np.ndarray) -> _Sorter | None:
        states = own_leaf[cells] - own_leaf[cells].min()
        return _Sorter.learnt(data, cells, states, batches)[0] if states.any() else None

    def place_deep(chunk: Selection, cells: np.ndarray) -> None:
        chances, names = by_type.chances(chunk, cells), chunk.cells[cells]
        found = chances.argmax(1) if given_types is None else given_types[names]
        leaf[names], confidence[names] = first_leaf[found], chances[np.arange(len(cells)), found]

        def sort_states(kind: int) -> None:
            if sorter := by_state[kind]:
                leaf[names[found == kind]] += sorter.chances(chunk, cells[found == kind]).argmax(1)

        each(sort_states, np.unique(found))

    by_state = each(state_sorter, members(types)) if (waiting & depths.deep).any() else []
    genes = np.unique(np.concatenate([sorter.classifier.genes for sorter in (by_type, *by_state) if sorter]))
    wanted, shallow = waiting.copy(), []
    if given_types is None and (waiting & ~depths.deep).any():
        wanted[evenly(np.flatnonzero(~depths.placeable), _MOST_EMPTY)] = True
    for chunk in tissue.chunks(wanted, genes):
        if (deep := depths.deep[chunk.cells]).any():
            place_deep(chunk, np.flatnonzero(deep))
        shallow += [] if deep.all() else [chunk.subset(np.flatnonzero(~deep))]
    if shallow:
        cells, leaf[cells], confidence[cells] = place_shallow(shallow, waiting, data, leaves, type_of, given_types)
    return Placement(leaf, confidence)


def _corrected(leaf: np.ndarray, type_of: np.ndarray, scores: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """Components weigh all genes alike, so they misplace some cells where a few strong genes part two types."""
    moves = fits.max(1) - fits[np.arange(len(leaf)), type_of[leaf]] > _MISPLACED
    moves &= (np.bincount(leaf, moves) < np.bincount(leaf) / 2)[leaf]
    centres, corrected = group_means(scores, leaf), leaf.copy()
    closeness = scores[moves] @ centres.T - (centres**2).sum(1) / 2
    corrected[moves] = np.where(type_of == fits[moves].argmax(1)[:, None], closeness, -np.inf).argmax(1)
    return corrected
