"""From tables to charts. Each table has been screened."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from evenhand.inference.differences import Estimates
from evenhand.inference.statistics import Request
from evenhand.report.chart import TOO_FEW, Chart
from evenhand.report.line_chart import MAX_SERIES, LineChart, Reading, Series
from evenhand.report.row_chart import Mark, RowChart
from evenhand.spec.settings import Settings

_ESTIMAND = ("outcome", "level", "statistic")


def number_format(values: Sequence[float | None], *, is_share: bool) -> Callable[[float], str]:
    """About four digits of the largest value."""
    if is_share:
        return "{:.1%}".format
    largest = max((abs(value) for value in values if value and math.isfinite(value)), default=1.0)
    decimals = min(max(3 - math.floor(math.log10(largest)), 0), 8)
    return f"{{:,.{decimals}f}}".format


def estimate_marks(table: pl.DataFrame, labels: Sequence[str]) -> list[Mark]:
    """The table has been screened."""
    rows = table.iter_rows(named=True)
    return [_mark(label, row) for label, row in zip(labels, rows, strict=True)]


def _mark(label: str, row: Mapping[str, Any]) -> Mark:
    base = ""
    if row.get("n") is not None:
        base = f"{row['n']:,}*" if row["small_base"] else f"{row['n']:,}"
    if row["withheld"]:
        return Mark(label, None, base=base, remark=TOO_FEW)
    figures = row["estimate"], row["lower"], row["upper"], row.get("benchmark")
    return Mark(label, *figures, base, is_lead=row.get("is_lead", False))


def title_of(outcome: str, level: str | None, statistic: str) -> str:
    joint = " " if outcome.endswith(("?", ".", ":")) else ": "
    title = f"{outcome}{joint}{level}" if level else outcome
    return title if statistic == "mean" else f"{title} ({statistic})"


def by_title(title: str, by: Sequence[str]) -> str:
    joint = " By " if title.endswith(("?", ".")) else ", by "
    return title + joint + " and ".join(by)


def level_of_confidence(confidence: float) -> str:
    return f"{100 * confidence:g}%"


def _chart(
    rows: pl.DataFrame,
    marks: Sequence[Mark],
    settings: Settings,
    *,
    name: str,
    title: str,
    is_share: bool,
    caption: str = "",
    has_bars: bool = False,
) -> RowChart:
    # Of a share, only the mean is a percentage.
    is_share = is_share and rows["statistic"][0] == "mean"
    if any(mark.base.endswith("*") for mark in marks):
        caption += f" * marks an effective base under {settings.small_base}."
    return RowChart(
        name=name,
        title=title,
        caption=caption,
        marks=marks,
        show=number_format(rows["estimate"].to_list(), is_share=is_share),
        columns=("Estimate", f"{level_of_confidence(settings.confidence)} interval", "n"),
        is_share=is_share,
        has_bars=has_bars and is_share,
    )


def overall_chart(estimates: Estimates, name: str, settings: Settings) -> RowChart:
    table = estimates.table
    outcome, statistic = table.select("outcome", "statistic").row(0)
    return _chart(
        table,
        estimate_marks(table, [level or "All" for level in table["level"]]),
        settings,
        name=title_of(name, None, statistic),
        title=title_of(outcome, None, statistic),
        is_share=estimates.is_share,
        has_bars=True,
    )


def group_charts(
    estimates: Estimates, overall: pl.DataFrame, name: str, settings: Settings
) -> Iterator[RowChart]:
    of_level = dict(overall.select("level", "estimate").rows())
    by = " and ".join(estimates.by)
    for (outcome, level, statistic), rows in estimates.table.group_by(
        _ESTIMAND,
        maintain_order=True,
    ):
        reference = None if Request.parse(statistic).kind.is_total else of_level.get(level)
        marks = estimate_marks(rows, estimates.groups)
        yield _chart(
            rows,
            [mark._replace(reference=reference) for mark in marks],
            settings,
            name=f"{title_of(name, level, statistic)} by {by}",
            title=by_title(title_of(outcome, level, statistic), estimates.by),
            is_share=estimates.is_share,
            caption="" if reference is None else "The upright line is the overall estimate.",
        )


def method_charts(table: pl.DataFrame, shares: Sequence[str], settings: Settings) -> list[Chart]:
    """One for each outcome of an estimate table that has several methods."""
    charts: list[Chart] = []
    for (outcome, statistic), rows in table.group_by("outcome", "statistic", maintain_order=True):
        marks = [
            mark._replace(heading=level or "")
            for (level,), own in rows.group_by("level", maintain_order=True)
            for mark in estimate_marks(own, own["method"].to_list())
        ]
        title = title_of(outcome, None, statistic)
        is_known = any(mark.reference is not None for mark in marks)
        chart = _chart(
            rows,
            marks,
            settings,
            name=f"methods {title}",
            title=title,
            is_share=outcome in shares,
            caption="The upright line is the known value." if is_known else "",
        )
        charts.append(chart)
    return charts


def survival_charts(
    curves: Mapping[str, pl.DataFrame], title: str, time: str, caption: str, *, has_steps: bool
) -> Iterator[Chart]:
    """`curves` has the rows of each group."""
    series = []
    for label, rows in curves.items():
        readings = [Reading(*row) for row in rows["time", "estimate", "lower", "upper"].rows()]
        if not readings:
            series.append(Series(f"{label or 'All'}: {TOO_FEW.lower()}", []))
            continue
        start = [Reading(0, 1, 1, 1)] if readings[0].time > 0 else []
        series.append(Series(label, [*start, *readings]))
    for first in range(0, len(series), MAX_SERIES):
        yield LineChart(
            name="survival",
            title=title,
            caption=caption,
            series=series[first : first + MAX_SERIES],
            time_name=time,
            is_share=True,
            has_steps=has_steps,
        )
