"""Write results as a table, or into a copy of the input."""

import shutil
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import pandas as pd

from .atomic import replacing
from .matrices import read_counts

_FORMULA = r"^(?=\s*[=+\-@]|[\t\r])"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(text: Any) -> Any:
        return text.astype("string").astype(object).str.replace(_FORMULA, "'", regex=True)

    table = table.reset_index(allow_duplicates=True) if table.index.name else table.copy()
    for at, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind) and table.iloc[:, at].notna().any():
            table.isetitem(at, inert(table.iloc[:, at]))
    with replacing(path) as scratch:
        table.to_csv(scratch, index=False, header=list(inert(table.columns)))


def write_h5ad(adata: Any, source: Path, path: Path) -> None:
    """All of `source`, with the cell metadata and the records that `adata` now has."""
    with replacing(path) as scratch:
        if isinstance(adata, ad.AnnData):
            adata.write_h5ad(scratch)
            return
        if source.is_dir():
            read_counts(source).write_h5ad(scratch)
        else:
            shutil.copyfile(source, scratch)  # so the counts never have to fit in memory
        with h5py.File(scratch, "a") as file:
            ad.io.write_elem(file, "obs", adata.obs)
            if "uns" not in file:
                ad.io.write_elem(file, "uns", {})
            for key, record in adata.uns.maps[0].items():  # the others are in the file already
                ad.io.write_elem(file["uns"], key, record)
                file["uns"].pop(f"{key}_colors", None)
