"""What a report says of the survey that no fit can know."""

import datetime
from typing import Literal

import polars as pl

from evenhand.arrays import Integers
from evenhand.errors import DataError, UsageError
from evenhand.options import Options, option
from evenhand.tables.dataset import Dataset
from evenhand.tables.times import days_of
from evenhand.usage import usage


class Cover(Options):
    """Keywords of `report`, and options of the commands that write one."""

    title: str | None = option(None, "The report's title.")
    field_dates: str | None = option(None, "When the survey was in the field, as it should read.")
    date_column: str | None = option(None, "The interviews' dates, which give the field dates.")
    sponsor: str | None = option(None, "Who paid for the survey.")
    conducted_by: str | None = option(None, "Who carried it out.")
    universe: str | None = option(None, "Whom it describes, such as adults in Ohio.")
    sampling: Literal["probability", "opt-in"] | None = option(
        None, "How respondents were chosen, which decides what the margin of error means."
    )
    fieldwork: str | None = option(None, "How they were recruited and interviewed.")
    targets_source: str | None = option(None, "Where the population's figures come from.")

    def __post_init__(self) -> None:
        if self.field_dates and self.date_column:
            raise UsageError(
                "The field dates are given twice.",
                f"Leave out {usage('field_dates')} or {usage('date_column')}.",
            )

    def dates(self, sample: Dataset, rows: Integers) -> str | None:
        if self.date_column is None:
            return self.field_dates
        days = _days(sample, self.date_column).gather(rows).drop_nulls().sort()
        return _span(days[0], days[-1]) if len(days) else None


def _days(sample: Dataset, name: str) -> pl.Series:
    column = sample.column(name)
    text = column.cast(pl.String).str.strip_chars().replace("", None)
    days = days_of(column)
    if days.count() < max(text.count(), 1):
        raise DataError(
            f"{name} must hold dates, such as 2024-03-01, and some or all of it does not.",
            f"Convert it with {usage('define')}, or state the dates with {usage('field_dates')}.",
            variable=name,
        )
    return days


def _span(first: datetime.date, last: datetime.date) -> str:
    end = f"{last.day} {last:%B %Y}"
    if first == last:
        return end
    if first.year != last.year:
        return f"{first.day} {first:%B %Y} to {end}"
    return (
        f"{first.day} to {end}" if first.month == last.month else f"{first.day} {first:%B} to {end}"
    )
