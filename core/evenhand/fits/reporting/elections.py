"""The report's section on seats."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from evenhand.fits.record import FitRecord
from evenhand.fits.reporting.disclosure import screen_seats
from evenhand.report.chart import Chart
from evenhand.report.charts import by_title
from evenhand.report.elections import Contest
from evenhand.report.row_chart import RowChart
from evenhand.report.trend_charts import wave_name


class ShownElection(NamedTuple):
    """Of a tracker's latest wave. `waves` has the totals of all, the latest first."""

    title: str
    at_stake: str
    totals: pl.DataFrame
    distributions: Sequence[Chart]
    leads: RowChart
    waves: pl.DataFrame | None


def shown_elections(record: FitRecord) -> Iterator[ShownElection]:
    tables = [table for call, table in record.results.items() if call.method == "seats"]
    for table in tables:
        for (outcome,), rows in table.group_by("outcome", maintain_order=True):
            screened = screen_seats(rows, record.wave)
            if contests := Contest.each_of(screened, record.wave, record.settings.confidence):
                yield _shown(contests, record.wordings[outcome], record.wave)


def _shown(contests: Sequence[Contest], wording: str, wave: str | None) -> ShownElection:
    latest = contests[-1]
    waves = None
    if wave:
        wording = f"{wording} ({wave_name(wave, latest.wave)})"
        waves = pl.concat(
            own.totals.insert_column(0, pl.lit(str(own.wave)).alias("Wave"))
            for own in reversed(contests)
        )
    return ShownElection(
        by_title(wording, latest.by),
        latest.at_stake,
        latest.totals,
        list(latest.distributions(latest.outcome)),
        latest.leads(latest.outcome),
        waves,
    )
