"""The core's result objects as the plain lists that R keeps."""

from typing import Any

import pandas as pd


def as_plain(value: Any) -> Any:
    """By the name of its class, since importing every class would slow R's first call."""
    convert = {"ClusterResult": _clustering, "Evaluation": _evaluation, "ExpansionModel": _model}.get(
        type(value).__name__
    )
    return convert(value) if convert else value


def _clustering(result: Any) -> dict[str, Any]:
    return {"labels": result.labels, "record": result.record()}


def _evaluation(evaluation: Any) -> dict[str, Any]:
    parts = {name: getattr(evaluation, name) for name in ("model", "metrics", "intervals", "curves", "predictions")}
    return parts | {"description": repr(evaluation)}


def _model(model: Any) -> dict[str, Any]:
    """R keeps the model's files, and no Python object, so that `saveRDS` works."""
    shown = {name: getattr(model, name) for name in ("name", "kind", "settings", "history", "metrics", "trials")}
    files = {name: bytearray(content) for name, content in model.to_files().items()}
    return shown | {"description": repr(model), "genes": pd.Index(model.data_format.genes), "files": files}


def pair_row(pairs: pd.DataFrame, pair: Any) -> dict[str, Any]:
    from ..clustering.result import find_pair

    row, title = find_pair(pairs, pair)
    return {"row": row + 1, "title": title}
