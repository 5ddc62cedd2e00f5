"""recallx predict, label, evaluate, recalibrate and models."""

from pathlib import Path
from typing import Annotated, Any

import typer

import recallx

from ..errors import InputError, listing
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

Model = Annotated[str, option("gene_sets, a name from `recallx models`, or a model's folder or zip.")]
Threshold = Annotated[float, option("Cells with a higher probability are called expanded.")]
Overlap = Annotated[float, option("Refuse an input with less than this share of the model's genes.")]
Species = Annotated[str, option("mouse applies a human model through one-to-one orthologues.")]
KeyAdded = Annotated[str, option("How the names of the new columns begin.")]
Trained = Annotated[bool, option("Also use the model's training cells.", "--include-training")]
TrainedPatients = Annotated[bool, option("Also use the other cells of its training patients.", "--include-patients")]
Folder = Annotated[Path, option("The folder to save the model in.", "--output", "-o", panel="Input and output")]
LabelKey = Annotated[str, option("The metadata column of the labels.")]
Bootstrap = Annotated[int, option("How many times to resample the patients for the intervals.")]
ANNOTATIONS = [
    "study", "patient", "cancer_type", "sample", "tissue_type", "imputed_labels", "clone_id_size", "median_clone_size",
]  # fmt: skip
_EXPLAINED = 5  # genes for each cell


def predict(
    input: Input,
    output: CellOutput,
    model: Model = "gene_sets",
    cells: Annotated[
        str | None, option("all, or COLUMN=VALUE,VALUE. By default, the cells that markers show to be T cells.")
    ] = None,
    threshold: Threshold = 0.5,
    min_overlap: Overlap = 0.5,
    species: Species = "human",
    key_added: KeyAdded = "expansion",
    explain: Annotated[bool, option("Add each cell's five strongest genes, and their effects.", "--explain")] = False,
    groupby: Annotated[
        list[str] | None, option("A column that --report and --tables summarise by. Repeat for two.")
    ] = None,
    report: Report = None,
    force: Force = False,
    metadata: Metadata = None,
    cells_in: CellsIn = None,
    layer: Layer = None,
    device: Annotated[str | None, option("A torch device for a network, such as cuda. By default, the CPU.")] = None,
    scheduler: Scheduler = None,
    n_jobs: Jobs = None,
    quiet: Quiet = False,
) -> None:
    """Predict which T cells belong to expanded clones."""
    with job(locals(), columns=["sample", (cells or "").partition("=")[0], *(groupby or ())]) as this:
        from ..data.metadata import cell_column
        from ..data.ownership import check_writable, write_columns
        from ..expansion.explain import explain_expansion, explanation_columns
        from ..expansion.summary import USUAL_GROUPS

        if not report and not this.invocation.tables:
            this.refuse(["groupby"], "without `report` or `tables`")
        for name in groupby or ():
            cell_column(this.data, "groupby", name)
        chosen = {"cells": cells if cells in (None, "all") else _mask(this.data, cells)}
        chosen["model"] = recallx.load_model(model, verbose=not quiet)
        if explain:
            check_writable(this.data, [f"{key_added}_{name}" for name in explanation_columns(_EXPLAINED)], "key_added")
        table = this.call(recallx.predict_expansion, **chosen)
        columns = list(table.columns)
        if explain:
            genes = this.call(explain_expansion, **chosen, n_genes=_EXPLAINED, verbose=False)
            genes = genes.iloc[:, 1:].add_prefix(f"{key_added}_")
            write_columns(this.data, genes)
            columns += list(genes.columns)
        this.write_cells(columns)
        if this.invocation.tables and (groups := groupby or [name for name in USUAL_GROUPS if name in this.data.obs]):
            summary = recallx.summarize_expansion(this.data, groups, expansion_key=columns[0])
            this.write_tables({"summary": summary.set_index(summary.columns[0])})
        this.write_report(lambda sections: [sections.prediction_section(this.data, table.attrs, groupby)])


def _mask(adata: Any, cells: Any) -> Any:
    from ..data.metadata import text_column

    name, equals, wanted = cells.partition("=")
    if not equals:
        raise InputError(f'`cells` is "{cells}". Give all, or a column and its values, as in cell_type=CD4,CD8.')
    values = text_column(adata, "cells", name)
    chosen = {wanted} if wanted in values else {value.strip() for value in wanted.split(",")}
    if unknown := chosen - set(values):
        raise InputError(f'`cells` names {listing(unknown)}, but "{name}" holds {listing(sorted(set(values)))}.')
    return [value in chosen for value in values]


