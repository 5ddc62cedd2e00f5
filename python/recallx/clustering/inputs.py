"""From an AnnData to the plain arrays that clustering works on."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.groups import with_batches
from ..data.selection import LEAST_CELLS, Selection
from ..data.sources import find_counts
from ..errors import InputError, check_choice
from ..preprocess.variable_genes import select_genes
from .settings import Settings


def gather(adata: Any, layer: str | None, n_top_genes: int, settings: Settings, copies: float) -> Selection:
    """The variable genes' counts, with the batches and the embedding that the settings name.

    `copies` is the most knockoffs a gene that the test will draw.
    """
    data = select_genes(find_counts(adata, layer, least_cells=LEAST_CELLS), n_top_genes)
    settings.check_enough_genes(len(data.genes), copies)
    data = with_batches(adata, settings.batch_key, data)
    if settings.use_rep is None:
        settings.check_dims_within(min(len(data.library) - 1, len(data.genes)), "these cells and genes allow")
        return data
    check_choice("use_rep", settings.use_rep, list(adata.obsm))
    embedding = np.asarray(adata.obsm[settings.use_rep], np.float32).reshape(adata.n_obs, -1)[data.kept]
    settings.check_dims_within(embedding.shape[1], f'"{settings.use_rep}" has')
    if not np.isfinite(embedding).all():
        raise InputError(f'`use_rep` "{settings.use_rep}" has missing values. Drop those cells, or compute it again.')
    return replace(data, embedding=embedding if settings.columns is None else embedding[:, settings.columns])
