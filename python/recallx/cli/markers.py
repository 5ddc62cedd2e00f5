"""recallx markers."""

from typing import Annotated

import typer

import recallx

from .clusters import Batch, GroupBy, Null, Rate
from .job import CellsIn, Force, Input, Jobs, Layer, Metadata, Quiet, Report, Scheduler, Seed, TableOutput, job, option

_OF_ALL = "Without GROUP"


def markers(
    input: Input,
    output: TableOutput,
    groupby: GroupBy = "recall_clusters",
    group: Annotated[str | None, typer.Argument(help="The cluster whose markers are wanted. By default, each.")] = None,
    reference: Annotated[
        str | None, typer.Argument(help="The cluster to compare with. By default, all others.")
    ] = None,
    null_method: Null = "ZIP",
    q: Rate = 0.05,
    redraw: Annotated[bool, option("Turn off for labels that did not come from these counts.")] = True,
    all_genes: Annotated[bool, option("With GROUP, write every tested gene.", "--all-genes")] = False,
    n_top_genes: Annotated[int, option("How many variable genes get knockoffs.")] = 2000,
    batch_key: Batch = None,
    sample_key: Annotated[str | None, option("The column of donors, to pool their cells as replicates.")] = None,
    within: Annotated[
        str | None, option("A column of broader clusters, to compare within. For states, their types.", panel=_OF_ALL)
    ] = None,
    only_positive: Annotated[bool, option("Keep only raised genes.", "--only-positive", panel=_OF_ALL)] = False,
    min_pct: Annotated[float, option("The least share of either side that has the gene.", panel=_OF_ALL)] = 0.01,
    min_log2_fold_change: Annotated[float, option("The least change, either way.", panel=_OF_ALL)] = 0.1,
    report: Report = None,
    force: Force = False,
    metadata: Metadata = None,
    cells_in: CellsIn = None,
    layer: Layer = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    n_jobs: Jobs = None,
    quiet: Quiet = False,
) -> None:
    """Find the markers of every cluster, or of one, at a controlled false discovery rate."""
    with job(locals(), (".csv",), [groupby, batch_key, sample_key, within]) as this:
        if group is None:
            this.refuse(["all_genes"], "without `group`")
        else:
            this.refuse(["within", "only_positive", "min_pct", "min_log2_fold_change"], "with `group`")
        if not redraw:
            this.refuse(["null_method", "n_top_genes"], "with `redraw=False`, which needs no knockoffs")
        if sample_key:
            this.refuse(["null_method", "redraw", "n_top_genes"], "with `sample_key`, which needs no knockoffs")
        else:
            this.choose_batch()
        this.write_table(table := this.call(recallx.find_all_markers if group is None else recallx.find_markers))
        this.write_report(lambda sections: [sections.marker_section(table)])
