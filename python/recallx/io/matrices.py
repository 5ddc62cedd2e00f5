"""Count matrices on disk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata as ad

from ..errors import InputError


@contextmanager
def opened(data: Any) -> Iterator[Any]:
    """An AnnData as it is, or the one at a path."""
    if not isinstance(data, str | os.PathLike):
        yield data
        return
    if not Path(data).exists():
        raise InputError(f'There is no file "{data}". Check the path.')
    yield ad.read_h5ad(data)
