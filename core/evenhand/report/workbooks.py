"""Tables and crosstabs as Excel workbooks."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.report.banner import Banner
from evenhand.report.banner_sheets import add_banner_sheets
from evenhand.report.spreadsheet import new_workbook, require_room, write_text
from evenhand.tables.levels import level_of

_DATE_FORMATS: dict[object, str] = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}
# Excel takes 1900 for a leap year, so programs disagree on the days before.
_FIRST_DAY = date(1900, 3, 1)

type _CellWriter = Callable[[int, int, Any, Any], object]  # Takes a row, column, value and format.


def write_workbook(table: pl.DataFrame, path: Path, header: Sequence[str] = ()) -> None:
    with new_workbook(path, math.prod(table.shape)) as book:
        _fill(book, book.add_worksheet("Sheet1"), table, header)


def write_crosstab(
    banners: Sequence[Banner], tables: Mapping[str, pl.DataFrame], path: Path
) -> None:
    """The contents and the banners, and then a sheet for each table that has rows."""
    with new_workbook(path, sum(math.prod(table.shape) for table in tables.values())) as book:
        add_banner_sheets(book, banners)
        for name, table in tables.items():
            if table.height:
                sheet = book.add_worksheet(name)
                sheet.set_column(0, table.width - 1, 13)
                # One empty cell, since these rows would fill hundreds of pages.
                sheet.print_area(0, table.width, 0, table.width)
                _fill(book, sheet, table)


def _fill(book: Any, sheet: Any, table: pl.DataFrame, header: Sequence[str] = ()) -> None:
    require_room(table.height + 1, table.width)
    sheet.freeze_panes(1, 0)
    bold = book.add_format({"bold": True})
    for place, name in enumerate(header or table.columns):
        write_text(sheet, 0, place, name, bold)
    columns = [_storable(column.alias("")) for column in table]
    formats = []
    for place, column in enumerate(columns):
        code = _number_format(column)
        formats.append(book.add_format({"num_format": code}) if code else None)
        if code:
            sheet.set_column(place, place, 19)  # Excel shows ### for what does not fit.
    writers = [_cell_writer(sheet, column.dtype) for column in columns]
    stored = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    stored = stored.with_columns(pl.col(pl.String).replace("", None))
    for row, values in enumerate(stored.iter_rows(), 1):
        for place, value in enumerate(values):
            if value is not None:
                writers[place](row, place, value, formats[place])


class _Exact(float):
    """XlsxWriter prints 16 digits, and a double may need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).upper()


def _cell_writer(sheet: Any, dtype: pl.DataType) -> _CellWriter:
    def write_double(row: int, column: int, value: float, cell_format: Any) -> None:
        sheet.write_number(row, column, _Exact(value), cell_format)

    writers: dict[object, _CellWriter] = {
        pl.String: partial(write_text, sheet),
        pl.Float64: write_double,
        pl.Boolean: sheet.write_boolean,
    }
    other = sheet.write_datetime if dtype.is_temporal() else sheet.write_number
    return writers.get(dtype.base_type(), other)


def _storable(column: pl.Series) -> pl.Series:
    """Text, for a column that Excel would change.

    It keeps 15 digits, and has no early dates or negative times.
    """
    if column.dtype.is_numeric():
        return _storable_numbers(column)
    if column.dtype == pl.Datetime:
        column = column.dt.replace_time_zone(None)
    has_dates = column.dtype in (pl.Date, pl.Datetime)
    if has_dates and not column.dt.date().is_between(_FIRST_DAY, date.max).all():
        return column.cast(pl.String)
    if column.dtype == pl.Duration and (column.to_physical() < 0).any():
        return pl.Series(list(map(level_of, column)), dtype=pl.String)
    if column.dtype.is_temporal() or column.dtype in (pl.Boolean, pl.String):
        return column
    return pl.Series(
        [None if value is None else str(value) for value in column.to_list()],
        dtype=pl.String,
    )


def _storable_numbers(column: pl.Series) -> pl.Series:
    if column.dtype.is_decimal():
        digits = column.cast(pl.String).str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "${1}")
        is_long = digits.str.replace_all(r"^[-0.]+|\.", "").str.len_bytes() > 15
        return digits if is_long.any() else digits.cast(pl.Float64)
    if column.dtype.is_integer():
        return column.cast(pl.String) if (column.cast(pl.Float64).abs() >= 1e15).any() else column
    doubles = column if column.dtype == pl.Float64 else column.cast(pl.String).cast(pl.Float64)
    numbers = doubles.fill_nan(None)
    is_whole = (numbers == numbers.round()) & (numbers.abs() < 2.0**64)
    if not is_whole.all():
        return numbers
    return _storable_numbers(numbers.cast(pl.Int128))


def _number_format(column: pl.Series) -> str | None:
    # Excel's general format shows an identifier of 12 digits as 1.23E+11, and saves it so in a CSV.
    if column.dtype.is_integer() and (column.cast(pl.Float64).abs() >= 1e11).any():
        return "0"
    return _DATE_FORMATS.get(column.dtype.base_type())
