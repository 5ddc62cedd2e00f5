"""From one split of a cohort to a calibrated model."""

import os
from importlib.util import find_spec

import numpy as np
from scipy.special import expit

from ...errors import InputError
from ..metrics import tables
from ..model import ExpansionModel, Scorer
from .task import Task

NETWORKS = ("mlp", "autoencoder")
_LEAST_SLOPE = 1e-3


def require(package: str, purpose: str) -> None:
    if find_spec(package) is None:
        raise InputError(f"{purpose} needs the Python package {package}. Install it with: pip install {package}")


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
    slope, intercept = calibrate(scores, labels)
    metrics = tables(labels, expit(slope * scores + intercept), cohort.strata.iloc[task.validation], None)[0]
    record = {"settings": task.settings | {"seed": task.seed}, "history": history, "metrics": metrics}
    seen = np.sort(cohort.fingerprints[task.train])
    return ExpansionModel(kind, kind, task.steps, scorer, (slope, intercept), **record, training_cells=seen)


def calibrate(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Platt's slope and intercept. His softened labels keep them finite, and the slope never reverses the ranking."""
    from scipy.optimize import minimize

    positives, centre, spread = labels.sum(), scores.mean(), scores.std() or 1
    targets = np.where(labels > 0, (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))
    design = np.column_stack([(scores - centre) / spread, np.ones(len(scores))])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        odds = design @ line
        return (np.logaddexp(0, odds) - targets * odds).mean(), (expit(odds) - targets) @ design / len(odds)

    slope, intercept = minimize(loss, [1, 0], jac=True, bounds=[(_LEAST_SLOPE, None), (None, None)], tol=1e-12).x
    return float(slope / spread), float(intercept - slope * centre / spread)
