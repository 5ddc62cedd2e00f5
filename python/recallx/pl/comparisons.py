"""The plot of a comparison between conditions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ..errors import InputError, check_choice
from .style import BLUE, GREY, RED, canvas, literal, name_ticks

_SPREAD = 0.7  # of a cluster's conditions along the axis


def comparison(result: pd.DataFrame, clusters: str | Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """A point for each sample's share, with each patient's samples joined, under the adjusted p-values.

    `result` is from `compare_conditions` or `compare_expansion`. By default all of its `clusters` are shown.

    Examples
    --------
    >>> import recallx
    >>> result = recallx.compare_expansion(recallx.simulate_t_cells(600), "tissue_type", verbose=False)
    >>> ax = recallx.pl.comparison(result)
    """
    if "samples" not in getattr(result, "attrs", ()):
        raise InputError(
            "`result` is not a comparison. Give the table from `compare_conditions` or `compare_expansion`."
        )
    names = list(result.index) if clusters is None else list(dict.fromkeys(map(str, np.atleast_1d(clusters))))
    for name in names:
        check_choice("clusters", name, list(result.index))
    conditions, points = result.attrs["conditions"], pd.DataFrame(result.attrs["samples"])
    points = points[points["cluster"].isin(names)]
    side = (pd.Index(conditions).get_indexer(points["condition"]) + 0.5) / len(conditions) - 0.5
    points = points.assign(x=pd.Index(names).get_indexer(points["cluster"]) + _SPREAD * side)
    ax = canvas(ax, width=max(4, 2 + 0.7 * len(names)), ylabel=result.attrs["measure"])
    paired = points[points["cluster"].isin(result.index[result["paired"]])]
    ends = paired.groupby(["cluster", "patient", "x"], as_index=False)["share"].mean().groupby(["cluster", "patient"])
    lines = [own[["x", "share"]].to_numpy() for _, own in ends if len(own) > 1]
    ax.add_collection(LineCollection(lines, color=GREY, linewidth=0.7, zorder=1))
    for at, condition in enumerate(conditions):
        own = points[points["condition"] == condition]
        colour = (BLUE, RED)[at] if len(conditions) == 2 else colormaps["tab10"](at % 10)
        ax.scatter(own["x"], own["share"], s=16, color=colour, label=literal(condition), zorder=2, clip_on=False)
    for at, p_value in enumerate(result.loc[names, "p_adjusted"]):
        if np.isfinite(p_value):
            ax.text(at, 1, f"{p_value:.2g}", transform=ax.get_xaxis_transform(), ha="center", va="bottom", fontsize=8)
    ax.set_title("Adjusted p-values", fontsize=8, pad=14)
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(0, None))
    name_ticks(ax.xaxis, names, slanted=True)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
