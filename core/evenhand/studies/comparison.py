"""The result of `compare`: its table, its fits and its report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from evenhand.fits.fit import Fit
from evenhand.fits.record import FitRecord
from evenhand.fits.reporting.cover import Cover
from evenhand.methods.diagnostics import warnings_of
from evenhand.report.chart import Chart, Charts
from evenhand.report.html import render, write_page
from evenhand.studies.pages import (
    comparison_charts,
    comparison_page,
    estimand_charts,
    failures_in,
    python_comparison,
    score_charts,
    screened,
    side_by_side,
)
from evenhand.studies.spread import range_sentences
from evenhand.studies.validation import Scores
from evenhand.tables.connector import Source


@dataclass(frozen=True)
class Comparison:
    """`table` has every method's estimates, figures and time, or else its `failure`.

    `scores` are those of any cross-validation, and `arguments` those that named the candidates
    and the estimands. `choices` says how each candidate differs from the study, whose provenance is
    `study` if any does.
    """

    table: pl.DataFrame
    fits: Mapping[str, Fit] = field(repr=False)
    notes: Sequence[str]
    scores: Scores | None = field(default=None, repr=False)
    arguments: Mapping[str, object] = field(default_factory=dict, repr=False)
    choices: Mapping[str, str] = field(default_factory=dict, repr=False)
    study: Mapping[str, Any] | None = field(default=None, repr=False)
    inputs: Sequence[Source] = field(default=(), repr=False)

    @property
    def ranges(self) -> list[str]:
        """For the first few estimands, a sentence on the lowest and the highest estimate."""
        return self._ranges(self.table)

    def _ranges(self, table: pl.DataFrame) -> list[str]:
        noun = "coefficient" if "formula" in self.arguments else "estimate"
        settings = next(iter(self.fits.values())).setup.reader.settings
        leads = [name for own in settings.lead.values() for name in own]
        return range_sentences(table, str(self.arguments.get("contrast", noun)), leads)

    @property
    def validation(self) -> pl.DataFrame | None:
        """A row for each outcome, score and model, with its difference from the best."""
        return self.scores and self.scores.table

    @property
    def warnings(self) -> list[str]:
        return [
            *(f"{label} failed: {failure}" for label, failure in failures_in(self.table)),
            *(
                f"{label}: {text}"
                for label, fit in self.fits.items()
                for text in warnings_of(fit.diagnostics())
            ),
        ]

    def report(
        self, path: str | os.PathLike[str], *, command: str | None = None, **cover: object
    ) -> None:
        """It takes the keywords of a fit's report."""
        stated = Cover.parse(cover, "report")
        records = self._records()
        command = command or python_comparison(records, self.arguments, self.study)
        write_page(
            comparison_page(self._sides(records), records, command, stated), path, self.inputs
        )

    def charts(self) -> Charts:
        """Each outcome by every method."""
        return Charts([*self._charts(self._records()), *score_charts(self.scores)])

    def _repr_html_(self) -> str:
        records = {label: fit.record(may_estimate=False) for label, fit in self.fits.items()}
        return render("notebook/comparison.html", self._sides(records))

    def _charts(self, records: Mapping[str, FitRecord]) -> list[Chart]:
        if self.arguments.keys().isdisjoint(("contrast", "formula")):
            return comparison_charts(records)
        return estimand_charts(screened(self.table, records))

    def _sides(self, records: Mapping[str, FitRecord]) -> dict[str, Any]:
        return {
            **side_by_side(self.table, records, self.notes, self.scores, self.choices),
            "methods": self._charts(records),
            "ranges": self._ranges(screened(self.table, records)),
        }

    def _records(self) -> dict[str, FitRecord]:
        return {label: fit.record() for label, fit in self.fits.items()}
