"""recallx cluster, check, cut and report."""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import recallx

from .invocation import FILES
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
    job,
    option,
)

Null = Annotated[str, option("ZIP, NB, ZIP-copula or NB-copula.")]
Rate = Annotated[float, option("The false discovery rate.")]
Dims = Annotated[int | None, option("The number of components. By default, those above the noise.")]
TopGenes = Annotated[int, option("How many variable genes to find, if the input marks none.")]
Embedding = Annotated[str | None, option("A key of obsm to propose clusters from, such as X_harmony.")]
Batch = Annotated[
    list[str] | None,
    option("A column whose effect must not count; repeat it, or give none. For several samples, sample."),
]
Covariates = Annotated[list[str] | None, option("Likewise a numeric column, such as a cell-cycle score; repeat it.")]
Clustered = Annotated[Path, typer.Argument(help="An .h5ad file or Zarr store that recallx has clustered.")]
Key = Annotated[str, option("The column of the stored clustering.")]
Gradients = Annotated[bool, option("Also keep splits that have markers but no gap.", "--keep-gradients")]
GroupBy = Annotated[str, typer.Argument(help="The metadata column of the clusters.")]
_SETTLED = ("strategy", "null_method", "dims", "resolution")  # the run decides those that the user leaves open


def cluster(
    input: Input,
    output: CellOutput,
    method: Annotated[Literal["recall", "countsplit"], option("Knockoffs, or count splitting.")] = "recall",
    null_method: Annotated[
        str | None, option("ZIP (default), NB, ZIP-copula or NB-copula. For countsplit, NB (default) or Poisson.")
    ] = None,
    strategy: Annotated[str, option("merge, or resolution for the published procedure.")] = "merge",
    q: Rate = 0.05,
    resolution_start: Annotated[float | None, option("The first resolution: 3 for merge, and otherwise 0.8.")] = None,
    reduction_percentage: Annotated[float, option("The share by which each round lowers it.")] = 0.2,
    num_clusters_start: Annotated[int, option("The first number of clusters for k-means.")] = 20,
    dims: Dims = None,
    algorithm: Annotated[str, option("louvain, leiden or kmeans.")] = "louvain",
    n_top_genes: TopGenes = 2000,
    use_rep: Embedding = None,
    batch_key: Batch = None,
    covariates: Covariates = None,
    keep_gradients: Gradients = False,
    stability: Annotated[
        int, option("How many more runs, on other cells, measure each cluster's stability.", min=0)
    ] = 0,
    key_added: Annotated[str | None, option("The column of the types: recall_clusters or countsplit_clusters.")] = None,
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
    """Find the types and states that real genes support, and their tree."""
    with job(locals(), columns=[batch_key, covariates]) as this:
        function = recallx.find_clusters if method == "recall" else recallx.find_clusters_countsplit
        _refuse_idle(this, function)
        if method == "recall":
            this.choose_batch()
        result = this.call(function)
        if stability:
            result = replace(
                result, clusters=this.call(recallx.cluster_stability, result.labels.name, n_runs=stability)
            )
        _finish(this, result)


def _refuse_idle(this: Job, function: Callable[..., Any]) -> None:
    options = this.options
    if options["stability"] and not (options["report"] or this.invocation.tables or this.keeps_records):
        this.refuse(["stability"], "without `report`, `tables` or an .h5ad output")
    if options["method"] == "countsplit":
        lacking = [name for name in _arguments(recallx.find_clusters) if name not in _arguments(function)]
        this.refuse(lacking, "with `method=countsplit`")
    elif options["strategy"] == "merge":
        this.refuse(["reduction_percentage"], "without `strategy=resolution`")
    if options["algorithm"] == "kmeans":
        this.refuse(["resolution_start", "reduction_percentage"], "with `algorithm=kmeans`")
    else:
        this.refuse(["num_clusters_start"], "without `algorithm=kmeans`")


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
    covariates: Covariates = None,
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
    with job(locals(), columns=[groupby, batch_key, covariates]) as this:
        this.choose_batch()
        _finish(this, result := this.call(recallx.check_clusters))
        if len(result.pairs):
            print(result.pairs.round(2).to_string(index=False))


def cut(
    input: Clustered,
    output: CellOutput,
    n_clusters: Annotated[int | None, option("How many clusters. By default, the types.")] = None,
    split: Annotated[list[str] | None, option("A type to replace by its states, or a branch; repeat it.")] = None,
    key: Key = "recall_clusters",
    key_added: Annotated[str | None, option("The new column. By default, the key followed by _cut.")] = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Cut the stored tree elsewhere, for coarser or finer clusters."""
    with job(locals()) as this:
        this.write_cells([this.call(recallx.cut_clusters).name])


def report(
    input: Clustered,
    output: Annotated[Path, option("An .html file.", "--output", "-o", panel=FILES)],
    key: Key = "recall_clusters",
    sample_key: Annotated[str | None, option("The column whose make-up is drawn. By default, the batch.")] = None,
    basis: Annotated[str | None, option("A key of obsm to draw the cells in. By default, a UMAP.")] = None,
    force: Force = False,
    metadata: Metadata = None,
    quiet: Quiet = False,
) -> None:
    """Write the page on a file's stored results, and print a paragraph of methods."""
    with job(locals(), (".html",), [sample_key]) as this:
        this.call(recallx.write_report, output, overwrite=force)
        if key in this.data.obs.columns:
            _write_record(this, recallx.ClusterResult.from_anndata(this.data, key))
            print(recallx.methods_paragraph(this.data, key=key))


def _finish(this: Job, result: Any) -> None:
    this.write_cells(result.columns())
    _write_record(this, result)
    this.options |= {name: result.settings[name] for name in _SETTLED if name in result.settings}
    this.write_report(lambda sections: [sections.cluster_section(result, this.data)])


def _write_record(this: Job, result: Any) -> None:
    this.write_tables({"clusters": result.clusters.rename_axis("cluster")})  # R keeps no name for its row names
    this.write_tables({name: getattr(result, name) for name in ("tree", "pairs", "markers", "history")})


COMMANDS = (cluster, check, cut, report)
