"""Checks of the outputs, before the work, so that a long run does not end with nowhere to write."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError


def check_output(name: str, path: Path, suffixes: tuple[str, ...], read: Sequence[Path], force: bool) -> None:
    """`name` is the option. Without `suffixes`, the output is a folder."""
    if suffixes and (path.suffix.lower() not in suffixes or path.is_dir()):
        raise InputError(f'`{name}` is "{path}". Give a file name that ends in {" or ".join(suffixes)}.')
    if not path.parent.is_dir():
        raise InputError(f'`{name}` is in "{path.parent}", which is not a folder. Create it first.')
    if not os.access(path if path.is_dir() else path.parent, os.W_OK):
        raise InputError(f'`{name}` "{path}" may not be written. Choose a place that may.')
    if not path.exists():
        return
    if any(path.samefile(other) for other in read):
        raise InputError(f'`{name}` "{path}" is also an input, which would be lost. Choose another name.')
    if not force:
        raise InputError(f'`{name}` "{path}" exists. Choose another name, or replace it with `force`.')


def check_tables(folder: Path, others: Sequence[Path], force: bool) -> None:
    """`others` are the run's inputs and its other outputs, which a table of the same name would replace."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f'`tables` is "{folder}", which is a file. Give a folder.')
    for other in others:
        if other.suffix.lower() in (".csv", ".json") and other.resolve().parent == folder.resolve():
            raise InputError(
                f'`tables` "{folder}" would also hold "{other.name}". Give the tables a folder of their own.'
            )
    check_output("tables", folder, (), (), force or not (folder.exists() and any(folder.iterdir())))
