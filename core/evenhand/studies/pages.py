"""The pages on a comparison and on a simulation."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from evenhand.alignment.population import Need
from evenhand.fits.record import FitRecord
from evenhand.fits.reporting.contents import Contents
from evenhand.fits.reporting.cover import Cover
from evenhand.fits.reporting.disclosure import LEAST_SHOWN, screen_ranges, screen_regression
from evenhand.fits.reporting.notes import sort_notes
from evenhand.fits.reporting.page import page_values
from evenhand.fits.reporting.rerun import python_call
from evenhand.inference.benchmarks import beside_benchmarks
from evenhand.report.chart import Chart
from evenhand.report.charts import method_charts, number_format, title_of
from evenhand.report.html import render
from evenhand.report.row_chart import Mark, RowChart
from evenhand.studies.spread import by_estimand
from evenhand.studies.validation import COLUMNS, Scores


def comparison_page(
    sides: Mapping[str, Any], records: Mapping[str, FitRecord], command: str, cover: Cover
) -> str:
    """It leads with the first method that adjusts, and then shows all the `sides`."""
    return render("fit.html", {**page_values(Contents(_lead(records)), command, cover), **sides})


def comparison_charts(records: Mapping[str, FitRecord]) -> list[Chart]:
    lead = _lead(records)
    contents = Contents(lead)
    tables = []
    known = lead.settings.benchmark if lead.settings.is_of_whole else None
    for label, record in records.items():
        own = Contents(record)
        for asked, found in (own.overall or own.estimates).items():
            table = found.table
            if found.by:
                # With no overall estimate at hand, each group heads its methods.
                groups = pl.Series(found.groups * (table.height // len(found.groups)))
                level = pl.concat_str("level", groups, separator=", ", ignore_nulls=True)
                table = table.with_columns(level=level).drop(found.by)
            tables.append(table.with_columns(method=pl.lit(label), name=pl.lit(asked.outcome)))
    sides = pl.concat(tables)
    if known and contents.overall:
        # Benchmarks go by an outcome's name, and charts by its wording.
        sides = sides.with_columns(outcome="name", wording="outcome")
        sides = beside_benchmarks(sides, known).with_columns(outcome="wording")
    return method_charts(sides, contents.shares, lead.settings)


def screened(table: pl.DataFrame, records: Mapping[str, FitRecord]) -> pl.DataFrame:
    """A comparison's table, without the estimates that rest on one or two respondents."""
    is_shown = pl.col("n") >= LEAST_SHOWN
    for label, record in records.items():
        for call, own in record.results.items():
            if call.method == "regress" and "term" in table.columns:
                withheld = screen_regression(record, call, own).drop_nulls("remark")["term"]
                is_shown &= (pl.col("method") != label) | ~pl.col("term").is_in(withheld.to_list())
    return table.with_columns(pl.when(is_shown).then("estimate"))


def estimand_charts(table: pl.DataFrame) -> list[Chart]:
    """Each contrast or coefficient of a screened table, by every candidate."""
    charts: list[Chart] = []
    for title, rows in by_estimand(table).items():
        marks = [
            Mark(label, *figures)._replace(reference=0.0, base=f"{count:,}")
            for label, count, *figures in rows["method", "n", "estimate", "lower", "upper"].rows()
        ]
        show = number_format(rows["estimate"].to_list(), is_share=False)
        charts.append(RowChart(name=f"methods {title}", title=title, marks=marks, show=show))
    return charts


def failures_in(table: pl.DataFrame) -> list[tuple[str, str]]:
    """The label of each candidate that failed, and the reason."""
    return table.select("method", "failure").drop_nulls().unique(maintain_order=True).rows()


def side_by_side(
    table: pl.DataFrame,
    records: Mapping[str, FitRecord],
    notes: Sequence[str],
    scores: Scores | None,
    choices: Mapping[str, str],
) -> dict[str, Any]:
    """What a page and a notebook both show of all the methods."""
    doubts = [
        f"{label} failed: {screen_ranges(text, records.values())}"
        for label, text in failures_in(table)
    ]
    labels: dict[str, list[str]] = defaultdict(list)
    for label, record in records.items():
        for text in Contents(record).notes.doubts:
            labels[text].append(label)
    for text, own in labels.items():
        doubts.append(text if len(own) == len(records) else f"{', '.join(own)}: {text}")
    owned = tuple(f"{label}: " for label in records)
    shared = [note for note in notes if not note.startswith(owned)]
    doubts += sort_notes(shared, _lead(records).size).doubts
    return {
        "doubts": list(dict.fromkeys(doubts)),
        "leader": next(label for label, own in records.items() if own is _lead(records)),
        "costs": _costs(table, records.values(), choices),
        "scores": scores,
        "score_charts": score_charts(scores),
        "unscored": [screen_ranges(text, records.values()) for text in scores.remarks]
        if scores
        else [],
    }


