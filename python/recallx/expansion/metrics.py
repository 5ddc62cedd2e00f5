"""How well probabilities match labels: overall, in strata, and over resamples of the patients."""

import math

import numpy as np
import pandas as pd

from ..compute.threads import each, kernel

METRICS = [
    "AUROC", "AUPRC", "F1", "Brier", "error_rate", "false_positive_rate", "false_negative_rate", "calibration_error",
]  # fmt: skip
_BINS, _CELLS_PER_BIN, _CURVE_POINTS = 10, 20, 200
type Curve = tuple[np.ndarray, np.ndarray]


def measure(
    labels: np.ndarray,
    scores: np.ndarray,
    threshold: float = 0.5,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """METRICS for each row of `weights`, which says how many times each group of cells counts."""
    if groups is None or weights is None:
        groups, weights = np.zeros(len(labels), np.int64), np.ones((1, 1))
    order = np.argsort(-scores, kind="stable")
    return _measure(labels[order] > 0, scores[order].astype(float), groups[order], weights, float(threshold))


def auroc(labels: np.ndarray, scores: np.ndarray) -> float:
    return float(measure(labels, scores)[0, 0])


def members(strata: pd.DataFrame) -> tuple[dict[str, np.ndarray], list[str]]:
    """The cells of each stratum, and the names of the finest ones. A missing value puts a cell in none."""
    found, finest = {"overall": np.arange(len(strata))}, ["overall"]
    for columns in [[name] for name in strata] + [list(strata)] * (strata.shape[1] > 1):
        parts = strata.groupby(columns).indices
        values = {key: key if isinstance(key, tuple) else (key,) for key in parts}
        named = {
            f"{' / '.join(columns)}: {' / '.join(values[key])}": parts[key] for key in sorted(parts) if all(values[key])
        }
        found, finest = found | named, list(named) or finest
    return found, finest


def harmonic_mean(values: np.ndarray) -> np.ndarray:
    """Over the first axis, without NaN. One zero makes it zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.isfinite(values).sum(0) / np.nansum(1 / values, 0)


def mean_of_defined(values: np.ndarray) -> np.ndarray:
    """Over the first axis, without NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, 0) / np.isfinite(values).sum(0)


def _split(cells: np.ndarray, by: np.ndarray | None) -> list[np.ndarray]:
    return [cells] if by is None else [cells[own] for own in pd.Series(cells).groupby(by[cells]).indices.values()]


