"""What training and evaluation read from the cells' metadata."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..data.metadata import text_column
from ..errors import InputError, listing
from ..io.text import FALSE, TRUE

EXPANSION_RATIO = 1.5
STRATA = ("tissue_type", "imputed_labels")
_POSITIVE = ("expanded", *TRUE)
_NEGATIVE = ("nonexpanded", "notexpanded", "unexpanded", *FALSE)
_MEANINGS = dict.fromkeys(_POSITIVE, 1.0) | dict.fromkeys(_NEGATIVE, 0.0) | {"": np.nan}


def read_labels(adata: Any, key: str) -> np.ndarray:
    """1 for expanded, 0 for not, and NaN for a cell without a label."""
    if key == "expansion" and key not in adata.obs.columns:
        raise InputError(
            '`data` has no column "expansion". Add it with `label_expansion`, or name yours in `label_key`.'
        )
    codes, values = pd.factorize(text_column(adata, "label_key", key))
    plain = [re.sub(r"(?<=[a-z])[-_. ]", "", value.lower()) for value in values]
    if strange := [value for value, word in zip(values, plain, strict=True) if word not in _MEANINGS]:
        raise InputError(
            f'The column "{key}" holds {listing(strange, 3)}. Use "expanded" and "non-expanded", true and false, or '
            "1 and 0, and leave cells without a TCR empty."
        )
    labels = np.array([_MEANINGS[word] for word in plain])[codes]
    if np.isnan(labels).all():
        raise InputError(f'No cell has a label in the column "{key}". Add labels with `label_expansion`.')
    return labels


def soft_labels(adata: Any, labels: np.ndarray, beta: float) -> np.ndarray:
    """sigmoid(beta * (size / median size - 1.5)). A cell without sizes keeps its label."""
    names = ("clone_id_size", "median_clone_size")
    if not set(names) <= set(adata.obs.columns):
        raise InputError(f"`soft_loss_beta` needs the columns {listing(names)}. Add them with `label_expansion`.")
    try:
        size, median = (pd.to_numeric(text_column(adata, "data", name)) for name in names)
    except ValueError as fault:
        raise InputError(f"The columns {listing(names)} are not plain numbers ({fault}). Write 1200 or 1.5.") from None
    soft = expit(beta * (size / np.where(median <= 0, 1, median) - EXPANSION_RATIO))
    return np.where(np.isnan(soft), labels, soft)


def patient_columns(adata: Any) -> list[str]:
    """Two studies may both have a "P1"."""
    return (
        [name for name in ("study", "patient") if name in adata.obs.columns] if "patient" in adata.obs.columns else []
    )


def groups_of(adata: Any, argument: str, columns: str | Sequence[str], cells: np.ndarray) -> np.ndarray:
    """For each of these cells, the values of the columns joined by colons."""
    parts, codes = [], np.zeros(len(cells), np.int64)
    for name in [columns] if isinstance(columns, str) else columns:
        parts.append(text_column(adata, argument, name)[cells])
        if missing := (parts[-1] == "").sum():
            raise InputError(f'{missing:,} labelled cells have no "{name}". Fill it in, or change `{argument}`.')
        codes = pd.factorize(codes * len(cells) + pd.factorize(parts[-1])[0])[0]
    firsts = np.unique(codes, return_index=True)[1]
    return np.array([":".join(part[cell] for part in parts) for cell in firsts], object)[codes]


def strata_of(adata: Any, columns: str | Sequence[str] | None, cells: np.ndarray) -> pd.DataFrame:
    if columns is None:
        columns = [name for name in STRATA if name in adata.obs.columns]
    names = [columns] if isinstance(columns, str) else columns
    return pd.DataFrame(
        {name: text_column(adata, "strata", name)[cells] for name in names}, range(len(cells)), dtype=object
    )
