"""From one split of a cohort to a calibrated model."""

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from ...compute.threads import spans, stream
from ...data.counts import BLOCK_CELLS
from ...errors import InputError, require, warn
from ...progress import say, talking, track
from ..metrics import tables
from ..model import ExpansionModel, Scorer
from ..seen import bands_of, fingerprints, remembering
from .calibration import calibrate
from .task import Task

NETWORKS = ("mlp", "autoencoder")
_CHANCE = 0.55
_ENOUGH_PATIENTS, _FOLDS = 10, 3  # to calibrate on, and the further fits that stand in for them
_SAMPLED_CELLS = 4096


def check_options(kind: str, checkpoint: str | os.PathLike | None, device: str | None) -> None:
    if kind in NETWORKS:
        require("torch", f'The kind "{kind}"')
    elif checkpoint or device:
        raise InputError(f'`checkpoint` and `device` are for the networks. Leave them out for the kind "{kind}".')


def fit(
    task: Task, kind: str, checkpoint: str | os.PathLike | None = None, device: str | None = None
) -> ExpansionModel:
    """A model that is not yet calibrated."""
    scorer: Scorer
    if kind in NETWORKS:
        from . import networks

        scorer, history = networks.fit(task, kind, checkpoint, device)
    elif kind == "lightgbm":
        from . import trees

        scorer, history = trees.fit(task)
    else:
        from . import linear

        scorer, history = linear.fit(task, kind)
    return ExpansionModel(kind, kind, task.steps, scorer, settings=task.settings | {"seed": task.seed}, history=history)


def calibrated(model: ExpansionModel, task: Task, device: str | None = None) -> ExpansionModel:
    """The model, calibrated on scores that fits gave to patients whom they had not seen, and with its `metrics`.

    Each fit's scores are taken about their mean in its own training cells. That mean follows the share of expanded
    cells among them, which is low just when the share among those left out is high.
    """
    cohort, scores, centre = task.cohort, task.scores(model.scorer.score), _centre(model, task)
    out_of_fold = np.full(len(cohort.cells), np.nan)
    out_of_fold[task.validation] = scores - centre
    for fold in _further_folds(model, task):
        with talking(False):
            twin = fit(fold, model.kind, device=device)
        out_of_fold[fold.validation] = fold.scores(twin.scorer.score) - _centre(twin, fold)
    known = np.isfinite(out_of_fold)
    slope, at_centre = calibrate(out_of_fold[known], cohort.labels[known], cohort.patients.of_cell[known])
    intercept = at_centre - slope * centre
    labels, strata = cohort.labels[task.validation], cohort.strata.iloc[task.validation]
    metrics = tables(labels, expit(slope * scores + intercept), strata, None)[0]
    return replace(model, calibration=(slope, intercept), metrics=metrics)


def _centre(model: ExpansionModel, task: Task) -> float:
    return float(task.scores(model.scorer.score, task.train[:: len(task.train) // _SAMPLED_CELLS + 1]).mean())


def _further_folds(model: ExpansionModel, task: Task) -> Iterator[Task]:
    """Folds of the training patients, unless the validation patients are enough.

    Each has the model's own number of steps and penalties, so that its scores are on the same scale.
    """
    cohort, kept = task.cohort, model.history[model.history["kept"]].iloc[0]
    if len(np.unique(cohort.patients.of_cell[task.validation])) >= _ENOUGH_PATIENTS:
        return
    settings = task.settings | {name: float(kept[name]) for name in ("l1", "l2") if name in kept}
    folds = cohort.patients.among(task.train).folds(_FOLDS, task.seed)
    for number in track(range(_FOLDS), "Calibrating", _FOLDS):
        train, left_out = task.train[folds != number], task.train[folds == number]
        if len(left_out) and 0 < cohort.labels[train].sum() < len(train):
            yield Task(cohort, train, left_out, settings, task.seed, n_steps=int(kept["step"]))


def finished(model: ExpansionModel, task: Task, device: str | None = None) -> ExpansionModel:
    """The model as users get it: calibrated, and knowing its training cells and patients."""
    cohort, bands = task.cohort, bands_of(task.steps)
    blocks = spans(len(task.train), BLOCK_CELLS)
    prints = np.concatenate(list(stream(lambda own: fingerprints(cohort.store.read(task.train[own]), bands), blocks)))
    model = replace(calibrated(model, task, device), gene_bands=bands)
    say(repr(model))
    if (auroc := model.metrics.loc["overall", "AUROC"]) < _CHANCE:
        warn(f"The model is hardly better than chance on the validation patients (AUROC {auroc:.2f}). Add patients.")
    return remembering(model, prints, cohort.adata, cohort.cells[task.train], cohort.patients.columns)
