"""The types of a table's columns of text."""

import pandas as pd

from ..errors import listing, warn
from .text import MISSING

_TRUTH = {"true": True, "false": False}
# Numbers with a decimal point, and with a decimal comma. Each may group its thousands.
_WITH_POINT = r"[-+]?(([1-9]\d{0,2}([,\s]\d{3})+|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+]?[iI]nf"
_WITH_COMMA = r"[-+]?([1-9]\d{0,2}([.\s]\d{3})+|\d+)(,\d+)?([eE][-+]?\d+)?"
_NEARLY_A_NUMBER = r"#.*|\([\d.,]+\)|[\d.,]+\s*[-%?*]|([<>~]|\w+\s)\s*[\d.,]+|[\d.,]+\s\w+"


def typed(column: pd.Series) -> pd.Series:
    """Numbers and truth values where the whole column is such, and otherwise categories."""
    codes, spellings = pd.factorize(column.mask(column.isin(["", "NA"])))
    text = pd.Series(spellings, dtype=str)
    given = text[~text.str.lower().isin(MISSING)]
    if len(given) and given.str.lower().isin(_TRUTH).all():
        values = given.str.lower().map(_TRUTH).astype("boolean")
    elif (numbers := _numbers(given.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-"), column.name)) is not None:
        values = numbers
    else:
        values = text.astype("category")
    return values.reindex(codes).set_axis(column.index).rename(column.name)


def _numbers(given: pd.Series, name: object) -> pd.Series | None:
    """007 is a name, and so are 3.1 and 3.10 side by side."""
    readings = []
    if given.str.fullmatch(_WITH_POINT).all():
        readings.append(pd.to_numeric(given.str.replace(r"[,\s]", "", regex=True)))
    if given.str.fullmatch(_WITH_COMMA).all():
        readings.append(pd.to_numeric(given.str.replace(r"[.\s]", "", regex=True).str.replace(",", ".")))
    if not readings:
        _remark_on_strays(given, name)
        return None
    if given.str.match(r"0\d").any() or not readings[0].is_unique:
        return None
    unclear = given[readings[0] != readings[-1]]
    # Three decimals throughout are a measurement. Among whole numbers, they may as well be thousands.
    if len(unclear) and (len(unclear) < len(given) or unclear.str.contains(",").any()):
        warn(
            f'The column "{name}" is read as text, since {listing(unclear, 1)} may have thousands or decimals. '
            "If it holds numbers, write 1200 or 1.2."
        )
        return None
    return readings[0]


def _remark_on_strays(given: pd.Series, name: object) -> None:
    """As text, a measurement would count as so many groups."""
    strays = given[~given.str.fullmatch(f"{_WITH_POINT}|{_WITH_COMMA}")]
    if 0 < len(strays) <= len(given) / 2 and strays.str.fullmatch(_NEARLY_A_NUMBER).all():
        warn(f'The column "{name}" is read as text, because of {listing(strays, 2)}. Write numbers as 12 or -1.5.')
