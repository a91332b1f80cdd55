"""The page on one fit."""

from dataclasses import replace
from typing import Any

import polars as pl

from evenhand.arrays import Integers
from evenhand.fits.record import FitRecord
from evenhand.fits.reporting.contents import Contents
from evenhand.fits.reporting.cover import Cover
from evenhand.fits.reporting.disclosure import LEAST_SHOWN
from evenhand.fits.reporting.methodology import methodology
from evenhand.fits.reporting.precision import degrees, points
from evenhand.fits.reporting.rerun import python_call
from evenhand.fits.reporting.wording import what_was_done
from evenhand.report.charts import method_charts
from evenhand.report.html import render


def fit_page(record: FitRecord, unadjusted: FitRecord, command: str | None, cover: Cover) -> str:
    contents = Contents(record)
    values = page_values(contents, command, cover)
    # Estimates are matched by their titles.
    unadjusted = replace(unadjusted, requests=record.requests)
    overall = [
        own.table for side in (Contents(unadjusted), contents) for own in side.overall.values()
    ]
    if overall:
        values["methods"] = method_charts(pl.concat(overall), contents.shares, record.settings)
    return render("fit.html", values)


def _dates(record: FitRecord, cover: Cover, rows: Integers) -> str | None:
    dates = cover.dates(record.respondents.reader.sample, rows)
    return None if cover.date_column and len(rows) < LEAST_SHOWN else dates


def _waves(contents: Contents, cover: Cover) -> pl.DataFrame | None:
    record = contents.record
    if not record.wave:
        return None
    rows = [
        {
            "Wave": name if record.settings.rolling else str(label),
            "Field dates": _dates(record, cover, own) if cover.date_column else None,
            "n": precision.respondents,
            "Design effect": precision.design_effect and f"{precision.design_effect:.2f}",
            "Degrees of freedom": degrees(precision.freedom),
            "Margin of error": precision.margin and points(precision.margin),
        }
        for label, name, own, precision in reversed(contents.waves)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def page_values(contents: Contents, command: str | None, cover: Cover) -> dict[str, Any]:
    record = contents.record
    positions = record.respondents.positions
    latest = contents.headline
    dates = [_dates(record, cover, rows) for rows in (positions, latest.rows)]
    credits = [("by", cover.conducted_by), ("for", cover.sponsor)]
    credit = " ".join(f"{word} {name}" for word, name in credits if name)
    return {
        "provenance": record.provenance,
        "settings": record.settings,
        "cover": cover,
        "byline": credit and f"Conducted {credit}",
        "respondents": record.interviewed,
        "description": record.description,
        "done": what_was_done(record),
        "tiles": contents.tiles(dates[-1], cover.sampling),
        "trends": contents.trends,
        "answers": contents.answers,
        "elections": contents.elections,
        "groups": contents.groups,
        "results": contents.results,
        "diagnostics": contents.diagnostics,
        "findings": contents.findings,
        "doubts": contents.notes.doubts,
        "methodology": methodology(
            record,
            cover,
            dates[0],
            latest,
            _waves(contents, cover),
            contents.notes.routine,
        ),
        "rerun": command or python_call(record),
    }
