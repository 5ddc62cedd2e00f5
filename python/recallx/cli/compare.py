"""recallx compare."""

from typing import Annotated

import typer

from .job import CellsIn, Force, Input, Metadata, Quiet, TableOutput, job, option


def compare(
    input: Input,
    condition_key: Annotated[str, typer.Argument(metavar="CONDITION", help="The metadata column of the conditions.")],
    output: TableOutput,
    groupby: Annotated[str | None, option("The column of the clusters. By default, recall_clusters.")] = None,
    expansion: Annotated[bool, option("Compare expansion, and not the clusters' shares.", "--expansion")] = False,
    expansion_key: Annotated[str | None, option("With --expansion, the column of labels or probabilities.")] = None,
    sample_key: Annotated[str | None, option("The column of the samples. By default, sample.")] = None,
    patient_key: Annotated[str | None, option("The column to pair by. By default, patient or donor.")] = None,
    conditions: Annotated[list[str] | None, option("A condition to compare; repeat it, the reference first.")] = None,
    covariates: Annotated[list[str] | None, option("A column to allow for, such as age; repeat it.")] = None,
    min_cells: Annotated[int | None, option("The fewest cells of a replicate: 10, or 5 with --expansion.")] = None,
    force: Force = False,
    metadata: Metadata = None,
    cells_in: CellsIn = None,
    quiet: Quiet = False,
) -> None:
    """Compare the clusters' shares, or expansion, between conditions, with samples as the replicates."""
    options = {name: None if value == [] else value for name, value in locals().items()}
    columns = [condition_key, groupby, expansion_key, sample_key, patient_key, *(covariates or ())]
    with job(options, (".csv",), columns) as this:
        import pandas as pd

        from ..studies.comparisons import compare_conditions, compare_expansion

        if expansion:
            result = this.call(compare_expansion, condition_key)
        else:
            this.refuse(["expansion_key"], "without `expansion`")
            result = this.call(compare_conditions, groupby or "recall_clusters", condition_key)
        this.write_table(result)
        this.write_tables({"shares": pd.DataFrame(result.attrs["samples"]).set_index("sample")})
        if not quiet:
            print(result.rename_axis(None).to_string(float_format="{:.3g}".format))


COMMANDS = (compare,)
