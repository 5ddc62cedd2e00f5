"""Models of expansion, and comparisons, as R handles them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import recallx


@dataclass(frozen=True)
class Held:
    """A model that stays in Python for the length of one R call. `to_r` leaves it alone."""

    model: Any


def hold_model(model: Any, verbose: bool = True) -> Held:
    if isinstance(model, dict):
        return Held(recallx.ExpansionModel.from_files(lambda name: bytes(model[name])))
    return Held(recallx.load_model(model, verbose=verbose))


def needed_by_model(model: Any, var: pd.DataFrame) -> np.ndarray:
    from ..expansion.predict import genes_needed

    return genes_needed(var, model)


def save_model(model: Any, path: str, overwrite: bool) -> None:
    model.save(path, overwrite=overwrite)


def model_genes(model: Any, n: int) -> pd.DataFrame:
    return model.top_genes(n)


def model_input(model: Any, data: Any) -> np.ndarray:
    return model.data_format.transform(data).to_numpy(float)


def columns_written(of: str, key_added: str) -> pd.Index:
    from ..expansion.predict import prediction_columns
    from ..expansion.tcr.labels import label_columns

    return pd.Index((prediction_columns if of == "predict_expansion" else label_columns)(key_added))


def comparison(of: str, **arguments: Any) -> pd.DataFrame:
    """With attributes in the forms that cross to R."""
    from ..studies import comparisons

    table = getattr(comparisons, of)(**arguments)
    samples, conditions = pd.DataFrame(table.attrs["samples"]), pd.Index(table.attrs["conditions"])
    table.attrs = table.attrs | {"samples": samples, "conditions": conditions}
    return table
