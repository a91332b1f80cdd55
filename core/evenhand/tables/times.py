"""Times and durations, for formats that have no type for them."""

import polars as pl

from evenhand.tables.levels import level_of


def days_of(column: pl.Series) -> pl.Series:
    """Null unless it is a date, or text that leads with the year, since 03/04 may be either."""
    text = column.cast(pl.String).str.extract(r"^\s*(\d{4}[-/]\d\d?[-/]\d\d?)(?:[\sT]|$)")
    return text.str.replace_all("/", "-").str.to_date("%Y-%m-%d", strict=False)


def spell_times(frame: pl.DataFrame) -> pl.DataFrame:
    """As they are spelt in levels: 2024-03-01 09:30:00, and 30:15:00 for a duration."""
    return frame.with_columns(
        _spelt(column.alias("")).alias(column.name)
        for column in frame
        if column.dtype.is_temporal() and column.dtype != pl.Date
    )


def _spelt(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime):
        zone = "%:z" if column.dtype.time_zone else ""
        return column.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}")
    if column.dtype == pl.Time:
        return column.dt.to_string("%H:%M:%S%.f")
    return pl.Series(list(map(level_of, column)), dtype=pl.String)
