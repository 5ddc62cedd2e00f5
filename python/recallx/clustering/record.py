"""A clustering as it is stored in `uns`. Every released format opens."""

from typing import Any

from ..data.metadata import cell_column
from ..errors import InputError

FORMAT_VERSION = 1
_PARTS = ("pairs", "markers", "history", "settings", "genes", "W", "gene_evidence", "knockoff_evidence")


def read_record(adata: Any, key: str) -> dict[str, Any]:
    """The fields of a `ClusterResult`."""
    record = adata.uns.get(key)
    if key not in adata.obs.columns or "format_version" not in (record or ()):
        raise InputError(f'`adata` has no clustering under `key` "{key}". Run `find_clusters` first.')
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f'The record "{key}" was written by a newer recallx. Upgrade recallx to read it.')
    return {"labels": cell_column(adata, "key", key).astype("category")} | {name: record[name] for name in _PARTS}
