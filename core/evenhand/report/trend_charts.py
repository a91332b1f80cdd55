"""A tracker's charts, which lead with the latest wave and its change."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from evenhand.inference.differences import Estimates
from evenhand.inference.domains import group_label
from evenhand.report.chart import TOO_FEW, Chart, in_points
from evenhand.report.charts import by_title, level_of_confidence, number_format, title_of
from evenhand.report.line_chart import MAX_SERIES, LineChart, Reading, Series
from evenhand.spec.settings import Settings

type Row = Mapping[str, Any]


def wave_name(wave: str, label: object) -> str:
    """A bare number needs its column's name, and any other label speaks for itself."""
    return f"{wave} {label}" if str(label).replace(".", "").isdecimal() else str(label)


def latest_wave(table: pl.DataFrame, wave: str) -> Any:
    """The last in which the question was asked."""
    asked = table.filter(pl.col("n") > 0)
    return (asked if asked.height else table)[wave].unique(maintain_order=True)[-1]


def trend_charts(
    found: Estimates, changes: pl.DataFrame | None, name: str, settings: Settings
) -> Iterator[Chart]:
    """A line for each level; or, with groups, a chart for each level and a line for each group.

    The estimates have been screened, and the wave is the first of their groups.
    """
    wave, *others = found.by
    outcome, statistic = found.table.select("outcome", "statistic").row(0)
    periods = found.table[wave].unique(maintain_order=True).to_list()
    periods = periods[: periods.index(latest_wave(found.table, wave)) + 1]
    is_share = found.is_share and statistic == "mean"
    show = number_format(found.table["estimate"].to_list(), is_share=is_share)
    tests = {} if changes is None else _tests(changes, wave, others, periods[-1])
    panels: dict[str | None, list[Series]] = {}
    for key, rows in found.table.group_by("level", *others, maintain_order=True):
        level, *group = key
        of_wave = {row[wave]: row for row in rows.iter_rows(named=True)}
        own = [of_wave.get(period) for period in periods]
        series = Series(
            group_label(group, ", ") if others else level or "",
            [_reading(place, row) for place, row in enumerate(own)],
            *_latest(own, wave, tests.get(key), _Scale(show, " points" * is_share), settings),
            is_lead=rows["is_lead"][0],
        )
        panels.setdefault(level if others else None, []).append(series)
    caption = f"Bands and brackets are {level_of_confidence(settings.confidence)} intervals."
    for level, lines in panels.items():
        title = title_of(outcome, level, statistic)
        for first in range(0, len(lines), MAX_SERIES):
            yield LineChart(
                name=" ".join(["trend", title_of(name, level, statistic), *others]),
                title=by_title(title, others) if others else title,
                lead=_lead(found.table, wave, periods[-1], settings),
                caption=caption,
                series=lines[first : first + MAX_SERIES],
                periods=list(map(str, periods)),
                time_name=wave,
                is_share=is_share,
            )


class _Scale(NamedTuple):
    show: Callable[[float], str]
    unit: str

    def signed(self, value: float) -> str:
        return ("\N{MINUS SIGN}" if value < 0 else "+") + self.show(abs(value)).removesuffix("%")


def _tests(changes: pl.DataFrame, wave: str, others: list[str], latest: object) -> dict[Any, Row]:
    return {
        tuple(row[column] for column in ("level", *others)): row
        for row in changes.iter_rows(named=True)
        if row[wave] == latest
    }


def _reading(place: int, row: Row | None) -> Reading:
    return (
        Reading(place, row["estimate"], row["lower"], row["upper"]) if row else Reading(place, None)
    )


def _lead(table: pl.DataFrame, wave: str, latest: object, settings: Settings) -> str:
    lead = f"Latest: {wave_name(wave, latest)}"
    if settings.rolling:
        lead = f"Averages of {settings.rolling} waves. The latest ends at {wave_name(wave, latest)}"
    bases = table.filter(pl.col(wave) == latest)["n"].unique()
    return f"{lead} (n = {bases[0]:,})" if len(bases) == 1 else lead


def _latest(
    rows: Sequence[Row | None], wave: str, test: Row | None, scale: _Scale, settings: Settings
) -> tuple[str, str]:
    """The figure, and its change from the last wave before it that has one."""
    *earlier, last = rows
    if last is None or last["estimate"] is None:
        return "\N{EN DASH}", TOO_FEW if last and last["withheld"] else "No estimate"
    figure = (in_points if last["is_lead"] else scale.show)(last["estimate"])
    known = [row for row in earlier if row and (row["withheld"] or row["estimate"] is not None)]
    # A change from a wave that is withheld would give it away.
    if not known or known[-1]["withheld"]:
        return figure, ""
    previous = known[-1]
    change = scale.signed(last["estimate"] - previous["estimate"]) + scale.unit
    change += f" from {wave_name(wave, previous[wave])}"
    if test is None or None in (test["p_value"], test["lower"], test["upper"]):
        return figure, f"{change}, not tested"
    verdict = "significant" if test["p_value"] < 1 - settings.confidence else "not significant"
    interval = f"{scale.signed(test['lower'])} to {scale.signed(test['upper'])}"
    return figure, f"{change} ({interval}), {'small base' if test['small_base'] else verdict}"
