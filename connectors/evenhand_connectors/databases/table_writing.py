"""Writes a table, or adds columns to one by its key, in one transaction."""

import contextlib
import uuid
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl
from sqlglot import exp

from evenhand.connector import Batches, holds_scales, is_weight_column, with_numbers
from evenhand.plugin import DataError, Dataset, Destination, UsageError
from evenhand.toolkit import listing, matching_name, usage
from evenhand_connectors.databases.connections import Database, frame_of_rows
from evenhand_connectors.databases.id_matching import IdMatch, match_ids
from evenhand_connectors.databases.replacing import (
    add_columns,
    blank_columns,
    remove_columns,
    replace_table,
)
from evenhand_connectors.databases.statements import Writer
from evenhand_connectors.sql.relations import table_named

# The engines whose transactions cover changes to a table's columns.
_DIALECTS = ("duckdb", "postgres", "sqlite")


def write_table(database: Database, rows: Dataset | Batches, destination: Destination) -> None:
    if destination.table is None:
        raise UsageError(
            f"No table of {database.name} was named to write.",
            f"Add {usage('output_table')}.",
        )
    if database.dialect not in _DIALECTS:
        raise UsageError(
            f"Tables can be written in {listing(_DIALECTS)}, not {database.dialect}.",
            "Write a file.",
        )
    with database.session("write to") as connection:
        with contextlib.closing(Writer(connection, database.dialect)) as writer:
            _write(writer, database.name, rows, destination)
        if not database.borrowed:
            connection.commit()


def _write(
    writer: Writer, database: str, rows: Dataset | Batches, destination: Destination
) -> None:
    table = table_named(str(destination.table))
    scales = table_named(f"{destination.table}_scales")
    has_scales = destination.scales is not None
    table_names = [table.name, scales.name] if has_scales else [table.name]
    writer.require_short(table_names, f"Give {usage('output_table')} a shorter one.")
    writer.require_short(destination.columns, f"Give a shorter {usage('weight_name')}.")

    existing = writer.columns_of(table)
    if existing and not (destination.key or destination.replace):
        by_id = f", {usage('id')} to add the weights to its rows," if destination.columns else ""
        raise DataError(
            f"{database} already has a table {destination.table}.",
            f"Choose another name{by_id} or {usage('replace', True)}.",
        )
    is_update = bool(existing and destination.key)

    old_scales = _old_scales(writer, scales, destination)
    outdated = set() if old_scales is None else set(old_scales["column"])
    if is_update:
        # The table's other weights keep their replicates, and so their scales.
        outdated = {name for name in outdated if is_weight_column(name, destination.columns[0])}
    if not destination.replace:
        if outdated and has_scales:
            raise DataError(
                f"{database} already has scales in {scales.name}.",
                f"Add {usage('replace', True)}.",
            )
        outdated = set()

    with writer.transaction():
        if isinstance(rows, Batches):
            _store_batches(writer, table, rows)
        elif is_update:
            _update(writer, table, existing, rows, destination, outdated)
        else:
            _store(writer, table, with_numbers(rows, rows.decoded()))
        if outdated or has_scales:
            _store(writer, scales, _merged_scales(old_scales, outdated, destination.scales))


def _store(writer: Writer, table: exp.Table, frame: pl.DataFrame) -> None:
    if writer.columns_of(table):
        replace_table(writer, table, frame)
    else:
        writer.create(table, frame)


def _store_batches(writer: Writer, table: exp.Table, batches: Batches) -> None:
    too_large = _too_large(writer, batches)
    frames = (
        frame.with_columns(frame.get_column(name).cast(pl.String) for name in too_large)
        for frame in batches.typed()
    )
    _store(writer, table, next(frames))
    for frame in frames:
        writer.insert(table, frame)


def _too_large(writer: Writer, batches: Batches) -> set[str]:
    """The columns that are stored as text in any batch, for whole numbers beyond 64 bits."""
    head = batches.head.frame
    if not any(dtype.is_decimal() or dtype in (pl.UInt64, pl.Int128) for dtype in head.dtypes):
        return set()
    usual = set(writer.column_types(head))
    return {name for frame in batches for name, _ in set(writer.column_types(frame)) - usual}


def _old_scales(writer: Writer, scales: exp.Table, destination: Destination) -> pl.DataFrame | None:
    """The scales that an earlier run wrote, which are also the record of its replicates."""
    columns = writer.columns_of(scales) if destination.columns else []
    if holds_scales(columns):
        return frame_of_rows(columns, writer.rows(f"SELECT * FROM {writer.sql(scales)}"))
    if columns and destination.scales is not None:
        raise DataError(
            f"The replicates' scales go to {scales.name}, and that table holds something else.",
            f"Rename it, or give {usage('output_table')} another name.",
        )
    return None