def label(
    input: Input,
    output: CellOutput,
    contigs: Annotated[
        list[str] | None,
        typer.Argument(help="10x contig tables, AIRR tables or Cell Ranger folders, each as PATH or as SAMPLE=PATH."),
    ] = None,
    clone_key: Annotated[str | None, option("Without tables, the metadata column of the clones.")] = None,
    sample_key: Annotated[str | None, option("The metadata column of the samples. By default, sample.")] = None,
    key_added: Annotated[str, option("The column of the labels.")] = "expansion",
    force: Force = False,
    metadata: Metadata = None,
    cells_in: CellsIn = None,
    quiet: Quiet = False,
) -> None:
    """Label cells as expanded or not from their T-cell receptors."""
    options = dict(locals())
    named = [("", text) if Path(text).exists() or "=" not in text else text.split("=", 1) for text in contigs or ()]
    paths, samples = [Path(path).expanduser() for _, path in named], {sample for sample, _ in named}
    if samples - {""} and ("" in samples or len(samples) < len(named)):
        raise InputError("Some of `contigs` have a sample's name. Give each a different one, or give none.")
    tables = {sample: path for (sample, _), path in zip(named, paths, strict=True)} if samples - {""} else paths
    with job(options | {"contigs": paths}, columns=[clone_key or "clone_id", sample_key or "sample"]) as this:
        this.write_cells(
            this.call(recallx.label_expansion, tables or (None if clone_key else this.contigs) or None).columns
        )


def evaluate(
    input: Input,
    output: TableOutput,
    model: Model = "gene_sets",
    label_key: LabelKey = "expansion",
    strata: Annotated[
        list[str] | None, option("A column to report by; repeat it. By default, tissue_type and imputed_labels.")
    ] = None,
    include_training: Trained = False,
    include_patients: TrainedPatients = False,
    threshold: Threshold = 0.5,
    n_bootstrap: Bootstrap = 200,
    min_overlap: Overlap = 0.5,
    species: Species = "human",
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
    """Compare a model's predictions with the labels."""
    with job(locals(), (".csv",), [label_key, *ANNOTATIONS, *(strata or ())]) as this:
        write_evaluation(this, this.call(recallx.evaluate_expansion, strata=strata or None, **_included(this)))


def recalibrate(
    input: Input,
    output: Folder,
    model: Model = "gene_sets",
    label_key: LabelKey = "expansion",
    include_training: Trained = False,
    include_patients: TrainedPatients = False,
    min_overlap: Overlap = 0.5,
    species: Species = "human",
    force: Force = False,
    metadata: Metadata = None,
    cells_in: CellsIn = None,
    layer: Layer = None,
    scheduler: Scheduler = None,
    n_jobs: Jobs = None,
    quiet: Quiet = False,
) -> None:
    """Save a copy of a model whose probabilities fit your labelled cells."""
    with job(locals(), (), [label_key, *ANNOTATIONS]) as this:
        from ..expansion.training.recalibration import recalibrate_expansion

        this.call(recalibrate_expansion, **_included(this)).save(output, overwrite=force)


def _included(this: Job) -> dict[str, Any]:
    options = this.options
    return {"include_training": options["include_training"] or (options["include_patients"] and "patients")}


def write_evaluation(this: Job, evaluation: Any) -> None:
    """The metrics of each stratum, then their intervals."""
    bounds = evaluation.intervals.pivot(index="stratum", columns="metric", values=["low", "high"])
    order = [(side, metric) for metric in evaluation.metrics for side in ("low", "high") if (side, metric) in bounds]
    this.write_table(evaluation.metrics.assign(**{f"{metric}_{side}": bounds[side, metric] for side, metric in order}))
    this.write_tables({"predictions": evaluation.predictions.rename_axis("barcode")})
    this.write_report(lambda sections: [sections.evaluation_section(evaluation)])
    if not this.options["quiet"]:
        print(evaluation)


def models(
    model: Annotated[
        str | None, typer.Argument(help="A name, folder or zip to describe. A name is downloaded.")
    ] = None,
    output: Annotated[Path | None, option("A folder to save it in, in recallx's format.", "--output", "-o")] = None,
    force: Force = False,
) -> None:
    """List the known models, or describe, download or convert one."""
    with job(locals(), ()):
        if model is None:
            if output:
                raise InputError("`output` needs a model to save. Name one, as in: recallx models gene_sets -o folder")
            print(recallx.list_models().rename_axis(None).to_string())
            return
        loaded = recallx.load_model(model)
        print(f"{loaded}\n{loaded.top_genes(10).round(3).rename_axis(None).to_string()}")
        if output:
            loaded.save(output, overwrite=force)


COMMANDS = (predict, label, evaluate, recalibrate, models)
