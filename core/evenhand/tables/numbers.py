"""Numbers as people type them: `1,234.5`, `1.234,5`, `48%`, `$20`.

Connectors compile these same patterns.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import polars as pl

from evenhand.arrays import Floats

DecimalMark = Literal[".", ","]

# Blank in a column of numbers. Among other text they are levels like any other.
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", ".", "-")

_SPACES = " \u00a0\u202f"
MINUS = "\u2212"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}([{thousands}'\u2019{_SPACES}][0-9]{{3}})+"
    digits = f"(({grouped}|[0-9]+)([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"
    return (
        f"^[{_SPACES}]*[-+{MINUS}]?([$€£][{_SPACES}]?)?{digits}([{_SPACES}]?[%$€£])?[{_SPACES}]*$"
    )


NUMBER: dict[DecimalMark, str] = {".": _pattern(".", ","), ",": _pattern(",", ".")}
DECORATION: dict[DecimalMark, str] = {".": f"[^-+0-9eE.{MINUS}]", ",": f"[^-+0-9eE,{MINUS}]"}
_CODE = "([1-9]|1[0-9]|9[6-9])"
LEADING_ZERO = r"^\s*0[0-9]"


def parse_number(text: str, decimal: DecimalMark) -> float | None:
    if not re.match(NUMBER[decimal], text):
        return None
    return float(re.sub(DECORATION[decimal], "", text).replace(",", ".").replace(MINUS, "-"))


def parse_numbers(texts: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Null where the text is blank or no number."""
    if decimal == ".":
        plain = texts.cast(pl.Float64, strict=False)
        if plain.null_count() == texts.null_count():
            return plain
    bare = texts.str.replace_all(DECORATION[decimal], "").str.replace_many([",", MINUS], [".", "-"])
    is_number = texts.str.contains(NUMBER[decimal]).fill_null(False)
    return bare.cast(pl.Float64, strict=False).set(~is_number, None)


def as_shown(column: pl.Series) -> pl.Series:
    """A four-byte float stands for the digits that it shows: 24.9, not 24.8999996."""
    return column.cast(pl.String).cast(pl.Float64) if column.dtype == pl.Float32 else column


def whole_if_possible(column: pl.Series) -> pl.Series:
    """For formats that store every number as a double: a code 1 should not come back as 1.0."""
    if not column.dtype.is_float():
        return column
    is_whole = (column == column.round()) & (column.abs() < 2**53)
    return column.cast(pl.Int64) if is_whole.all() else column


def is_missing(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True)


def marks_that_read(texts: pl.Series) -> list[DecimalMark]:
    """The decimal marks under which every text is a number or blank."""
    # polars reads a name such as ^a$ as a pattern.
    filled = texts.filter(~is_missing(texts.alias(""))).alias("")
    return [mark for mark, pattern in NUMBER.items() if filled.str.contains(pattern).all()]


def could_be_ticks(texts: pl.Series) -> bool:
    """Whether its commas may part the codes of ticked boxes, as in `1,3`, and not decimals."""
    pairs = texts.filter(texts.str.contains(",", literal=True)).str.strip_chars()
    if not (len(pairs) and pairs.str.contains(f"^{_CODE},{_CODE}$").all()):
        return False
    codes = {tuple(pair.split(",")) for pair in pairs.unique()}
    could_rise = len(codes) == 1 and int(min(codes)[0]) < 5
    are_halves = all(second == "5" for _, second in codes) and not could_rise
    return not (are_halves or any(first == second for first, second in codes))


def dwarfs_decimals(texts: pl.Series, decimal: DecimalMark) -> bool:
    """Whether a plain 950 stands beside 57.972, which suggests that the mark sets off thousands."""
    has_mark = texts.str.contains(decimal, literal=True)
    marked = parse_numbers(texts.filter(has_mark), decimal).max()
    plain = parse_numbers(texts.filter(~has_mark), decimal).max()
    if not (isinstance(marked, float) and isinstance(plain, float)):
        return False
    return max(marked, 100) < plain < 1000


def evident_mark(columns: Iterable[pl.Series]) -> DecimalMark | None:
    """A file's decimal mark, if some column reads only that way and none only the other."""
    readings = ((column, marks_that_read(column)) for column in columns)
    evidence = {
        marks[0] for column, marks in readings if len(marks) == 1 and not could_be_ticks(column)
    }
    return evidence.pop() if len(evidence) == 1 else None


def quantiles_of(numbers: Floats, shares: Sequence[float]) -> list[float | None]:
    """As `Table.quantiles` defines them, without weights."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    below = (np.cumsum(counts) - counts) / counts.sum()
    places = [-1 if share == 1 else np.searchsorted(below, share - 1e-12) for share in shares]
    is_reached = range(-len(values), len(values))
    return [float(values[place]) if place in is_reached else None for place in map(int, places)]
