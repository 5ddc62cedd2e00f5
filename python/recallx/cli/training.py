"""recallx train, tune and cross-validate."""

import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import recallx

from ..errors import InputError
from .config import read_config
from .expansion import ANNOTATIONS, Bootstrap, Folder, LabelKey, write_evaluation
from .invocation import current
from .job import (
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

Kind = Annotated[str, option("logistic, svm, lightgbm, mlp or autoencoder.")]
Changes = Annotated[list[str] | None, option("One setting, such as epochs=20 or hidden=[64,32]. Repeat it.", "--set")]
SplitBy = Annotated[
    list[str] | None, option("A column whose groups stay on one side; repeat it. By default, study and patient.")
]
Validation = Annotated[float, option("The share of those groups to hold out.")]
Genes = Annotated[
    list[str] | None, option("A gene of the model, or all. By default, all but TCR segments and MT- genes.")
]
Device = Annotated[str | None, option("A torch device for the networks. By default, a GPU if there is one.")]


def train(
    input: Input,
    output: Folder,
    kind: Kind = "logistic",
    changes: Changes = None,
    label_key: LabelKey = "expansion",
    split_by: SplitBy = None,
    validation: Validation = 0.2,
    genes: Genes = None,
    checkpoint: Annotated[Path | None, option("For the networks, a file that the same command resumes from.")] = None,
    device: Device = None,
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
    """Train a model of clonal expansion on labelled cells."""
    with _training(locals(), recallx.train_expansion) as (this, function):
        _save(this, this.call(function))


def tune(
    input: Input,
    output: Folder,
    kind: Kind = "logistic",
    n_trials: Annotated[int, option("The number of trials, counting those in --storage.")] = 20,
    storage: Annotated[str | None, option("A file or database URL of the trials, to resume from or share.")] = None,
    changes: Changes = None,
    label_key: LabelKey = "expansion",
    split_by: SplitBy = None,
    validation: Validation = 0.2,
    genes: Genes = None,
    device: Device = None,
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
    """Search for a model's best settings, holding the given ones fixed."""
    with _training(locals(), recallx.tune_expansion) as (this, function):
        if this.client:
            if metadata or cells_in or this.samples:
                raise InputError("Workers read only the input. Give an .h5ad or Zarr input that has the metadata.")
            this.data = input
        _save(this, this.call(function, client=this.client))


def cross_validate(
    input: Input,
    output: TableOutput,
    kind: Kind = "logistic",
    leave_out: Annotated[
        list[str] | None, option("A column whose groups are left out, such as study. By default, as --split-by.")
    ] = None,
    folds: Annotated[int, option("The number of folds.")] = 5,
    changes: Changes = None,
    label_key: LabelKey = "expansion",
    split_by: SplitBy = None,
    validation: Validation = 0.2,
    genes: Genes = None,
    n_bootstrap: Bootstrap = 200,
    device: Device = None,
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
    """Score every labelled cell with a model that never saw its patient or study."""
    with _training(locals(), recallx.cross_validate_expansion, (".csv",)) as (this, function):
        write_evaluation(this, this.call(function))


@contextmanager
def _training(
    options: dict[str, Any], function: Callable[..., Any], suffixes: tuple[str, ...] = ()
) -> Iterator[tuple[Job, Callable[..., Any]]]:
    """The job, and the function with the settings of the file and of --set."""
    from ..expansion.storage import check_destination
    from ..expansion.training.settings import settings_of

    invocation = current.get()
    in_file = read_config(invocation.config, invocation.command)
    settings = {name: value for name, value in in_file.items() if name not in (*options, "tables")}
    settings |= dict(map(_setting, options["changes"] or ()))
    columns = [options["label_key"], *ANNOTATIONS, *settings_of(options["kind"], settings).get("auxiliary", ())]
    columns += [*(options["split_by"] or ()), *(options.get("leave_out") or ())]
    with job({name: None if value == [] else value for name, value in options.items()}, suffixes, columns) as this:
        this.options["model_settings"] = settings_of(options["kind"], settings)  # for the report and the provenance
        if not suffixes:
            check_destination(options["output"], overwrite=True)
        yield this, partial(function, **settings)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f'`set` is "{text}". Give a name and a value, as in epochs=20.')
    try:
        return name.strip().replace("-", "_"), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # the shell has taken the quotes from a word
        return name.strip().replace("-", "_"), value.strip("[]").split(",") if "," in value else value.strip("[]")


def _save(this: Job, model: Any) -> None:
    model.save(this.options["output"], overwrite=this.options["force"])
    tables = {"metrics": model.metrics, "history": model.history.set_index("step"), "genes": model.top_genes(100)}
    this.write_tables(tables | ({"trials": model.trials.set_index("trial")} if len(model.trials) else {}))
    this.write_report(lambda sections: [sections.model_section(model)])


COMMANDS = (train, tune, cross_validate)
