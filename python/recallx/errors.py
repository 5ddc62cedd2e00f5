"""The error and the warning that users can catch, and the checks of arguments that raise them.

Messages put argument names in backticks, so that the R and command-line front ends can reword them.
"""

import difflib
import math
import numbers
import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy."""


class RecallxWarning(UserWarning):
    """The call went on, but the user should know how."""


_warned: ContextVar[list[str] | None] = ContextVar("warned", default=None)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """The messages of the package's warnings, for a record. They are still shown."""
    token = _warned.set(noted := list[str]())
    try:
        yield noted
    finally:
        _warned.reset(token)


def warn(message: str) -> None:
    """Warn at the line of the user's code that called the package."""
    if (noted := _warned.get()) is not None:
        noted.append(message)
    warnings.warn(message, RecallxWarning, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))


def listing(values: Iterable[Any], most: int = 8) -> str:
    """The first few values, quoted, for a message."""
    values = values if isinstance(values, Collection) else list(values)
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return (", ".join(f'"{value}"' for value in islice(values, most)) or "none") + more


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if isinstance(value, str) and value in choices:
        return
    by_lower_case = {str(choice).lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(value).lower(), by_lower_case, n=1, cutoff=0.75)
    hint = f' Did you mean "{by_lower_case[close[0]]}"?' if close else ""
    raise InputError(f'`{name}` is "{value}", which is not among the choices: {listing(choices, 12)}.{hint}')


def check_between(name: str, value: Any, low: float, high: float = math.inf, *, or_low: bool = False) -> None:
    if not (isinstance(value, numbers.Real) and (low < float(value) < high or (or_low and value == low))):
        lower = f"{low} or more" if or_low else f"above {low}"
        upper = f" and below {high}" if high < math.inf else ""
        raise InputError(f"`{name}` is {value!r}. Give a number that is {lower}{upper}.")


def check_whole(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"`{name}` is {value!r}. Give a whole number that is {least} or more.")


def require(package: str, purpose: str) -> None:
    if find_spec(package) is None:
        raise InputError(f"{purpose} needs the Python package {package}. Install it with: pip install {package}")
