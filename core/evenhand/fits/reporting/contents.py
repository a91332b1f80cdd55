"""All that may be shown of a fit, for the report, a notebook and saved charts alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Integers
from evenhand.fits.record import Asked, Call, FitRecord
from evenhand.fits.reporting.curves import by_group, refined
from evenhand.fits.reporting.disclosure import (
    screen_contrasts,
    screen_curves,
    screen_diagnoses,
    screen_estimates,
    screen_regression,
)
from evenhand.fits.reporting.elections import ShownElection, shown_elections
from evenhand.fits.reporting.notes import Notes, merged, sort_notes
from evenhand.fits.reporting.precision import Precision, counted_rows, points, precision_of
from evenhand.fits.reporting.questions import Part, parts_of, rows_of
from evenhand.fits.reporting.sensitivity import findings_of
from evenhand.fits.reporting.wording import title_of, title_of_call
from evenhand.inference.differences import Estimates
from evenhand.inference.domains import sample_domains
from evenhand.methods.contracts import Diagnosis
from evenhand.methods.diagnostics import notes_besides, warnings_of
from evenhand.report.chart import Chart, Charts
from evenhand.report.charts import (
    by_title,
    group_charts,
    level_of_confidence,
    overall_chart,
    survival_charts,
)
from evenhand.report.diagnostic_charts import diagnostic_charts
from evenhand.report.row_chart import RowChart
from evenhand.report.sensitivity import Finding
from evenhand.report.trend_charts import latest_wave, trend_charts, wave_name

_FIRST = ("balance", "weight-distribution", "design-effect", "support", "overlap", "convergence")
_APART = ("seats", "sensitivity")  # Results that have sections of their own.
_MOST_TRENDS = 12  # More groups than this make too many lines to read.


class Tile(NamedTuple):
    name: str
    value: str
    detail: str = ""


class ShownDiagnosis(NamedTuple):
    name: str
    title: str
    summary: str | None
    explanation: str
    warnings: Sequence[str]
    table: pl.DataFrame
    charts: Sequence[Chart]


class Breakdown(NamedTuple):
    """An outcome by groups, with a chart for each of its `levels`."""

    title: str
    levels: Sequence[str | None]
    charts: Sequence[RowChart]
    trends: Sequence[Chart]

    @property
    def rows(self) -> Iterator[tuple[str, list[str], str]]:
        """Each group's name, figures and base. Rows of a grid may differ in their bases."""
        for marks in zip(*(chart.marks for chart in self.charts), strict=True):
            cells = [
                "\N{EN DASH}" if mark.estimate is None else chart.format_of(mark)(mark.estimate)
                for chart, mark in zip(self.charts, marks, strict=True)
            ]
            yield marks[0].label, cells, " / ".join(dict.fromkeys(mark.base for mark in marks))


class Result(NamedTuple):
    title: str
    table: pl.DataFrame
    charts: Sequence[Chart] = ()


class _Screened(NamedTuple):
    """A chart shows a change only between two estimates that are shown."""

    estimates: Estimates
    changes: pl.DataFrame | None


class Wave(NamedTuple):
    """Under `rolling`, the waves of one average. `label` is that of the last."""

    label: object
    name: str
    rows: Integers
    precision: Precision


def _of_wave(found: Estimates, label: object) -> Estimates:
    wave, *others = found.by
    is_own = found.table[wave] == label
    return replace(
        found,
        table=found.table.filter(is_own).drop(wave),
        by=others,
        freedom=found.freedom[is_own.to_numpy()[: len(found.freedom)]],
        covariances=None,
    )


