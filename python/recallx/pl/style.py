"""What the plots share. R/plots.R uses the same colours."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY, RED = "#0072B2", "#E69F00", "#B0B0B0", "#D55E00"
VERDICTS = {"distinct": BLUE, "gradient": ORANGE, "confounded": RED, "noise": GREY, "untested": "#E4E4E4"}
FITTED = "fitted to its plot"  # the label of a figure that holds one plot, and takes the size that it asks for


def canvas(ax: Axes | None, width: float = 5.5, height: float = 4, **labels: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    elif isinstance(ax.figure, Figure) and ax.figure.get_label() == FITTED:
        ax.figure.set_size_inches(width, height)
    ax.set(**{name: literal(text) for name, text in labels.items()})
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(name: object) -> str:
    """Matplotlib would read dollar signs in a user's names as mathematics, and hide names that start with _."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def name_ticks(axis: Any, names: Iterable[object], *, slanted: bool = False) -> None:
    labels = [literal(str(name)[:30]) for name in names]
    turn = {"rotation": 90} if slanted and sum(map(len, labels)) > 30 else {}
    axis.set_ticks(np.arange(len(labels)), labels, fontsize=min(10, max(240 / max(len(labels), 1), 5)), **turn)
