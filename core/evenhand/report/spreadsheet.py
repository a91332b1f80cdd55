"""A workbook of XlsxWriter's. Text is always written as text, so =1+1 is never a formula."""

import contextlib
import io
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.errors import DataError
from evenhand.tables.atomic_files import draft_of

_MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_MOST_CELLS_HELD = 1_000_000  # Holding them in memory saves about a quarter of the time.


class Style(NamedTuple):
    """Colours are RRGGBB, and `rules` names the sides that have a line."""

    number_format: str | None = None
    size: int = 11
    is_bold: bool = False
    colour: str = "000000"
    fill: str | None = None
    across: str | None = None
    down: str = "bottom"
    wraps: bool = False
    rules: tuple[str, ...] = ()

    @property
    def properties(self) -> dict[str, object]:
        """As XlsxWriter names them."""
        properties = {
            "num_format": self.number_format,
            "font_size": self.size,
            "bold": self.is_bold,
            "font_color": f"#{self.colour}",
            "bg_color": self.fill and f"#{self.fill}",
            "align": self.across,
            "valign": self.down,
            "text_wrap": self.wraps,
        }
        for side in self.rules:
            properties |= {side: 1, f"{side}_color": "#D0D6DE"}
        return {name: value for name, value in properties.items() if value}


@contextlib.contextmanager
def new_workbook(path: Path, cells: int) -> Iterator[Any]:
    """Each sheet must be written from the top down, since with many `cells` one row is held."""
    import xlsxwriter

    with draft_of(path) as draft:
        # An archive that fails on a disk prints a traceback when it is collected, so it is built in
        # memory.
        archive = io.BytesIO()
        mode = "in_memory" if cells <= _MOST_CELLS_HELD else "constant_memory"
        options = {mode: True, "use_zip64": True, "tmpdir": draft.parent}
        book = xlsxwriter.Workbook(archive, options)
        try:
            yield book
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            cause = error.args[0]
            # Closes the unfinished archive while it still can be.
            traceback.clear_frames(cause.__traceback__)
            raise cause from None
        finally:
            for sheet in book.worksheets():
                if sheet.row_data_fh:
                    with contextlib.suppress(OSError):
                        sheet.row_data_fh.close()
        draft.write_bytes(archive.getbuffer())


def require_room(height: int, width: int) -> None:
    """XlsxWriter would pass over the cells that do not fit."""
    if height > _MAX_ROWS or width > _MAX_COLUMNS:
        raise DataError(
            f"A sheet cannot hold {height - 1:,} rows of {width:,} columns.",
            "Write CSV or Parquet.",
        )


def write_text(sheet: Any, row: int, column: int, text: str, cell_format: Any) -> None:
    was_cut_short = sheet.write_string(row, column, text, cell_format)
    if was_cut_short:
        raise DataError(
            f"A cell cannot hold the {len(text):,} characters of {text[:20]!r}...",
            "Write CSV or Parquet.",
        )