def _merged_scales(
    old: pl.DataFrame | None,
    outdated: Collection[str],
    new: pl.DataFrame | None,
) -> pl.DataFrame:
    parts = [] if new is None else [new]
    if old is not None and old.height:
        parts.insert(0, old.filter(~pl.col("column").is_in(list(outdated))))
    return pl.concat(parts, how="diagonal_relaxed")


class _Join(NamedTuple):
    """SQL that pairs the stored rows with the staged ones, which hold v0, v1 and so on."""

    target: str
    staged: str
    match: IdMatch

    @property
    def condition(self) -> str:
        return f"{self.match.staged} = {self.match.stored}"

    @property
    def rows(self) -> str:
        return f"{self.target} JOIN {self.staged} ON {self.condition}"


def _update(
    writer: Writer,
    table: exp.Table,
    existing: Sequence[str],
    rows: Dataset,
    destination: Destination,
    old_replicates: Collection[str],
) -> None:
    """Stages the new columns in a temporary table, and copies them over by id."""
    key = str(destination.key)
    columns = destination.columns
    ids = _distinct_ids(rows, key)
    if (stored_key := matching_name(key, existing)) is None:
        raise DataError(f"There is no column {key!r} in {destination.table}.", variable=key)
    present = [column for column in columns if column in existing]
    _require_replaceable(present, destination, old_replicates)

    staging = exp.table_(f"evenhand_{uuid.uuid4().hex}")
    join = _Join(
        target=f"{writer.sql(table)} AS target",
        staged=f"{writer.sql(staging)} AS staged",
        match=match_ids(writer, table, stored_key, ids),
    )
    values = [rows.frame.get_column(name).alias(f"v{place}") for place, name in enumerate(columns)]
    writer.create(staging, pl.DataFrame([join.match.ids, *values]), temporary=True)
    _require_one_row_each(writer, join, destination)

    # Rows that the sample lacks must not keep an old weight.
    blank_columns(writer, table, present)
    stale = [column for column in existing if column in old_replicates and column not in columns]
    remove_columns(writer, table, stale)
    add_columns(writer, table, [column for column in columns if column not in present])
    changes = ", ".join(
        f"{writer.name(column)} = staged.v{place}" for place, column in enumerate(columns)
    )
    writer.run(f"UPDATE {join.target} SET {changes} FROM {join.staged} WHERE {join.condition}")
    for column in present:
        _require_unrounded(writer, join, column, destination)
    writer.run(f"DROP TABLE {writer.sql(staging)}")


def _distinct_ids(rows: Dataset, key: str) -> pl.Series:
    ids = rows.frame.get_column(key).alias("id")
    unusable = ids.is_null() | ids.is_duplicated()
    if unusable.any():
        raise DataError(
            f"The id {key} is blank or repeated in {rows.name_rows(unusable.to_numpy())}.",
            variable=key,
        )
    return ids


def _require_replaceable(
    present: Sequence[str],
    destination: Destination,
    old_replicates: Collection[str],
) -> None:
    name = destination.table
    if present and not destination.replace:
        raise DataError(
            f"{name} already has a column {present[0]!r}.",
            f"Choose another {usage('weight_name')}, or add {usage('replace', True)}.",
        )
    for column in present:
        if column != destination.columns[0] and column not in old_replicates:
            raise DataError(
                f"{name} already has a column {column!r}, which {name}_scales does not list as a "
                "replicate.",
                f"Choose another {usage('weight_name')}.",
            )


def _require_one_row_each(writer: Writer, join: _Join, destination: Destination) -> None:
    wanted = len(join.match.ids)
    rows, found = writer.row(
        f"SELECT COUNT(*) AS a, COUNT(DISTINCT {join.match.staged}) AS b FROM {join.rows}",
    )
    if rows != wanted or found != wanted:
        raise DataError(
            f"Of the sample's {wanted:,} ids, {found:,} are in {destination.table}, "
            f"in {rows:,} of its rows.",
            "Each must be in exactly one. Nothing was written.",
            variable=destination.key,
        )


def _require_unrounded(writer: Writer, join: _Join, column: str, destination: Destination) -> None:
    value = f"staged.v{destination.columns.index(column)}"
    is_changed = f"ABS(target.{writer.name(column)} - {value}) > 1e-6 * ABS({value})"
    (changed,) = writer.row(f"SELECT COUNT(*) FROM {join.rows} WHERE {is_changed}")
    if changed:
        raise DataError(
            f"The column {column!r} of {destination.table} would round the weights.",
            f"Choose another {usage('weight_name')}.",
        )
