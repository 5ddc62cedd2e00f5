"""The training functions that users call."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...compute.threads import running
from ...errors import InputError, check_whole
from ...progress import counted, say
from ..evaluate import Evaluation
from ..model import ExpansionModel
from ..predict import PROBABILITY
from .cohort import Cohort, Source
from .fitting import calibrated, check_options, finished, fit
from .settings import settings_of
from .split import patients_of
from .task import Task


def train_expansion(
    data: Any,
    kind: str = "logistic",
    *,
    label_key: str = "expansion",
    split_by: str | Sequence[str] | None = None,
    validation: float | Sequence[str] = 0.2,
    genes: Sequence[str] | None = None,
    layer: str | None = None,
    checkpoint: str | os.PathLike | None = None,
    device: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
    **settings: Any,
) -> ExpansionModel:
    """Train a model of clonal expansion on the cells that have a label.

    Some patients are held out. They choose when to stop and help to calibrate the probabilities, so the model's own
    `metrics` are a little optimistic: report `cross_validate_expansion`, or `evaluate_expansion` on new patients.

    Parameters
    ----------
    data
        Raw counts, cells by genes: an AnnData in memory, backed or in Dask, or a path.
    kind
        "logistic", "svm", "lightgbm", "mlp" or "autoencoder". The last two need torch.
    label_key
        The column of labels: "expanded" and "non-expanded" in any letter case, booleans, or 1 and 0.
    split_by
        The columns whose groups are never on both sides of the split. By default `patient`, with `study` if it exists.
    validation
        The share of those groups to hold out, stratified by `cancer_type` if it exists; or their names, such as
        "study1:patient4".
    genes
        The model's genes, or "all". By default, all but TCR segments and mitochondrial genes.
    layer
        The layer of raw counts. By default, the first of `X`, `layers["counts"]` and `.raw` that holds them.
    checkpoint
        For the networks, a file that is written after each epoch. The same call then resumes from it.
    device
        For the networks, a torch device. By default a CUDA GPU if there is one.
    seed
        The same data, arguments and seed give the same model, at any number of threads.
    n_jobs
        The number of threads. By default, every core.
    verbose
        Show progress.
    **settings
        Of the pipeline, the augmentation and the kind, such as `clip`, `mask_rate`, `soft_loss_beta`, `epochs`,
        `hidden`, `auxiliary`, `decoder` and `loss`. docs/models.md lists them all.

    Examples
    --------
    >>> import recallx
    >>> model = recallx.train_expansion(recallx.simulate_t_cells(), verbose=False)
    >>> bool(model.metrics.loc["overall", "AUROC"] > 0.7)
    True
    """
    settings = settings_of(kind, settings)
    check_options(kind, checkpoint, device)
    check_whole("seed", seed, 0)
    with running(n_jobs, verbose), Source(data, label_key, split_by, genes, layer).opened() as cohort:
        task = Task(cohort, *split(cohort, validation, seed), settings, seed)
        return finished(fit(task, kind, checkpoint, device), task, device)


def split(
    cohort: Cohort, validation: float | Sequence[str], seed: int, cells: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The training and the validation cells among these, or among all."""
    cells = np.arange(len(cohort.cells)) if cells is None else cells
    patients = cohort.patients.among(cells)
    held = patients.hold_out(cohort.labels[cells], validation, seed)
    groups = counted(len(np.unique(patients.of_cell[held])), "group")
    say(f"Training on {counted((~held).sum(), 'cell')}, and validating on {held.sum():,} from {groups} held out.")
    return cells[~held], cells[held]


def cross_validate_expansion(
    data: Any,
    kind: str = "logistic",
    *,
    leave_out: str | Sequence[str] | None = None,
    folds: int = 5,
    label_key: str = "expansion",
    split_by: str | Sequence[str] | None = None,
    validation: float = 0.2,
    genes: Sequence[str] | None = None,
    n_bootstrap: int = 200,
    layer: str | None = None,
    device: str | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
    **settings: Any,
) -> Evaluation:
    """Score every labelled cell with a model that never saw its patient, or its study.

    Each fold repeats all of `train_expansion` on the other cells, with their own statistics and validation patients.
    Two folds' models need not be on one scale, so every metric is taken within each fold, and then averaged. The
    `metrics` also have a row for each fold and each patient, and the "mean of patients".

    Parameters
    ----------
    leave_out
        The columns whose groups are left out together, such as "study". By default, those of `split_by`.
    folds
        The number of folds, or of groups if there are fewer.
    n_bootstrap
        How many times to resample the patients for the intervals.
    data, kind, label_key, split_by, validation, genes, layer, device, seed, n_jobs, verbose, **settings
        As in `train_expansion`.

    Examples
    --------
    >>> import recallx
    >>> result = recallx.cross_validate_expansion(recallx.simulate_t_cells(), leave_out="study", verbose=False)
    >>> result.predictions["fold"].nunique()
    3
    """
    settings = settings_of(kind, settings)
    check_options(kind, None, device)
    for name, value, least in [("folds", folds, 2), ("n_bootstrap", n_bootstrap, 0), ("seed", seed, 0)]:
        check_whole(name, value, least)
    with running(n_jobs, verbose), Source(data, label_key, split_by, genes, layer).opened() as cohort:
        by_patient = leave_out is None or (leave_out == "patient" and split_by is None)
        groups = cohort.patients if by_patient else patients_of(cohort.adata, leave_out, cohort.cells, "leave_out")
        if len(groups.names) < 2:
            raise InputError(f'All cells are from "{groups.names[0]}", so none can be left out. Change `leave_out`.')
        fold, probability = groups.folds(folds, seed), np.empty(len(cohort.cells))
        for number in np.unique(fold):
            task = Task(cohort, *split(cohort, validation, seed, np.flatnonzero(fold != number)), settings, seed)
            model, left_out = calibrated(fit(task, kind, device=device), task, device), np.flatnonzero(fold == number)
            probability[left_out] = task.scores(model.probability_of_offsets, left_out)
        columns = {PROBABILITY: probability, "expanded": cohort.labels > 0, "fold": fold + 1}
        predictions = pd.DataFrame(columns, cohort.adata.obs_names[cohort.cells])
        patients = cohort.patients.names[cohort.patients.of_cell]
        return Evaluation.of(kind, predictions, cohort.strata, patients, n_bootstrap=n_bootstrap, seed=seed)
