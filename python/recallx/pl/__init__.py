"""Plots of stored results. Each takes `ax` and returns the matplotlib axes that it drew on."""

from .clusters import cells, composition, gap, markers, tree
from .comparisons import comparison
from .diagnostics import calibration_path, knockoffs, verdicts, w_statistic
from .predictions import calibration, expansion, precision_recall, roc, top_genes, training_curve

__all__ = [
    "calibration",
    "calibration_path",
    "cells",
    "comparison",
    "composition",
    "expansion",
    "gap",
    "knockoffs",
    "markers",
    "precision_recall",
    "roc",
    "top_genes",
    "training_curve",
    "tree",
    "verdicts",
    "w_statistic",
]
