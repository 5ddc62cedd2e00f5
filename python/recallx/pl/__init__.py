"""Plots of stored results. Each takes `ax` and returns the matplotlib axes that it drew on."""

from .clusters import calibration_path, knockoffs, verdicts, w_statistic

__all__ = ["calibration_path", "knockoffs", "verdicts", "w_statistic"]
