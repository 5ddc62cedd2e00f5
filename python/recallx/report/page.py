"""The page: sections of plots and tables, then the settings and versions that made them."""

import base64
import io
import platform
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..io.atomic import replacing
from ..pl.style import FITTED
from ..version import __version__

MOST_ROWS = 200
_LIBRARIES = ("numpy", "scipy", "pandas", "anndata", "numba", "scikit-learn")


@dataclass(frozen=True)
class Section:
    title: str
    summary: str
    plots: Mapping[str, Callable[..., Any]] = field(default_factory=dict)  # by caption; each draws on the `ax` given
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)  # by heading, in paragraphs
    terms: dict[str, str] = field(default_factory=dict)
    diagnostics: Section | None = None  # shown after every main section


def write_report(path: Path, sections: list[Section], settings: dict[str, Any], notes: list[str]) -> None:
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    pages.filters |= {"picture": _picture, "cell": _cell}
    versions = {
        "recallx": __version__,
        "Python": platform.python_version(),
        **{name: version(name) for name in _LIBRARIES},
    }
    page = pages.get_template("page.html").render(
        sections=[*sections, *(section.diagnostics for section in sections if section.diagnostics)],
        settings=settings,
        versions=versions,
        notes=list(dict.fromkeys(notes)),
        most_rows=MOST_ROWS,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _picture(draw: Callable[..., Any]) -> dict[str, Any]:
    figure, image = Figure((6.4, 4.8), layout="constrained"), io.BytesIO()
    figure.set_label(FITTED)
    draw(ax=figure.add_subplot())
    figure.savefig(image, format="png", dpi=130)
    return {"png": base64.b64encode(image.getvalue()).decode(), "inches": figure.get_figwidth()}


def _cell(value: Any) -> str:
    if np.ndim(value):
        return ", ".join(map(_cell, value))
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1000 <= abs(float(value)) < np.inf else f"{value:.3g}"
    return str(value)
