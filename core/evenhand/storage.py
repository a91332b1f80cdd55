"""Hands sources and destinations to the connector that knows them."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from evenhand.data.tables import Source, Table, TextFormat
from evenhand.errors import DataError, UsageError
from evenhand.registry import Registry


def open_table(registry: Registry, source: Source) -> Table:
    if source.table and source.query:
        raise UsageError("A source has a table or a query, not both.")
    # Later plugins come first, so that a third party can take over a kind of source.
    for connector in reversed(registry.connectors):
        if (table := connector.open(source)) is not None:
            return table
    raise DataError(
        f"No connector reads {_describe(source)}.{registry.describe_broken()}",
        "Give a CSV, Parquet or DuckDB file, or a polars, pandas or Arrow table.",
    )


def write_table(
    registry: Registry,
    frame: pl.DataFrame,
    destination: Source,
    inputs: Sequence[Path],
    text_format: TextFormat | None = None,
) -> None:
    path = destination.path
    if path and path.exists() and any(read.exists() and path.samefile(read) for read in inputs):
        raise UsageError(f"{path} is an input, and would be overwritten.", "Write to another file.")
    if not any(connector.write(frame, destination, text_format) for connector in reversed(registry.connectors)):
        raise UsageError(f"No connector writes {_describe(destination)}.", "Name a .csv, .tsv, .json or .parquet file.")


def _describe(source: Source) -> str:
    if isinstance(source.location, str) and "://" in source.location:
        # The rest of a URL may hold a password.
        return f"{source.location.partition('://')[0]}:// addresses"
    return str(source.path or f"a {type(source.location).__name__}")
