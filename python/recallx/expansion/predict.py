"""Scoring cells with a model."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.rows import Rows
from ..compute.threads import running
from ..data.counts import Counts
from ..data.sources import find_counts
from ..errors import InputError, check_between, listing, require, warn
from ..genes.alignment import Alignment
from ..io.matrices import opened
from ..progress import counted, say
from .data_format import fingerprints
from .lineage import Lineages
from .loading import load_model
from .model import ExpansionModel
from .models.network import Network

CALLS = ["non-expanded", "expanded"]
PROBABILITY, PREDICTION, RECORD = "expansion_probability", "expansion_prediction", "expansion_prediction"
FORMAT_VERSION = 1
_SOUND_OVERLAP = 0.8


def predict_expansion(
    data: Any,
    model: str | os.PathLike | ExpansionModel = "baseline",
    *,
    cells: Any = None,
    threshold: float = 0.5,
    min_overlap: float = 0.5,
    layer: str | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> pd.DataFrame:
    """Predict which T cells belong to expanded clones, from their expression alone.

    Parameters
    ----------
    data
        Raw counts, cells by genes: an AnnData in memory, backed or in Dask, or a path. Files are only read. Genes may
        be named by symbol or Ensembl ID.
    model
        A model, or whatever `load_model` takes. "baseline" is a small built-in score of known biology.
    cells
        The cells to score: their names, a boolean for each cell, or "all". By default, every cell but those whose
        lineage markers show that they are not T cells.
    threshold
        Cells with a higher probability are called expanded.
    min_overlap
        Refuse data that have less than this share of the model's genes, weighted by their expression in training.
    layer
        The layer of raw counts. By default, the first of `X`, `layers["counts"]` and `.raw` that holds them.
    device
        For a network, a torch device such as "cuda". By default the CPU, which needs no torch.
    n_jobs
        The number of threads. By default, every core.
    verbose
        Show progress, the overlap of genes and the numbers of cells.

    Returns
    -------
    A table by cell of `expansion_probability` and `expansion_prediction`, which are missing for cells that were not
    scored or have no counts. Its `attrs` name the model and give the overlap. An AnnData gets the columns in `obs`,
    and the record in `uns["expansion_prediction"]`.

    Examples
    --------
    >>> import recallx
    >>> recallx.predict_expansion(recallx.simulate_t_cells(200), verbose=False).columns.tolist()
    ['expansion_probability', 'expansion_prediction']
    """
    check_between("threshold", threshold, 0, 1)
    model = _on_device(load_model(model, verbose=verbose), device)
    with running(n_jobs, verbose), opened(data) as adata:
        counts = find_counts(adata, layer)
        chosen = _chosen(cells, counts.cells)
        scores = score_cells(counts, model, min_overlap, find_others=cells is None)
        scored = chosen & ~scores["other"].to_numpy() & scores["probability"].notna().to_numpy()
        probability = np.where(scored, scores["probability"], np.nan)
        calls = pd.Categorical.from_codes(np.where(scored, probability > threshold, -1), CALLS)
        table = pd.DataFrame({PROBABILITY: probability, PREDICTION: calls}, counts.cells)
        table.attrs = scores.attrs | {"format_version": FORMAT_VERSION, "threshold": threshold}
        table.attrs |= {"scored": int(scored.sum()), "not_t_cells": int(scores["other"].sum())}
        _tell(table, empty=int((chosen & ~scores["other"] & ~scored).sum()))
    if adata is data:
        adata.obs[PROBABILITY], adata.obs[PREDICTION], adata.uns[RECORD] = probability, calls, dict(table.attrs)
    return table


def _on_device(model: ExpansionModel, device: str | None) -> ExpansionModel:
    if device in (None, "cpu"):
        return model
    if not isinstance(model.scorer, Network):
        raise InputError(f'`device` is for the networks. Leave it out for the kind "{model.kind}".')
    require("torch", "`device`")
    from .models.device import DeviceNetwork

    return replace(model, scorer=DeviceNetwork(model.scorer, str(device)))


def score_cells(
    counts: Counts, model: ExpansionModel, min_overlap: float, *, find_others: bool = False, find_seen: bool = False
) -> pd.DataFrame:
    """Each cell's `probability`, whether it is of some `other` lineage, and whether it was `seen` in training."""
    alignment, record = _align(counts.var, model, min_overlap)
    lineages, whole_library = Lineages(counts.var) if find_others else None, model.data_format.whole_library

    def score(block: sp.csr_array, _: slice) -> tuple[np.ndarray, ...]:
        rows = Rows.of(block)
        library, nothing = rows.totals(), np.zeros(block.shape[0], bool)
        other = lineages.are_other(rows, library) if lineages else nothing
        aligned = alignment.apply(block)
        prints = fingerprints(aligned) if find_seen else nothing
        empty = (library if whole_library else np.diff(aligned.starts)) == 0
        return np.where(empty, np.nan, model.probability(aligned, library)), other, prints

    probability, other, prints = (np.empty(len(counts.cells), kind) for kind in (float, bool, np.int64))
    for rows, found in counts.map_blocks(score, "Scoring cells"):
        probability[rows], other[rows], prints[rows] = found
    seen = np.isin(prints, model.training_cells) if find_seen else False
    scores = pd.DataFrame({"probability": probability, "other": other, "seen": seen})
    scores.attrs = record
    return scores


