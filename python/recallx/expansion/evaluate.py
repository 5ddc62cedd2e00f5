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
from .annotations import groups_of, patient_columns, read_labels, strata_of
from .loading import load_model
from .model import ExpansionModel
from .predict import PROBABILITY, score_cells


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
        `false_negative_rate` and `calibration_error`.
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
        return metrics.curves(*_labels_and_scores(self.predictions), self._strata)

    def __repr__(self) -> str:
        shown = self.metrics[["cells", "AUROC", "AUPRC", "F1", "Brier", "error_rate"]]
        return f'Evaluation of "{self.model}"\n{shown.round(3).rename_axis(None).to_string()}'

    @classmethod
    def of(
        cls, model: str, predictions: pd.DataFrame, strata: pd.DataFrame, patients: np.ndarray | None, **options: Any
    ) -> Evaluation:
        tables = metrics.tables(*_labels_and_scores(predictions), strata, patients, **options)
        return cls(model, *tables, predictions, strata)


def _labels_and_scores(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return predictions["expanded"].to_numpy(float), predictions[PROBABILITY].to_numpy()


def evaluate_expansion(
    data: Any,
    model: str | os.PathLike | ExpansionModel = "baseline",
    *,
    label_key: str = "expansion",
    strata: str | list[str] | None = None,
    include_training: bool = False,
    threshold: float = 0.5,
    n_bootstrap: int = 200,
    min_overlap: float = 0.5,
    layer: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> Evaluation:
    """Compare a model's predictions with the labels of the cells that have one.

    Parameters
    ----------
    data, model, threshold, min_overlap, layer, n_jobs, verbose
        As in `predict_expansion`.
    label_key
        The column of labels: "expanded" and "non-expanded" in any letter case, booleans, or 1 and 0.
    strata
        The columns to report by. By default `tissue_type` and `imputed_labels`, where they exist.
    include_training
        Also judge the cells that trained the model, which it knows by their counts. They flatter it.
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
        counts, labels = find_counts(adata, layer), read_labels(adata, label_key)
        scores = score_cells(counts, model, min_overlap, find_seen=not include_training)
        usable = ~np.isnan(labels) & scores["probability"].notna().to_numpy()
        seen = usable & scores["seen"].to_numpy()
        if not len(cells := np.flatnonzero(usable & ~seen)):
            raise InputError(
                "Every labelled cell is empty or trained this model. Give other cells, or `include_training=True`."
            )
        if seen.any():
            warn(f"{counted(seen.sum(), 'cell')} trained this model and are left out. See `include_training`.")
        columns = patient_columns(adata) if n_bootstrap else []
        patients = groups_of(adata, "n_bootstrap", columns, cells) if columns else None
        predictions = pd.DataFrame(
            {PROBABILITY: scores["probability"].to_numpy(), "expanded": labels > 0}, counts.cells
        )
        options = {"threshold": threshold, "n_bootstrap": n_bootstrap, "seed": seed}
        return Evaluation.of(model.name, predictions.iloc[cells], strata_of(adata, strata, cells), patients, **options)
