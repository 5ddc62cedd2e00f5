"""The one reader of delimited text."""

import csv
import itertools
import os
import re
import zlib
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from pathlib import Path

import pandas as pd
from pandas.io.common import get_handle

from ..errors import InputError

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SUFFIXES = {".csv", ".tsv", ".txt", ".tab"}
_SEPARATORS = ",\t;"
_LINES_SEARCHED = 40


def is_table(path: Path) -> bool:
    suffixes = [
        suffix.lower() for suffix in path.suffixes if suffix.lower() not in (".gz", ".bz2", ".xz", ".zip", ".zst")
    ]
    return not path.is_dir() and bool(_SUFFIXES.intersection(suffixes[-1:]))


def read_table(path: str | os.PathLike, *, header_hint: Collection[str] = ()) -> pd.DataFrame:
    """The rows of `read_rows`, with every value as text, and "" for an empty one."""
    names, *body = ([value.strip() for value in row] for row in read_rows(path, header_hint=header_hint))
    table = pd.DataFrame(body, columns=names, dtype=object)
    return table.loc[:, [bool(name) or table.iloc[:, at].any() for at, name in enumerate(names)]]


def read_rows(path: str | os.PathLike, *, header_hint: Collection[str] = ()) -> Generator[list[str]]:
    """The header of a UTF-8 table, which may be compressed, and then its rows, all of one length.

    Commas, tabs, semicolons or spaces separate the values. Blank rows and titles above the header are skipped. The
    header is the first row with a name from `header_hint`, in any letter case, or else the first that spans the table.
    A header that is one short, as R writes above row names, gets "" as its first name.
    """
    try:
        with get_handle(path, "r", encoding="utf-8-sig", compression="infer") as opened:
            lines = _first_lines(opened.handle)
            if not any(line.strip(_SEPARATORS + ' \r\n"') for line in lines):
                raise InputError(f'"{path}" is empty. Give a table with a header row.')
            separator = _separator(lines)
            header, names = _header(_split(lines, separator), {name.lower() for name in header_hint})
            yield names
            rest = itertools.chain(lines[header + 1 :], opened.handle)
            rows = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
            for row in rows:
                if not any(map(str.strip, row)) or (row[0].startswith(("#", "!")) and len(row) == 1 < len(names)):
                    continue
                if len(row) < len(names) or any(map(str.strip, row[len(names) :])):
                    raise InputError(
                        f'Line {header + 1 + rows.line_num} of "{path}" has {len(row)} values, and its header '
                        f"has {len(names)}. Correct that line, or copy the file again if it was cut short."
                    )
                yield row if len(row) == len(names) else row[: len(names)]
    except FileNotFoundError:
        raise InputError(f'There is no file "{path}". Check the path.') from None
    except (OSError, EOFError, UnicodeError, csv.Error, zlib.error) as fault:
        raise InputError(f'"{path}" cannot be read as a table ({fault}). Save it as CSV in UTF-8.') from None


def _first_lines(text: Iterator[str]) -> list[str]:
    """Enough to judge the layout by. Comments above the table are blanked, but the last may be its header."""
    comments = []
    for line in text:
        if not line.lstrip('"').startswith("#"):
            break
        comments.append(line)
    else:
        return comments
    return [""] * (len(comments) - 1) + comments[-1:] + [line, *itertools.islice(text, _LINES_SEARCHED)]


def _split(lines: list[str], separator: str) -> dict[int, list[str]]:
    """The rows that are not blank, by line."""
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines)
    return {at: values for at, row in enumerate(rows) if any(values := [value.strip() for value in row])}


def _usual_width(rows: dict[int, list[str]]) -> int:
    return Counter(len(row) for row in reversed(rows.values())).most_common(1)[0][0]


def _separator(lines: list[str]) -> str:
    """A separator that also occurs inside values splits the rows less evenly than the true one."""
    if re.match(r'"[^"]*" [^,;\t]', lines[-1]):  # R's write.table
        return " "
    evenness = {}
    for separator in _SEPARATORS:
        if any(separator in line for line in lines) and (width := _usual_width(rows := _split(lines, separator))) > 1:
            evenness[separator] = sum(max(width - 1, 2) <= len(row) <= width for row in rows.values()), width
    if evenness:
        return max(evenness, key=lambda separator: evenness[separator])
    return next((separator for separator in _SEPARATORS if separator in lines[0] + lines[-1]), " ")


def _header(rows: dict[int, list[str]], hints: set[str]) -> tuple[int, list[str]]:
    """The header's line, and the column names."""
    width, most_filled = _usual_width(rows), max(sum(map(bool, row)) for row in rows.values())

    def has_numbers(row: list[str]) -> bool:
        return any(map(NUMBER.fullmatch, row[1:]))

    def spans_table(at: int) -> bool:
        row, below = rows[at], [later for line, later in rows.items() if line > at]
        # A title may have as many separators as a header, but then a row of names lies between it and the numbers.
        is_title = len(row) < width or row[0].startswith("#")
        if is_title and len(below) > 1 and not has_numbers(below[0]) and all(map(has_numbers, below[1:])):
            return False
        # Spreadsheets pad a title to the table's width, so the header must also be mostly filled.
        is_filled = 2 * sum(map(bool, row)) > most_filled or (len(row) == 2 == width and not row[0])
        return len(row) >= width - 1 and is_filled

    hinted = (at for at, row in rows.items() if len(row) >= width - 1 and hints.intersection(map(str.lower, row)))
    header = next(itertools.chain(hinted, filter(spans_table, rows), rows))
    names = rows[header]
    if len(names) == width - 1 and any(row[-1] for at, row in rows.items() if at > header):
        names = ["", *names]
    return header, names
