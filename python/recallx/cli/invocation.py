"""What all commands share on the command line: several inputs, --config, --tables, and no option given in vain."""

import functools
import inspect
import itertools
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ..errors import InputError
from .config import use_as_defaults

FILES = "Input and output"
_COUNTS = "Raw counts (.h5ad, Zarr, 10x, a table and more)"
_SEVERAL = f"{_COUNTS}; several, as PATH or SAMPLE=PATH; or a sample sheet."
Input = Annotated[Path, typer.Argument(help=f"{_COUNTS}, or a sample sheet.")]
_INPUTS = Annotated[list[Path], typer.Argument(help=_SEVERAL)]
_FIRST_INPUT = Annotated[Path, typer.Argument(help=_SEVERAL, metavar="INPUT...")]
_CONFIG = Annotated[
    Path | None,
    typer.Option(
        help="A TOML file of options, such as: seed = 1", callback=use_as_defaults, is_eager=True, rich_help_panel=FILES
    ),
]
_TABLES = Annotated[
    Path | None,
    typer.Option(help="A folder for the tables as .csv files, and provenance.json.", rich_help_panel=FILES),
]


@dataclass(frozen=True)
class Invocation:
    command: str
    words: list[str]  # as they were typed
    given: set[str]  # the options that the user set, here or in the file
    inputs: list[Path]
    config: Path | None
    tables: Path | None


current: ContextVar[Invocation] = ContextVar("invocation")


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        _, _, order = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, times in Counter(order).items():
            is_harmless = getattr(parameter, "is_flag", False) and not parameter.secondary_opts
            if times > 1 and not parameter.multiple and not is_harmless:
                raise InputError(f"{parameter.opts[0]} is given {times} times, and only one can count. Give it once.")
        n_inputs = self._count_inputs(args)
        ctx.meta["further_inputs"] = [Path(word) for word in args[1:n_inputs]]
        return super().parse_args(ctx, args[:1] + args[n_inputs:])

    def _count_inputs(self, args: list[str]) -> int:
        """Before an optional argument, only what lies on disk shows where the inputs end."""
        if not any(parameter.metavar == "INPUT..." for parameter in self.params):
            return 1
        paths = list(itertools.takewhile(_is_path, args))
        return max(len(paths) - (self.name == "map"), 1)  # whose last path is the reference


def _is_path(word: str) -> bool:
    """A folder that holds no counts may well share its name with a column."""
    if word.startswith("-"):
        return False
    from ..io.folders import locate

    try:
        return bool(locate(word if Path(word).exists() else word.split("=", 1)[-1]))
    except InputError:
        return False


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command itself is handed its first input. `job` finds all of them, and the rest, in `current`."""
    own = inspect.signature(command).parameters
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    parameters = {name: parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for name, parameter in own.items()}
    if "input" in own and own["input"].annotation is Input and "contigs" not in own:  # contigs are paths too
        has_optional = any(map(_is_optional_argument, own.values()))
        parameters["input"] = keyword("input", annotation=_FIRST_INPUT if has_optional else _INPUTS)
    parameters["config"] = keyword("config", default=None, annotation=_CONFIG)
    parameters["tables"] = keyword("tables", default=None, annotation=_TABLES)
    parameters["context"] = keyword("context", annotation=typer.Context)

    @functools.wraps(command)
    def run(context: Any, **options: Any) -> None:
        options = {name: value.expanduser() if isinstance(value, Path) else value for name, value in options.items()}
        inputs = options.get("input", [])
        inputs = inputs if isinstance(inputs, list) else [inputs, *context.meta["further_inputs"]]
        inputs = [path.expanduser() for path in inputs]
        given = {name for name in options if context.get_parameter_source(name).name != "DEFAULT"}
        words = context.meta["words"]
        token = current.set(Invocation(context.info_name, words, given, inputs, options["config"], options["tables"]))
        try:
            command(**{name: inputs[0] if name == "input" else options[name] for name in own})
        finally:
            current.reset(token)

    run.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return run


def _is_optional_argument(parameter: inspect.Parameter) -> bool:
    notes = getattr(parameter.annotation, "__metadata__", ())
    return parameter.default is not parameter.empty and any(isinstance(x, typer.models.ArgumentInfo) for x in notes)
