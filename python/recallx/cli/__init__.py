"""The command line. Commands import the core only when they run, so that help is instant."""

import sys
from typing import Annotated

import typer

from ..errors import InputError
from ..version import __version__
from . import clusters, compare, demo, expansion, mapping, markers, training
from .invocation import Command, with_shared_options
from .wording import in_options

app = typer.Typer(
    help="Find clusters that are real, and predict T-cell clonal expansion, from raw single-cell counts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS = {
    "Clusters": (*clusters.COMMANDS, markers.markers),
    "Studies": (*compare.COMMANDS, mapping.map_cells, mapping.reference),
    "Expansion": (*expansion.COMMANDS, *training.COMMANDS),
    "Trying it out": (demo.demo,),
}
for panel, commands in _PANELS.items():
    for command in commands:
        name = "map" if command is mapping.map_cells else None
        app.command(name, cls=Command, rich_help_panel=panel)(with_shared_options(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="recallx")
    except (InputError, OSError, MemoryError) as fault:
        print(f"Error: {in_options(str(fault)) or 'out of memory.'}", file=sys.stderr)
        sys.exit(2 if isinstance(fault, InputError) else 1)
