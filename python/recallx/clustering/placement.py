"""Give every barcode its type, its state and a confidence, or leave it without."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..compute.threads import each
from ..data.selection import Selection
from ..preprocess.classifier import Classifier, learn, telling_genes
from ..preprocess.labels import labels_of, members
from .inputs import Tissue
from .outcome import Outcome

_SHALLOW_CELLS = 0.05  # real cells that are shallow, for each deep one. Shallow barcodes beyond these are droplets.
_MOST_TEMPERED_ON = 5000


@dataclass(frozen=True)
class Placement:
    leaf: np.ndarray  # numbered through all types, and -1 without a label
    confidence: np.ndarray


@dataclass(frozen=True)
class Sorter:
    """A classifier, and the genes that it reads."""

    classifier: Classifier
    genes: np.ndarray

    def scores(self, data: Selection, cells: np.ndarray | None = None) -> np.ndarray:
        own = data.subset(cells, np.searchsorted(data.genes, self.genes))
        return self.classifier.scores(own) - self.classifier.shifts[own.batch]


def place(tissue: Tissue, outcome: Outcome, given_types: np.ndarray | None = None) -> Placement:
    """Cells that were learnt from keep their cluster. With `given_types`, all keep their type."""
    data, batches = outcome.data, len(tissue.nuisance.batch_names)
    types = labels_of([np.concatenate(states) for states in outcome.leaves])
    first_leaf = np.cumsum([0, *map(len, outcome.leaves)])
    leaf, confidence = np.full(len(tissue.depths.library), -1), np.full(len(tissue.depths.library), np.nan)
    leaf[data.cells] = labels_of([state for states in outcome.leaves for state in states])

    genes = _telling_genes(outcome, np.arange(len(data)), types)
    classifier, scores = learn(data.subset(genes=np.searchsorted(data.genes, genes)), types, batches)
    margins = _margins(classifier.log_likelihoods(scores, data.library) + np.log(classifier.shares), types)
    confidence[data.cells] = expit((sharpness := _sharpness(margins)) * margins)

    waiting = (leaf < 0) & (tissue.depths.placeable if given_types is None else given_types >= 0)
    if not waiting.any():
        return Placement(leaf, confidence)

    def state_sorter(cells: np.ndarray) -> Sorter | None:
        if not (states := leaf[data.cells[cells]] - leaf[data.cells[cells]].min()).any():
            return None
        own = _telling_genes(outcome, cells, states)
        return Sorter(learn(data.subset(cells, np.searchsorted(data.genes, own)), states, batches)[0], own)

    by_type, by_state = Sorter(classifier, genes), each(state_sorter, members(types))
    shallow = ~tissue.depths.deep
    droplet_odds = np.log(max(np.count_nonzero(shallow), 1) / (_SHALLOW_CELLS * np.count_nonzero(~shallow)))
    needed = np.unique(np.concatenate([sorter.genes for sorter in (by_type, *by_state) if sorter]))
    for chunk in tissue.chunks(waiting, needed):
        scores = by_type.scores(chunk)
        fits = classifier.log_likelihoods(scores, chunk.library) + np.log(classifier.shares)
        if given_types is None:
            ambient = classifier.log_likelihoods(scores, chunk.library, classifier.ambient[None])[:, 0] + droplet_odds
            found = np.where(shallow[chunk.cells] & (ambient > fits.max(1)), -1, fits.argmax(1))
        else:
            found = given_types[chunk.cells]
        confidence[chunk.cells] = np.where(found < 0, np.nan, expit(sharpness * _margins(fits, found)))

        def sort_states(kind: int, chunk: Selection = chunk, found: np.ndarray = found) -> None:
            cells = np.flatnonzero(found == kind)
            leaf[chunk.cells[cells]] = first_leaf[kind]
            if sorter := by_state[kind]:
                fits = sorter.classifier.log_likelihoods(sorter.scores(chunk, cells), chunk.library[cells])
                leaf[chunk.cells[cells]] += (fits + np.log(sorter.classifier.shares)).argmax(1)

        each(sort_states, np.unique(found[found >= 0]))
    return Placement(leaf, confidence)


def _telling_genes(outcome: Outcome, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return outcome.data.genes[telling_genes(outcome.data, [cells[places] for places in members(labels)])]


def _margins(fits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How much better each cell fits its own group than the best other."""
    own = np.arange(fits.shape[1]) == labels[:, None]
    return fits[np.arange(len(fits)), labels] - np.where(own, -np.inf, fits).max(1)


def _sharpness(margins: np.ndarray) -> float:
    """The factor that makes margins log odds. Scores are not normal, so the model alone is too sure."""
    factors, margins = np.geomspace(0.02, 1, 30), margins[:: 1 + len(margins) // _MOST_TEMPERED_ON]
    return float(factors[::-1][np.logaddexp(0, -factors[::-1, None] * margins).sum(1).argmin()])
