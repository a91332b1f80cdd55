"""Holds the order that the waves' names give against the sample's dates and its rows."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from evenhand.alignment.reader import SampleReader
from evenhand.errors import DataError, listing
from evenhand.problem.context import Context
from evenhand.spec.settings import Settings
from evenhand.tables.times import days_of
from evenhand.tables.wave_order import are_dates, in_order_of_time, open_order


def with_order_checked(reader: SampleReader, context: Context) -> Settings:
    """The settings, which state the order if it took the dates to find it."""
    settings = reader.settings
    name = reader.wave
    if not name or settings.wave_order or reader.edges_of(name):
        return settings
    category, codes = reader.plain_category(name)
    waves = [level for level in category.levels if level is not None]
    if len(waves) < 2 or are_dates(waves):
        return settings
    wave_of_row = pl.Series(category.levels, dtype=pl.String).gather(codes)
    dated = dict(_orders_by_date(reader.sample.frame, wave_of_row))
    try:
        named = in_order_of_time(name, waves, is_declared=category.has_declared_order)
    except DataError:
        if len(dated) != 1:
            raise
        ((order, column),) = dated.items()
        context.note(f"The waves follow the dates in {column}: {listing(order)}.")
        return replace(settings, wave_order=order)
    present = set(wave_of_row.unique())
    named = [wave for wave in named if wave in present]
    by_name = f"By their names, the waves of {name} run {listing(named)}"
    if dated and tuple(named) not in dated:
        order, column = next(iter(dated.items()))
        raise open_order(f"{by_name}, but the dates in {column} run {listing(order)}.", name, order)
    blocks = wave_of_row.drop_nulls().rle().struct.field("value")
    if not dated and len(blocks) == len(named):
        rows = blocks.to_list()
        if rows not in (named, named[::-1], sorted(named)):
            raise open_order(f"{by_name}, but the rows run {listing(rows)}.", name, rows)
    return settings


def _orders_by_date(frame: pl.DataFrame, waves: pl.Series) -> Iterator[tuple[tuple[str, ...], str]]:
    """By each column of dates that sets the waves apart, as those of birth do not."""
    for column in frame:
        if not (column.dtype.is_temporal() or column.dtype == pl.String):
            continue
        if column.dtype == pl.Duration or not days_of(column.drop_nulls().head(100)).count():
            continue
        day = pl.col("day").cast(pl.Int32)
        spans = (
            pl.DataFrame({"wave": waves, "day": days_of(column)})
            .drop_nulls("wave")
            .group_by("wave")
            .agg(early=day.quantile(0.25), late=day.quantile(0.75))
            .sort("early")
        )
        if spans["early"].has_nulls():
            continue
        pairs = itertools.pairwise(spans.iter_rows(named=True))
        if all(before["late"] < after["early"] for before, after in pairs):
            yield tuple(spans["wave"]), column.name
