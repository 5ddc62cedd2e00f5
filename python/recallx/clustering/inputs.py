"""From an AnnData to the plain arrays that clustering works on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..counts import cell_column
from ..errors import InputError, check_choice
from ..preprocess.selection import LEAST_CELLS, Selection, select_genes
from ..progress import counted
from .pair import SEVERAL_COPIES
from .settings import Settings


def gather(adata: Any, layer: str | None, n_top_genes: int, settings: Settings) -> Selection:
    """The variable genes' counts, with the batches and the embedding that the settings name."""
    data = select_genes(adata, layer, n_top_genes)
    copies = {"resolution": 1, "countsplit": np.inf}.get(settings.strategy, SEVERAL_COPIES)
    if len(data.genes) < (least := max(int(np.ceil(1 / (copies * settings.q) - 1e-9)), 1)):
        raise InputError(
            f"`adata` has {counted(len(data.genes), 'variable gene')}, and at `q` = {settings.q} the test cannot "
            f"select fewer than {least}. Give more genes, or raise `q`."
        )
    if settings.batch_key is not None:
        batch = pd.factorize(cell_column(adata, "batch_key", settings.batch_key).iloc[data.kept])[0]
        if (missing := np.count_nonzero(batch < 0)) or batch.max() >= len(batch) / 2:
            cause = f"is missing for {counted(missing, 'cell')}" if missing else f"has {batch.max() + 1:,} values"
            raise InputError(
                f'`batch_key` "{settings.batch_key}" {cause}. Give a column that names every cell\'s batch.'
            )
        data = replace(data, batch=batch)
    if settings.use_rep is None:
        settings.check_dims_within(min(len(data.library) - 1, len(data.genes)), "these cells and genes allow")
        return data
    check_choice("use_rep", settings.use_rep, list(adata.obsm))
    embedding = np.asarray(adata.obsm[settings.use_rep], np.float32).reshape(adata.n_obs, -1)[data.kept]
    settings.check_dims_within(embedding.shape[1], f'"{settings.use_rep}" has')
    if not np.isfinite(embedding).all():
        raise InputError(f'`use_rep` "{settings.use_rep}" has missing values. Drop those cells, or compute it again.')
    return replace(data, embedding=embedding if settings.columns is None else embedding[:, settings.columns])


def given_groups(adata: Any, groupby: str, data: Selection) -> tuple[Selection, np.ndarray, pd.Index]:
    """The cells that have a label, their codes, and the labels as text."""
    codes, values = pd.factorize(cell_column(adata, "groupby", groupby).iloc[data.kept], sort=True)
    labelled = np.flatnonzero(codes >= 0)
    if len(labelled) < LEAST_CELLS or len(values) > min(len(labelled) / 2, 1000):
        raise InputError(
            f'`groupby` "{groupby}" has {counted(len(values), "value")} on {counted(len(labelled), "cell")}. '
            f"Give a column of at most 1,000 clusters, on {LEAST_CELLS} cells or more."
        )
    names = pd.Index([as_label(value) for value in values])
    return data if len(labelled) == len(codes) else data.subset(labelled), codes[labelled], names


def as_label(value: Any) -> str:
    """1, 1.0 and "1" name the same cluster."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
