"""Options in a TOML file. Those at its top are for the command that runs, and those under [name] for that command."""

import difflib
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import typer

from ..errors import InputError, listing


def read_config(path: Path | None, command: str) -> dict[str, Any]:
    """The values for one command, named as its arguments are."""
    whole = _read(path) if path else {}
    values = {name: value for name, value in whole.items() if not isinstance(value, dict)} | whole.get(command, {})
    return {name.replace("-", "_"): value for name, value in values.items()}


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.expanduser().read_text("utf-8-sig"))
    except OSError as fault:
        raise InputError(f'`config` "{path}" cannot be read ({fault.strerror}). Check the path.') from None
    except ValueError as fault:
        raise InputError(f'`config` "{path}" is not TOML ({fault}). Write lines such as: seed = 1') from None


def use_as_defaults(context: typer.Context, path: Path | None) -> Path | None:
    """So that options on the command line outrank the file."""
    if path is None:
        return None
    commands = getattr(context.find_root().command, "commands", ())
    for name, value in _read(path).items():
        if isinstance(value, dict):
            _check_name(path, "section", name, commands)
    parameters = {parameter.name: parameter for parameter in context.command.params if parameter.name != "config"}
    context.default_map = {}
    for name, value in read_config(path, str(context.info_name)).items():
        if name not in parameters and "changes" in parameters:  # a setting of the model, which the command checks
            continue
        _check_name(path, "option", name, parameters)
        takes_many = parameters[name].multiple or parameters[name].nargs != 1
        if isinstance(value, dict) or (isinstance(value, list) and not takes_many):
            raise InputError(f'`config` gives several values for "{name}". Give one.')
        values = value if isinstance(value, list) else [value]
        typed = [str(one) for one in values]  # as on the command line, so that both are checked alike
        context.default_map[name] = typed if takes_many else typed[0]
    return path


def _check_name(path: Path, kind: str, name: str, known: Collection[Any]) -> None:
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1)
        remedy = f"Did you mean {listing(close)}?" if close else f"Choose among {listing(known, 12)}."
        raise InputError(f'`config` "{path}" has the {kind} "{name}", which is not known here. {remedy}')
