"""Which metadata columns recallx wrote, and so may replace.

`uns["recallx"]["columns"]` lists them with their labels. A column stays ours through subsetting, and becomes the user's
once it holds labels of their own.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ..errors import InputError, listing
from .metadata import cell_column

RECORD = "recallx"
FORMAT_VERSION = 1
_RECORD_OF = {"expansion_probability": "expansion_prediction"}  # other columns of 0.2.0 are named as their records


def is_record(value: Any) -> bool:
    """Whether an entry of `uns` is one of ours."""
    return isinstance(value, Mapping) and "format_version" in value


def check_writable(adata: Any, columns: Iterable[str], argument: str | None = None) -> None:
    """Refuse to replace what is the user's own. `argument`, if there is one, names these columns and their record."""
    columns = list(columns)
    for name in columns:
        if not isinstance(name, str) or not name or "/" in name or name == RECORD:
            raise InputError(f'`{argument}` is {name!r}. Give a name without slashes, other than "{RECORD}".')
    if getattr(adata, "is_scratch", False):  # as when it was opened from a path
        return
    taken = [name for name in columns if name in adata.obs.columns and not is_ours(adata, name)]
    kind = "column" if taken else "record"
    if argument and not taken:
        taken = [name for name in columns if name in adata.uns and not is_record(adata.uns[name])]
    if taken:
        what, it = (kind, "it") if len(taken) == 1 else (f"{kind}s", "them")
        raise InputError(
            f"`adata` has the {what} {listing(taken)}, which this call would replace, and nothing shows that recallx "
            f"wrote {it}. Rename or remove {it}{f', or choose another `{argument}`' if argument else ''}."
        )


def write_columns(adata: Any, columns: Mapping[str, Any] | pd.DataFrame) -> None:
    """Put values, in the order of the cells, into `obs`, and note that recallx wrote them."""
    earlier = _written(adata)
    parts = [earlier[~earlier["column"].isin(list(columns))]]
    for name, values in columns.items():
        adata.obs[name] = (column := pd.Series(values)).array.copy()
        adata.uns.pop(f"{name}_colors", None)  # scanpy's, for the earlier labels
        parts.append(pd.DataFrame({"column": name, "label": _labels(column) or [""]}))
    written = pd.concat(parts).astype(str).sort_values(["column", "label"], ignore_index=True)
    adata.uns[RECORD] = {"format_version": FORMAT_VERSION, "columns": written}
    if hasattr(adata, "owner"):  # the modality of a MuData that `adata` stands in for
        write_columns(adata.owner, columns)


def _written(adata: Any) -> pd.DataFrame:
    record = adata.uns.get(RECORD)
    return record["columns"] if is_record(record) else pd.DataFrame({"column": [], "label": []}, dtype=str)


def _labels(column: pd.Series) -> list[str]:
    """Measurements have none."""
    return [] if column.dtype.kind in "iuf" else [str(value) for value in column.dropna().unique()]


def is_ours(adata: Any, name: str) -> bool:
    written = _written(adata)
    labels = written.loc[written["column"] == name, "label"]
    if labels.empty:
        return is_record(adata.uns.get(_RECORD_OF.get(name, name)))
    return set(_labels(cell_column(adata, "adata", name))) <= set(labels)
