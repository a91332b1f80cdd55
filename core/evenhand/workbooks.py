"""Excel workbooks. Text is always written as text, so a level such as =1+1 is never a formula."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from evenhand.drafts import draft_of
from evenhand.errors import DataError

if TYPE_CHECKING:
    from evenhand.crosstab import Crosstab

_MAX_ROWS, _MAX_COLUMNS, _MAX_CHARACTERS = 1_048_575, 16_384, 32_767
_NUMBER_FORMATS = {"share": "0.0%", "mean": "#,##0.00", "base": "#,##0"}


def write_table(table: pl.DataFrame, path: Path) -> None:
    with _workbook(path) as book:
        _add_table(book, "Sheet1", table)


def write_crosstab(crosstab: "Crosstab", path: Path) -> None:
    with _workbook(path) as book:
        sheet, bold, right = book.add_worksheet("Crosstabs"), {"bold": True}, {"align": "right"}
        sheet.set_column(0, 0, 36)
        sheet.set_column(1, crosstab.columns.height, 13)
        sheet.freeze_panes(3, 1)
        for row, heads in enumerate(crosstab.columns):
            _add_row(sheet, row, ["", *heads], book.add_format(bold | right | {"text_wrap": True}))
        formats = {kind: book.add_format({"num_format": code}) for kind, code in _NUMBER_FORMATS.items()}
        title, mark, row = book.add_format(bold), book.add_format(right | {"font_color": "#666666"}), 2
        for line in crosstab.lines():
            row += 1 + (line.kind == "title")
            _add_row(sheet, row, [line.label, *line.values], formats.get(line.kind, title))
            if any(line.marks):
                _add_row(sheet, row := row + 1, ["", *line.marks], mark)
        _add_row(sheet, row + 2, [crosstab.legend])
        _add_table(book, "Estimates", crosstab.table)
        _add_table(book, "Differences", crosstab.differences)


@contextlib.contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    import xlsxwriter

    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss", "remove_timezone": True}
    with draft_of(path) as draft, xlsxwriter.Workbook(draft, options | {"nan_inf_to_errors": True}) as book:
        yield book


def _add_table(book: Any, name: str, table: pl.DataFrame) -> None:
    if table.height > _MAX_ROWS or table.width > _MAX_COLUMNS:
        raise DataError(
            f"A sheet cannot hold {table.height:,} rows of {table.width:,} columns.", "Write CSV or Parquet."
        )
    # Excel keeps 15 digits, which would change a long identifier.
    long = [column.name for column in table if column.dtype.is_integer() and (column.cast(float).abs() >= 1e15).any()]
    sheet = book.add_worksheet(name)
    sheet.freeze_panes(1, 0)
    _add_row(sheet, 0, table.columns, book.add_format({"bold": True}))
    for row, values in enumerate(table.cast(dict.fromkeys(long, pl.String)).fill_nan(None).iter_rows(), 1):
        _add_row(sheet, row, values)


def _add_row(sheet: Any, row: int, values: Any, style: Any = None) -> None:
    for column, value in enumerate(values):
        if isinstance(value, str) and len(value) > _MAX_CHARACTERS:
            raise DataError(f"A cell cannot hold the {len(value):,} characters in row {row}.", "Write CSV or Parquet.")
        if value is not None and value != "":
            (sheet.write_string if isinstance(value, str) else sheet.write)(row, column, value, style)
