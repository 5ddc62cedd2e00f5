"""What every command does around its call: check the outputs, open the input, then write."""

import io
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..errors import InputError
from .wording import in_options


def option(help: str, *names: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


_FILES, _RUNNING = "Input and output", "Running"
Input = Annotated[
    Path, typer.Argument(help="Raw counts: .h5ad, Zarr, 10x .h5 or matrix folder, or a .csv, .tsv or .txt table.")
]
CellOutput = Annotated[
    Path,
    option("A .csv keyed by barcode, or an .h5ad copy of the input with the results.", "--output", "-o", panel=_FILES),
]
TableOutput = Annotated[Path, option("A .csv file.", "--output", "-o", panel=_FILES)]
Report = Annotated[Path | None, option("Also write one self-contained .html page.", panel=_FILES)]
Force = Annotated[bool, option("Replace outputs that exist.", "--force", panel=_FILES)]
Metadata = Annotated[Path | None, option("A table of cell metadata, with a column of barcodes.", panel=_FILES)]
CellsIn = Annotated[Literal["rows", "columns"] | None, option("Which way a table of counts lies.", panel=_FILES)]
Layer = Annotated[str | None, option("The layer of raw counts. By default: X, a counts layer or .raw.", panel=_FILES)]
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
    data: Any = None
    client: Any = None
    notes: list[str] = field(default_factory=list)

    def call(self, function: Callable[..., Any], *positional: Any, **more: Any) -> Any:
        """Call a function of the core with every option that it has an argument for."""
        from inspect import signature

        given = self.options | {"verbose": not self.options.get("quiet")} | more
        names = list(signature(function).parameters)[1 + len(positional) :]
        return function(self.data, *positional, **{name: given[name] for name in names if given.get(name) is not None})

    def write_cells(self, columns: Iterable[str]) -> None:
        from ..io.atomic import replacing
        from ..io.results import write_h5ad

        if (output := self.options["output"]).suffix.lower() == ".h5ad":
            with replacing(output) as scratch:
                write_h5ad(self.data, scratch)
        else:
            self.write_table(self.data.obs[list(columns)].rename_axis("barcode"))

    def write_table(self, table: Any) -> None:
        from ..io.results import write_csv

        write_csv(table, self.options["output"])

    def write_report(self, choose: Callable[[Any], list[Any]]) -> None:
        """`choose` is handed the module of sections, which is slow to import."""
        if self.options.get("report"):
            from ..report import sections
            from ..report.page import write_report

            settings = {name: value for name, value in self.options.items() if value is not None}
            if "storage" in settings:  # reports get passed around, and a database's URL may hold a password
                settings["storage"] = re.sub(r"://.*", "://…", settings["storage"])
            write_report(self.options["report"], choose(sections), settings, self.notes)


@contextmanager
def job(
    options: dict[str, Any], suffixes: tuple[str, ...] = (".csv", ".h5ad"), columns: Iterable[Any] = ()
) -> Iterator[Job]:
    """`columns` are the metadata columns that the command will look for."""
    this = Job(dict(options))
    _check_output(this.options, "output", suffixes)
    _check_output(this.options, "report", (".html",))

    def show(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, UserWarning | RuntimeWarning):
            this.notes.append(in_options(str(message)))
            print(f"Warning: {message}", file=sys.stderr)

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        stack.enter_context(redirect_stderr(_Reworded(sys.stderr)))
        warnings.showwarning = show
        if address := options.get("scheduler"):
            this.client = stack.enter_context(_client(address))
        if "input" in options:
            from ..data.merging import add_metadata
            from ..io.matrices import opened
            from ..io.metadata import read_metadata

            this.data = stack.enter_context(
                opened(options["input"].absolute(), cells_in=options["cells_in"], dask=bool(address))
            )
            this.data.is_scratch = options["output"].suffix.lower() != ".h5ad"
            if options["metadata"]:
                table = read_metadata(options["metadata"], this.data.obs_names, filter(None, columns))
                add_metadata(this.data, table, "`metadata`")
        yield this


def _check_output(options: dict[str, Any], name: str, suffixes: tuple[str, ...]) -> None:
    """Before the work, so that a long run does not end with nowhere to write."""
    if (path := options.get(name)) is None:
        return
    if suffixes and (path.suffix.lower() not in suffixes or path.is_dir()):
        raise InputError(f'`{name}` is "{path}". Give a file name that ends in {" or ".join(suffixes)}.')
    if not path.parent.is_dir():
        raise InputError(f'`{name}` is in "{path.parent}", which is not a folder. Create it first.')
    if not path.exists():
        return
    # An .h5ad output holds all of its input, so it alone may take the input's place.
    read = [value for key, value in options.items() if key != name and isinstance(value, Path) and value.exists()]
    read += [value for value in options.get("contigs") or () if value.exists()]
    if any(path.samefile(other) for other in read) and path.suffix.lower() != ".h5ad":
        raise InputError(f'`{name}` "{path}" is also an input, which would be lost. Choose another name.')
    if not options["force"]:
        raise InputError(f'`{name}` "{path}" exists. Choose another name, or replace it with `force`.')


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
