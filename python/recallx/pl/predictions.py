"""Plots of evaluations, models and predictions. Each returns the axes."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..errors import InputError, check_choice
from ..expansion.evaluate import Evaluation
from ..expansion.loading import load_model
from ..expansion.summary import summarize_expansion
from .style import BLUE, GREY, RED, canvas, literal, name_ticks

_MOST_NAMED = 10
_LEAST_SCORED = 5  # a stray scored cell must not colour a cluster of NK cells


def roc(evaluation: Evaluation, by: str | None = None, *, ax: Axes | None = None) -> Axes:
    """ROC curves of all cells and of each stratum. `by` is one column of the strata; by default all are crossed.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.roc(recallx.evaluate_expansion(recallx.simulate_t_cells(600), verbose=False))
    """
    ax = canvas(ax, title="ROC", xlabel="False positive rate", ylabel="True positive rate")
    return _curves(ax, evaluation, "roc", "AUROC", by)


def precision_recall(evaluation: Evaluation, by: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Precision-recall curves, by stratum as in `roc`.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.precision_recall(recallx.evaluate_expansion(recallx.simulate_t_cells(600), verbose=False))
    """
    ax = canvas(ax, title="Precision and recall", xlabel="Recall", ylabel="Precision")
    return _curves(ax, evaluation, "precision-recall", "AUPRC", by)


def calibration(evaluation: Evaluation, by: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The share of expanded cells against their predicted probability, by stratum as in `roc`.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.calibration(recallx.evaluate_expansion(recallx.simulate_t_cells(600), verbose=False))
    """
    ax = canvas(ax, title="Calibration", xlabel="Predicted probability", ylabel="Share expanded")
    return _curves(ax, evaluation, "calibration", "calibration_error", by)


def _curves(ax: Axes, evaluation: Evaluation, curve: str, metric: str, by: str | None) -> Axes:
    if not isinstance(evaluation, Evaluation):
        raise InputError(f"`evaluation` is a {type(evaluation).__name__}. Give the result of `evaluate_expansion`.")
    lines = dict(list(evaluation.curves[evaluation.curves["curve"] == curve].groupby("stratum", sort=False)))
    if not lines:
        raise InputError("There are no curves, as all cells have the same label. Evaluate cells of both classes.")
    parts = {name: name.partition(": ") for name in map(str, lines)}
    columns = [column for column, colon, _ in parts.values() if colon]
    if by is not None:
        check_choice("by", by, dict.fromkeys(columns))
    strata = [name for name in parts if columns and parts[name][0] == (by or columns[-1])]
    named = len(strata) <= _MOST_NAMED
    if curve != "precision-recall":
        ax.axline((0, 0), slope=1, color=GREY, linestyle=":")
    for at, name in enumerate([*strata, "overall"]):
        label = literal(f"{parts[name][2] or 'All cells'} ({evaluation.metrics.loc[name, metric]:.2f})")
        own = {"color": colormaps["tab10"](at), "label": label} if named else {"color": GREY}
        style: Any = (
            {"color": "black", "label": label, "linewidth": 2} if name == "overall" else {"linewidth": 1, **own}
        )
        ax.plot(lines[name]["x"], lines[name]["y"], marker="." if curve == "calibration" else "", **style)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    title = metric.replace("_", " ")
    ax.legend(title=title, frameon=False, fontsize=8, title_fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def training_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The training loss and the validation AUROC after each epoch or tree, and the step that was kept.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.training_curve(recallx.train_expansion(recallx.simulate_t_cells(600, 200), verbose=False))
    """
    model = load_model(model)
    if not len(history := model.history):
        raise InputError(f'The model "{model.name}" has no training history. Give one from `train_expansion`.')
    ax = canvas(ax, title="Training", xlabel="Tree" if model.kind == "lightgbm" else "Epoch")
    for column, label, colour in [("AUROC", "Validation AUROC", BLUE), ("loss", "Training loss", RED)]:
        ax.plot(history["step"], history[column], marker="." if len(history) < 50 else "", color=colour, label=label)
    ax.axvline(history["step"][history["kept"]].item(), color=GREY, linestyle="--", label="Kept")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def top_genes(model: Any, n: int = 20, *, ax: Axes | None = None) -> Axes:
    """The genes that drive a model's predictions most. Red ones point to expansion.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.top_genes("gene_sets")
    """
    model = load_model(model)
    genes = model.top_genes(n)[::-1]
    unit = "Share of the gain, signed" if model.kind == "lightgbm" else "Log-odds for one standard deviation"
    ax = canvas(ax, height=max(4, 0.15 * len(genes)), title="Top genes", xlabel=unit)
    ax.barh(np.arange(len(genes)), genes["effect"], color=np.where(genes["effect"] > 0, RED, BLUE))
    name_ticks(ax.yaxis, genes["symbol"])
    return ax


def expansion(
    data: Any, groupby: str | list[str] | None = None, *, expansion_key: str | None = None, ax: Axes | None = None
) -> Axes:
    """The `estimate` of `summarize_expansion` by one column, as bars with intervals, or by two.

    By default, by sample and cluster. Groups with under 5 scored cells are blank.

    Examples
    --------
    >>> import recallx
    >>> adata = recallx.simulate_t_cells(600)
    >>> _ = recallx.predict_expansion(adata, verbose=False)
    >>> ax = recallx.pl.expansion(adata, ["sample", "imputed_labels"])
    """
    table = summarize_expansion(data, groupby, expansion_key=expansion_key)
    predicted = table["mean_probability"].notna().any()
    title, measure = (
        ("Predicted expansion", "Mean probability of expansion") if predicted else ("Expansion", "Share expanded")
    )
    keys = list(table.columns[: table.columns.get_loc("cells")])
    if len(keys) > 2:
        raise InputError(f"`groupby` names {len(keys)} columns. Give one or two.")
    values = table.set_index(keys)["estimate"].where(table["scored"].to_numpy() >= _LEAST_SCORED)
    if len(keys) == 1:
        ax = canvas(ax, title=title, xlabel=keys[0], ylabel=measure)
        ax.bar(np.arange(len(values)), values, color=BLUE)
        ax.vlines(np.arange(len(values)), table["low"].where(values.notna().to_numpy()), table["high"], color="black")
        ax.set(ylim=(0, 1), xlim=(-0.6, len(values) - 0.4))
    else:
        ax, values = canvas(ax, title=title, xlabel=keys[0], ylabel=keys[1]), values.unstack()
        ax.figure.colorbar(ax.imshow(values.T, vmin=0, vmax=1, aspect="auto"), ax=ax, label=measure)
        name_ticks(ax.yaxis, values.columns)
    name_ticks(ax.xaxis, values.index, slanted=True)
    return ax
