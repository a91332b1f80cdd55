"""Writes a table, or adds columns to one by its key, in one transaction."""

import contextlib
import re
import sys
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
from sqlglot import exp

from evenhand.plugin import DataError, Dataset, Destination, UsageError, listing, matching_name, name_rows
from evenhand_connectors.connections import Database
from evenhand_connectors.relations import table_named
from evenhand_connectors.writers import typed

# The engines whose transactions cover changes to a table's columns.
_DIALECTS = ("duckdb", "postgres", "sqlite")
_SQL_TYPES = {
    pl.Int64: "BIGINT",
    pl.Float64: "DOUBLE",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
    pl.String: "TEXT",
}


def write_table(database: Database, rows: Dataset, destination: Destination) -> None:
    if destination.table is None:
        raise UsageError(f"No table of {database.name} was named to write.", "Add --output-table.")
    if database.dialect not in _DIALECTS:
        raise UsageError(f"Tables can be written in {listing(_DIALECTS)}, not {database.dialect}.", "Write a file.")
    with database.session("write to") as connection:
        writer, table = _Writer(connection, database.dialect), table_named(destination.table)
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


def _update(
    writer: "_Writer", table: exp.Table, existing: Sequence[str], rows: Dataset, destination: Destination
) -> None:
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
    replicate = re.compile(rf"{re.escape(destination.columns[0])}_r[0-9]+")
    for stale in filter(replicate.fullmatch, set(existing) - set(destination.columns)) if present else ():
        writer.run(f"ALTER TABLE {writer.sql(table)} DROP COLUMN {writer.name(stale)}")
    writer.run(f"DROP TABLE {writer.sql(staging)}")


class _Writer:
    """Every name in its statements has been quoted by sqlglot, and values travel apart from them."""

    def __init__(self, connection: Any, dialect: str) -> None:
        self._dialect, self._driver = dialect, sys.modules[type(connection).__module__.partition(".")[0]]
        self._cursor = connection if dialect == "duckdb" else connection.cursor()

    def sql(self, tree: exp.Expr) -> str:
        return tree.sql(self._dialect)

    def name(self, text: str) -> str:
        return self.sql(exp.to_identifier(text, quoted=True))

    def run(self, sql: str) -> Any:
        self._cursor.execute(sql)
        return self._cursor

    def row(self, sql: str) -> list[Any]:
        found = self.run(sql).fetchall()[0]
        return list(found.values() if isinstance(found, dict) else found)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Inside the host's transaction if it has one, so that its own work is neither committed nor lost."""
        keep, undo = self._begin()
        try:
            yield
        except BaseException:
            with contextlib.suppress(Exception):  # A lost connection undoes it anyway.
                list(map(self.run, undo))
            raise
        list(map(self.run, keep))

    def _begin(self) -> tuple[list[str], list[str]]:
        """The statements that keep what follows, and those that undo it."""
        if self._dialect == "duckdb":
            # It has no savepoints. Outside a transaction, each statement has a number of its own.
            if self.row("SELECT txid_current()") == self.row("SELECT txid_current()"):
                return [], []
        else:
            with contextlib.suppress(Exception):  # PostgreSQL refuses this outside a transaction.
                self.run("SAVEPOINT evenhand")
                return ["RELEASE SAVEPOINT evenhand"], ["ROLLBACK TO SAVEPOINT evenhand", "RELEASE SAVEPOINT evenhand"]
        self.run("BEGIN")
        return ["COMMIT"], ["ROLLBACK"]

    def columns_of(self, table: exp.Table) -> list[str]:
        """None are found where there is no such table. Any other fault shows again when it is created."""
        # A failed statement would spoil PostgreSQL's whole transaction.
        if self._dialect == "postgres":
            name = self.sql(exp.Literal.string(self.sql(table)))
            if self.row(f"SELECT to_regclass({name}) IS NULL")[0]:
                return []
        with contextlib.suppress(Exception):
            cursor = self.run(f"SELECT * FROM {self.sql(table)} LIMIT 0")
            names = [column[0] for column in cursor.description]
            cursor.fetchall()
            return names
        return []

    def create(
        self, table: exp.Table, frame: pl.DataFrame, *, temporary: bool = False, replacing: bool = False
    ) -> None:
        frame = pl.DataFrame([_storable(column, has_dates=self._dialect != "sqlite") for column in frame])
        if replacing:
            self.run(f"DROP TABLE {self.sql(table)}")
        kinds = (exp.DataType.build(_SQL_TYPES[dtype.base_type()]) for dtype in frame.dtypes)
        columns = ", ".join(
            f"{self.name(name)} {self.sql(kind)}" for name, kind in zip(frame.columns, kinds, strict=True)
        )
        self.run(f"CREATE {'TEMPORARY ' * temporary}TABLE {self.sql(table)} ({columns})")
        if self._dialect == "duckdb":
            self._cursor.register("evenhand_rows", frame)
            self.run(f"INSERT INTO {self.sql(table)} SELECT * FROM evenhand_rows")
            self._cursor.unregister("evenhand_rows")
        elif hasattr(self._cursor, "adbc_ingest"):
            rows = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
            self._cursor.adbc_ingest(table.name, rows, "append", db_schema_name=table.db or None, temporary=temporary)
        else:
            mark = "?" if getattr(self._driver, "paramstyle", "qmark") == "qmark" else "%s"
            name = self.sql(table) if mark == "?" else self.sql(table).replace("%", "%%")
            self._cursor.executemany(f"INSERT INTO {name} VALUES ({', '.join([mark] * frame.width)})", frame.rows())


def _storable(column: pl.Series, *, has_dates: bool) -> pl.Series:
    """Whatever has no column type that keeps it whole becomes text."""
    dtype = column.dtype
    if dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.count() == column.count() else column.cast(pl.String)
    if dtype.is_numeric() or dtype == pl.Boolean:
        return column.cast(pl.Float64) if dtype.is_numeric() else column
    if has_dates and (dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone)):
        return column if dtype == pl.Date else column.cast(pl.Datetime("us"))
    if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
        raise DataError(f"The column {column.name} holds {dtype}, which is not written.", "Leave it out with a query.")
    return column.cast(pl.String)
