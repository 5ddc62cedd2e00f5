"""recallx cluster, check and markers."""

from collections.abc import Callable
from inspect import signature
from typing import Annotated, Any, Literal

import typer

import recallx

from .job import (
    CellOutput,
    CellsIn,
    Force,
    Input,
    Job,
    Jobs,
    Layer,
    Metadata,
    Quiet,
    Report,
    Scheduler,
    Seed,
    TableOutput,
    job,
    option,
)

Null = Annotated[str, option("ZIP, NB, ZIP-copula or NB-copula.")]
Rate = Annotated[float, option("The false discovery rate.")]
Dims = Annotated[int | None, option("The number of components. By default, those above the noise.")]
TopGenes = Annotated[int, option("How many variable genes to find, if the input marks none.")]
Embedding = Annotated[str | None, option("A key of obsm to propose clusters from, such as X_harmony.")]
Batch = Annotated[
    str | None, option("A metadata column whose effect must not count, or none. For several samples, sample.")
]
Gradients = Annotated[bool, option("Also keep splits that have markers but no gap.", "--keep-gradients")]
GroupBy = Annotated[str, typer.Argument(help="The metadata column of the clusters.")]


def cluster(
    input: Input,
    output: CellOutput,
    method: Annotated[Literal["recall", "countsplit"], option("Knockoffs, or count splitting.")] = "recall",
    null_method: Annotated[
        str | None, option("ZIP (default), NB, ZIP-copula or NB-copula. For countsplit, NB (default) or Poisson.")
    ] = None,
    strategy: Annotated[str, option("merge, or resolution for the published procedure.")] = "merge",
    q: Rate = 0.05,
    resolution_start: Annotated[float, option("The first resolution.")] = 0.8,
    reduction_percentage: Annotated[float, option("The share by which each round lowers it.")] = 0.2,
    num_clusters_start: Annotated[int, option("The first number of clusters for k-means.")] = 20,
    dims: Dims = None,
    algorithm: Annotated[str, option("louvain, leiden or kmeans.")] = "louvain",
    n_top_genes: TopGenes = 2000,
    use_rep: Embedding = None,
    batch_key: Batch = None,
    keep_gradients: Gradients = False,
    key_added: Annotated[str | None, option("The new column: recall_clusters or countsplit_clusters.")] = None,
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
    """Find the clusters that real genes support."""
    with job(locals(), columns=[batch_key]) as this:
        function = recallx.find_clusters if method == "recall" else recallx.find_clusters_countsplit
        _refuse_idle(this, function)
        _choose_batch(this)
        _finish(this, this.call(function))


def _refuse_idle(this: Job, function: Callable[..., Any]) -> None:
    options = this.options
    if options["method"] == "countsplit":
        lacking = [name for name in _arguments(recallx.find_clusters) if name not in _arguments(function)]
        this.refuse(lacking, "with `method=countsplit`")
    elif options["strategy"] == "merge":
        this.refuse(["reduction_percentage"], "without `strategy=resolution`")
    if options["algorithm"] == "kmeans":
        this.refuse(["resolution_start", "reduction_percentage"], "with `algorithm=kmeans`")
    else:
        this.refuse(["num_clusters_start"], "without `algorithm=kmeans`")


def _choose_batch(this: Job) -> None:
    if this.options["batch_key"] == "none" and "none" not in this.data.obs.columns:
        this.options["batch_key"] = None
    elif not this.options["batch_key"] and len(this.samples) > 1 and this.options.get("method") != "countsplit":
        this.options["batch_key"] = "sample"


def _arguments(function: Callable[..., Any]) -> list[str]:
    return list(signature(function).parameters)


def check(
    input: Input,
    groupby: GroupBy,
    output: CellOutput,
    null_method: Null = "ZIP",
    q: Rate = 0.05,
    dims: Dims = None,
    n_top_genes: TopGenes = 2000,
    use_rep: Embedding = None,
    batch_key: Batch = None,
    keep_gradients: Gradients = False,
    key_added: Annotated[str, option("The new column.")] = "checked_clusters",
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
    """Test clusters that you already have, print the verdicts, and merge those that fail."""
    with job(locals(), columns=[groupby, batch_key]) as this:
        _choose_batch(this)
        _finish(this, result := this.call(recallx.check_clusters))
        if len(result.pairs):
            print(result.pairs.round(2).to_string(index=False))


def markers(
    input: Input,
    groupby: GroupBy,
    group: Annotated[str, typer.Argument(help="The cluster whose markers are wanted.")],
    output: TableOutput,
    reference: Annotated[
        str | None, typer.Argument(help="The cluster to compare with. By default, all others.")
    ] = None,
    null_method: Null = "ZIP",
    q: Rate = 0.05,
    redraw: Annotated[bool, option("Turn off for labels that did not come from these counts.")] = True,
    all_genes: Annotated[bool, option("Write every tested gene.", "--all-genes")] = False,
    n_top_genes: TopGenes = 2000,
    batch_key: Batch = None,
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
    """Find markers at a controlled false discovery rate."""
    with job(locals(), (".csv",), [groupby, batch_key]) as this:
        this.write_table(table := this.call(recallx.find_markers))
        this.write_report(lambda sections: [sections.marker_section(table)])


def _finish(this: Job, result: Any) -> None:
    this.write_cells([result.labels.name])
    this.write_tables({name: getattr(result, name) for name in ("pairs", "markers", "history")})
    this.options |= {
        name: result.settings[name] for name in ("strategy", "null_method", "dims") if name in result.settings
    }
    this.write_report(lambda sections: [sections.cluster_section(result)])


COMMANDS = (cluster, check, markers)
