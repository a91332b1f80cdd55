"""Excel and OpenDocument sheets.

Cells keep their own types, and a column that mixes them becomes text.
"""

from collections.abc import Sequence
from datetime import date, datetime, time
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Any

import polars as pl

from evenhand.connector import TextFormat, evident_mark, whole_if_possible
from evenhand.plugin import DataError, Source, UsageError
from evenhand.toolkit import listing, matching_name, suggest
from evenhand_connectors.files.contents import Contents
from evenhand_connectors.files.headers import footnotes, read_header
from evenhand_connectors.files.text_layout import PROBE_ROWS

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheet(path: Path, source: Source) -> Contents:
    rows = _cells(path, source)
    rows = rows[: len(rows) - footnotes(_texts(rows[-PROBE_ROWS:]))]
    # A table need not start in the first column, nor have its columns side by side.
    used = [
        place
        for place in range(len(rows[0]) if rows else 0)
        if any(_is_filled(row[place]) for row in rows)
    ]
    header = read_header(
        _texts([[row[place] for place in used] for row in rows[:PROBE_ROWS]]),
        str(path),
        source.header_rows,
        is_sample=source.role == "sample",
    )
    body = [row for row in rows[header.end :] if any(map(_is_filled, row))]
    cells = list(zip(*body, strict=True)) or [()] * len(rows[0])
    columns = {
        name or f"column_{place + 1}": _column(cells[place])
        for name, place in zip(header.names, used, strict=True)
    }
    unnamed = {name for name, spelling in header.spellings if not spelling}
    unnamed |= columns.keys() - header.names
    frame = pl.DataFrame(
        {name: column for name, column in columns.items() if name not in unnamed or column.count()},
    )
    texts = (column.head(PROBE_ROWS) for column in frame if column.dtype == pl.String)
    text_format = TextFormat("", evident_mark(texts) or ".", header.spellings, header.notes)
    return Contents(frame, text_format, header.labels)


def _is_filled(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _texts(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    return [[_text(cell) or "" for cell in row] for row in rows]


def _cells(path: Path, source: Source) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_path(path) as book:
            load = partial(book.get_sheet_by_name, load_merged_cells=False)
            if source.table:
                if (name := matching_name(source.table, book.sheet_names)) is None:
                    raise DataError(
                        f"{path} has no sheet {source.table!r}.",
                        suggest(source.table, book.sheet_names),
                    )
                return load(name).to_python(preserve_errors=True)
            shown = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            ]
            filled = [sheet for sheet in map(load, shown) if sheet.height]
            if len(filled) > 1:
                names = listing(sheet.name for sheet in filled)
                raise UsageError(f"{path} has the sheets {names}.", source.how_to_name_table)
            return filled[0].to_python(preserve_errors=True) if filled else []
    except CalamineError as error:
        raise DataError(f"Cannot read {path} as a workbook: {error}.") from None


def _column(cells: Sequence[Any]) -> pl.Series:
    from python_calamine import CellError

    filled = [None if cell == "" else cell for cell in cells] if "" in cells else cells
    kinds = set(map(type, filled)) - {NoneType}
    if CellError in kinds:
        # As in a CSV, they stay as text, and fail once the column is used. #N/A is a blank.
        values = [cell.value if isinstance(cell, CellError) else cell for cell in cells]
        return _column(["" if value == "#N/A" else value for value in values])
    if kinds and kinds <= {int, float}:
        return whole_if_possible(pl.Series(filled, dtype=pl.Float64))
    if kinds == {date, datetime}:
        # A timestamp at midnight is read as a date.
        return _column(
            [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells],
        )
    if len(kinds) == 1:
        return pl.Series(filled)
    return pl.Series(list(map(_text, cells)), dtype=pl.String)


def _text(cell: object) -> str | None:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell) or None
