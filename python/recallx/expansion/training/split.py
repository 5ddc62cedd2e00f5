"""Splits that keep every patient on one side."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...data.metadata import text_column
from ...errors import InputError, check_between, listing
from ..annotations import groups_of, person_columns

_ATTEMPTS = 100
_MOST_EXCESS = 2  # of the held-out patients' share of the cells over their share of the patients


@dataclass(frozen=True)
class Patients:
    """The units of a split. `of_cell` indexes `names` and `cancers`."""

    of_cell: np.ndarray
    names: np.ndarray
    cancers: np.ndarray
    columns: list[str]

    def among(self, cells: np.ndarray) -> Patients:
        present, of_cell = np.unique(self.of_cell[cells], return_inverse=True)
        return Patients(of_cell, self.names[present], self.cancers[present], self.columns)

    def interleaved(self, rng: np.random.Generator) -> np.ndarray:
        """An order whose every beginning has the cancer types in proportion. The last of each type comes at the end."""
        order = rng.permutation(len(self.names))
        by_type = pd.Series(order).groupby(self.cancers[order])
        rank, size = by_type.cumcount().to_numpy(), by_type.transform("size").to_numpy()
        return order[np.argsort((rank + 0.5) / size + (rank == size - 1), kind="stable")]

    def hold_out(self, labels: np.ndarray, validation: float | Sequence[str], seed: int) -> np.ndarray:
        """Whether each cell is for validation. Both sides get both classes."""
        if isinstance(validation, numbers.Real) or not np.size(validation):
            check_between("validation", validation, 0, 1)
            count = int(np.clip(np.round(np.multiply(validation, len(self.names))), 1, max(len(self.names) - 1, 1)))
            rng = np.random.default_rng(seed)
            choices = [self.interleaved(rng)[:count] for _ in range(_ATTEMPTS)]
            choices += [rng.permutation(len(self.names))[:count] for _ in range(_ATTEMPTS)]
            # Holding out the one patient who has most of the cells would leave little to learn from.
            shares, most = np.bincount(self.of_cell) / len(labels), _MOST_EXCESS * count / len(self.names)
            choices.sort(key=lambda chosen: shares[chosen].sum() > most)
        else:
            names = np.atleast_1d(validation).astype(str)
            choices = [pd.Index(self.names).get_indexer(names)]
            if (choices[0] < 0).any():
                raise InputError(
                    f"`validation` names {listing(names[choices[0] < 0])}. Use some of {listing(self.names)}."
                )
        for chosen in choices:
            held = np.isin(self.of_cell, chosen)
            if all(0 < labels[side].sum() < side.sum() for side in (held, ~held)):
                return held
        raise InputError(
            f"No split of {listing(self.names, 4)} puts expanded and non-expanded cells on both sides. Add patients, "
            'or split by something finer, as with `split_by="sample"`.'
        )

    def folds(self, count: int, seed: int) -> np.ndarray:
        """The fold of each cell. Each cancer type is dealt out over the folds."""
        order = np.random.default_rng(seed).permutation(len(self.names))
        order = order[np.argsort(self.cancers[order], kind="stable")]
        return (np.argsort(order) % count)[self.of_cell]


def patients_of(
    adata: Any, columns: str | Sequence[str] | None, cells: np.ndarray, argument: str = "split_by"
) -> Patients:
    columns = person_columns(adata) if columns is None else columns
    if not len(columns):
        raise InputError(
            '`data` has no column "patient", so validation cannot keep to unseen patients. Add it, or name the column '
            'to split by, as with `split_by="sample"`.'
        )
    of_cell, names = pd.factorize(groups_of(adata, argument, columns, cells), sort=True)
    cancers = np.full(len(names), "", object)
    if "cancer_type" in adata.obs.columns:
        cancers[of_cell] = text_column(adata, "data", "cancer_type")[cells]
    return Patients(of_cell, names, cancers, [columns] if isinstance(columns, str) else list(columns))
