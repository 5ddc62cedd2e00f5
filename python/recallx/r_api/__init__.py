"""What the R package calls. Only arrays, lists and scalars cross, since reticulate mangles tables and NA."""

import io
import warnings
from collections.abc import Callable
from contextlib import redirect_stderr
from typing import Any

import recallx

from ..errors import InputError
from . import models, objects, results
from .counts import Layers as Layers
from .counts import cells_only as cells_only
from .tables import from_r, to_r

version = recallx.__version__


class _Console(io.TextIOBase):
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show

    def write(self, text: str) -> int:
        self._show(text)
        return len(text)


def run(job: str, arguments: dict[str, Any], show: Callable[[str], None]) -> dict[str, Any]:
    """Call a function of the core. Its error and warnings are returned: they must not unwind Python's frames."""
    value = error = None
    with warnings.catch_warnings(record=True) as caught, redirect_stderr(_Console(show)):
        warnings.simplefilter("always", recallx.RecallxWarning)
        try:
            function = next(getattr(home, job) for home in (objects, models, results, recallx) if hasattr(home, job))
            value = to_r(results.as_plain(function(**{name: from_r(given) for name, given in dict(arguments).items()})))
        except (InputError, OSError) as fault:
            error = str(fault)
    said = [str(warning.message) for warning in caught if issubclass(warning.category, UserWarning | RuntimeWarning)]
    return {"value": value, "error": error, "warnings": list(dict.fromkeys(said))}
