"""The one reader of delimited text."""

import csv
import itertools
import os
import zlib
from collections import Counter
from collections.abc import Collection

import pandas as pd
from pandas.io.common import get_handle

from ..errors import InputError

_SEPARATORS = ",\t;"
_LINES_SEARCHED = 40


def read_table(path: str | os.PathLike, *, header_hint: Collection[str] = ()) -> pd.DataFrame:
    """A UTF-8 table with every value as text, and "" for an empty one. It may be compressed.

    Commas, tabs or semicolons separate the values. Blank rows and titles above the header are skipped. The header
    is the first row with a name from `header_hint`, in any letter case, or else the first that spans the table.
    A header that is one short, as R writes above row names, gets "" as its first name.
    """
    try:
        with get_handle(path, "r", encoding="utf-8-sig", compression="infer") as opened:
            lines = list(itertools.islice(opened.handle, _LINES_SEARCHED))
            if not any(line.strip(_SEPARATORS + ' \r\n"') for line in lines):
                raise InputError(f'"{path}" is empty. Give a table with a header row.')
            separator, header, names = _layout(lines, {name.lower() for name in header_hint})
            rows = csv.reader(itertools.chain(lines[header + 1 :], opened.handle), delimiter=separator, strict=True)
            body = []
            for row in rows:
                if any(values := [value.strip() for value in row]):
                    if len(values) < len(names) or any(values[len(names) :]):
                        raise InputError(
                            f'Line {header + 1 + rows.line_num} of "{path}" has {len(values)} values, and its header '
                            f"has {len(names)}. Correct that line, or copy the file again if it was cut short."
                        )
                    body.append(values[: len(names)])
    except FileNotFoundError:
        raise InputError(f'There is no file "{path}". Check the path.') from None
    except (OSError, EOFError, UnicodeError, csv.Error, zlib.error) as fault:
        raise InputError(f'"{path}" cannot be read as a table ({fault}). Save it as CSV in UTF-8.') from None
    table = pd.DataFrame(body, columns=names, dtype=object)
    return table.loc[:, [bool(name) or table.iloc[:, at].any() for at, name in enumerate(names)]]


def _layout(lines: list[str], hints: set[str]) -> tuple[str, int, list[str]]:
    """The separator, the header's line and the column names."""

    def split(separator: str) -> dict[int, list[str]]:
        rows = ([value.strip() for value in next(csv.reader([line], delimiter=separator), [])] for line in lines)
        return {at: row for at, row in enumerate(rows) if any(row)}

    def usual_width(rows: dict[int, list[str]]) -> int:
        return Counter(len(row) for row in reversed(rows.values())).most_common(1)[0][0]

    def spanning(rows: dict[int, list[str]]) -> tuple[int, int]:
        """A separator that also occurs inside values splits the rows less evenly than the true one."""
        width = usual_width(rows)
        return sum(width - 1 <= len(row) <= width and len(row) > 1 for row in rows.values()), width

    separator = max(_SEPARATORS, key=lambda separator: spanning(split(separator)))
    rows = split(separator)
    width, most_filled = usual_width(rows), max(sum(map(bool, row)) for row in rows.values())
    hinted = (at for at, row in rows.items() if hints.intersection(map(str.lower, row)))
    # Spreadsheets pad a title to the table's width, so the header must also be mostly filled.
    full = (at for at, row in rows.items() if len(row) >= width - 1 and 2 * sum(map(bool, row)) > most_filled)
    unnamed_first = (at for at, row in rows.items() if len(row) == 2 == width and not row[0])
    header = next(hinted, None)
    if header is None:
        header = min(next(full, min(rows)), next(unnamed_first, len(lines)))
    names = rows[header]
    if len(names) == width - 1:
        ends_empty = not any(row[-1] for at, row in rows.items() if at > header)
        names = names if ends_empty else ["", *names]
    return separator, header, names
