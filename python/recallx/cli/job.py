"""What every command does around its call: check the outputs, open the input, then write."""

import io
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import dataclass, field
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..errors import InputError, RecallxWarning
from .invocation import FILES, Invocation, current
from .invocation import Input as Input
from .outputs import check_output, check_tables
from .provenance import checksums, without_secrets, write_provenance
from .wording import in_options


def option(help: str, *names: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


_RUNNING = "Running"
CellOutput = Annotated[
    Path,
    option("A .csv keyed by barcode, or an .h5ad copy of the input with the results.", "--output", "-o", panel=FILES),
]
TableOutput = Annotated[Path, option("A .csv file.", "--output", "-o", panel=FILES)]
Report = Annotated[Path | None, option("Also write one self-contained .html page.", panel=FILES)]
Force = Annotated[bool, option("Replace outputs that exist.", "--force", panel=FILES)]
Metadata = Annotated[Path | None, option("A table of cell metadata, with a column of barcodes.", panel=FILES)]
CellsIn = Annotated[Literal["rows", "columns"] | None, option("Which way a table of counts lies.", panel=FILES)]
Layer = Annotated[str | None, option("The layer of raw counts. By default: X, a counts layer or .raw.", panel=FILES)]
Scheduler = Annotated[str | None, option("The address of a Dask scheduler that can read the input.", panel=_RUNNING)]
Seed = Annotated[int, option("The same seed gives the same result as in Python and R.", panel=_RUNNING)]
Jobs = Annotated[int | None, option("Threads. By default, every core.", panel=_RUNNING)]
Quiet = Annotated[bool, option("Show no progress.", "--quiet", panel=_RUNNING)]


class _Reworded(io.TextIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(in_options(text))
        self._stream.flush()
        return len(text)


@dataclass
class Job:
    """`options` are the command's own. `notes` are the warnings so far, which the report repeats."""

    options: dict[str, Any]
    invocation: Invocation
    data: Any = None
    client: Any = None
    samples: list[Any] = field(default_factory=list)  # if the input is several samples
    notes: list[str] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    when_closed: ExitStack = field(default_factory=ExitStack)  # what waits until the input is closed

    @property
    def contigs(self) -> dict[str, Path]:
        """Those of the sample sheet."""
        return {sample.name: sample.contigs for sample in self.samples if sample.contigs}

    @property
    def settings(self) -> dict[str, Any]:
        """All that decided the results."""
        inputs = self.invocation.inputs
        options = self.options | ({"input": inputs} if len(inputs) > 1 else {})
        return {name: without_secrets(value) for name, value in options.items() if name != "force"}

    @property
    def keeps_records(self) -> bool:
        return self.options["output"].suffix.lower() == ".h5ad"

    def choose_batch(self) -> None:
        """Several samples are batches, unless the user names others, or none."""
        keys = self.options["batch_key"] or (["sample"] if len(self.samples) > 1 else [])
        if keys == ["none"] and "none" not in self.data.obs.columns:
            keys = []
        self.options["batch_key"] = keys[0] if len(keys) == 1 else keys or None

    def call(self, function: Callable[..., Any], *positional: Any, **more: Any) -> Any:
        """Call a function of the core with every option that it has an argument for."""
        given = self.options | {"verbose": not self.options.get("quiet")} | more
        if self.samples:
            given["layer"] = None  # it has been applied
        names = list(signature(function).parameters)[1 + len(positional) :]
        return function(self.data, *positional, **{name: given[name] for name in names if given.get(name) is not None})

    def refuse(self, names: Iterable[str], when: str) -> None:
        """Refuse those of these options that the user gave. `when` ends the sentence: it has no effect ..."""
        if given := [f"`{name}`" for name in names if name in self.invocation.given]:
            has, it = ("has", "it") if len(given) == 1 else ("have", "them")
            raise InputError(f"{', '.join(given)} {has} no effect {when}. Leave {it} out.")

    def write_cells(self, columns: Iterable[str]) -> None:
        from ..io.atomic import replacing
        from ..io.results import write_csv, write_h5ad

        table, output = self.data.obs[list(columns)].rename_axis("barcode"), self.options["output"]
        if self.samples:
            table = table.assign(sample=self.data.obs["sample"].array)
        if self.keeps_records:
            with ExitStack() as writing:
                write_h5ad(self.data, writing.enter_context(replacing(output)))
                self.when_closed.push(writing.pop_all())  # it may be the input, and Windows replaces no open file
        else:
            write_csv(table, output)
        self.write_tables({"cells": table})

    def write_table(self, table: Any) -> None:
        from ..io.results import write_csv

        write_csv(table, self.options["output"])
        self.write_tables({self.invocation.command: table})

    def write_tables(self, tables: Mapping[str, Any]) -> None:
        """Into the folder of --tables, if there is one."""
        from ..io.results import write_csv

        if folder := self.invocation.tables:
            folder.mkdir(exist_ok=True)
            for name, table in tables.items():
                write_csv(table, path := folder / f"{name}.csv")
                self.written.append(path)

    def write_report(self, choose: Callable[[Any], list[Any]]) -> None:
        """`choose` is handed the module of sections, which is slow to import."""
        if self.options.get("report"):
            from ..report import sections
            from ..report.page import write_report

            settings = {name: value for name, value in self.settings.items() if value is not None}
            write_report(self.options["report"], choose(sections), settings, self.notes)


@contextmanager
def job(
    options: dict[str, Any], suffixes: tuple[str, ...] = (".csv", ".h5ad"), columns: Iterable[Any] = ()
) -> Iterator[Job]:
    """`columns` are the metadata columns that the command will look for, or lists of them."""
    from .inputs import files_read, samples_of

    this = Job(dict(options), current.get())

    def show(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, UserWarning | RuntimeWarning) and in_options(str(message)) not in this.notes:
            this.notes.append(in_options(str(message)))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings(), redirect_stderr(_Reworded(sys.stderr)):
        warnings.showwarning = show
        warnings.simplefilter("always", RecallxWarning)  # whatever PYTHONWARNINGS says, as the outputs record them
        this.samples = samples_of(this.invocation.inputs)
        read = files_read(this.options, this.invocation, this.samples)
        _check_outputs(this, suffixes, read)
        inputs = checksums(read) if this.invocation.tables else {}
        try:
            with ExitStack() as stack:
                if "input" in options:
                    lists = (names if isinstance(names, list) else [names] for names in columns)
                    _open_input(this, stack, [name for names in lists for name in names if name])
                yield this
        finally:
            this.when_closed.close()  # results that were written are kept, even if the report then fails
        _record(this, inputs)


def _check_outputs(this: Job, suffixes: tuple[str, ...], read: list[Path]) -> None:
    force, outputs = bool(this.options.get("force")), []
    for name, endings in (("output", suffixes), ("report", (".html",))):
        if path := this.options.get(name):
            outputs.append(path)
            # An .h5ad output holds all of one input, so it alone may take that input's place.
            whole = this.options.get("input") if path.suffix.lower() == ".h5ad" and not this.samples else None
            # A model may be saved over the one that it was made from.
            others = [other for other in read if other != whole] if endings else []
            check_output(name, path, endings, others, force)
    if this.invocation.tables:
        check_tables(this.invocation.tables, read + outputs, force)


def _open_input(this: Job, stack: ExitStack, columns: list[str]) -> None:
    from ..compute.threads import running
    from ..data.merging import add_metadata
    from ..data.samples import combine
    from ..io.matrices import opened
    from ..io.metadata import read_metadata

    options, path = this.options, this.options["input"]
    address = options.get("scheduler")
    with running(options.get("n_jobs"), not options.get("quiet")):
        if this.samples:
            this.refuse(["scheduler"], "on several samples, which are joined in memory")
            this.data = combine(this.samples, options.get("layer"), options.get("cells_in"), columns)
        else:
            path = path.absolute() if address else path  # workers may have another working directory
            this.data = stack.enter_context(opened(path, cells_in=options.get("cells_in"), dask=bool(address)))
    if address:
        if not hasattr(this.data, "store") and "n_trials" not in options:
            this.refuse(["scheduler"], "on an input that is loaded whole")
        this.client = stack.enter_context(_client(address))
    this.data.is_scratch = not this.keeps_records
    if options.get("metadata"):
        add_metadata(this.data, read_metadata(options["metadata"], this.data.obs_names, columns), "`metadata`")


def _record(this: Job, inputs: dict[str, str]) -> None:
    if folder := this.invocation.tables:
        folder.mkdir(exist_ok=True)
        words = [without_secrets(word) for word in this.invocation.words if word != "--force"]
        outputs = [path for name in ("output", "report") if (path := this.options.get(name))]
        write_provenance(
            folder,
            command=shlex.join(["recallx", this.invocation.command, *words]),
            seed=this.options.get("seed"),
            settings=this.settings,
            inputs=inputs,
            outputs=checksums(outputs + this.written),
            warnings=this.notes,
        )


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('`scheduler` needs Dask. Install it with: pip install "dask[array,distributed]"') from None
    try:
        return Client(address, timeout="15s")
    except (OSError, ValueError) as fault:
        raise InputError(
            f'`scheduler` "{address}" cannot be reached ({fault}). Give one like tcp://host:8786.'
        ) from None
