"""Reads a large file's replicate weights straight into numbers, which take a third of the room."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import polars as pl

from evenhand.design.replicate_columns import ReplicateColumns
from evenhand.design.replicate_scales import read_scales
from evenhand.design.replicate_values import plain_numbers
from evenhand.spec.sides import Sample, has_replicates
from evenhand.tables.connector import Source
from evenhand.tables.dataset import Dataset
from evenhand.tables.table import Table

MANY_WEIGHTS = 5_000_000
_BATCH_ROWS = 20_000


def read_sample(
    sample: Sample,
    source: Source,
    open_table: Callable[[Source], Table],
    defined: Collection[str],
) -> Dataset:
    """`defined` are the columns that are still to be added."""
    if isinstance(source.location, Dataset):  # The rows of a saved fit.
        return source.location
    table = open_table(source)
    # Only a file gives its rows in the same order twice.
    is_file = source.path and not (source.table or source.query)
    if not (has_replicates(sample) and is_file) or table.labels:
        return Dataset.read(table)
    header = table.schema.names()
    columns = ReplicateColumns(sample, [*header, *defined], table.name)
    names = columns.names(read_scales(sample, open_table))
    if any(table.schema.get(name) not in (pl.String, pl.Float64) for name in names):
        return Dataset.read(table)
    others = table.read([name for name in header if name not in names])
    is_large = others.height * len(names) >= MANY_WEIGHTS
    if not (is_large and (replicates := _read_numbers(table, names, others.height))):
        return Dataset.read(table)
    by_name = {column.name: column for column in (*others, *replicates)}
    return Dataset(pl.DataFrame([by_name[name] for name in header]), table.name, table.text_format)


def _read_numbers(table: Table, names: Sequence[str], rows: int) -> list[pl.Series] | None:
    """None unless all are plain numbers."""
    numbers = np.empty((len(names), rows))
    start = 0
    for batch in table.batches(names, _BATCH_ROWS):
        for column, own in zip(batch, numbers, strict=True):
            if (values := plain_numbers(column, table.text_format)) is None:
                return None
            own[start : start + batch.height] = values
        start += batch.height
    return [pl.Series(name, own) for name, own in zip(names, numbers, strict=True)]