def tables(
    labels: np.ndarray,
    probability: np.ndarray,
    strata: pd.DataFrame,
    patients: np.ndarray | None,
    *,
    folds: np.ndarray | None = None,
    threshold: float = 0.5,
    n_bootstrap: int = 0,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The metrics of each stratum, and their 95% intervals if there are patients to resample.

    With `folds`, cells are compared only within a fold, and each fold and each patient has a row too.
    """
    groups = np.zeros(len(labels), np.int64) if patients is None else pd.factorize(patients)[0]
    count = groups.max() + 1
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), n_bootstrap * (count > 1))
    weights, (cells, finest) = np.vstack([np.ones(count), draws]), members(strata)

    def within_folds(cells: np.ndarray) -> np.ndarray:
        parts = [
            measure(labels[own], probability[own], threshold, groups[own], weights) for own in _split(cells, folds)
        ]
        return mean_of_defined(np.array(parts))

    def add_rows(rows: dict[str, np.ndarray]) -> None:
        cells.update(rows)
        values.update(zip(rows, each(within_folds, rows.values()), strict=True))

    values: dict[str, np.ndarray] = {}
    add_rows(dict(cells))
    if finest != ["overall"]:
        stacked = np.array([values[name] for name in finest])
        values["mean"] = mean_of_defined(stacked)
        values["harmonic mean"] = harmonic_mean(stacked)
        cells |= dict.fromkeys(["mean", "harmonic mean"], np.concatenate([cells[name] for name in finest]))
    if folds is not None and patients is not None:
        everyone = cells["overall"]
        add_rows({f"fold: {folds[own[0]]}": own for own in _split(everyone, folds)})
        add_rows(by_patient := {f"patient: {patients[own[0]]}": own for own in _split(everyone, patients)})
        each_patient = np.array([values[name][0] for name in by_patient])
        times = weights[:, [groups[own[0]] for own in by_patient.values()]]
        with np.errstate(invalid="ignore"):
            values["mean of patients"] = times @ np.nan_to_num(each_patient) / (times @ np.isfinite(each_patient))
        cells["mean of patients"] = everyone
    metrics = pd.DataFrame([rows[0] for rows in values.values()], pd.Index(values, name="stratum"), METRICS)
    metrics.insert(0, "cells", [len(own) for own in cells.values()])
    metrics.insert(1, "expanded", [labels[own].mean() for own in cells.values()])
    intervals = [
        (name, metric, column[0], *np.nanquantile(column[1:], [0.025, 0.975]))
        for name, rows in values.items()
        if np.ptp(groups[cells[name]])
        for metric, column in zip(METRICS, rows.T, strict=True)
        if np.isfinite(column[1:]).any()
    ]
    return metrics, pd.DataFrame(intervals, columns=["stratum", "metric", "value", "low", "high"])


def curves(
    labels: np.ndarray, probability: np.ndarray, strata: pd.DataFrame, folds: np.ndarray | None = None
) -> pd.DataFrame:
    """Points on the ROC, precision-recall and calibration curves of every stratum that has both classes.

    With `folds`, the first two are the mean of the folds' curves.
    """
    from sklearn.calibration import calibration_curve  # slow to import

    parts = []
    for name, cells in members(strata)[0].items():
        mixed = [own for own in _split(cells, folds) if 0 < labels[own].sum() < len(own)]
        if not mixed:
            continue
        roc, precision_recall = zip(*(_ranking_curves(labels[own] > 0, probability[own]) for own in mixed), strict=True)
        bins = min(_BINS, math.ceil(len(cells) / _CELLS_PER_BIN))
        points = {
            "roc": _mean_curve(roc),
            "precision-recall": _mean_curve(precision_recall),
            "calibration": calibration_curve(labels[cells], probability[cells], n_bins=bins, strategy="quantile")[::-1],
        }
        parts += [pd.DataFrame({"stratum": name, "curve": curve, "x": x, "y": y}) for curve, (x, y) in points.items()]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["stratum", "curve", "x", "y"])


def _ranking_curves(truth: np.ndarray, scores: np.ndarray) -> tuple[Curve, Curve]:
    from sklearn.metrics import precision_recall_curve, roc_curve

    precision, recall, _ = precision_recall_curve(truth, scores)  # the last point has no threshold
    return roc_curve(truth, scores, drop_intermediate=False)[:2], (recall[-2::-1], precision[-2::-1])


def _mean_curve(lines: tuple[Curve, ...]) -> Curve:
    if len(lines) == 1:
        return _few_points(*lines[0])
    x = np.linspace(0, 1, _CURVE_POINTS)
    return x, np.mean([np.interp(x, *line) for line in lines], axis=0)


def _few_points(x: np.ndarray, y: np.ndarray) -> Curve:
    kept = np.unique(np.linspace(0, len(x) - 1, _CURVE_POINTS).round().astype(int))
    return x[kept], y[kept]


@kernel
def _measure(
    labels: np.ndarray, scores: np.ndarray, groups: np.ndarray, weights: np.ndarray, threshold: float
) -> np.ndarray:
    """Scores are in falling order, so that one sort serves every resample. scikit-learn would sort for each."""
    out = np.empty((len(weights), 8))
    for row in range(len(weights)):
        positives = negatives = tied_positives = tied_negatives = area = precision = hits = false = squares = 0.0
        gaps = np.zeros(_BINS)
        for at in range(len(scores)):
            weight, score = weights[row, groups[at]], scores[at]
            tied_positives += weight * labels[at]
            tied_negatives += weight * (1 - labels[at])
            squares += weight * (score - labels[at]) ** 2
            gaps[min(int(min(max(score, 0), 1) * _BINS), _BINS - 1)] += weight * (score - labels[at])
            if at + 1 == len(scores) or scores[at + 1] != score:
                area += tied_negatives * (positives + tied_positives / 2)
                positives, negatives = positives + tied_positives, negatives + tied_negatives
                if tied_positives:
                    precision += tied_positives * positives / (positives + negatives)
                if score > threshold:
                    hits, false = positives, negatives
                tied_positives = tied_negatives = 0.0
        cells, missed = positives + negatives, positives - hits
        out[row, :3] = area / (positives * negatives), precision / positives, 2 * hits / (2 * hits + false + missed)
        out[row, 3:7] = squares / cells, (false + missed) / cells, false / negatives, missed / positives
        out[row, 7] = np.abs(gaps).sum() / cells
    return out
