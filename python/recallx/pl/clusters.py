"""Plots of a clustering. Each takes an AnnData or file that stores one under `key`, and most take the result too."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from ..clustering import figures
from ..clustering.layout import cell_points
from ..clustering.result import ClusterResult, as_result
from ..errors import check_choice
from ..io.matrices import opened
from .style import BLUE, GREY, ORANGE, VERDICTS, canvas, literal, name_ticks

_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


def tree(result: Any, *, level: str = "state", key: str = "recall_clusters", ax: Axes | None = None) -> Axes:
    """The tree, with each split in the colour of its verdict and with its number of markers.

    Dots mark the types. `level="type"` leaves the states out.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.tree(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    nodes = figures.tree_nodes(as_result(result, key), level)
    leaves, branches, edge = nodes[nodes["leaf"]], nodes[1:], nodes["x"].max() + 0.03
    ax = canvas(ax, 8, 1.2 + 0.19 * max(len(leaves), 8))
    corners = branches[["parent_x", "parent_y", "parent_x", "y", "x", "y"]].to_numpy().reshape(-1, 3, 2)
    ax.add_collection(LineCollection(list(corners), colors=[VERDICTS.get(own, GREY) for own in branches["verdict"]]))
    ax.hlines(leaves["y"], leaves["x"], edge, GREY, "dotted", linewidth=0.6)
    types = nodes[nodes["level"] == "type"]
    ax.scatter(types["x"], types["y"], 22, "black", zorder=3)
    for fork in branches.drop_duplicates("parent").itertuples():
        place = (fork.parent_x, fork.parent_y)
        ax.annotate(fork.support, place, (4.5, 0), textcoords="offset points", va="center", size=6, color="#555555")
    ax.set(xlim=(nodes["x"].min() - 0.03, edge), ylim=(len(leaves) - 0.3, -0.7), xticks=[])
    ax.yaxis.tick_right()
    ax.set_yticks(leaves["y"], [literal(label[:60]) for label in leaves["label"]], size=8)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    handles = [
        Line2D([], [], color=colour, label=name) for name, colour in VERDICTS.items() if name in set(nodes["verdict"])
    ]
    handles.append(Line2D([], [], color="black", marker="o", markersize=4, linestyle="", label="type"))
    ax.legend(handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=len(handles), frameon=False)
    return ax


def markers(result: Any, within: Any = None, *, key: str = "recall_clusters", ax: Axes | None = None) -> Axes:
    """A dot plot of the top markers of the types, or of the states `within` one type.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.markers(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    dots = figures.marker_dots(as_result(result, key), within)
    (x, genes), (y, clusters) = pd.factorize(dots["gene"]), pd.factorize(dots["cluster"])
    step = min(0.24, 11 / len(genes))
    ax = canvas(ax, max(2.4 + step * len(genes), 5), max(1.4 + step * len(clusters), 3.2))
    area = (60 * step) ** 2
    drawn = ax.scatter(
        x, y, area * dots["detected"], dots["scaled"], cmap="Blues", vmin=0, vmax=1, linewidths=0.2, edgecolors=GREY
    )
    for axis, names in ((ax.xaxis, genes), (ax.yaxis, clusters)):
        name_ticks(axis, names)
        axis.set_tick_params(labelsize=min(9, 50 * step))
    ax.tick_params("x", rotation=90)
    ax.set(xlim=(-0.7, len(genes) - 0.3), ylim=(len(clusters) - 0.3, -0.7))
    handles = [
        Line2D([], [], color=GREY, marker="o", markersize=np.sqrt(area * own), linestyle="", label=f"{own:.0%}")
        for own in (0.1, 0.5, 1)
    ]
    ax.legend(
        handles=handles,
        title="Detected in",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        alignment="left",
    )
    ax.figure.colorbar(drawn, ax=ax, label="Relative expression", ticks=[0, 1], fraction=0.03, pad=0.01)
    return ax


def cells(
    adata: Any, color: str = "type", *, basis: str | None = None, key: str = "recall_clusters", ax: Axes | None = None
) -> Axes:
    """The cells in two dimensions, by "type", "state" or "confidence".

    `basis` is a key of `obsm`. By default it is the object's UMAP or t-SNE, or else a new UMAP of about 4,000 cells.

    Examples
    --------
    >>> import recallx
    >>> adata = recallx.simulate_counts(300)
    >>> result = recallx.find_clusters(adata, verbose=False)
    >>> ax = recallx.pl.cells(adata, "confidence")
    """
    check_choice("color", color, (*figures.LEVELS, "confidence"))
    with opened(adata) as adata:
        return draw_cells(cell_points(ClusterResult.from_anndata(adata, key), adata, basis), color, ax=ax)


def draw_cells(points: pd.DataFrame, color: str, *, ax: Axes | None = None) -> Axes:
    ax = canvas(ax, 6.4, 5.6, title=f"{color.capitalize()} ({points.attrs['title']})")
    style: dict[str, Any] = {"s": np.clip(20_000 / len(points), 0.5, 16), "linewidths": 0, "rasterized": True}
    if color == "confidence":
        points = points.sort_values("confidence", ascending=False)  # doubtful cells on top
        drawn = ax.scatter(points["x"], points["y"], c=points["confidence"], vmin=0, vmax=1, cmap="viridis", **style)
        ax.figure.colorbar(drawn, ax=ax, fraction=0.04)
    else:
        ax.scatter(points["x"], points["y"], c=points[f"{color}_colour"].to_numpy(object), **style)
        centres = points.groupby(color, observed=True)[["x", "y"]].median()
        box, size = {"facecolor": "white", "alpha": 0.7, "pad": 0.6, "linewidth": 0}, np.clip(400 / len(centres), 6, 10)
        for name, x, y in centres.itertuples():
            ax.text(x, y, literal(name), size=size, ha="center", va="center", bbox=box)
    ax.set(xticks=[], yticks=[])
    return ax


def gap(result: Any, pair: Any = None, *, key: str = "recall_clusters", ax: Axes | None = None) -> Axes:
    """The cells of one `pair` of clusters along the axis that best parts them. By default, the closest call that stood.

    Examples
    --------
    >>> import recallx
    >>> ax = recallx.pl.gap(recallx.find_clusters(recallx.simulate_counts(300), verbose=False))
    """
    bars = figures.gap_bars(as_result(result, key), pair)
    ax, below = canvas(ax, title=bars.attrs["title"], xlabel="The axis between the two", ylabel="Cells"), 0
    for (name, own), colour in zip(bars.groupby("cluster", sort=False), (BLUE, ORANGE), strict=True):
        ax.bar(own["position"], own["cells"], 1, below, color=colour, label=literal(name))
        below = own["cells"].to_numpy()
    ax.set_xticks([])
    ax.legend(frameon=False)
    return ax


def composition(
    adata: Any, sample_key: str, *, level: str = "type", key: str = "recall_clusters", ax: Axes | None = None
) -> Axes:
    """The share of each type, or each state, in each sample.

    Examples
    --------
    >>> import recallx
    >>> adata = recallx.simulate_counts(300, batches=2)
    >>> result = recallx.find_clusters(adata, batch_key="batch", verbose=False)
    >>> ax = recallx.pl.composition(adata, "batch")
    """
    with opened(adata) as adata:
        return draw_shares(
            figures.sample_shares(ClusterResult.from_anndata(adata, key), adata, sample_key, level), ax=ax
        )


def draw_shares(shares: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    samples, columns = shares["sample"].unique(), 1 + (shares["cluster"].nunique() - 1) // 18
    ax, below = (
        canvas(ax, min(3.5 + 0.25 * len(samples), 10) + 0.7 * columns, 4.6, ylabel="Cells"),
        np.zeros(len(samples)),
    )
    for name, own in shares.groupby("cluster", sort=False):
        ax.bar(np.arange(len(samples)), own["share"], 0.85, below, color=own["colour"].iloc[0], label=literal(name))
        below = below + own["share"].to_numpy()
    name_ticks(ax.xaxis, samples, slanted=True)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(0, 1)
    ax.legend(ncols=columns, fontsize=8, columnspacing=0.8, handlelength=1, **_BESIDE)
    return ax
