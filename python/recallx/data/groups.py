"""The batches, covariates and groups that columns of metadata give to cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..progress import counted
from .metadata import cell_column
from .selection import LEAST_CELLS, Selection

_MOST_GROUPS = 1000

type Keys = str | Sequence[str] | None


def as_keys(keys: Keys) -> list[str]:
    return [] if keys is None else np.ravel(np.asarray(keys, object)).tolist()


@dataclass(frozen=True)
class Nuisance:
    """What must not become clusters, for every cell of an object."""

    batch: np.ndarray  # -1 where it is missing
    batch_names: list[str]
    covariates: np.ndarray

    @classmethod
    def of(cls, adata: Any, batch_key: Keys, covariates: Keys, needed: np.ndarray) -> Nuisance:
        """Only the `needed` cells must have values."""
        columns = [_covariate(adata, name, needed) for name in as_keys(covariates)]
        return cls(*_batches(adata, as_keys(batch_key), needed), np.reshape(columns, (-1, len(needed))).T)

    def added_to(self, data: Selection) -> Selection:
        return replace(data, batch=self.batch[data.cells], covariates=self.covariates[data.cells])


def _batches(adata: Any, keys: list[str], needed: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """With several columns, each combination that occurs is a batch."""
    batch, names = np.zeros(len(needed), int), [""]
    for key in keys:
        codes, values = pd.factorize(cell_column(adata, "batch_key", key))
        if missing := np.count_nonzero(codes[needed] < 0):
            raise InputError(
                f'`batch_key` "{key}" is missing for {counted(missing, "cell")}. '
                "Give a column that names every cell's batch."
            )
        known = (batch >= 0) & (codes >= 0)
        numbers, combinations = pd.factorize(batch[known] * len(values) + codes[known])
        if (count := len(np.unique(numbers[needed[known]]))) > needed.sum() / 2:
            raise InputError(
                f'`batch_key` "{key}" has {count:,} values. Give a column that names every cell\'s batch, '
                "or give a numeric one as `covariates`."
            )
        earlier, own = np.divmod(combinations, len(values))
        names = [f"{names[a]}, {as_label(values[b])}".removeprefix(", ") for a, b in zip(earlier, own, strict=True)]
        batch = np.full(len(needed), -1)
        batch[known] = numbers
    return batch, names


def _covariate(adata: Any, name: str, needed: np.ndarray) -> np.ndarray:
    column = cell_column(adata, "covariates", name)
    if not pd.api.types.is_numeric_dtype(column):
        raise InputError(f'`covariates` "{name}" is not numeric. Give it as a `batch_key`.')
    values = column.to_numpy(float, na_value=np.nan)
    if missing := np.count_nonzero(~np.isfinite(values[needed])):
        raise InputError(f'`covariates` "{name}" is missing for {counted(missing, "cell")}. Fill it, or drop them.')
    return np.nan_to_num((values - values[needed].mean()) / (values[needed].std() or 1), posinf=0, neginf=0)


def given_groups(adata: Any, groupby: str) -> tuple[np.ndarray, pd.Index]:
    """Each cell's code, which is -1 without a label, and the labels as text."""
    codes, values = pd.factorize(cell_column(adata, "groupby", groupby), sort=True)
    labelled = np.count_nonzero(codes >= 0)
    if labelled < LEAST_CELLS or len(values) > min(labelled / 2, _MOST_GROUPS):
        raise InputError(
            f'`groupby` "{groupby}" has {counted(len(values), "value")} on {counted(labelled, "cell")}. '
            f"Give a column of at most {_MOST_GROUPS:,} clusters, on {LEAST_CELLS} cells or more."
        )
    return codes, pd.Index([as_label(value) for value in values])


def as_label(value: Any) -> str:
    """1, 1.0 and "1" name the same cluster."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
