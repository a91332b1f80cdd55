"""Files: which reader a path gets, and writing that leaves a whole file or none."""

import glob
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import polars as pl

from evenhand.plugin import DataError, Source, Table, TextFormat, UsageError, suggest
from evenhand_connectors.embedded import DuckDBExecutor, Embedded


class FileConnector:
    def __init__(self, embedded: Embedded) -> None:
        self._embedded = embedded

    def open(self, source: Source) -> Table | None:
        path = source.path
        if path is None or "://" in str(source.location):
            return None
        try:
            parquet = _parquet_pattern(path)
            if source.table or source.query:
                raise UsageError(f"Only a database has tables and queries, and {path} is none.")
            if parquet:
                return self._open_parquet(str(path), parquet, source.where)
            from evenhand_connectors.delimited import open_delimited

            return open_delimited(path, source.where, self._embedded)
        except FileNotFoundError:
            nearby = [other.name for other in path.parent.glob(f"*{glob.escape(path.suffix)}")]
            raise DataError(f"There is no file {path}.", suggest(path.name, nearby) if nearby else None) from None
        except (OSError, UnicodeError) as error:
            raise DataError(f"Cannot read {path}: {error}.") from None

    def write(self, frame: pl.DataFrame, destination: Source, text_format: TextFormat | None) -> bool:
        path = destination.path
        if path is None or (writer := _WRITERS.get(path.suffix.lower())) is None:
            return False
        # A link is written through, not replaced.
        target = path.resolve()
        try:
            with tempfile.TemporaryDirectory(prefix=".evenhand-", dir=target.parent) as folder:
                draft = Path(folder, target.name)
                writer(frame, draft, text_format or TextFormat())
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(target)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise DataError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None
        return True

    def _open_parquet(self, name: str, pattern: str, where: str | None) -> Table:
        from sqlglot import exp

        from evenhand_connectors.sql_table import SqlTable

        # Folder names such as state=04 are text, like the fields of a CSV.
        arguments = [exp.convert(pattern), exp.condition("hive_types_autocast = false")]
        reader = exp.Table(this=exp.Anonymous(this="read_parquet", expressions=arguments))
        return SqlTable(name, DuckDBExecutor(name, self._embedded.run), reader, where)


def _parquet_pattern(path: Path) -> str | None:
    if path.is_dir():
        return str(Path(glob.escape(str(path)), "**", "*.parquet"))
    if not path.exists() and glob.escape(str(path)) != str(path):
        return str(path)
    if path.exists() and not path.is_file():
        raise DataError(f"{path} is a pipe or a device, and must be read more than once.", "Save it to a file.")
    with path.open("rb") as file:
        return glob.escape(str(path)) if file.read(4) == b"PAR1" else None


def _write_csv(frame: pl.DataFrame, path: Path, text_format: TextFormat) -> None:
    separator = ";" if text_format.separator == ";" else ","
    frame.write_csv(path, separator=separator, decimal_comma=text_format.decimal == ",")


_WRITERS: dict[str, Callable[[pl.DataFrame, Path, TextFormat], None]] = {
    ".csv": _write_csv,
    ".tsv": lambda frame, path, style: frame.write_csv(path, separator="\t", decimal_comma=style.decimal == ","),
    ".json": lambda frame, path, _: frame.write_json(path),
    ".parquet": lambda frame, path, _: frame.write_parquet(path),
}