def genes_needed(var: pd.DataFrame, model: ExpansionModel) -> np.ndarray:
    """The columns that prediction reads. Of the others it needs only each cell's sum."""
    return (model.data_format.catalogue.align(var).targets >= 0) | (Lineages(var).places >= 0)


def _align(var: pd.DataFrame, model: ExpansionModel, min_overlap: float) -> tuple[Alignment, dict[str, Any]]:
    """Genes that were hardly expressed in training hardly matter, and users often filter them out."""
    check_between("min_overlap", min_overlap, 0, 1)
    steps = model.data_format
    alignment = steps.catalogue.align(var)
    present = alignment.sources > 0
    overlap = float(np.average(present, weights=steps.mean.astype(float) if steps.mean.any() else None))
    found = f'{present.sum():,} of the {len(present):,} genes of the model "{model.name}"'
    found += f" ({overlap:.0%} of their expression)" * bool(steps.mean.any())
    if overlap < min_overlap:
        names = steps.symbols if any(steps.symbols) else steps.genes
        raise InputError(
            f"`data` has only {found}, too few for a meaningful prediction. Its genes begin "
            f"{listing(var.index[:3])} and the model's {listing(names[:3])}. Give all genes, by human symbol "
            "or Ensembl ID, or train a model on your own genes."
        )
    if overlap < _SOUND_OVERLAP:
        warn(f"`data` has only {found}. The others count as zeros, so trust the ranking more than the probabilities.")
    else:
        say(f"Found {found}.")
    record = {"model": model.name, "model_genes": len(present), "genes_found": int(present.sum()), "overlap": overlap}
    return alignment, record


def _chosen(cells: Any, names: pd.Index) -> np.ndarray:
    if cells is None or (isinstance(cells, str) and cells == "all"):
        return np.ones(len(names), bool)
    given = pd.Series([cells] if np.ndim(cells) == 0 and not isinstance(cells, set) else list(cells)).convert_dtypes()
    if given.dtype.kind == "b":
        if isinstance(cells, pd.Series) and not cells.index.equals(names) and cells.index.isin(names).all():
            return names.isin(cells.index[given.to_numpy(bool, na_value=False)])
        if len(given) != len(names):
            raise InputError(f"`cells` has {len(given):,} values for {len(names):,} cells. Give one for each cell.")
        chosen = given.to_numpy(bool, na_value=False)
    elif len(unknown := given[~given.isin(names)]):
        raise InputError(f"`cells` names {listing(unknown, 3)}, which `data` lacks. Give cell names, or booleans.")
    else:
        chosen = names.isin(given)
    if not chosen.any():
        raise InputError("`cells` chooses no cell. Choose at least one.")
    return chosen


def _tell(table: pd.DataFrame, empty: int) -> None:
    record, expanded = table.attrs, (table[PREDICTION] == CALLS[1]).sum()
    say(f'The model "{record["model"]}" scored {counted(record["scored"], "cell")}, and calls {expanded:,} expanded.')
    if record["not_t_cells"]:
        say(f"No score for {counted(record['not_t_cells'], 'cell')} with markers of other lineages; see `cells`.")
    if empty:
        say(f"No score for {counted(empty, 'cell')} without counts in the model's genes.")
    if not record["scored"]:
        warn("No cell got a score: none is a T cell with counts. To score cells whatever their markers, give `cells`.")
    if record["model"] == "baseline":
        say('The baseline is a simple signature. For trained models, see `model="pan_cancer_autoencoder"`.')
