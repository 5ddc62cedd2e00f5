"""Tables as columns of plain arrays, with their missing values marked apart. R/tables.R is the other half."""

from typing import Any

import numpy as np
import pandas as pd

_NULLABLE = {"integer": pd.arrays.IntegerArray, "logical": pd.arrays.BooleanArray}


def to_r(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        columns = [_encode(value.iloc[:, at]) for at in range(value.shape[1])]
        # A file keeps a RangeIndex as plain numbers.
        numbered = isinstance(value.index, pd.RangeIndex) or value.index.equals(pd.RangeIndex(len(value)))
        rows = None if numbered else _text(value.index)
        table = {"names": _text(value.columns), "columns": columns, "rows": rows, "attributes": to_r(value.attrs)}
        return {".type": "table", **table}
    if isinstance(value, pd.Series):
        return _encode(value)
    if isinstance(value, pd.Index) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return _encode(pd.Series(value))
    if hasattr(value, "_asdict"):
        return to_r(value._asdict())
    if isinstance(value, dict) and ".type" not in value:
        return {str(key): to_r(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_r(item) for item in value]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return _encode(pd.Series(value))
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 else value


def from_r(value: Any) -> Any:
    if isinstance(value, list):
        return [from_r(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get(".type") == "table":
        columns = dict(zip(value["names"], map(_decode_column, value["columns"]), strict=True))
        return pd.DataFrame(columns, index=value["rows"] or None)
    return _decode(value) if ".type" in value else {key: from_r(item) for key, item in value.items()}


def _text(values: Any) -> list[str]:
    return [str(value) for value in np.asarray(values, object).tolist()]


def _encode(column: pd.Series) -> dict[str, Any]:
    missing = column.isna().to_numpy()
    if column.dtype == object:
        column = column.convert_dtypes()
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = {"levels": _text(column.cat.categories), "ordered": bool(column.cat.ordered)}
        return {".type": "factor", "values": column.cat.codes.to_numpy(np.int32) + 1, "missing": missing, **levels}
    if column.dtype.kind == "b":
        kind, values = "logical", column.to_numpy(bool, na_value=False)
    elif column.dtype.kind in "iu" and (column.dropna().abs() < 2**31).all():
        kind, values = "integer", column.to_numpy(np.int32, na_value=0)
    elif column.dtype.kind in "iuf":
        kind, values = "double", column.to_numpy(np.float64, na_value=np.nan)
    else:
        kind, values = "character", _text(column)
    return {".type": kind, "values": values, "missing": missing}


def _decode_column(column: dict[str, Any]) -> Any:
    """Text keeps its type even if it is all missing."""
    return pd.array(_decode(column), "str") if column[".type"] == "character" else _decode(column)


def _decode(column: dict[str, Any]) -> Any:
    kind, missing = column[".type"], np.array(column["missing"], bool)
    values = np.array(column["values"], {"character": object, "logical": bool}.get(kind))
    if kind == "factor":
        return pd.Categorical.from_codes(np.where(missing, -1, values - 1), column["levels"], column["ordered"])
    if missing.any() and kind in _NULLABLE:
        return _NULLABLE[kind](values, missing)
    if missing.any():
        values[missing] = np.nan
    return values
