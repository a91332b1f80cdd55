"""Adds columns to a Spark DataFrame in the executors."""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evenhand.connector import NewColumns
from evenhand.plugin import DataError, Destination, UsageError
from evenhand.toolkit import usage
from evenhand_connectors.databases.connections import frame_of_arrow, reason


@dataclass(frozen=True)
class ScoredFrame:
    """`numbered` has the columns that are called `names`, under names that Spark cannot misread."""

    numbered: Any
    names: list[str]

    @classmethod
    def of(cls, rows: Any, read: list[str], new: NewColumns) -> ScoredFrame:
        """`rows` has the columns `read`, which begin with those to keep."""
        from pyspark.sql.pandas.types import from_arrow_schema
        from pyspark.sql.types import StructField, StructType

        added = from_arrow_schema(_to_arrow(pl.DataFrame(schema=new.schema)).schema)
        fields = [*rows.schema.fields[: len(new.keeps)], *added.fields]
        schema = StructType(
            [StructField(f"c{place}", field.dataType) for place, field in enumerate(fields)],
        )
        rows = rows.toDF(*(f"c{place}" for place in range(len(read))))
        scored = rows.mapInArrow(_Task(_packed(new), read), schema)
        return cls(scored, [*new.keeps, *new.schema])

    @property
    def frame(self) -> Any:
        return self.numbered.toDF(*self.names)

    def batches(self) -> Iterator[pl.DataFrame]:
        """The driver holds one partition at a time, compressed."""
        import pyarrow

        with _explained("predict"):
            for (packed,) in self.numbered.mapInArrow(_as_bytes, "rows binary").toLocalIterator():
                table = pyarrow.ipc.open_stream(bytes(packed)).read_all()
                yield frame_of_arrow(table.rename_columns(self.names))

    def write(self, destination: Destination) -> bool:
        session: Any = destination.location
        if not hasattr(type(session), "createDataFrame"):
            return False
        if destination.table is None:
            raise UsageError("No table of Spark was named.", f"Add {usage('output_table')}.")
        name = ".".join(f"`{part.replace('`', '``')}`" for part in destination.table.split(".", 2))
        with _explained(f"write {destination.table}"):
            exists = session.catalog.tableExists(name)
        if exists:
            raise DataError(
                f"Spark already has a table {destination.table}, and would drop it before it wrote "
                "the new one.",
                f"Choose another name, or write the frame of {usage('native', True)} yourself.",
            )
        with _explained(f"write {destination.table}"):
            self.frame.write.saveAsTable(name)
        return True


@dataclass(frozen=True)
class _Task:
    """What an executor does with a partition. The columns to keep never leave Arrow."""

    packed: bytes
    read: list[str]

    def __call__(self, batches: Iterator[Any]) -> Iterator[Any]:
        import pickle

        import pyarrow

        new: NewColumns = pickle.loads(self.packed)
        for batch in batches:
            if not batch.num_rows:
                continue
            table = pyarrow.table(batch.columns, self.read)
            added = _to_arrow(new(frame_of_arrow(table.select(list(new.reads)))))
            repeats = np.repeat(np.arange(batch.num_rows), new.copies)
            kept = [column.take(repeats) for column in table.columns[: len(new.keeps)]]
            names = [f"c{place}" for place in range(len(kept) + added.num_columns)]
            yield from pyarrow.table([*kept, *added.columns], names).to_batches()


def _to_arrow(frame: pl.DataFrame) -> Any:
    """Spark has neither long strings nor unsigned numbers."""
    import pyarrow

    table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    fields = [
        field.with_type(pyarrow.string())
        if dtype == pl.String
        else field.with_type(pyarrow.int64() if dtype.is_integer() else field.type)
        for field, dtype in zip(table.schema, frame.dtypes, strict=True)
    ]
    return table.cast(pyarrow.schema(fields))


def _as_bytes(batches: Iterator[Any]) -> Iterator[Any]:
    import pyarrow

    options = pyarrow.ipc.IpcWriteOptions(compression="lz4")
    for batch in batches:
        packed = io.BytesIO()
        with pyarrow.ipc.new_stream(packed, batch.schema, options=options) as writer:
            writer.write_batch(batch)
        yield pyarrow.record_batch([[packed.getvalue()]], ["rows"])


class _LeftBehind:
    """Stands in an executor for what only the driver has."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"The model asked for {name}, which only Spark's driver has.")


def _packed(new: NewColumns) -> bytes:
    from pyspark.cloudpickle import CloudPickler

    class Pickler(CloudPickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            if isinstance(value, new.stays_behind) or hasattr(type(value), "sparkSession"):
                return _LeftBehind, ()
            return super().reducer_override(value)

    packed = io.BytesIO()
    try:
        Pickler(packed).dump(new)
    except Exception as error:  # Whatever a third party's model holds.
        raise DataError(
            f"The model cannot be sent to Spark's executors: {reason(error)}",
            "Use one that can be pickled, or give the population as Parquet files.",
        ) from None
    return packed.getvalue()


@contextlib.contextmanager
def _explained(task: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Spark's own, or those of the bridge to Java.
        # An executor's own error ends its traceback.
        lines = [line.strip() for line in str(error).splitlines()]
        causes = [line for line in lines if "Error: " in line.partition(" ")[0] + " "]
        raise DataError(
            f"Spark could not {task}: {causes[-1] if causes else reason(error)}"
        ) from None