@dataclass(frozen=True)
class Contents:
    """Every figure passes the rule of three on its way through here."""

    record: FitRecord

    @cached_property
    def _screened(self) -> dict[Asked, _Screened]:
        screened = {}
        for asked, found in self.record.estimates.items():
            for part in parts_of(found):
                key = asked._replace(outcome=f"{asked.outcome} {part.name}".strip())
                screened[key] = self._screen(asked, part)
        return screened

    def _screen(self, asked: Asked, part: Part) -> _Screened:
        def relabelled(table: pl.DataFrame) -> pl.DataFrame:
            if not part.labels:
                return table
            own = table.filter(pl.col("level").is_in(list(part.labels)))
            labels = pl.Series([part.labels[level] for level in own["level"]], dtype=pl.String)
            return own.with_columns(level=labels)

        title = title_of(asked, self.record, part.name)
        is_lead = pl.col("level").is_in(part.leads) & (pl.col("statistic") == "mean")
        table = screen_estimates(self.record, part.estimates, asked.where)
        table = relabelled(table.with_columns(is_lead=is_lead.fill_null(False)))
        changes = self.record.changes.get(asked)
        return _Screened(
            replace(part.estimates, table=table.with_columns(outcome=pl.lit(title))),
            None if changes is None else relabelled(changes),
        )

    @cached_property
    def estimates(self) -> dict[Asked, Estimates]:
        """Each has its wording as its `outcome`. A tracker's are those of its latest wave."""
        estimates = {}
        for asked, (found, _) in self._screened.items():
            if wave := self.record.wave:
                latest = latest_wave(found.table, wave)
                title = pl.format("{} ({})", "outcome", pl.lit(wave_name(wave, latest)))
                own = _of_wave(found, latest)
                own = replace(own, table=own.table.with_columns(outcome=title))
                estimates[asked._replace(by=asked.by[1:])] = own
            else:
                estimates[asked] = found
        return estimates

    @cached_property
    def overall(self) -> dict[Asked, Estimates]:
        return {asked: found for asked, found in self.estimates.items() if not asked.by}

    @property
    def shares(self) -> list[str]:
        return [found.table["outcome"][0] for found in self.estimates.values() if found.is_share]

    @property
    def answers(self) -> list[RowChart]:
        """In a tracker, the trends lead in their place."""
        if self.record.wave:
            return []
        return [
            overall_chart(found, asked.outcome, self.record.settings)
            for asked, found in self.overall.items()
        ]

    @property
    def trends(self) -> list[Chart]:
        overall = [asked for asked in self._screened if len(asked.by) == 1]
        return [chart for asked in overall for chart in self._trends(asked)]

    def _trends(self, asked: Asked) -> list[Chart]:
        if not self.record.wave:
            return []
        found, changes = self._screened[asked]
        return list(trend_charts(found, changes, asked.outcome, self.record.settings))

    @property
    def groups(self) -> list[Breakdown]:
        """The record must have an overall estimate beside each that is by groups."""
        outcomes = list(dict.fromkeys(asked.outcome for asked in self._screened))
        grouped = [asked for asked in self._screened if asked.by]
        grouped.sort(key=lambda asked: (outcomes.index(asked.outcome), len(asked.by)))
        return list(map(self._breakdown, grouped))

    def _breakdown(self, asked: Asked) -> Breakdown:
        found = self._screened[asked].estimates
        overall = self.overall[asked._replace(by=())].table
        trends = []
        if self.record.wave and len(asked.by) == 1:
            overall = overall.clear()  # Waves are never pooled.
        elif self.record.wave:
            found = self.estimates[asked._replace(by=asked.by[1:])]
            trends = self._trends(asked) if len(found.freedom) <= _MOST_TRENDS else []
        return Breakdown(
            by_title(found.table["outcome"][0], found.by),
            found.table["level"].unique(maintain_order=True).to_list(),
            list(group_charts(found, overall, asked.outcome, self.record.settings)),
            trends,
        )

    @property
    def results(self) -> list[Result]:
        results = self.record.results.items()
        return [self._result(call, own) for call, own in results if call.method not in _APART]

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(self.record)

    @property
    def elections(self) -> list[ShownElection]:
        return list(shown_elections(self.record))

    def _result(self, call: Call, table: pl.DataFrame) -> Result:
        title = title_of_call(call)
        charts: list[Chart] = []
        if call.method in ("regress", "joint_tests"):
            table = screen_regression(self.record, call, table)
        elif call.method == "survival":
            table = screen_curves(table).drop("statistic", "effective_n", "answered", "small_base")
            charts += self._curves(call, table)
        elif "smaller_n" in table.columns:
            return Result(title, screen_contrasts(table))
        # An outcome is named in the title, unless there are several.
        constant = ["outcome"] if table["outcome"].n_unique() == 1 and call.method != "test" else []
        return Result(title, table.drop(*constant, "method"), charts)

    def _curves(self, call: Call, table: pl.DataFrame) -> Iterator[Chart]:
        exact = by_group(self.record.curves[call]) if call in self.record.curves else {}
        curves = {label: refined(rows, exact.get(label)) for label, rows in by_group(table).items()}
        caption = f"Bands are {level_of_confidence(self.record.settings.confidence)} intervals. "
        if exact:
            caption += "Each step pools three events or more."
        else:
            caption += "Straight lines join the times that were estimated."
        time = call.arguments[0]
        return survival_charts(curves, title_of_call(call), time, caption, has_steps=bool(exact))

    @cached_property
    def _diagnoses(self) -> dict[str, Diagnosis]:
        return screen_diagnoses(self.record)

    @cached_property
    def diagnostics(self) -> list[ShownDiagnosis]:
        diagnoses = self._diagnoses
        is_whole = not self.record.groups
        names = dict.fromkeys([*(name for name in _FIRST if name in diagnoses), *diagnoses])
        return [
            ShownDiagnosis(
                name,
                name.replace("-", " ").capitalize(),
                # Any other summary may quote what its table withholds.
                diagnoses[name].summary if name == "design-effect" and is_whole else None,
                self.record.explanations[name],
                merged(diagnoses[name].warnings),
                diagnoses[name].table,
                list(diagnostic_charts(name, diagnoses[name].table)),
            )
            for name in names
            if name != "data-defect"  # The findings say the same in a client's words.
        ]

    @cached_property
    def notes(self) -> Notes:
        diagnoses = self._diagnoses
        doubts, routine = sort_notes(notes_besides(self.record.notes, diagnoses), self.record.size)
        return Notes([*merged(warnings_of(diagnoses)), *doubts], routine)

    @cached_property
    def waves(self) -> list[Wave]:
        """Those in which somebody counts. A survey that is no tracker is one wave."""
        record = self.record
        reader, positions, _ = record.respondents
        headline = Asked.of("", [record.wave] if record.wave else [], "mean", record.settings)
        shares = [
            own
            for asked, found in record.estimates.items()
            if found.is_share and asked._replace(outcome="") == headline
            for own in rows_of(found, "share") or [found]
        ]
        if not record.wave:
            return [Wave("", "", positions, precision_of(record, [positions], shares))]
        domains = sample_domains(reader, [record.wave], positions)
        rows_of_wave = {
            label: positions[domains.of_row == place]
            for place, label in enumerate(domains.labels[record.wave])
        }
        labels = [label for label, rows in rows_of_wave.items() if len(counted_rows(record, rows))]
        labels = labels or list(rows_of_wave)
        length = min(record.settings.rolling or 1, len(labels))
        waves = []
        for first, last in enumerate(range(length - 1, len(labels))):
            window = [rows_of_wave[label] for label in labels[first : last + 1]]
            ends = dict.fromkeys(wave_name(record.wave, labels[end]) for end in (first, last))
            own = [_of_wave(found, labels[last]) for found in shares]
            precision = precision_of(record, window, own)
            waves.append(Wave(labels[last], " to ".join(ends), np.concatenate(window), precision))
        return waves

    @cached_property
    def headline(self) -> Wave:
        """The latest that the figures are for."""
        if not (wave := self.record.wave):
            return self.waves[0]
        ends = {latest_wave(found.table, wave) for found in self.record.estimates.values()}
        return ([own for own in self.waves if own.label in ends] or self.waves)[-1]

    def tiles(self, dates: str | None = None, sampling: str | None = None) -> list[Tile]:
        precision = self.headline.precision
        where = self.record.settings.where
        wave = self.headline.name and f"in {self.headline.name}"
        tiles = [Tile("Field dates", dates)] if dates else []
        counted = f"with {self.record.settings.multiply_by} above 0" if self.record.zeroed else ""
        among = ", ".join(filter(None, [wave, where and f"where {where}", counted]))
        unit = "Interviews" if self.record.settings.rolling else "Respondents"
        tiles.append(Tile(unit, f"{precision.respondents:,}", among))
        if precision.margin is not None:
            name = "Modelled margin of error" if sampling == "opt-in" else "Margin of error"
            level = level_of_confidence(self.record.settings.confidence)
            detail = f"at {level} confidence" + ("" if sampling else ", for a random sample")
            tiles.append(Tile(name, points(precision.margin), detail))
        if self.record.model_answered or self.record.weights is None:
            tiles.append(Tile("Margin of error", "By estimate", "from a model"))
        elif effect := precision.design_effect or precision.kish:
            detail = f"effective size {precision.respondents / effect:,.0f}"
            if precision.margin is None:
                detail = "of the weights alone"
            tiles.append(Tile("Design effect", f"{effect:.2f}", detail))
        return tiles

    def charts(self) -> Charts:
        parts: list[Breakdown | Result | ShownDiagnosis] = [
            *self.groups,
            *self.results,
            *self.diagnostics,
        ]
        charts = [chart for part in parts for chart in part.charts]
        trends = [chart for part in parts if isinstance(part, Breakdown) for chart in part.trends]
        seats = [chart for own in self.elections for chart in (*own.distributions, own.leads)]
        doubts = [finding.chart for finding in self.findings]
        return Charts([*self.trends, *self.answers, *seats, *doubts, *charts, *trends])
