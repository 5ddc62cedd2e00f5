"""Scoring cells with a model."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..compute.rows import Rows
from ..compute.threads import running
from ..data.counts import Counts
from ..data.ownership import check_writable, write_columns
from ..data.sources import find_counts
from ..errors import InputError, check_between, listing, require, warn
from ..io.matrices import opened
from ..progress import counted, say
from ..version import __version__
from .annotations import check_key
from .lineage import EVIDENCE, t_cells
from .loading import BUILT_IN, load_model
from .matching import Match
from .model import ExpansionModel
from .models.network import Network
from .seen import fingerprints

CALLS = ["non-expanded", "expanded"]
PROBABILITY, PREDICTION = "expansion_probability", "expansion_prediction"
FORMAT_VERSION = 1


def predict_expansion(
    data: Any,
    model: str | os.PathLike | ExpansionModel = "gene_sets",
    *,
    cells: Any = None,
    threshold: float = 0.5,
    min_overlap: float = 0.5,
    species: str = "human",
    key_added: str = "expansion",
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
        A model, or whatever `load_model` takes. "gene_sets" is small and built in.
    cells
        The cells to score: their names, a boolean for each cell, or "all". By default, the cells that their own
        markers, or their neighbours', show to be T cells.
    threshold
        Cells with a higher probability are called expanded.
    min_overlap
        Refuse data that have less than this share of the model's genes, weighted by their part in its score.
    species
        "mouse" applies a human model to mouse genes, through their one-to-one orthologues.
    key_added
        How the names of the columns and the record begin, so that two models' results can stand side by side.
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
    scored or have no counts. Its `attrs` give the model's name and checksum, the version, the choice of cells and the
    overlap. An AnnData gets the columns in `obs`, and that record in `uns["expansion_prediction"]`.

    Examples
    --------
    >>> import recallx
    >>> recallx.predict_expansion(recallx.simulate_t_cells(200), verbose=False).columns.tolist()
    ['expansion_probability', 'expansion_prediction']
    """
    check_between("threshold", threshold, 0, 1)
    columns = prediction_columns(key_added)
    model = load_model(model, verbose=verbose)
    with running(n_jobs, verbose), opened(data) as adata:
        counts = find_counts(adata, layer)
        check_writable(adata, columns, "key_added")
        probability, record = predicted(
            counts, Match(counts.var, _on_device(model, device), species), cells, min_overlap
        )
        calls = pd.Categorical.from_codes(np.where(np.isnan(probability), -1, probability > threshold), CALLS)
        table = pd.DataFrame(dict(zip(columns, (probability, calls), strict=True)), counts.cells)
        table.attrs = record | {"threshold": threshold, "key_added": key_added}
        say(f"It calls {(probability > threshold).sum():,} of them expanded.")
        if model.name in BUILT_IN:
            say('The built-in models are small. For one trained on many cancers, see `model="pan_cancer_autoencoder"`.')
        write_columns(adata, table)
        adata.uns[columns[1]] = dict(table.attrs)
    return table


def prediction_columns(key_added: str) -> list[str]:
    check_key(key_added)
    return [f"{key_added}_probability", f"{key_added}_prediction"]


def predicted(counts: Counts, match: Match, cells: Any, min_overlap: float) -> tuple[np.ndarray, dict[str, Any]]:
    """The probability of each chosen cell, with NaN for the others, and the record of how it came about."""
    chosen, model = _chosen(cells, counts.cells), match.model
    record = {"format_version": FORMAT_VERSION, "recallx_version": __version__}
    record |= {"model": model.name, "model_checksum": model.checksum, **match.check_overlap(min_overlap)}
    if cells is None:
        match.check_markers()
    scores = score_cells(counts, match, find_t_cells=cells is None)
    chosen &= scores.is_t
    probability = np.where(chosen, scores.probability, np.nan)
    scored, others = int(np.isfinite(probability).sum()), int((~scores.is_t).sum())
    say(f'The model "{model.name}" scored {counted(scored, "cell")}.')
    if others:
        say(f"No score for {counted(others, 'cell')} without evidence of being T cells; see `cells`.")
    if empty := chosen.sum() - scored:
        say(f"No score for {counted(empty, 'cell')} without counts in the model's genes.")
    if not scored:
        warn("No cell got a score: none is a T cell with counts. To score cells whatever their markers, give `cells`.")
    choice = "T cells" if cells is None else "all" if chosen.all() else "given"
    return probability, record | {"cells": choice, "scored": scored, "not_t_cells": others}


def _on_device(model: ExpansionModel, device: str | None) -> ExpansionModel:
    if device in (None, "cpu"):
        return model
    if not isinstance(model.scorer, Network):
        raise InputError(f'`device` is for the networks. Leave it out for the kind "{model.kind}".')
    require("torch", "`device`")
    from .models.device import DeviceNetwork

    return replace(model, scorer=DeviceNetwork(model.scorer, str(device)))


class Scores(NamedTuple):
    probability: np.ndarray  # NaN for a cell without counts
    is_t: np.ndarray
    fingerprints: np.ndarray


def score_cells(counts: Counts, match: Match, *, find_t_cells: bool = False, hash_cells: bool = False) -> Scores:
    """In one pass over the counts."""
    model, alignment, coverage = match.model, match.alignment, match.coverage
    lineages = match.lineages if find_t_cells else None
    bands = model.gene_bands if hash_cells and len(model.gene_bands) else None

    def score(block: sp.csr_array, _: slice) -> tuple[Any, ...]:
        rows = Rows.of(block)
        library = rows.totals()
        evidence = lineages.evidence(rows, library) if lineages else 0
        aligned = alignment.apply(block)
        prints = 0 if bands is None else fingerprints(aligned, bands)
        empty = (library if model.data_format.whole_library else np.diff(aligned.starts)) == 0
        return np.where(empty, np.nan, model.probability(aligned, library / coverage)), evidence, prints

    n_cells = len(counts.cells)
    probability, evidence = np.empty(n_cells), np.empty(n_cells, EVIDENCE if lineages else bool)
    prints = np.empty((n_cells, 0 if bands is None else max(bands.max() + 1, 1)), np.int64)
    for rows, found in counts.map_blocks(score, "Scoring cells"):
        probability[rows], evidence[rows], prints[rows] = found
    if lineages is None:
        return Scores(probability, np.ones(n_cells, bool), prints)
    return Scores(probability, t_cells(evidence) if lineages.can_tell else ~evidence["is_other"], prints)


def genes_needed(var: pd.DataFrame, model: ExpansionModel) -> np.ndarray:
    """The columns that prediction reads, in either species. Of the others it needs only each cell's sum."""
    matches = [Match(var, model, species) for species in ("human", "mouse")]
    return np.any([(own.alignment.targets >= 0) | (own.lineages.places >= 0) for own in matches], axis=0)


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
