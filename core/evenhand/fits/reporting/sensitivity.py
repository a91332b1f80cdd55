"""The report's section on what would overturn its answers."""

from collections.abc import Iterator

import polars as pl

from evenhand.fits.record import Call, FitRecord
from evenhand.fits.reporting.disclosure import LEAST_SHOWN, screen_regression
from evenhand.fits.reporting.wording import among
from evenhand.report.sensitivity import Finding, findings


def findings_of(record: FitRecord) -> list[Finding]:
    asked = [(call, own) for call, own in record.results.items() if call.method == "sensitivity"]
    asked += [(Call.of("sensitivity"), own) for own in record.brief_sensitivities]
    return [finding for call, table in asked for finding in _screened(record, call, table)]


def _screened(record: FitRecord, call: Call, table: pl.DataFrame) -> Iterator[Finding]:
    def wording(name: str) -> str:
        return among(record.wordings.get(name, name), call.where or record.settings.where)

    keywords = dict(call.keywords)
    if formula := keywords.get("formula"):
        regression = Call.of(
            "regress", formula, keywords.get("family", "gaussian"), where=call.where
        )
        shown = screen_regression(record, regression, record.results[regression])
        table = table.join(shown.drop_nulls("estimate"), ["outcome", "term"], "semi")
    if record.wave and record.wave in table.columns and table.height:
        table = pl.concat(reversed(table.partition_by(record.wave)))  # The latest leads.
    return findings(table.filter(pl.col("n") >= LEAST_SHOWN), wording)
