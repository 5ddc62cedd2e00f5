"""From one split of a cohort to a calibrated model."""

import os

import numpy as np
from scipy.special import expit

from ...errors import InputError, require, warn
from ...progress import say
from ..metrics import tables
from ..model import ExpansionModel, Scorer
from .task import Task

NETWORKS = ("mlp", "autoencoder")
_LEAST_SLOPE, _PRIOR_SD = 1e-3, 0.5
_LIKENESS = 0.01  # the correlation among a patient's cells, so that each patient is worth at most 100
_CHANCE = 0.55


def check_options(kind: str, checkpoint: str | os.PathLike | None, device: str | None) -> None:
    if kind in NETWORKS:
        require("torch", f'The kind "{kind}"')
    elif checkpoint or device:
        raise InputError(f'`checkpoint` and `device` are for the networks. Leave them out for the kind "{kind}".')


def fit(
    task: Task, kind: str, checkpoint: str | os.PathLike | None = None, device: str | None = None
) -> ExpansionModel:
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
    cohort, scores = task.cohort, task.scores(scorer.score)
    labels = cohort.labels[task.validation]
    slope, intercept = calibrate(scores, labels, cohort.patients.of_cell[task.validation])
    metrics = tables(labels, expit(slope * scores + intercept), cohort.strata.iloc[task.validation], None)[0]
    record = {"settings": task.settings | {"seed": task.seed}, "history": history, "metrics": metrics}
    seen = np.sort(cohort.fingerprints[task.train])
    return ExpansionModel(kind, kind, task.steps, scorer, (slope, intercept), **record, training_cells=seen)


def announce(model: ExpansionModel) -> None:
    say(repr(model))
    if (auroc := model.metrics.loc["overall", "AUROC"]) < _CHANCE:
        warn(f"The model is hardly better than chance on the validation patients (AUROC {auroc:.2f}). Add patients.")


def calibrate(scores: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> tuple[float, float]:
    """Platt's slope and intercept, drawn towards the model's own log-odds when there are few patients.

    One odd patient could otherwise flatten every prediction. The slope never reverses the ranking.
    """
    from scipy.optimize import minimize

    weights = 1 / (1 + _LIKENESS * np.bincount(patients)[patients])
    design, prior = np.column_stack([scores, np.ones(len(scores))]), np.array([1.0, 0.0])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        odds, away = design @ line, (line - prior) / _PRIOR_SD
        value = weights @ (np.logaddexp(0, odds) - labels * odds) + away @ away / 2
        return value, (weights * (expit(odds) - labels)) @ design + away / _PRIOR_SD

    slope, intercept = minimize(loss, prior, jac=True, bounds=[(_LEAST_SLOPE, None), (None, None)], tol=1e-12).x
    return float(slope), float(intercept)
