"""A sensitivity table in a client's words, and as a chart. The table has been screened."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from evenhand.inference.domains import group_label
from evenhand.report.chart import in_points
from evenhand.report.charts import number_format
from evenhand.report.row_chart import Mark, RowChart

WHOLE_ADJUSTMENT = "(all)"
UNMEASURED = "(unmeasured)"
_MOST_TIMES = 100
_OF_RATIO = "log "  # Clinicians read ratios, not their logarithms.
_ON_ITS_SCALE = "^(full_)?(estimate|lower|upper)$|^threshold$"
_IN_POINTS = ("lead", "in share", "in lead")

type Row = Mapping[str, Any]


class Finding(NamedTuple):
    title: str
    text: str
    chart: RowChart


def _keys(table: pl.DataFrame) -> list[str]:
    return table.columns[: table.columns.index("variable")]


def by_estimand(table: pl.DataFrame) -> list[pl.DataFrame]:
    """Those that have an estimate, with any leads first."""
    parts = table.drop_nulls("full_estimate").partition_by(_keys(table))
    return sorted(parts, key=lambda rows: not rows["statistic"][0].endswith("lead"))


def findings(table: pl.DataFrame, wording: Callable[[str], str]) -> Iterator[Finding]:
    keys = _keys(table)
    for rows in by_estimand(table):
        if rows["statistic"][0].startswith(_OF_RATIO):
            rows = rows.with_columns(pl.col(_ON_ITS_SCALE).exp())
        first = rows.row(0, named=True)
        estimand = _Estimand(first, rows, _title(first, keys, wording))
        if "share" in rows.columns[len(keys) :]:
            yield estimand.over_shares()
        elif first["variable"] == UNMEASURED:
            yield estimand.at_strength()
        else:
            yield estimand.leaving_out()


def _title(row: Row, keys: list[str], wording: Callable[[str], str]) -> str:
    parts = [wording(row["outcome"]), row.get("level") or row.get("term")]
    groups = [name for name in keys if name not in ("outcome", "statistic", "level", "term")]
    if row["statistic"].startswith("difference"):
        parts.append(f"{row['group']} less {row['other']}")
    else:
        parts += [f"{name} {group_label([row[name]])}" for name in groups]
    question, *details = filter(None, parts)
    joint = " " if question.endswith(("?", ".", ":")) else ", "
    title = joint.join([question, ", ".join(details)]) if details else question
    is_ratio = row["statistic"].startswith(_OF_RATIO)
    return f"{title} ({row['statistic'].removeprefix(_OF_RATIO)})" if is_ratio else title


def _times(multiple: float) -> str:
    if multiple > _MOST_TIMES:
        return f"over {_MOST_TIMES} times"
    if multiple < 0.1:
        return "under a tenth"
    return f"{multiple:.{int(multiple < 10)}f} times"


class _Estimand:
    def __init__(self, first: Row, rows: pl.DataFrame, title: str) -> None:
        self._first = first
        self._rows = rows
        self._title = title
        self._is_in_points = first["statistic"].endswith(_IN_POINTS)
        self._is_share = first["statistic"] == "share"
        figures = [first["full_estimate"], *rows["estimate"]]
        show = number_format(figures, is_share=self._is_share)
        self._show = in_points if self._is_in_points else show

    @property
    def _goal(self) -> str:
        """What reaching the threshold would mean."""
        row = self._first
        threshold = row["threshold"]
        kind = row["statistic"].partition(" ")[0]
        if threshold in (row["full_lower"], row["full_upper"]):
            return "put the true value outside the interval"
        if (kind, threshold) in (("coefficient", 0), ("log", 1)):
            return "erase the association"
        if threshold == 0 and kind in ("lead", "difference", "change"):
            return f"erase the {kind}"
        return f"move it to {self._show(threshold)}"

    def leaving_out(self) -> Finding:
        row = self._first
        full = self._show(row["full_estimate"])
        is_whole = row["variable"] == WHOLE_ADJUSTMENT
        sentences = [f"The estimate is {full}."]
        if row["estimate"] is None:
            sentences = [f"The estimate of {full} could not be made without any of its variables."]
        elif row["threshold"] is None and row["full_lower"] is not None:
            sentences.append("The targets fix it, so no trait could move it.")
        elif is_whole:
            sentences += self._beside_unadjusted()
        elif not row["shift"]:
            sentences.append("No adjustment variable moves it, so none is a yardstick for others.")
        else:
            sentences += self._beside_strongest()
        if failed := self._rows.filter(pl.col("estimate").is_null())["variable"].to_list():
            sentences.append(f"There is no estimate without {', '.join(failed)}.")
        marks = [
            self._mark("Unadjusted" if is_whole else f"Without {own['variable']}", own)
            for own in self._rows.iter_rows(named=True)
        ]
        return self._finding(sentences, [self._as_reported, *marks], "what the adjustment changes")

    def _beside_unadjusted(self) -> Iterator[str]:
        row = self._first
        yield f"Without the adjustment it would be {self._show(row['estimate'])}."
        if row["threshold"] is not None:
            gap = abs(row["full_estimate"] - row["threshold"])
            size = (
                f"{100 * gap:.1f} points"
                if self._is_share or self._is_in_points
                else self._show(gap)
            )
            yield f"An unmeasured trait that moves it by {size} would {self._goal}."

    def _beside_strongest(self) -> Iterator[str]:
        row = self._first
        name = row["variable"]
        yield (
            f"Of the traits adjusted for, {name} matters most: without it the estimate would be "
            f"{self._show(row['estimate'])}."
        )
        if row["multiple"] is None:
            return
        times = _times(row["multiple"])
        yield f"An unmeasured trait {times} as strong as {name} would {self._goal}."
        if row["multiple_for_interval"] is not None:
            times = _times(row["multiple_for_interval"])
            yield f"With one {times} as strong, sampling error could do the rest."
        elif row["threshold"] not in (row["full_lower"], row["full_upper"]):
            yield "Sampling error alone could do the same."

    def over_shares(self) -> Finding:
        row = self._first
        name = row["variable"]
        sentences = [
            f"The estimate of {self._show(row['full_estimate'])} takes the population's share of "
            f"{name} to be {row['adjusted_share']:.0%}, as in the adjusted sample.",
        ]
        met = self._rows.drop_nulls("estimate").select("share", "estimate").rows()
        ends = dict.fromkeys([*met[:1], *met[-1:]])
        sentences += [f"At {share:.0%} it would be {self._show(value)}." for share, value in ends]
        if (share := _crossing(met, row["threshold"], row["adjusted_share"])) is not None:
            sentences.append(f"A share of {share:.0%} would {self._goal}.")
        marks = [self._mark(f"{own['share']:.0%}", own) for own in self._rows.iter_rows(named=True)]
        return self._finding(sentences, marks, f"by the population's share of {name}")

    def at_strength(self) -> Finding:
        row = self._first
        if row["estimate"] is None:
            sentence = "It has too few respondents for a strength to be tried."
        else:
            sentence = (
                f"Adjusting for a trait of the strength that was given (an R-squared of "
                f"{row['r_squared']:g} and a correlation of {row['correlation']:g}) would move the "
                f"estimate from {self._show(row['full_estimate'])} to "
                f"{self._show(row['estimate'])}."
            )
        marks = [self._as_reported, self._mark("With the trait", row)]
        return self._finding([sentence], marks, "with an unmeasured trait")

    @property
    def _as_reported(self) -> Mark:
        ends = {name: self._first[f"full_{name}"] for name in ("estimate", "lower", "upper")}
        return self._mark("As reported", ends)

    def _mark(self, label: str, row: Row) -> Mark:
        return Mark(
            label,
            row["estimate"],
            row["lower"],
            row["upper"],
            self._first["threshold"],
            remark="No estimate" if row["estimate"] is None else "",
            is_lead=self._is_in_points,
        )

    def _finding(self, sentences: list[str], marks: list[Mark], subject: str) -> Finding:
        threshold = self._first["threshold"]
        chart = RowChart(
            name=f"sensitivity {self._title}",
            title=f"{self._title}: {subject}",
            caption=""
            if threshold is None
            else f"A shift to the upright line, at {self._show(threshold)}, would {self._goal}.",
            marks=marks,
            show=self._show,
            columns=("Estimate", "Interval", ""),
            is_share=self._is_share or self._is_in_points,
        )
        return Finding(self._title, " ".join(sentences), chart)


def _crossing(points: list[tuple[float, float]], level: float | None, near: float) -> float | None:
    """The share nearest to `near` at which the line through the points reaches the level."""
    if level is None:
        return None
    crossings = [
        share + (later - share) * (level - value) / (next_value - value)
        for (share, value), (later, next_value) in pairwise(points)
        if (value - level) * (next_value - level) <= 0 and not math.isclose(value, next_value)
    ]
    return min(crossings, key=lambda share: abs(share - near), default=None)
