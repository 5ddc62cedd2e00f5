"""Plots of a clustering. Each takes its result, or an AnnData that stores one under `key`, and returns the axes."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from ..clustering.result import ClusterResult, find_pair
from ..errors import InputError
from .style import BLUE, GREY, ORANGE, RED, canvas, literal, name_ticks

_VERDICTS = {"distinct": BLUE, "gradient": ORANGE, "noise": GREY}


def calibration_path(result: Any, *, key: str = "recall_clusters", ax: Axes | None = None) -> Axes:
    """The number of clusters after each round of the published procedure, or each step of the merge strategy.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.calibration_path(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    history = _stored(result, key).history
    column = next(name for name in ("step", "resolution", "k") if name in history)
    ax = canvas(ax, title="Calibration path", xlabel=column.capitalize(), ylabel="Clusters")
    ax.plot(history["n_clusters"].to_numpy(), "o-", color=BLUE)
    name_ticks(
        ax.xaxis,
        history[column] if column == "step" else history[column].map("{:.2g}".format),
        slanted=column != "step",
    )
    ax.set_ylim(0, 1.1 * history["n_clusters"].max())
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def verdicts(result: Any, *, key: str = "recall_clusters", ax: Axes | None = None) -> Axes:
    """The verdict on each tested pair, with its number of markers. Blank pairs were not neighbours.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.verdicts(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    result = _stored(result, key)
    pairs = result.pairs
    names = sorted({*result.labels.cat.categories, *pairs["cluster_1"], *pairs["cluster_2"]}, key=_naturally)
    side = min(3.5 + len(names) / 7, 10)
    ax = canvas(ax, side + 1.3, side, title="Verdicts and marker counts" if len(names) <= 16 else "Verdicts")
    for pair in pairs.itertuples():
        first, second = names.index(pair.cluster_1), names.index(pair.cluster_2)
        for x, y in ((first, second), (second, first)):
            ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=_VERDICTS[pair.verdict], edgecolor="white"))
            if len(names) <= 16:
                ink = "white" if pair.verdict == "distinct" else "black"
                ax.text(x, y, pair.n_markers, ha="center", va="center", color=ink, size=min(10, 105 / len(names)))
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(names) - 0.5, -0.5), aspect="equal")
    name_ticks(ax.xaxis, names, slanted=True)
    name_ticks(ax.yaxis, names)
    handles = [Patch(color=colour, label=verdict) for verdict, colour in _VERDICTS.items()]
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def w_statistic(result: Any, pair: Any = None, *, key: str = "recall_clusters", ax: Axes | None = None) -> Axes:
    """W of every gene for one `pair` of cluster names, with the threshold. By default, the closest call that stood.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.w_statistic(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    result = _stored(result, key)
    row, title = find_pair(result.pairs, pair)
    w, threshold = np.sort(result.W[row])[::-1], result.pairs["threshold"].iloc[row]
    ax = canvas(ax, title=title, xlabel="Genes, by rank", ylabel="W")
    ax.scatter(
        np.arange(len(w)) + 1, w, 8, np.where(np.arange(len(w)) < result.pairs["n_markers"].iloc[row], BLUE, GREY)
    )
    if np.isfinite(threshold):
        ax.axhline(threshold, color=RED, linestyle="--", label=f"threshold {threshold:.2f}")
        ax.legend(frameon=False)
    return ax


def knockoffs(result: Any, pair: Any = None, *, key: str = "recall_clusters", ax: Axes | None = None) -> Axes:
    """Each gene's evidence against its knockoff's for one `pair`. Null genes fall evenly about the diagonal.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.knockoffs(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    result = _stored(result, key)
    if result.settings["strategy"] == "countsplit":
        raise InputError("Count splitting draws no knockoffs. Plot a result of `find_clusters`.")
    row, title = find_pair(result.pairs, pair)
    real, knockoff = result.gene_evidence[row], result.knockoff_evidence[row]
    order = np.argsort(-result.W[row], kind="stable")
    selected, others = np.split(order, [result.pairs["n_markers"].iloc[row]])
    ax = canvas(ax, title=title, xlabel="Knockoff, -log10 p", ylabel="Gene, -log10 p")
    ax.scatter(knockoff[others], real[others], 8, GREY)
    ax.scatter(knockoff[selected], real[selected], 8, BLUE, label="selected")
    ax.axline((0, 0), slope=1, color="black", linewidth=0.7)
    for gene in selected[:1]:
        ax.annotate(literal(result.genes[gene]), (knockoff[gene], real[gene]), (4, -3), textcoords="offset points")
    ax.legend()
    return ax


def _stored(result: Any, key: str) -> ClusterResult:
    return result if isinstance(result, ClusterResult) else ClusterResult.from_anndata(result, key)


def _naturally(name: str) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]
