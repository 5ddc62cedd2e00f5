"""Cells as some genes show them: all cells by the variable genes, or one type by genes of its own."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from ..compute.sparse import times
from ..data.selection import Selection
from ..evidence.gap import Gap, gap_between, leading_axes
from ..evidence.verdict import Fingerprint, fingerprint
from ..preprocess.batches import align_batches, remove_shifts
from ..preprocess.labels import indicators, numbered
from ..preprocess.neighbours import NEIGHBOURS, nearest, shared_neighbours
from ..preprocess.normalize import Scaled, Scaler, log_normalize, regress_out, variances
from ..preprocess.pca import count_above_noise, pca
from ..preprocess.variable_genes import locally_variable

# Subtle types lie in components under the edge of the noise. Those are kept too, as far as there are cells for them.
_LEAST_DIMS, _USUAL_DIMS, _CELLS_PER_DIM = 30, 40, 30
_SEARCHES = (48, 9), (128, 16)  # components, and Lanczos steps
_TARGET_SHARE = 0.4  # of the median library. A larger target gives a single molecule too much weight.
_LOCAL_GENES, _LOCAL_DIMS, _LOCAL_STEPS = 1000, 16, 5
_EXACT_UP_TO = 4096
_DAMPING = 1.0


@dataclass(frozen=True)
class View:
    cells: np.ndarray  # their places in the whole, ascending
    data: Selection
    points: np.ndarray  # where gaps are measured
    directions: np.ndarray  # where neighbours are sought
    graph: sp.csr_array
    given: bool  # the user's embedding, whose gaps may be its own making
    gaps: dict[tuple[Fingerprint, ...], Gap] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: np.ndarray, data: Selection, points: np.ndarray, directions: np.ndarray, given: bool) -> View:
        neighbours = min(max(len(points) // 10, 8), NEIGHBOURS)  # small groups show only in small neighbourhoods
        return cls(
            cells, data, points, directions, shared_neighbours(nearest(directions, neighbours, _EXACT_UP_TO)), given
        )

    def gap(self, first: np.ndarray, second: np.ndarray) -> Gap:
        """Between groups of this view's cells, measured once."""
        if (key := (fingerprint(first), fingerprint(second))) not in self.gaps:
            self.gaps[key] = gap_between(self.points, first, second)
        return self.gaps[key]

    def places(self, cells: np.ndarray) -> np.ndarray | None:
        """Where these cells of the whole lie here, if they all do."""
        if len(cells) > len(self.cells) or cells[0] not in self.cells:
            return None
        places = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        return places if (self.cells[places] == cells).all() else None


def whole_view(data: Selection, columns: np.ndarray | None, embedding: np.ndarray | None = None) -> View:
    """On scaled genes, in as many components as stand above the noise unless `columns` are given."""
    cells = np.arange(len(data))
    if embedding is not None:
        return View.of(cells, data, embedding[data.cells], embedding[data.cells], True)
    expression = _expression(data)
    scaler = Scaler.fit(expression)
    within = regress_out(scaler(expression).values, np.column_stack([indicators(data.batch), data.covariates]))
    if columns is None:
        axes = _axes_above_noise(within, np.sign(scaler.weights))
    else:
        axes = pca(within, columns[-1] + 1, most_steps=10).axes[:, columns]
    # Axes are learnt within batches, but cells are placed uncorrected and then aligned: batches differ in make-up.
    points = times(within.values, axes)
    if covariates := data.covariates.shape[1]:
        points -= within.design[:, -covariates:] @ (within.effects[-covariates:] @ axes)
    points = align_batches(points - points.mean(0, dtype=np.float64).astype(np.float32), data.batch)
    return View.of(cells, data, points, _unit_length(points), False)


def _axes_above_noise(matrix: Scaled, gene_variances: np.ndarray) -> np.ndarray:
    """Each type needs about one component of its own. Most data have few, so a short search comes first."""
    for most, steps in _SEARCHES:
        components = pca(matrix, min(most, *matrix.values.shape), most_steps=steps)
        if (signal := count_above_noise(components, gene_variances)) < most:
            break
    usual = min(max(components.cells // _CELLS_PER_DIM, _LEAST_DIMS), _USUAL_DIMS)
    return components.axes[:, : max(signal, usual)]


def local_view(data: Selection, whole: View, cells: np.ndarray) -> View | None:
    """Some cells in their own components, joined to those of the whole. None if all that they show is noise."""
    own = data.subset(cells, locally_variable(data, cells, _LOCAL_GENES))
    if len(own.genes) < 2:
        return None
    if whole.given:
        points = leading_axes(whole.points[cells]).astype(np.float32)
        return View.of(cells, own, points, points, True)
    expression, batch = _expression(own), numbered(own.batch)
    scaled = Scaler.fit(expression, _DAMPING)(expression).values
    within = regress_out(scaled, np.column_stack([indicators(batch), np.log(own.library), own.covariates]))
    components = pca(within, min(_LOCAL_DIMS, *scaled.shape), most_steps=_LOCAL_STEPS)
    if not (signal := count_above_noise(components, variances(scaled)[1])):
        return None
    points = remove_shifts(components.scores[:, : max(signal, 2)], batch)
    inherited = leading_axes(whole.directions[cells])
    joined = np.hstack([_unit_spread(points), _unit_spread(inherited)]).astype(np.float32)
    return View.of(cells, own, points, joined, False)


def _expression(data: Selection) -> sp.csc_array:
    return log_normalize(data.by_gene(), data.library, _TARGET_SHARE * np.median(data.library))


def _unit_length(points: np.ndarray) -> np.ndarray:
    """Depth and noise move a cell towards the centre or away from it, and hardly turn it."""
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)


def _unit_spread(points: np.ndarray) -> np.ndarray:
    return points / max(np.sqrt(points.var(0).sum()), 1e-12)
