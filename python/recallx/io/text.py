"""How people and programs spell yes, no and nothing."""

import pandas as pd

TRUE = ("true", "t", "yes", "y", "1", "1.0")
FALSE = ("false", "f", "no", "n", "0", "0.0")
MISSING = ("", "none", "nan", "na", "n/a", "#n/a", "null", "<na>")


def as_text(column: pd.Series) -> pd.Series:
    """Values as text, with "" for each way of writing that there is none."""
    text = column.astype(object).where(column.notna(), "").map(str).astype(object).str.strip()
    return text.where(~text.str.lower().isin(MISSING), "")
