"""Candidate clusters from the real genes, or from the user's embedding."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..compute.sparse import times
from ..compute.threads import each, spans
from ..data.selection import Selection
from ..evidence.gap import leading_axes, usable_dims
from ..preprocess.batches import align_batches
from ..preprocess.communities import partitioner
from ..preprocess.labels import at_most, indicators
from ..preprocess.neighbours import NEIGHBOURS, Index, nearest, shared_neighbours
from ..preprocess.normalize import Scaled, Scaler, expression_of, regress_out
from ..preprocess.pca import count_above_noise, pca
from .settings import Settings

LEAST_DIMS = 10
_SEARCHES = (30, 10), (128, 24)  # components, and Lanczos steps
MOST_LEARNT_FROM = 20_000
_VOTERS = 9


@dataclass(frozen=True)
class EmbeddedGraph:
    """An embedding of some cells, and the neighbour graph of a sample of them."""

    points: np.ndarray
    sample: np.ndarray
    graph: sp.csr_array

    @classmethod
    def of(cls, points: np.ndarray, sample: np.ndarray) -> EmbeddedGraph:
        neighbours = min(max(len(points) // 10, 8), NEIGHBOURS)  # small groups show only in small neighbourhoods
        return cls(points, sample, shared_neighbours(nearest(points[sample], neighbours)))

    def propose(self, settings: Settings, rng: np.random.Generator) -> np.ndarray:
        """Communities of the sample, which the other cells join by their neighbours' vote."""
        labels = partitioner(self.points[self.sample], self.graph, settings.algorithm, rng)(settings.start)
        if len(labels) == len(self.points):
            return labels
        votes = labels[Index(self.points[self.sample]).nearest(self.points, _VOTERS)].astype(np.int16)
        support = sum((votes == column[:, None]).view(np.int8) for column in votes.T)
        everyone = votes[np.arange(len(votes)), np.argmax(support, axis=1)].astype(np.int64)
        everyone[self.sample] = labels
        return everyone


def sample_of(cells: int, rng: np.random.Generator, most: int = MOST_LEARNT_FROM) -> np.ndarray:
    return at_most(np.arange(cells), most, rng)


def embed_all(data: Selection, columns: np.ndarray | None, rng: np.random.Generator) -> EmbeddedGraph:
    """All cells on scaled genes, in as many components as stand above the noise unless `columns` are given."""
    cells, sample = np.arange(len(data.library)), sample_of(len(data.library), rng)
    if data.embedding is not None:
        return EmbeddedGraph.of(data.embedding, sample)
    expression = expression_of(data, sample)
    scaler = Scaler.fit(expression)
    within = regress_out(scaler(expression).values, indicators(data.batch[sample]))
    if columns is None:
        axes = _axes_above_noise(within, np.sign(scaler.weights))
    else:
        axes = pca(within, columns[-1] + 1, most_steps=10).axes[:, columns]
    return EmbeddedGraph.of(_place(data, cells, within.values, axes, lambda block: scaler(block).values), sample)


def _axes_above_noise(matrix: Scaled, gene_variances: np.ndarray) -> np.ndarray:
    """Each type needs about one component of its own. Most data have few, so a short search comes first."""
    for most, steps in _SEARCHES:
        components = pca(matrix, min(most, *matrix.values.shape), most_steps=steps)
        if (signal := count_above_noise(components, gene_variances)) < most:
            break
    return components.axes[:, : max(signal, LEAST_DIMS)]


def embed_subset(data: Selection, cells: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Some cells in their own top components. Genes are unscaled, which shows what `embed_all` may miss."""
    if data.embedding is not None:
        return leading_axes(data.embedding[cells])
    within = regress_out(expression_of(data, cells[sample]), indicators(data.batch[cells[sample]]))
    axes = pca(within, usable_dims(len(cells)), most_steps=6).axes
    return _place(data, cells, within.values, axes, lambda block: block)


def _place(
    data: Selection,
    cells: np.ndarray,
    learnt_from: sp.csc_array,
    axes: np.ndarray,
    prepare: Callable[[sp.csc_array], sp.csc_array],
) -> np.ndarray:
    """Axes are learnt within batches, but cells are placed uncorrected and then aligned: batches differ in make-up."""
    if learnt_from.shape[0] == len(cells):
        points = times(learnt_from, axes)
    else:
        points = np.vstack(
            each(lambda rows: times(prepare(expression_of(data, cells[rows])), axes), spans(len(cells), 2048))
        )
    points -= points.mean(0, dtype=np.float64)
    return align_batches(points, data.batch[cells])
