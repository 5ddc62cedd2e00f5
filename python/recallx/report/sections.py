"""What the report shows of each result."""

from functools import partial

import pandas as pd

from ..clustering.result import ClusterResult
from ..pl import clusters as plot
from ..progress import counted
from .page import Section

_STRATEGIES = {
    "merge": "the merge strategy, which keeps neighbouring clusters apart only if they have markers and a gap",
    "resolution": "the published recall procedure, which lowers the resolution until every pair has markers",
    "countsplit": "count splitting, which clusters one half of the counts and tests on the other",
    "check": "checking the given clusters, and merging neighbours that lack markers or a gap",
}


def cluster_section(result: ClusterResult) -> Section:
    strategy = result.settings["strategy"]
    plots = {"The number of clusters at each step.": partial(plot.calibration_path, result)}
    if len(result.pairs):
        plots["The verdict on each tested pair. Blank pairs were not neighbours."] = partial(plot.verdicts, result)
        plots["W for the closest call. Genes above the threshold are markers."] = partial(plot.w_statistic, result)
        if strategy != "countsplit":
            plots["Genes against their knockoffs, for the same pair."] = partial(plot.knockoffs, result)
    tables = {
        "Cluster sizes": result.labels.value_counts(sort=False).rename_axis("cluster").reset_index(name="cells"),
        "Tested pairs": result.pairs,
        "Top markers of each pair": result.markers.groupby(["cluster_1", "cluster_2"], sort=False).head(5),
    }
    found = f"{counted(result.n_clusters, 'cluster')} in {counted(result.labels.count(), 'cell')}"
    return Section("Clusters", f"{found}, by {_STRATEGIES[strategy]}.", plots, tables)


def marker_section(markers: pd.DataFrame) -> Section:
    summary = f"{counted(markers['selected'].sum(), 'gene')} beat their knockoffs. The p-values are descriptive only."
    return Section("Markers", summary, tables={"Genes, strongest first": markers.reset_index()})
