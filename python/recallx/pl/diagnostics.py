"""Plots of a clustering's tests. Each takes its result, or an AnnData or file that stores one under `key`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from ..clustering.figures import pair_genes, verdict_tiles
from ..clustering.result import as_result
from ..errors import InputError
from .style import BLUE, GREY, RED, VERDICTS, canvas, literal, name_ticks


def calibration_path(result: Any, *, key: str = "recall_clusters", ax: Axes | None = None) -> Axes:
    """The number of clusters after each round of the published procedure, or each step of the merge strategy.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.calibration_path(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    history = as_result(result, key).history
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
    """The verdict on each tested pair of types, with its number of markers. Blank pairs were not neighbours.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.verdicts(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    tiles = verdict_tiles(as_result(result, key))
    names = tiles["x"].cat.categories
    side = min(3.5 + len(names) / 6, 10)
    ax = canvas(ax, side + 1.3, side, title="Verdicts and marker counts" if any(tiles["markers"]) else "Verdicts")
    for x, y, verdict, markers in zip(
        tiles["x"].cat.codes, tiles["y"].cat.codes, tiles["verdict"], tiles["markers"], strict=True
    ):
        ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=VERDICTS[verdict], edgecolor="white"))
        if markers:
            ink = "white" if verdict == "distinct" else "black"
            ax.text(x, y, markers, ha="center", va="center", color=ink, size=min(10, 90 / len(names)))
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(len(names) - 0.5, -0.5), aspect="equal")
    name_ticks(ax.xaxis, names, slanted=True)
    name_ticks(ax.yaxis, names)
    handles = [
        Patch(color=colour, label=verdict) for verdict, colour in VERDICTS.items() if verdict in set(tiles["verdict"])
    ]
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def w_statistic(result: Any, pair: Any = None, *, key: str = "recall_clusters", ax: Axes | None = None) -> Axes:
    """W of every gene for one `pair` of cluster names, with the threshold. By default, the closest call that stood.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.w_statistic(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    genes = pair_genes(as_result(result, key), pair)
    ax, threshold = (
        canvas(ax, title=genes.attrs["title"], xlabel="Genes, by rank", ylabel="W"),
        genes.attrs["threshold"],
    )
    ax.scatter(genes.index + 1, genes["W"], 8, np.where(genes["selected"], BLUE, GREY))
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
    result = as_result(result, key)
    if result.settings["strategy"] == "countsplit":
        raise InputError("Count splitting draws no knockoffs. Plot a result of `find_clusters`.")
    genes = pair_genes(result, pair)
    selected, others = genes[genes["selected"]], genes[~genes["selected"]]
    ax = canvas(ax, title=genes.attrs["title"], xlabel="Knockoff, -log10 p", ylabel="Gene, -log10 p")
    ax.scatter(others["knockoff"], others["real"], 8, GREY)
    ax.scatter(selected["knockoff"], selected["real"], 8, BLUE, label="selected")
    ax.axline((0, 0), slope=1, color="black", linewidth=0.7)
    for top in selected[:1].itertuples():
        ax.annotate(literal(top.gene), (top.knockoff, top.real), (4, -3), textcoords="offset points")
    ax.legend()
    return ax
