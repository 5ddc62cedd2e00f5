"""recallx map and reference."""

from pathlib import Path
from typing import Annotated

import typer

import recallx

from .clusters import Batch, Null, Rate
from .invocation import FILES
from .job import CellOutput, CellsIn, Force, Input, Jobs, Layer, Metadata, Quiet, Scheduler, Seed, job, option

_LABELS = "The reference's column of labels."


def map_cells(
    input: Input,
    reference: Annotated[Path, typer.Argument(help="Clustered or annotated counts, or a file from recallx reference.")],
    output: CellOutput,
    groupby: Annotated[str | None, typer.Argument(help=f"{_LABELS} By default, recall_clusters.")] = None,
    batch_key: Batch = None,
    null_method: Null = "ZIP",
    q: Rate = 0.05,
    key_added: Annotated[str, option("The column of the types.")] = "mapped_clusters",
    force: Force = False,
    metadata: Metadata = None,
    cells_in: CellsIn = None,
    layer: Layer = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    n_jobs: Jobs = None,
    quiet: Quiet = False,
) -> None:
    """Give new cells the types and states of a reference. Those that fit none are "new"."""
    with job(locals(), columns=[batch_key]) as this:
        this.choose_batch()
        mapping = this.call(recallx.map_cells)
        this.write_cells(mapping.columns())
        this.write_tables({"new": mapping.new})
        if len(mapping.new) and not quiet:
            print(mapping.new.rename_axis(None).to_string())


def reference(
    input: Input,
    output: Annotated[Path, option("A .safetensors file.", "--output", "-o", panel=FILES)],
    groupby: Annotated[str, typer.Argument(help=_LABELS)] = "recall_clusters",
    force: Force = False,
    metadata: Metadata = None,
    cells_in: CellsIn = None,
    layer: Layer = None,
    scheduler: Scheduler = None,
    n_jobs: Jobs = None,
    quiet: Quiet = False,
) -> None:
    """Save clustered or annotated cells, without their counts, as a reference for recallx map."""
    with job(locals(), (".safetensors",), [groupby, f"{groupby}_fine"]) as this:
        this.call(recallx.make_reference).save(output, overwrite=force)
