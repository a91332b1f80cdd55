"""Writes each kind of file, whole or not at all."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import polars as pl

from evenhand.connector import Batches, TextFormat, spell_times, with_numbers, write_workbook
from evenhand.plugin import DataError, Dataset, draft_of
from evenhand_connectors.files.labelled.writing import write_spss, write_stata


def write_file(rows: Dataset, path: Path) -> bool:
    """False where the suffix is unknown."""
    if (suffix := path.suffix.lower()) == ".xlsx":
        write_workbook(with_numbers(rows, rows.decoded()), path, rows.header)
    elif suffix in _WRITERS:
        with _drafted(path) as draft:
            _WRITERS[suffix](rows, draft)
    return suffix in (".xlsx", *_WRITERS)


def write_file_in_batches(batches: Batches, path: Path) -> bool:
    """False unless the format can be written a part at a time."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet"):
        return False
    with _drafted(path) as draft:
        if suffix == ".parquet":
            _write_parquet_batches(batches, draft)
        else:
            _write_text(batches.head, draft, "\t" if suffix == ".tsv" else None, batches)
    return True


@contextlib.contextmanager
def _drafted(path: Path) -> Iterator[Path]:
    try:
        with draft_of(path) as draft:
            yield draft
    except pl.exceptions.PolarsError as error:
        raise DataError(f"Cannot write {path}: {error}.") from None


def _write_parquet_batches(batches: Batches, path: Path) -> None:
    from pyarrow import ArrowException, parquet

    tables = (frame.to_arrow(compat_level=pl.CompatLevel.oldest()) for frame in batches.typed())
    try:
        first = next(tables)
        with parquet.ParquetWriter(path, first.schema, compression="zstd") as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
    except ArrowException as error:
        raise DataError(f"Cannot write {path.name}: {error}.") from None


def _write_text(
    rows: Dataset,
    path: Path,
    separator: str | None = None,
    further: Iterable[pl.DataFrame] = (),
) -> None:
    style = rows.text_format or TextFormat()
    separator = separator or (";" if style.separator == ";" else ",")
    has_comma = style.decimal == ","
    with path.open("wb") as file:
        rows.write_csv(file, separator, decimal_comma=has_comma)
        for frame in map(spell_times, further):
            frame.write_csv(
                file, separator=separator, include_header=False, decimal_comma=has_comma
            )


def _write_json(rows: Dataset, path: Path) -> None:
    frame = spell_times(with_numbers(rows, rows.decoded()))
    for name, dtype in frame.schema.items():
        # polars would panic.
        if dtype == pl.Binary:
            raise DataError(
                f"{name} holds bytes, which JSON cannot.",
                "Write Parquet.",
                variable=name,
            )
    frame.write_json(path)


_WRITERS: dict[str, Callable[[Dataset, Path], None]] = {
    ".csv": _write_text,
    ".tsv": lambda rows, path: _write_text(rows, path, "\t"),
    ".json": _write_json,
    ".parquet": lambda rows, path: with_numbers(rows, rows.decoded()).write_parquet(path),
    ".sav": lambda rows, path: write_spss(rows, with_numbers(rows, rows.frame), path),
    ".dta": lambda rows, path: write_stata(rows, with_numbers(rows, rows.frame), path),
}
