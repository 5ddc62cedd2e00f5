"""What the report shows of a clustering."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..clustering.figures import sample_shares
from ..clustering.layout import cell_points
from ..clustering.result import ClusterResult
from ..errors import InputError, warn
from ..pl import clusters as plot
from ..pl import diagnostics
from ..progress import counted
from .page import MOST_ROWS, Section
from .paragraph import methods_paragraph

_STRATEGIES = {
    "merge": "the merge strategy, which keeps neighbouring clusters apart only if they have markers and are discrete",
    "resolution": "the published recall procedure, which lowers the resolution until every pair has markers",
    "countsplit": "count splitting, which clusters one half of the counts and tests on the other",
    "check": "checking the given clusters, and merging neighbours that lack markers or are not discrete",
}
_TERMS = {
    "Type": "A cluster that has marker genes against its neighbours, and a gap or a bottleneck between them.",
    "State": 'A part of a type, such as "3.1", that has markers against the other parts and needs no gap.',
    "Knockoff": "An artificial gene with the same noise as a real one and no biology, which a marker must beat.",
    "Marker": "A gene that tells two clusters apart, at the stated false discovery rate.",
    "Distinct": "The verdict on a pair that has markers and is discrete.",
    "Gradient": "The verdict on a pair that has markers, and whose cells may shade into each other.",
    "Noise": "The verdict on a pair without markers, which is merged.",
    "Confounded": "The pair lies in different batches, so its markers could come from either batch or biology.",
    "Untested": "One of the pair has too few cells for any test.",
    "Confidence": "The chance, from 0 to 1, that a cell belongs to its type and not to the next best.",
    "Flag": "The cluster looks like doublets, like cells between two others, or like cells of low quality.",
    "Depth": "The median number of counts in the cluster's cells.",
    "Batches": "The number of equal batches that would be as mixed as the cluster is: 1 if it has only one.",
    "Stability": "The overlap, from 0 to 1, with the closest cluster in runs with other seeds and other cells.",
}
_DIAGNOSTIC_TERMS = {
    "W": "A gene's evidence (-log10 p) less that of its knockoff.",
    "Threshold": "The least W of a marker, set so that few knockoffs would pass.",
    "Separation": "How much of the variance the split explains, where 1 is the most for a cut through one population.",
    "Valley": "The lowest density of cells between the two, as a share of the lower peak.",
    "Link": "How much of the two clusters' edges in the graph of neighbours runs between them.",
}
_USUAL_SAMPLES = "sample", "orig.ident", "batch", "donor", "patient"
_MOST_SAMPLES, _MOST_LEAVES = 200, 120


def cluster_section(
    result: ClusterResult, adata: Any = None, sample_key: str | None = None, basis: str | None = None
) -> Section:
    """With the object, the cells and the samples are drawn too."""
    table, pairs, plots = result.clusters, result.pairs, dict[str, Callable[..., Any]]()
    states = table[table["level"] == "state"]
    if len(result.tree) > 1:
        level = "state" if len(table) <= _MOST_LEAVES else "type"
        caption = "The tree. Each split shows its verdict and number of markers, and each leaf its cells and top genes."
        plots[caption] = partial(plot.tree, result, level=level)
    if len(result.expression):
        plots["The top markers. A dot's size is the share of cells that have the gene."] = partial(plot.markers, result)
    if adata is not None:
        plots |= _of_cells(result, adata, sample_key, basis)
    if result.gaps.any():
        plots["The closest call that stood, on the axis that best parts the two."] = partial(plot.gap, result)
    tables = {"Types": _readable(table[table["level"] == "type"]), "States, against their siblings": _readable(states)}
    found = f"{counted(result.n_clusters, 'cluster')} in {counted(result.labels.count(), 'cell')}"
    summary = f"{found}, by {_STRATEGIES[result.settings['strategy']]}."
    summary += f" They hold {counted(len(states), 'state')}." if len(states) else ""
    summary += f" {counted(unlabelled, 'barcode')} got no label." if (unlabelled := result.labels.isna().sum()) else ""

    checks = {"The number of clusters at each step.": partial(diagnostics.calibration_path, result)}
    if len(pairs):
        checks["The verdict on each tested pair. Blank pairs were not neighbours."] = partial(
            diagnostics.verdicts, result
        )
        checks["W for the closest call. Genes above the threshold are markers."] = partial(
            diagnostics.w_statistic, result
        )
        if result.settings["strategy"] != "countsplit":
            checks["Genes against their knockoffs, for the same pair."] = partial(diagnostics.knockoffs, result)
    tests = {
        "Tested pairs": pairs.dropna(axis=1, how="all"),
        "Top markers of each pair": result.markers.groupby(["cluster_1", "cluster_2"], sort=False).head(3),
    }
    behind = Section("Diagnostics", "The tests behind the clusters.", checks, tests, terms=_DIAGNOSTIC_TERMS)
    return Section("Clusters", summary, plots, tables, {"Methods": methods_paragraph(result)}, _TERMS, behind)


def _of_cells(
    result: ClusterResult, adata: Any, sample_key: str | None, basis: str | None
) -> dict[str, Callable[..., Any]]:
    plots, captions = dict[str, Callable[..., Any]](), {"type": "The cells, by type."}
    captions |= {"state": "The cells, by state."} if len(result.clusters) > result.n_clusters else {}
    captions |= {"confidence": "How firmly each cell belongs to its type."} if result.confidence.notna().any() else {}
    try:
        points = cell_points(result, adata, basis)
        plots |= {text: partial(plot.draw_cells, points, color) for color, text in captions.items()}
    except InputError as fault:  # an object may have shed its counts
        if basis is not None:
            raise
        warn(f"The report does not show the cells. {fault}")
    columns = [
        name
        for name in (*np.atleast_1d(result.settings.get("batch_key", [])), *_USUAL_SAMPLES)
        if name in adata.obs.columns
    ]
    if sample_key := sample_key or next(
        (name for name in columns if 1 < adata.obs[name].nunique() <= _MOST_SAMPLES), None
    ):
        plots[f"The make-up of each {sample_key}."] = partial(
            plot.draw_shares, sample_shares(result, adata, sample_key)
        )
    return plots


def _readable(table: pd.DataFrame) -> pd.DataFrame:
    one_batch = "main_batch" in table and not table["main_batch"].any()
    unused = ["level", "type", *(["n_batches", "main_batch", "main_batch_share"] if one_batch else [])]
    names = {"n_cells": "cells", "n_batches": "batches", "main_batch": "main batch", "main_batch_share": "its share"}
    return (
        table.drop(columns=unused).dropna(axis=1, how="all").rename(columns=names).rename_axis("cluster").reset_index()
    )


def marker_section(markers: pd.DataFrame) -> Section:
    """Of `find_markers` or of `find_all_markers`."""
    summary = (
        f"{counted(markers['selected'].sum() if 'selected' in markers else len(markers), 'marker')} passed the tests."
    )
    if "group" not in markers:
        return Section("Markers", summary, tables={"Genes, raised ones first": markers.reset_index()})
    most = max(MOST_ROWS // max(markers["group"].nunique(), 1), 3)
    return Section("Markers", summary, tables={"The top genes of each cluster": markers.groupby("group").head(most)})
