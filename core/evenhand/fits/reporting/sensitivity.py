"""The report's section on what would overturn its answers."""

from collections.abc import Iterator

import polars as pl

from evenhand.fits.record import FitRecord
from evenhand.fits.reporting.disclosure import LEAST_SHOWN
from evenhand.fits.reporting.wording import among
from evenhand.report.sensitivity import Finding, findings


def findings_of(record: FitRecord) -> list[Finding]:
    asked = {call: own for call, own in record.results.items() if call.method == "sensitivity"}
    tables = [(call.where, own) for call, own in asked.items()]
    tables += [(None, own) for own in record.brief_sensitivities]
    return [finding for where, table in tables for finding in _screened(record, table, where)]


def _screened(record: FitRecord, table: pl.DataFrame, where: str | None) -> Iterator[Finding]:
    def wording(name: str) -> str:
        return among(record.wordings.get(name, name), where or record.settings.where)

    return findings(table.filter(pl.col("n") >= LEAST_SHOWN), wording)
