"""The report, for users."""

import os
from pathlib import Path
from typing import Any

from ..clustering.result import ClusterResult
from ..errors import InputError
from ..expansion.predict import PREDICTION
from ..io.matrices import opened
from . import page, sections


def write_report(
    adata: Any,
    path: str | os.PathLike,
    *,
    key: str = "recall_clusters",
    sample_key: str | None = None,
    basis: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write one HTML page, with no outside files, on the clustering under `key` and on any predicted expansion.

    `sample_key` is the column whose make-up is drawn. By default it is the batch, or one with a usual name. `basis` is
    as in `pl.cells`.

    Examples
    --------
    >>> import recallx, tempfile
    >>> adata = recallx.simulate_counts(300)
    >>> result = recallx.find_clusters(adata, verbose=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     recallx.write_report(adata, f"{folder}/report.html")
    """
    path = Path(path).expanduser()
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f'`path` "{path}" is not a file in a folder that exists. Make the folder, or give another.')
    if path.exists() and not overwrite:
        raise InputError(f'"{path}" exists. Give another `path`, or use `overwrite=True`.')
    with opened(adata) as adata:
        shown, settings, notes = [], {}, []
        predicted = PREDICTION in adata.uns and PREDICTION in adata.obs.columns
        if key in adata.obs.columns or not predicted:
            result = ClusterResult.from_anndata(adata, key)
            shown, settings, notes = (
                [sections.cluster_section(result, adata, sample_key, basis)],
                result.settings,
                result.warnings,
            )
        shown += [sections.prediction_section(adata, adata.uns[PREDICTION])] if predicted else []
        page.write_report(path, shown, settings, notes)
