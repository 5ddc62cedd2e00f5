"""Judging a model on labelled cells."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..compute.threads import running
from ..data.sources import find_counts
from ..errors import InputError, check_between, check_whole, warn
from ..io.matrices import opened
from ..progress import counted
from . import metrics
from .annotations import groups_of, person_columns, read_labels, strata_of
from .loading import load_model
from .matching import Match
from .model import ExpansionModel
from .predict import PROBABILITY, Scores, score_cells
from .seen import of_training_patients


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How well predictions matched labels.

    Attributes
    ----------
    model
        The model's name.
    metrics
        A row for all cells, for each stratum, and for the arithmetic and harmonic means over the finest strata: the
        number of `cells`, the share `expanded`, `AUROC`, `AUPRC`, `F1`, `Brier`, `error_rate`, `false_positive_rate`,
        `false_negative_rate` and `calibration_error`. After cross-validation each is a mean over the folds, and
        there are rows for each fold and patient too.
    intervals
        The 95% interval of each, from resampling patients. A stratum with one patient has none.
    curves
        Points on each stratum's "roc", "precision-recall" and "calibration" curve.
    predictions
        The probability and label of each cell that was judged.
    """

    model: str
    metrics: pd.DataFrame
    intervals: pd.DataFrame
    predictions: pd.DataFrame
    _strata: pd.DataFrame

    @cached_property
    def curves(self) -> pd.DataFrame:
        return metrics.curves(*_labels_and_scores(self.predictions), self._strata, _folds(self.predictions))

    def __repr__(self) -> str:
        rows = ~self.metrics.index.str.startswith("patient: ") | ("fold" not in self.predictions)
        shown = self.metrics.loc[rows, ["cells", "AUROC", "AUPRC", "F1", "Brier", "error_rate"]]
        return f'Evaluation of "{self.model}"\n{shown.round(3).rename_axis(None).to_string()}'

    @classmethod
    def of(
        cls, model: str, predictions: pd.DataFrame, strata: pd.DataFrame, patients: np.ndarray | None, **options: Any
    ) -> Evaluation:
        tables = metrics.tables(
            *_labels_and_scores(predictions), strata, patients, folds=_folds(predictions), **options
        )
        return cls(model, *tables, predictions, strata)


def _labels_and_scores(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return predictions["expanded"].to_numpy(float), predictions[PROBABILITY].to_numpy()


def _folds(predictions: pd.DataFrame) -> np.ndarray | None:
    return predictions["fold"].to_numpy() if "fold" in predictions else None


def evaluate_expansion(
    data: Any,
    model: str | os.PathLike | ExpansionModel = "gene_sets",
    *,
    label_key: str = "expansion",
    strata: str | list[str] | None = None,
    include_training: bool | str = False,
    threshold: float = 0.5,
    n_bootstrap: int = 200,
    min_overlap: float = 0.5,
    species: str = "human",
    layer: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> Evaluation:
    """Compare a model's predictions with the labels of the cells that have one.

    Parameters
    ----------
    data, model, threshold, min_overlap, species, layer, n_jobs, verbose
        As in `predict_expansion`.
    label_key
        The column of labels: "expanded" and "non-expanded" in any letter case, booleans, or 1 and 0.
    strata
        The columns to report by. By default `tissue_type` and `imputed_labels`, where they exist.
    include_training
        By default the model's training cells, and all other cells of their patients, are left out, as they flatter
        it. "patients" takes those other cells in, as when new patients bear old names. True takes in all.
    n_bootstrap, seed
        How many times to resample the patients (`study` and `patient`) for the intervals, and the seed for that.

    Examples
    --------
    >>> import recallx
    >>> result = recallx.evaluate_expansion(recallx.simulate_t_cells(600), verbose=False)
    >>> bool(result.metrics.loc["overall", "AUROC"] > 0.7)
    True
    """
    check_between("threshold", threshold, 0, 1)
    check_whole("n_bootstrap", n_bootstrap, 0)
    check_whole("seed", seed, 0)
    model = load_model(model, verbose=verbose)
    with running(n_jobs, verbose), opened(data) as adata:
        cells, labels, scores = score_labelled(adata, model, label_key, include_training, min_overlap, species, layer)
        columns = person_columns(adata) if n_bootstrap else []
        patients = groups_of(adata, "n_bootstrap", columns, cells) if columns else None
        predictions = pd.DataFrame(
            {PROBABILITY: scores.probability[cells], "expanded": labels > 0}, adata.obs_names[cells]
        )
        options = {"threshold": threshold, "n_bootstrap": n_bootstrap, "seed": seed}
        return Evaluation.of(model.name, predictions, strata_of(adata, strata, cells), patients, **options)


def score_labelled(
    adata: Any,
    model: ExpansionModel,
    label_key: str,
    include_training: bool | str,
    min_overlap: float,
    species: str,
    layer: str | None,
) -> tuple[np.ndarray, np.ndarray, Scores]:
    """The labelled cells that are new to the model, their labels, and the scores of all cells."""
    if include_training not in (False, True, "patients"):
        raise InputError(f'`include_training` is {include_training!r}. Give true, false or "patients".')
    counts, labels = find_counts(adata, layer), read_labels(adata, label_key)
    match = Match(counts.var, model, species)
    match.check_overlap(min_overlap)
    scores = score_cells(counts, match, hash_cells=True)
    usable = ~np.isnan(labels) & ~np.isnan(scores.probability)
    trained = np.isin(scores.fingerprints, model.training_cells).any(axis=1)
    related = np.zeros_like(usable) if include_training else of_training_patients(model, adata, trained)
    trained &= usable & (include_training in (False, "patients"))
    related &= usable & ~trained
    if not len(cells := np.flatnonzero(usable & ~trained & ~related)):
        raise InputError(
            "Every labelled cell is empty, trained this model or is from a patient who did. Give other patients, or "
            'else `include_training="patients"` for their other cells, or `include_training=True` for all.'
        )
    if trained.any():
        warn(f"{counted(trained.sum(), 'cell')} trained this model and are left out. See `include_training`.")
    if related.any():
        warn(
            f"{counted(related.sum(), 'cell')} are from patients who trained this model, and are left out. If other "
            'people bear their names, give `include_training="patients"`.'
        )
    return cells, labels[cells], scores
