"""Writes a table, or adds columns to one by its key, in one transaction."""

import uuid
from collections.abc import Sequence

import polars as pl
from sqlglot import exp

from evenhand.plugin import (
    DataError,
    Dataset,
    Destination,
    UsageError,
    is_weight_column,
    listing,
    matching_name,
    name_rows,
)
from evenhand_connectors.connections import Database
from evenhand_connectors.relations import table_named
from evenhand_connectors.statements import Writer
from evenhand_connectors.writers import typed

# The engines whose transactions cover changes to a table's columns.
_DIALECTS = ("duckdb", "postgres", "sqlite")


def write_table(database: Database, rows: Dataset, destination: Destination) -> None:
    if destination.table is None:
        raise UsageError(f"No table of {database.name} was named to write.", "Add --output-table.")
    if database.dialect not in _DIALECTS:
        raise UsageError(f"Tables can be written in {listing(_DIALECTS)}, not {database.dialect}.", "Write a file.")
    with database.session("write to") as connection:
        writer, table = Writer(connection, database.dialect), table_named(destination.table)
        existing = writer.columns_of(table)
        if existing and not (destination.key or destination.replace):
            by_id = ", --id to add the weights to its rows," * bool(destination.columns)
            way_out = f"Choose another name{by_id} or --replace."
            raise DataError(f"{database.name} already has a table {destination.table}.", way_out)
        scales = table_named(f"{destination.table}_scales")
        has_scales = destination.scales is not None and writer.columns_of(scales)
        if has_scales and not destination.replace:
            raise DataError(f"{database.name} already has a table {scales.name}.", "Add --replace.")
        with writer.transaction():
            if existing and destination.key:
                _update(writer, table, existing, rows, destination)
            else:
                writer.create(table, typed(rows, rows.decoded()), replacing=bool(existing))
            if destination.scales is not None:
                writer.create(scales, destination.scales, replacing=bool(has_scales))
        if not database.borrowed:
            connection.commit()


def _update(writer: Writer, table: exp.Table, existing: Sequence[str], rows: Dataset, destination: Destination) -> None:
    key, name = str(destination.key), destination.table
    ids = rows.frame.get_column(key).cast(pl.String).alias("id")
    if (unusable := ids.is_null() | ids.is_duplicated()).any():
        raise DataError(f"The id {key} is blank or repeated in {name_rows(unusable.to_numpy())}.", variable=key)
    if (own_key := matching_name(key, existing)) is None:
        raise DataError(f"There is no column {key!r} in {name}.", variable=key)
    present = [column for column in destination.columns if column in existing]
    if present and not destination.replace:
        raise DataError(
            f"{name} already has a column {present[0]!r}.", "Choose another --weight-name, or add --replace."
        )
    values = [rows.frame.get_column(column).alias(f"v{place}") for place, column in enumerate(destination.columns)]
    staging = exp.table_(f"evenhand_{uuid.uuid4().hex}")
    writer.create(staging, pl.DataFrame([ids, *values]), temporary=True)

    target, staged = f"{writer.sql(table)} AS target", f"{writer.sql(staging)} AS staged"
    match = f"staged.id = CAST(target.{writer.name(own_key)} AS TEXT)"
    found, distinct = writer.row(
        f"SELECT COUNT(*) AS a, COUNT(DISTINCT staged.id) AS b FROM {target} JOIN {staged} ON {match}"
    )
    if not found == distinct == len(ids):
        message = f"Of the sample's {len(ids):,} ids, {distinct:,} are in {name}, in {found:,} of its rows."
        raise DataError(message, "Each must be in exactly one. Nothing was written.", variable=key)
    double = writer.sql(exp.DataType.build("DOUBLE"))
    for column in destination.columns:
        # Rows that the sample lacks must not keep an old weight.
        writer.run(
            f"UPDATE {target} SET {writer.name(column)} = NULL WHERE {writer.name(column)} IS NOT NULL"
            if column in present
            else f"ALTER TABLE {writer.sql(table)} ADD COLUMN {writer.name(column)} {double}"
        )
    changes = ", ".join(f"{writer.name(column)} = staged.v{place}" for place, column in enumerate(destination.columns))
    writer.run(f"UPDATE {target} SET {changes} FROM {staged} WHERE {match}")
    for column in present:
        value = f"staged.v{destination.columns.index(column)}"
        changed = f"ABS(target.{writer.name(column)} - {value}) > 1e-6 * ABS({value})"
        if writer.row(f"SELECT COUNT(*) FROM {target} JOIN {staged} ON {match} WHERE {changed}")[0]:
            raise DataError(
                f"The column {column!r} of {name} would round the weights.", "Choose another --weight-name."
            )
    others = set(existing) - set(destination.columns)
    for stale in (column for column in others if present and is_weight_column(column, destination.columns[0])):
        writer.run(f"ALTER TABLE {writer.sql(table)} DROP COLUMN {writer.name(stale)}")
    writer.run(f"DROP TABLE {writer.sql(staging)}")
