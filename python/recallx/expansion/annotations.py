"""What training and evaluation read from the cells' metadata."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..data.metadata import cell_column, text_column
from ..errors import InputError, listing
from ..io.text import FALSE, TRUE

EXPANSION_RATIO = 1.5
STRATA = ("tissue_type", "imputed_labels")
PERSON_NOUNS = ("patient", "donor", "subject", "participant", "individual", "mouse")
_ENDINGS = ("", "_id", "id", "_name", "name")
SAMPLE_COLUMNS = [f"sample{end}" for end in _ENDINGS]
PERSON_COLUMNS = [f"{noun}{end}" for noun in PERSON_NOUNS for end in _ENDINGS]
_POSITIVE = ("expanded", *TRUE)
_NEGATIVE = ("nonexpanded", "notexpanded", "unexpanded", *FALSE)
_MEANINGS = dict.fromkeys(_POSITIVE, 1.0) | dict.fromkeys(_NEGATIVE, 0.0) | {"": np.nan}


def check_key(key_added: str) -> None:
    if not isinstance(key_added, str) or not key_added:
        raise InputError(f'`key_added` is {key_added!r}. Give a name, such as "expansion".')


def read_labels(adata: Any, key: str, argument: str = "label_key") -> np.ndarray:
    """1 for expanded, 0 for not, and NaN for a cell without a label."""
    if key == "expansion" and key not in adata.obs.columns:
        raise InputError(
            '`data` has no column "expansion". Add it with `label_expansion`, or name yours in `label_key`.'
        )
    codes, values = pd.factorize(text_column(adata, argument, key))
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


def plain_names(adata: Any) -> dict[str, str]:
    """Each column's name in lower case, with underscores, and without a MuData's "gex:"."""
    return {column: re.sub(r"[. -]", "_", str(column).rpartition(":")[2].lower()) for column in adata.obs.columns}


def find_columns(adata: Any, names: Sequence[str]) -> list[str]:
    """The columns with these plain names, in their order."""
    plain = plain_names(adata)
    return [column for name in names for column, own in plain.items() if own == name]


def sample_column(adata: Any) -> str | None:
    """The column that plainly holds the samples. Seurat's `orig.ident` does once objects have been merged."""
    merged = [name for name in find_columns(adata, ["orig_ident"]) if cell_column(adata, "data", name).nunique() > 1]
    return next(iter(find_columns(adata, SAMPLE_COLUMNS) + merged), None)


def person_columns(adata: Any) -> list[str]:
    """The columns that together name a person or an animal, if there are any. Two studies may both have a "P1"."""
    person = find_columns(adata, PERSON_COLUMNS)[:1]
    return find_columns(adata, ["study"])[:1] + person if person else []


def check_spelling(values: Iterable[str], column: str, remedy: str = "Spell them alike, or plainly apart") -> None:
    """A sample or a patient under two spellings would count twice."""
    first: dict[str, str] = {}
    for value in values:
        if (other := first.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)) != value:
            raise InputError(f'The column "{column}" has both "{other}" and "{value}". {remedy}.')


def name_column(adata: Any, argument: str, name: str) -> np.ndarray:
    """A column of samples' or people's names, with "" where one is missing."""
    values = text_column(adata, argument, name)
    check_spelling(filter(None, pd.unique(values)), name)
    return values


def groups_of(adata: Any, argument: str, columns: str | Sequence[str], cells: np.ndarray) -> np.ndarray:
    """For each of these cells, the values of the columns joined by colons."""
    parts, codes = [], np.zeros(len(cells), np.int64)
    for name in [columns] if isinstance(columns, str) else columns:
        parts.append(name_column(adata, argument, name)[cells])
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
