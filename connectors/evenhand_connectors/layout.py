"""Finds the table in delimited text: its separator, its header below any titles, and its decimal mark."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from evenhand.plugin import NUMBER, DataError, TextFormat, evident_mark

_SEPARATORS = (",", ";", "\t", "|")
PROBE_ROWS = 300


class Layout(NamedTuple):
    """`names` has None for a column with no name and no values. `skip` counts rows above the header."""

    text_format: TextFormat
    names: list[str | None]
    skip: int


def find_layout(text: str, name: str) -> Layout:
    try:
        readings = {separator: _rows(text, separator) for separator in _SEPARATORS}
    except csv.Error as error:
        raise DataError(f"Cannot read {name} as delimited text: {error}.") from None
    separator = max(readings, key=lambda separator: _regularity(readings[separator]))
    rows = readings[separator]
    if not any(map(_filled, rows)):
        raise DataError(f"{name} is empty.")
    skip = find_header(rows, name)
    header = rows[skip]
    body = [row for row in rows[skip + 1 :] if len(row) == len(header)]
    columns = [pl.Series(cells, dtype=pl.String) for cells in zip(*body, strict=True)]
    # Only a spreadsheet that writes decimal commas has a reason to separate by semicolons.
    usual = None if separator == ";" else "."
    decimal = "." if separator == "," else evident_mark(columns) or usual
    return Layout(TextFormat(separator, decimal), column_names(header, body, name), skip)  # type: ignore[arg-type]


def find_header(rows: Sequence[Sequence[str]], name: str) -> int:
    """The first row that names nearly all the columns that hold anything. Titles fill a cell or two."""
    width = _usual_width(rows)
    used = max(_filled(row) for row in rows if len(row) == width)
    for index, row in enumerate(rows):
        # pandas and R leave the column of row names without a name.
        named = _filled(row) + (len(row) > 1 and _filled(row) > 0 and not row[0].strip())
        if named >= 0.8 * used and (width > 1 or len(row) == 1):
            above = rows[index - 1] if index else ()
            if len(above) == len(row) and _filled(above) > 1 and any(re.match(NUMBER["."], cell) for cell in row):
                raise DataError(f"The header of {name} leaves several columns without a name.", "Name or remove them.")
            return index
    return 0


def column_names(header: Sequence[str], body: Sequence[Sequence[str]], name: str) -> list[str | None]:
    last = max(index for row in (header, *body) for index, cell in enumerate(row) if cell.strip())
    names = [cell.strip() or f"column_{index + 1}" for index, cell in enumerate(header[: last + 1])]
    for repeated, times in Counter(map(str.casefold, names)).items():
        if times > 1:
            raise DataError(f"{name} has {times} columns named {repeated!r}.", "Rename all but one.", variable=repeated)
    return [*names, *[None] * (len(header) - len(names))]


def _rows(text: str, separator: str) -> list[list[str]]:
    return list(itertools.islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), PROBE_ROWS))


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows if _filled(row))
    several = Counter({width: times for width, times in widths.items() if width > 1})
    # Titles may outnumber the rows of a small table; a stray comma in a single column does not make two.
    counted = several if several.total() > 1 and len(rows[-1]) != 1 else widths
    return max(counted, key=lambda width: (counted[width], width), default=0)


def _regularity(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """How many rows a separator splits into the same number of fields, and into how many."""
    width = _usual_width(rows)
    return (sum(len(row) == width for row in rows) if width > 1 else 0, width)
