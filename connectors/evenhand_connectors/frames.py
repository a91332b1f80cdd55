"""Tables that are already in memory: polars, pandas and Arrow."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from evenhand.connector import (
    Draw,
    Drawn,
    Factor,
    Key,
    Labels,
    Measure,
    Number,
    TextFormat,
    factorize_all,
    quantiles_of,
)
from evenhand.plugin import DataError, Dataset, Destination, Source, Table
from evenhand_connectors.embedded import DuckDBExecutor, Embedded

if TYPE_CHECKING:
    from evenhand_connectors.sql_table import SqlTable

_SMALL_FRAME = 500_000


class FrameConnector:
    def __init__(self, embedded: Embedded) -> None:
        self._embedded = embedded

    def open(self, source: Source) -> Table | None:
        name = f"the {source.role}"
        try:
            frame = _to_polars(source.location)
        except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise DataError(f"Cannot read {name}: {error}", "Give each column one type.") from None
        if frame is None:
            return None
        source.require_whole(f"{name} is a frame")
        table = FrameTable(name, frame, self._embedded)
        return table.in_sql(source.where) if source.where else table

    def write(self, rows: Dataset, destination: Destination) -> bool:
        return False


class FrameTable:
    """Rows come straight from the frame, so a sample never starts DuckDB. Most counting is SQL."""

    can_draw = True

    def __init__(
        self,
        name: str,
        frame: pl.DataFrame,
        embedded: Embedded | None = None,
        text_format: TextFormat | None = None,
        labels: Mapping[str, Labels] | None = None,
    ) -> None:
        self.labels = labels or {}
        self.name = name
        self.text_format = text_format
        self._frame = frame
        self._embedded = embedded or Embedded()

    @property
    def schema(self) -> pl.Schema:
        return self._frame.schema

    def read(self, columns: Sequence[str] | None = None, limit: int | None = None) -> pl.DataFrame:
        # The caller may change their frame in place later; a clone shares the data but not that.
        frame = self._frame.clone() if columns is None else _pick(self._frame, columns)
        return frame if limit is None else frame.head(limit)

    def distinct(self, column: str, limit: int) -> int:
        return self._frame.get_column(column).head(limit).n_unique()

    def batches(self, columns: Sequence[str], size: int) -> Iterator[pl.DataFrame]:
        return _pick(self._frame, columns).iter_slices(size)

    def draw(self, columns: Sequence[str], draw: Draw) -> Drawn:
        return self.in_sql().draw(columns, draw)

    def count_groups(self, keys: Sequence[Key]) -> int:
        return self.in_sql().count_groups(keys)

    def find(self, column: str, keys: Sequence[str]) -> pl.DataFrame:
        return self.in_sql().find(column, keys)

    def aggregate(
        self,
        groupings: Sequence[Sequence[Key]],
        measures: Sequence[Measure],
    ) -> list[pl.DataFrame]:
        keys = list(dict.fromkeys(key for grouping in groupings for key in grouping))
        are_small = all(1 <= len(grouping) <= 2 for grouping in groupings)
        if not (are_small and list(measures) == [Measure()] and self._needs_no_query(keys)):
            return self.in_sql().aggregate(groupings, measures)
        columns = [self._values(key) for key in keys]
        factors = dict(zip(keys, factorize_all(columns), strict=True))
        types = {key: column.dtype for key, column in zip(keys, columns, strict=True)}
        return [
            _counts([factors[key] for key in grouping], [types[key] for key in grouping])
            for grouping in groupings
        ]

    def _needs_no_query(self, keys: Sequence[Key | Number]) -> bool:
        """Plain columns of a small frame are counted in less time than a query takes to start."""
        return self._frame.height <= _SMALL_FRAME and all(map(self._is_plain, keys))

    def _is_plain(self, key: Key | Number) -> bool:
        """A column, or numbers that need no reading or recoding, or bands of those."""
        if isinstance(key, str):
            return True
        number = key if isinstance(key, Number) else key.number
        dtype = self._frame.get_column(number.column).dtype
        return (dtype == pl.Float64 or dtype.is_integer()) and not number.recode

    def _values(self, key: Key) -> pl.Series:
        if isinstance(key, str):
            return self._frame.get_column(key).alias("key")
        numbers = self._frame.get_column(key.number.column).to_numpy()
        bands = pl.Series("key", np.searchsorted(key.edges, numbers, side="right"))
        return bands.scatter(np.flatnonzero(np.isnan(numbers)), None)

    def quantiles(
        self,
        number: Number,
        shares: Sequence[float],
        weight: Number | None,
    ) -> list[float | None]:
        if weight or not self._needs_no_query([number]):
            return self.in_sql().quantiles(number, shares, weight)
        numbers = self._frame.get_column(number.column).to_numpy().astype(np.float64)
        return quantiles_of(numbers, shares)

    def in_sql(self, where: str | None = None) -> SqlTable:
        from sqlglot import exp

        from evenhand_connectors.sql.aliases import aliases_of
        from evenhand_connectors.sql_table import SqlTable

        # DuckDB asks a frame for its columns by name.
        frame = self._frame.rename(aliases_of(self._frame.columns))
        executor = DuckDBExecutor(self.name, lambda sql: self._embedded.run(sql, frame=frame))
        return SqlTable(
            self.name,
            executor,
            exp.table_("frame"),
            where,
            self.text_format,
            self.labels,
            names=self._frame.columns,
        )


def _counts(factors: Sequence[Factor], types: Sequence[pl.DataType]) -> pl.DataFrame:
    """A row for each combination of levels that occurs."""
    shape = [len(factor.values) for factor in factors]
    codes = [factor.codes for factor in factors]
    cells = np.ravel_multi_index(tuple(codes), shape) if len(codes) > 1 else codes[0]
    if math.prod(shape) > _SMALL_FRAME:
        present, counts = np.unique(cells, return_counts=True)
    else:
        counts = np.bincount(cells)
        present = np.flatnonzero(counts)
        counts = counts[present]
    places = np.unravel_index(present, shape)
    keys = [
        pl.Series(f"key {axis}", [factor.values[place] for place in places[axis].tolist()], dtype)
        for axis, (factor, dtype) in enumerate(zip(factors, types, strict=True))
    ]
    return pl.DataFrame([*keys, pl.Series("rows", counts)])


def _pick(frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """Not `select`, which would read a name such as `*` or `^a$` as a pattern."""
    return pl.DataFrame([frame.get_column(name) for name in columns])


def _to_polars(data: Any) -> pl.DataFrame | None:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.collect() if isinstance(data, pl.LazyFrame) else data.clone()
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return _from_pandas(data)
    if isinstance(data, Mapping) or hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data)
    return None


def _from_pandas(data: Any) -> pl.DataFrame:
    pandas = sys.modules["pandas"]
    # After set_index(drop=False) the column is there already.
    named = [name for name in data.index.names if name is not None and name not in data.columns]
    data = data.reset_index(named) if named else data.copy(deep=False)
    for name, dtype in data.dtypes.items():
        kind = dtype.categories.dtype if isinstance(dtype, pandas.CategoricalDtype) else dtype
        if isinstance(kind, pandas.IntervalDtype | pandas.PeriodDtype):
            levels = data[name].astype("category")
            data[name] = levels.cat.rename_categories(list(map(str, levels.cat.categories)))
    frame = pl.from_pandas(data)
    # An Enum keeps the declared order of the levels, which decides a regression's reference.
    declared = {}
    for name, dtype in data.dtypes.items():
        if frame.schema[str(name)] == pl.Categorical:
            declared[str(name)] = pl.Enum(list(dtype.categories))
    return frame.cast(declared) if declared else frame  # type: ignore[arg-type]