def score_charts(scores: Scores | None) -> list[Chart]:
    """Each model's difference from the best, the best first."""
    if scores is None:
        return []
    charts: list[Chart] = []
    for (outcome, score), rows in scores.table.group_by("outcome", "score", maintain_order=True):
        ranked = rows.sort(pl.col("difference").abs(), maintain_order=True)
        show = number_format(rows["estimate"].to_list(), is_share=False)
        marks = [
            Mark(
                label,
                gap,
                gap - 2 * se,
                gap + 2 * se,
                0.0,
                show(se),
                figures=[show(own), show(gap)],
            )
            for label, own, gap, se in ranked[
                "method", "estimate", "difference", "difference_se"
            ].rows()
        ]
        chart = RowChart(
            name=f"{outcome} {score}",
            title=f"{outcome}: held-out {score.replace('_', ' ')}",
            caption="A dot is the difference from the best, with two standard errors either side.",
            marks=marks,
            columns=("Score", "Difference", "SE"),
        )
        charts.append(chart)
    return charts


def _lead(records: Mapping[str, FitRecord]) -> FitRecord:
    adjusting = [record for record in records.values() if record.method.needs != Need.NOTHING]
    return (adjusting or list(records.values()))[0]


def python_comparison(
    records: Mapping[str, FitRecord],
    arguments: Mapping[str, Any],
    study: Mapping[str, Any] | None,
) -> str:
    """The `study`'s provenance stands in for the lead's, which may have choices of its own."""
    lead = _lead(records)
    if study:
        is_margins = bool(study["population"]) and study["population"]["kind"] == "margins"
        lead = replace(lead, provenance=study, margins_were_given=is_margins, terms_were_given=True)
    return python_call(lead, "compare", **arguments)


def _costs(
    table: pl.DataFrame, records: Collection[FitRecord], choices: Mapping[str, str]
) -> pl.DataFrame:
    """Each method's figures, which follow the columns of the estimate table."""
    last = "small_base" if "small_base" in table.columns else "method"
    after_estimates = table.columns[table.columns.index(last) + 1 :]
    of_outcomes = ("benchmark", "gap", "covers", "choices", *COLUMNS)
    figures = [name for name in after_estimates if name not in of_outcomes]
    costs = table.select("method", *figures).unique("method", keep="first", maintain_order=True)
    if any(label != text for label, text in choices.items()):
        costs = costs.insert_column(1, costs["method"].replace_strict(choices).alias("choices"))
    failures = [text and screen_ranges(text, records) for text in costs["failure"]]
    return costs.with_columns(failure=pl.Series(failures, dtype=pl.String))


def simulation_page(
    table: pl.DataFrame,
    coefficients: pl.DataFrame | None,
    command: str | None,
) -> str:
    values = {"table": table, "coefficients": coefficients, "rerun": command}
    return render("simulation.html", values | {"charts": simulation_charts(table)})


def simulation_charts(table: pl.DataFrame) -> list[Chart]:
    charts: list[Chart] = []
    for (outcome, level, fraction), rows in table.group_by(
        "outcome",
        "level",
        "fraction",
        maintain_order=True,
    ):
        marks = list(map(_error_mark, rows.iter_rows(named=True)))
        marks.sort(key=lambda mark: math.inf if mark.estimate is None else mark.estimate)
        title = f"{title_of(outcome, level, 'mean')}, sampling {fraction * 100:g}%"
        show = number_format([mark.estimate for mark in marks], is_share=False)
        columns = ("Error", "Range", "Fitted")
        charts.append(RowChart(name=title, title=title, marks=marks, show=show, columns=columns))
    return charts


def _error_mark(row: Mapping[str, Any]) -> Mark:
    """The root mean squared error, within two Monte Carlo errors."""
    if row.get("mse") is None:
        return Mark(row["method"], None, remark=f"Failed in every sample: {row['first_failure']}")
    reach = 2 * (row["mse_se"] or 0)
    return Mark(
        row["method"],
        math.sqrt(row["mse"]),
        lower=math.sqrt(max(row["mse"] - reach, 0)),
        upper=math.sqrt(row["mse"] + reach),
        base=f"{row['samples'] - row['failed']} of {row['samples']}",
    )
