"""Files: which reader a path gets."""

import glob
from pathlib import Path

from evenhand.connector import Batches, without_password
from evenhand.plugin import DataError, Dataset, Destination, Source, Table
from evenhand.toolkit import suggest
from evenhand_connectors.embedded import Embedded
from evenhand_connectors.files import spreadsheets
from evenhand_connectors.files.contents import Contents
from evenhand_connectors.files.json_tables import read_json
from evenhand_connectors.files.labelled.reading import READERS, read_labelled
from evenhand_connectors.files.parquet_times import with_own_times
from evenhand_connectors.files.writers import write_file, write_file_in_batches
from evenhand_connectors.frames import FrameTable


class FileConnector:
    def __init__(self, embedded: Embedded) -> None:
        self._embedded = embedded

    def open(self, source: Source) -> Table | None:
        path = source.path
        if path is None:
            return None
        try:
            return self._open_file(path, source)
        except FileNotFoundError:
            nearby = [other.name for other in path.parent.glob(f"*{glob.escape(path.suffix)}")]
            raise DataError(
                f"There is no file {without_password(str(path))}.",
                suggest(path.name, nearby) if nearby else None,
            ) from None
        except (OSError, UnicodeError) as error:
            raise DataError(f"Cannot read {path}: {error}.") from None

    def write(self, rows: Dataset, destination: Destination) -> bool:
        if destination.path is None or destination.table is not None:
            return False
        return write_file(rows, destination.path)

    def write_batches(self, batches: Batches, destination: Destination) -> bool:
        if destination.path is None or destination.table is not None:
            return False
        return write_file_in_batches(batches, destination.path)

    def _open_file(self, path: Path, source: Source) -> Table:
        suffix = path.suffix.lower()
        is_parquet = source.pattern or _is_parquet(path)
        is_workbook = suffix in spreadsheets.SUFFIXES
        if source.query or not is_workbook:
            source.require_whole(f"{without_password(str(path))} is none")
        if is_parquet:
            return self._open_parquet(path, source)
        if is_workbook:
            return self._in_memory(spreadsheets.read_sheet(path, source), path, source)
        if suffix == ".json":
            return self._in_memory(read_json(path), path, source)
        if suffix in READERS:
            return self._in_memory(read_labelled(path), path, source)
        from evenhand_connectors.files.delimited import open_delimited

        return open_delimited(path, source, self._embedded)

    def _open_parquet(self, path: Path, source: Source) -> Table:
        from evenhand_connectors.files.parquet import open_parquet

        table = open_parquet(path, source.pattern, source.where, self._embedded)
        is_whole_sample = source.role == "sample" and not source.pattern and not source.where
        return with_own_times(table, path, self._embedded) if is_whole_sample else table

    def _in_memory(self, contents: Contents, path: Path, source: Source) -> Table:
        table = FrameTable(
            str(path),
            contents.frame,
            self._embedded,
            contents.text_format,
            contents.labels,
        )
        return table.in_sql(source.where) if source.where else table


def _is_parquet(path: Path) -> bool:
    if path.exists() and not path.is_file():
        raise DataError(
            f"{path} is a pipe or a device, and must be read more than once.",
            "Save it to a file.",
        )
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"
