"""The core's result objects as the plain lists that R keeps."""

from typing import Any

import pandas as pd


def as_plain(value: Any) -> Any:
    """By the name of its class, since importing every class would slow R's first call."""
    convert = {
        "ClusterResult": _clustering,
        "Mapping": _clustering,
        "Evaluation": _evaluation,
        "ExpansionModel": _model,
    }.get(type(value).__name__)
    return convert(value) if convert else value


def _clustering(result: Any) -> dict[str, Any]:
    return {"columns": result.columns(), "record": result.record()}


def _evaluation(evaluation: Any) -> dict[str, Any]:
    parts = {name: getattr(evaluation, name) for name in ("model", "metrics", "intervals", "curves", "predictions")}
    return parts | {"description": repr(evaluation)}


def _model(model: Any) -> dict[str, Any]:
    """R keeps the model's files, and no Python object, so that `saveRDS` works."""
    shown = {name: getattr(model, name) for name in ("name", "kind", "settings", "history", "metrics", "trials")}
    files = {name: bytearray(content) for name, content in model.to_files().items()}
    return shown | {"description": repr(model), "genes": pd.Index(model.data_format.genes), "files": files}


def figure(name: str, adata: Any, key: str, **options: Any) -> Any:
    """The table behind one of the plots of a stored clustering."""
    from ..clustering import figures, layout
    from ..clustering.result import ClusterResult

    result = ClusterResult.from_anndata(adata, key)
    if name in ("cell_points", "sample_shares"):
        options["adata"] = adata
    return getattr(layout if name == "cell_points" else figures, name)(result, **options)


def stability(adata: Any, key: str, **options: Any) -> pd.Series:
    from ..clustering.stability import cluster_stability

    return cluster_stability(adata, key, **options)["stability"]


def save_reference(adata: Any, groupby: str, path: str, overwrite: bool, n_jobs: int | None, verbose: bool) -> None:
    from ..studies.reference import make_reference

    make_reference(adata, groupby, n_jobs=n_jobs, verbose=verbose).save(path, overwrite=overwrite)
