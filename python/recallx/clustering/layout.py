"""The cells in two dimensions."""

import random
from typing import Any

import numpy as np
import pandas as pd

from ..compute.threads import using_threads
from ..data.groups import Nuisance
from ..data.selection import LEAST_CELLS, SomeCells, select
from ..data.sources import find_counts
from ..errors import InputError, check_choice
from ..preprocess.labels import evenly, members
from ..preprocess.neighbours import nearest
from ..preprocess.variable_genes import choose_genes
from .figures import colours
from .result import ClusterResult
from .settings import USUAL_GENES
from .views import whole_view

_USUAL_BASES = "X_umap", "umap", "X_tsne", "tsne"
_MOST_LAID_OUT, _LEAST_OF_A_CLUSTER, _MOST_DRAWN = 4000, 30, 100_000
_NEIGHBOURS, _EPOCHS, _LEAST_DISTANCE, _FIRST_SPREAD = 15, 100, 0.5, 10


def cell_points(result: ClusterResult, adata: Any, basis: str | None = None) -> pd.DataFrame:
    """Labelled cells in the user's embedding, or else a sample of them in a new UMAP. `attrs` says which."""
    basis = basis or next((name for name in _USUAL_BASES if name in adata.obsm), None)
    labelled = np.flatnonzero(result.fine_labels.notna())
    if basis is None:
        cells, points = _new_umap(result, adata, len(labelled))
    else:
        check_choice("basis", basis, list(adata.obsm))
        if (points := np.asarray(adata.obsm[basis], float).reshape(len(result.labels), -1)).shape[1] < 2:
            raise InputError(f'`basis` "{basis}" has one dimension. Give an embedding with two.')
        cells = evenly(labelled[np.isfinite(points[labelled, :2]).all(1)], _MOST_DRAWN)
        points = points[cells]
    table = pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "confidence": result.confidence.to_numpy()[cells]})
    for level, labels in (("type", result.labels), ("state", result.fine_labels)):
        table[level] = labels.array[cells]
        table[f"{level}_colour"] = table[level].astype(str).map(colours(result))
    shown = f", {len(cells):,} of {len(labelled):,} cells" if len(cells) < len(labelled) else ""
    table.attrs = {"title": f"{(basis or 'UMAP').removeprefix('X_')}{shown}"}
    return table


def _new_umap(result: ClusterResult, adata: Any, labelled: int) -> tuple[np.ndarray, np.ndarray]:
    """By igraph, which takes seconds where umap-learn takes most of a minute to compile."""
    import igraph

    counts, wanted = (
        find_counts(adata, result.settings.get("layer"), least_cells=LEAST_CELLS),
        np.zeros(len(result.labels), bool),
    )
    for cells in members(result.fine_labels.cat.codes.to_numpy() + 1)[1:]:
        wanted[evenly(cells, max(len(cells) * _MOST_LAID_OUT // labelled, _LEAST_OF_A_CLUSTER))] = True
    columns = [
        [name for name in np.atleast_1d(result.settings.get(part, [])) if name in adata.obs.columns]
        for part in ("batch_key", "covariates")
    ]
    with using_threads(None):
        source = SomeCells(counts, wanted)
        data = select(source, choose_genes(counts, source, int(result.settings.get("n_top_genes", USUAL_GENES))))
        view = whole_view(Nuisance.of(adata, columns[0], columns[1], wanted).added_to(data), None)
        others = nearest(points := view.directions, _NEIGHBOURS)[:, 1:]
    edges = np.column_stack([np.repeat(np.arange(len(points)), others.shape[1]), others.ravel()])
    distances = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    start = np.pad(points[:, :2], ((0, 0), (0, 2 - min(points.shape[1], 2)))) * _FIRST_SPREAD
    igraph.set_random_number_generator(random.Random(0))
    try:
        graph = igraph.Graph(len(points), edges.tolist(), directed=True)
        layout = graph.layout_umap(
            dist=distances.tolist(), seed=start.tolist(), epochs=_EPOCHS, min_dist=_LEAST_DISTANCE
        )
    finally:
        igraph.set_random_number_generator(random)
    return data.cells, np.array(layout.coords)
