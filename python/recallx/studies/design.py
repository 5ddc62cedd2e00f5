"""The samples of a study: whose they are, in which condition, and with what covariates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.metadata import cell_column, text_column
from ..errors import InputError, check_choice, listing
from ..expansion.annotations import check_spelling, name_column, person_columns, sample_column

_MOST_CONDITIONS = 50


@dataclass(frozen=True)
class Design:
    conditions: list[str]  # the first is the reference
    samples: pd.DataFrame  # `sample`, `patient`, `condition`, and the `replicate` that each is part of
    covariates: pd.DataFrame  # by replicate, as numbers
    of_cell: np.ndarray  # a row of `samples`, or -1


def read_design(
    adata: Any,
    condition_key: str,
    sample_key: str | None,
    patient_key: str | None,
    conditions: Sequence[str] | None,
    covariates: str | Sequence[str] | None,
) -> Design:
    """A replicate is one patient in one condition. Without patients, each sample stands for one."""
    if not hasattr(adata, "obs"):
        raise InputError(f"`adata` is a {type(adata).__name__}. Give an AnnData.")
    condition = text_column(adata, "condition_key", condition_key)
    levels = _conditions(levels_of(adata, "condition_key", condition_key), conditions, condition_key)
    cells = np.flatnonzero(pd.Index(condition).isin(levels))
    sample_keys = [name for name in [sample_key or sample_column(adata)] if name]
    patient_keys = [patient_key] if patient_key else person_columns(adata)
    if not sample_keys and not patient_keys:
        raise InputError(
            "`adata` has no column of samples or patients, and cells are no replicates. Name one with `sample_key` or "
            "`patient_key`."
        )
    sample = _names(adata, "sample_key", sample_keys, cells) if sample_keys else None
    patient = _names(adata, "patient_key", patient_keys, cells) if patient_keys else sample
    columns = {"sample": patient if sample is None else sample, "patient": patient}
    table = pd.DataFrame(columns | {"condition": pd.Categorical(condition[cells], levels)})
    by_sample = table.groupby(["condition", "patient", "sample"], observed=True)
    samples = by_sample.size().index.to_frame(index=False)[["sample", "patient", "condition"]]
    samples["replicate"] = samples.groupby(["condition", "patient"], observed=True).ngroup()
    of_cell = np.full(adata.n_obs, -1)
    of_cell[cells] = by_sample.ngroup()
    replicate = samples["replicate"].to_numpy()[of_cell[cells]]
    names = [covariates] if isinstance(covariates, str) else list(covariates or ())
    parts = [_covariate(adata, name, cells, replicate) for name in dict.fromkeys(names)]
    return Design(levels, samples, pd.concat([pd.DataFrame(index=np.unique(replicate)), *parts], axis=1), of_cell)


def levels_of(adata: Any, argument: str, name: str) -> list[str]:
    """The values of a column as text, in the order of its categories, or else sorted."""
    column, text = cell_column(adata, argument, name), text_column(adata, argument, name)
    codes = pd.factorize(column if column.dtype != object else text, sort=True)[0]
    return [level for level in dict.fromkeys(text[np.unique(codes, return_index=True)[1]]) if level]


def _conditions(present: list[str], chosen: Sequence[str] | None, key: str) -> list[str]:
    levels = present if chosen is None else list(dict.fromkeys(map(str, np.atleast_1d(chosen))))
    if chosen is None:
        check_spelling(present, key, "Spell them alike or, if they do differ, list them in `conditions`")
    for level in levels:
        check_choice("conditions", level, present)
    if not 2 <= len(levels) <= _MOST_CONDITIONS:
        raise InputError(
            f'The conditions in "{key}" are {listing(levels, 4)}. Give from 2 to {_MOST_CONDITIONS}, with '
            "`condition_key` and `conditions`."
        )
    return levels


def _names(adata: Any, argument: str, columns: list[str], cells: np.ndarray) -> np.ndarray:
    parts = [_filled(adata, argument, name, cells) for name in columns]
    return parts[0] if len(parts) == 1 else parts[0] + ":" + parts[1]


def _filled(adata: Any, argument: str, name: str, cells: np.ndarray) -> np.ndarray:
    values = name_column(adata, argument, name)[cells]
    if missing := (values == "").sum():
        raise InputError(f'{missing:,} cells have a condition but no "{name}". Fill it in, or change `{argument}`.')
    return values


def _covariate(adata: Any, name: str, cells: np.ndarray, replicate: np.ndarray) -> pd.DataFrame:
    """Numbers stay numbers, even when a table of metadata gave them as text. Categories become indicators."""
    by_replicate = pd.Series(_filled(adata, "covariates", name, cells), dtype=object).groupby(replicate)
    if by_replicate.nunique().max() > 1:
        raise InputError(
            f'"{name}" varies among the cells of one patient in one condition. Give `covariates` that describe whole '
            "samples, such as age or batch."
        )
    values = by_replicate.first()
    numbers = pd.to_numeric(values, errors="coerce")
    is_number = np.isfinite(numbers)
    if is_number.mean() <= 0.5 or isinstance(cell_column(adata, "covariates", name).dtype, pd.CategoricalDtype):
        return pd.get_dummies(values, prefix=name, drop_first=True, dtype=float)
    if not is_number.all():
        raise InputError(
            f'"{name}" has numbers, and also {listing(values[~is_number].unique(), 3)}. Write plain numbers, or give '
            "every value a letter if they are categories."
        )
    return ((numbers - numbers.mean()) / (numbers.std() or 1)).to_frame(name)
