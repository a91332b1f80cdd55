"""Methods side by side on one sample: Tables 2 to 4 of Bradley and Nichols (2022)."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from evenhand.alignment.outcomes import read_outcome
from evenhand.errors import (
    CancelledError,
    EvenhandError,
    Fault,
    FitError,
    UsageError,
    collect,
    listing,
)
from evenhand.fits.fit import Fit
from evenhand.fits.provenance import plain
from evenhand.fits.record import FitRecord
from evenhand.fits.reporting.cover import Cover
from evenhand.fits.setup import Setup, needs_met
from evenhand.inference.benchmarks import benchmarked_outcomes, beside_benchmarks
from evenhand.methods.contracts import Adjustment, Chooser
from evenhand.methods.diagnostics import warnings_of
from evenhand.population.tabulator import Kind
from evenhand.problem.reference import survey_reference
from evenhand.report.chart import Charts
from evenhand.report.html import render, write_page
from evenhand.spec.validation import Validation
from evenhand.studies.candidates import Candidate, figures_of
from evenhand.studies.pages import (
    comparison_charts,
    comparison_page,
    python_comparison,
    score_charts,
    side_by_side,
)
from evenhand.studies.validation import Scores, cross_validate
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage


@dataclass(frozen=True)
class Comparison:
    """`table` has every method's estimates, figures and time, or else its `failure`.

    `scores` are those of any cross-validation, and `arguments` those that named the candidates.
    """

    table: pl.DataFrame
    fits: Mapping[str, Fit] = field(repr=False)
    notes: Sequence[str]
    scores: Scores | None = field(default=None, repr=False)
    arguments: Mapping[str, object] = field(default_factory=dict, repr=False)

    @property
    def validation(self) -> pl.DataFrame | None:
        """A row for each outcome, score and model, with its difference from the best."""
        return self.scores and self.scores.table

    @property
    def warnings(self) -> list[str]:
        failures = (
            self.table.select("method", "failure").drop_nulls().unique(maintain_order=True).rows()
        )
        return [
            *(f"{label} failed: {failure}" for label, failure in failures),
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
        sides = side_by_side(self.table, records, self.notes, self.scores)
        page = comparison_page(
            sides, records, command or python_comparison(records, self.arguments), stated
        )
        write_page(page, path, next(iter(self.fits.values())).setup.sources)

    def charts(self) -> Charts:
        """Each outcome by every method."""
        return Charts([*comparison_charts(self._records()), *score_charts(self.scores)])

    def _repr_html_(self) -> str:
        records = {label: fit.record(may_estimate=False) for label, fit in self.fits.items()}
        sides = side_by_side(self.table, records, self.notes, self.scores)
        return render("notebook/comparison.html", sides)

    def _records(self) -> dict[str, FitRecord]:
        return {label: fit.record() for label, fit in self.fits.items()}


def fitting_methods(setup: Setup) -> list[str]:
    """Without those that only choose among the others."""
    met = needs_met(setup.tabulator, setup.terms)
    methods = setup.context.registry.methods(Adjustment)
    return [
        method.name for method in methods if method.needs in met and not issubclass(method, Chooser)
    ]


def compare(
    adjust: Callable[..., Fit],
    setup: Setup,
    groups: Sequence[Setup],
    chosen: Mapping[str, Candidate],
    outcomes: Sequence[str],
    by: Sequence[str],
    shared: Mapping[str, Any],
    plan: Validation | None = None,
) -> Comparison:
    problem = setup.problem
    context = setup.context
    known = setup.reader.settings.benchmark
    named = outcomes
    if plan and plan.area:
        setup.reader.sample.find(plan.area)  # Before any long fit.
    outcomes = list(dict.fromkeys([*outcomes, *benchmarked_outcomes(known)]))
    collect(lambda name: read_outcome(setup.reader, name), outcomes)
    # Or else every method that adjusts would fail for this one reason.
    if (survey := survey_reference(problem)) and survey.design:
        survey.design.require_variance()
    has_rows = problem.known_population is not None and problem.population.kind != Kind.MARGINS
    quantities = (groups[0].problem if groups else problem).quantities() if has_rows else ()
    if uncut := [name for name in by if matching_name(name, quantities)]:
        raise UsageError(
            f"{uncut[0]} is a quantity, so it makes no groups.",
            f"Add {usage('cut', {uncut[0]: 'q5'})}.",
            variable=uncut[0],
        )
    yardstick = problem
    if groups:
        # Groups have variables of their own, and so no one balance to measure.
        yardstick = replace(problem, terms=())
    elif quantities:
        yardstick = problem.banded(lambda _: None)
    if quantities:
        context.note(
            f"Cut {listing(quantities)} at the population's quintiles, for the methods that need "
            "categories.",
        )
    tables = []
    fits = {}
    for done, (label, candidate) in enumerate(chosen.items()):
        context.progress(f"fitting {label}", done, len(chosen))
        start = time.perf_counter()
        facts: Mapping[str, object]
        try:
            fit = adjust(**candidate.arguments(context.registry, shared, quantities))
            table = fit.estimate(outcomes, by)
        except CancelledError:
            raise
        except EvenhandError as error:
            table = pl.DataFrame({"outcome": outcomes})
            facts = {"failure": " ".join(map(str, error.faults))}
        else:
            fits[label] = fit
            facts = figures_of(fit, yardstick)
        facts = {**facts, "seconds": time.perf_counter() - start, "method": label}
        tables.append(table.with_columns(**{name: pl.lit(value) for name, value in facts.items()}))
    if not fits:
        raise FitError([Fault(f"{table['method'][0]}: {table['failure'][0]}") for table in tables])
    table = _side_by_side(tables, outcomes, by, setup.wave)
    if known and not by and setup.reader.settings.is_of_whole:
        table = beside_benchmarks(table, known)
    scores = cross_validate(fits, named, by, plan) if plan else None
    if scores:
        table = scores.beside(table)
    own = [
        f"{label}: {note}"
        for label, fit in fits.items()
        for note in fit.notes
        if note not in context.notes
    ]
    table = table.select(pl.exclude("seconds", "failure"), "seconds", "failure")
    return Comparison(table, fits, [*context.notes, *own], scores, _arguments(chosen, plan))


def _arguments(chosen: Mapping[str, Candidate], plan: Validation | None) -> dict[str, object]:
    methods = [
        label if label == own.method else f"{label}={own.method}" for label, own in chosen.items()
    ]
    options = {
        f"{label}.{name}": plain(value)
        for label, own in chosen.items()
        for name, value in own.options.items()
    }
    validation = {"cross_validate": plan.cross_validate, "folds": plan.folds} if plan else {}
    return {"methods": methods, **({"options": options} if options else {}), **validation}


def _side_by_side(
    tables: Sequence[pl.DataFrame],
    outcomes: Sequence[str],
    by: Sequence[str],
    wave: str | None,
) -> pl.DataFrame:
    """In the estimate table's order of columns, whichever method came first."""
    shape = next(table for table in tables if "estimate" in table.columns).clear()
    no_failure = pl.DataFrame(schema={"failure": pl.String})
    table = pl.concat([shape, *tables, no_failure], how="diagonal_relaxed")
    as_asked = pl.col("outcome").cast(pl.Enum(outcomes))
    groups = [pl.col(name) for name in by if not (wave and matching_name(name, [wave]))]
    if wave:
        groups.insert(0, pl.int_range(pl.len()).min().over(wave))
    return table.sort(as_asked, "level", *groups, nulls_last=True, maintain_order=True)
