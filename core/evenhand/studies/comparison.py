"""Methods side by side on one sample: Tables 2 to 4 of Bradley and Nichols (2022)."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.alignment.questions import read_question
from evenhand.errors import (
    CancelledError,
    EvenhandError,
    Fault,
    FitError,
    UsageError,
    collect,
    explained,
    listing,
)
from evenhand.fits.fit import Fit
from evenhand.fits.provenance import plain, provenance
from evenhand.fits.record import FitRecord
from evenhand.fits.reporting.cover import Cover
from evenhand.fits.setup import Setup, needs_met
from evenhand.inference.benchmarks import benchmarked_outcomes, beside_benchmarks
from evenhand.inference.table import own_column_error
from evenhand.methods.contracts import Adjustment, Chooser
from evenhand.methods.diagnostics import warnings_of
from evenhand.population.reading import source_of
from evenhand.population.tabulator import Kind
from evenhand.problem.problem import Problem
from evenhand.problem.reference import survey_reference
from evenhand.report.chart import Chart, Charts
from evenhand.report.html import render, write_page
from evenhand.spec.validation import Validation
from evenhand.studies.candidates import Candidate, figures_of
from evenhand.studies.choices import (
    CHOICES,
    OTHER_TARGETS,
    differing,
    in_words,
    require_same_question,
    variables_of,
    with_choices,
)
from evenhand.studies.estimands import Estimands
from evenhand.studies.pages import (
    comparison_charts,
    comparison_page,
    estimand_charts,
    python_comparison,
    score_charts,
    screened,
    side_by_side,
)
from evenhand.studies.spread import range_sentences
from evenhand.studies.validation import Scores, cross_validate
from evenhand.tables.connector import Source, mentions
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage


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


def fitting_methods(setup: Setup) -> list[str]:
    """Without those that only choose among the others."""
    met = needs_met(setup.tabulator, setup.terms)
    methods = setup.context.registry.methods(Adjustment)
    return [
        method.name for method in methods if method.needs in met and not issubclass(method, Chooser)
    ]


class _Yardstick(NamedTuple):
    """The problem that weights are measured on, and the quantities that were cut for it."""

    problem: Problem
    quantities: Sequence[str]

    @classmethod
    def of(cls, setup: Setup, groups: Sequence[Setup], by: Sequence[str]) -> _Yardstick:
        problem = setup.problem
        has_rows = problem.known_population is not None and problem.population.kind != Kind.MARGINS
        quantities = (groups[0].problem if groups else problem).quantities() if has_rows else ()
        if uncut := [name for name in by if matching_name(name, quantities)]:
            raise UsageError(
                f"{uncut[0]} is a quantity, so it makes no groups.",
                f"Add {usage('cut', {uncut[0]: 'q5'})}.",
                variable=uncut[0],
            )
        if groups:
            # Groups have variables of their own, and so no one balance to measure.
            problem = replace(problem, terms=())
        elif quantities:
            problem = problem.banded(lambda _: None)
        return cls(problem, list(quantities))


@dataclass(frozen=True)
class Study:
    """What the candidates share. `open` and `adjust` take `keywords`, or a candidate's."""

    open: Callable[..., tuple[Setup, Sequence[Setup]]]
    adjust: Callable[..., Fit]
    keywords: Mapping[str, Any]
    setup: Setup
    groups: Sequence[Setup]


def compare(
    study: Study,
    chosen: Mapping[str, Candidate],
    estimands: Estimands,
    plan: Validation | None = None,
) -> Comparison:
    setup = study.setup
    context = setup.context
    are_means = not (estimands.contrast or estimands.formula)
    known = setup.reader.settings.benchmark if are_means else {}
    named = estimands.outcomes
    by = estimands.by
    outcomes = list(dict.fromkeys([*named, *benchmarked_outcomes(known)]))
    estimands = replace(estimands, outcomes=outcomes)
    asked, mentioned = _columns_asked(setup, estimands, plan)
    usual = {"blanks": "adjust", **study.keywords}
    for label, candidate in chosen.items():
        with explained(f"For {label}: "):
            with_choices(usual, candidate.settings)
        require_same_question(label, usual, candidate.settings, asked, mentioned)
    differences = {label: differing(usual, own.settings) for label, own in chosen.items()}
    choices = {
        label: "; ".join([own.method, *in_words(own.options), *in_words(differences[label])])
        for label, own in chosen.items()
    }
    has_choices = any(differences.values())
    if has_choices and "choices" in by:
        raise own_column_error("choices")
    yardstick = _Yardstick.of(setup, study.groups, by)
    quantities = list(yardstick.quantities)
    tables = []
    fits = {}
    unmeasured = []
    for done, (label, candidate) in enumerate(chosen.items()):
        context.progress(f"fitting {label}", done, len(chosen))
        start = time.perf_counter()
        facts: Mapping[str, object]
        try:
            own = yardstick
            if differences[label]:
                opened = study.open(**with_choices(study.keywords, candidate.settings))
                own = _Yardstick.of(*opened, by)
            arguments = candidate.arguments(context.registry, study.keywords, own.quantities)
            fit = study.adjust(**arguments)
            table = fit.estimate(outcomes, by) if are_means else estimands.table(fit)
            _require_effect(fit, differences[label])
        except CancelledError:
            raise
        except EvenhandError as error:
            left = str(estimands.formula).partition("~")[0].strip()
            table = pl.DataFrame({"outcome": outcomes or [left]})
            facts = {"failure": " ".join(map(str, error.faults))}
        else:
            fits[label] = fit
            quantities += own.quantities
            measured = yardstick.problem
            if not _shares_yardstick(differences[label], own.problem, measured):
                measured = replace(own.problem, terms=())
                unmeasured.append(label)
            facts = figures_of(fit, measured)
        facts = {"method": label, **facts, "seconds": time.perf_counter() - start}
        tables.append(table.with_columns(**{name: pl.lit(value) for name, value in facts.items()}))
    if not fits:
        raise FitError([Fault(f"{table['method'][0]}: {table['failure'][0]}") for table in tables])
    table = _side_by_side(tables, estimands, setup.wave)
    if quantities:
        context.note(
            f"Cut {listing(dict.fromkeys(quantities))} at the population's quintiles, for the "
            "methods that need categories.",
        )
    if has_choices and "distribution_bias" in table.columns:
        context.note(_on_balance(unmeasured))
    if known and not by and setup.reader.settings.is_of_whole:
        table = _beside_benchmarks(table, known, fits)
    scores = cross_validate(fits, named, by, plan) if plan else None
    if scores:
        table = scores.beside(table)
    own_notes = [
        f"{label}: {note}"
        for label, fit in fits.items()
        for note in fit.notes
        if note not in context.notes
    ]
    if has_choices:
        table = table.with_columns(choices=pl.col("method").replace_strict(choices))
    return Comparison(
        table.select(pl.exclude("seconds", "failure"), "seconds", "failure"),
        fits,
        [*context.notes, *own_notes],
        scores,
        _arguments(chosen, estimands, plan),
        choices,
        _provenance(study) if has_choices else None,
        _inputs(study, chosen, fits),
    )


def _columns_asked(
    setup: Setup, estimands: Estimands, plan: Validation | None
) -> tuple[list[str], list[str]]:
    """The outcomes and groups, and the columns of any formula or condition.

    What would stop every candidate is raised here, before any fit.
    """
    reader = setup.reader
    if plan and plan.area:
        reader.sample.find(plan.area)
    if estimands.contrast == "change" and not setup.wave:
        raise UsageError(f"A change is from one wave to the next, so it needs {usage('wave')}.")
    collect(lambda name: read_question(reader, name), estimands.outcomes)
    if (survey := survey_reference(setup.problem)) and survey.design:
        survey.design.require_variance()
    settings = reader.settings
    texts = [estimands.formula or "", settings.where or ""]
    columns = reader.sample.frame.columns
    mentioned = [name for name in columns if any(mentions(text, name) for text in texts)]
    of_sets = [
        column
        for name in estimands.outcomes
        for column in reader.options.sets.get(reader.options.question(name), ())
    ]
    waves = [setup.wave] if setup.wave else []
    return [*estimands.outcomes, *estimands.by, *waves, *of_sets], mentioned


def _require_effect(fit: Fit, choices: Mapping[str, Any]) -> None:
    options = fit.setup.reader.options
    for name, variable in variables_of(choices):
        used = options.columns_cut if name == "cut" else options.columns_read
        if not matching_name(variable, used):
            raise UsageError(
                f"Its own {name} of {variable} has no effect, since it does not adjust on that.",
                f"Leave it out, or add {variable} to its variables.",
            )


def _shares_yardstick(choices: Mapping[str, Any], own: Problem, usual: Problem) -> bool:
    """Whether its weights are for the study's respondents and targets."""
    is_aimed_alike = choices.keys().isdisjoint(OTHER_TARGETS)
    return is_aimed_alike and bool(np.isin(own.positions, usual.positions).all())


def _on_balance(unmeasured: Sequence[str]) -> str:
    text = "Distribution bias is measured on the variables and targets that were given for all."
    if unmeasured:
        text += f" It is blank for {listing(unmeasured)}, whose targets or respondents differ."
    return text


def _beside_benchmarks(
    table: pl.DataFrame, known: Mapping[str, float], fits: Mapping[str, Fit]
) -> pl.DataFrame:
    """A benchmark is of the whole population, and not of its likely voters."""
    partial = [label for label, fit in fits.items() if not fit.setup.reader.settings.is_of_whole]
    is_whole = ~pl.col("method").is_in(partial)
    return beside_benchmarks(table, known).with_columns(
        pl.when(is_whole).then(pl.col(name)) for name in ("benchmark", "gap", "covers")
    )


def _inputs(study: Study, chosen: Mapping[str, Candidate], fits: Mapping[str, Fit]) -> list[Source]:
    """Also the targets of a candidate that failed."""
    inputs = [*study.setup.sources, *(own for fit in fits.values() for own in fit.setup.sources)]
    for candidate in chosen.values():
        keywords = with_choices(study.keywords, candidate.settings)
        for role in ("population", "margins", "household_margins"):
            if keywords.get(role) is not None:
                inputs.append(source_of(keywords[role], role))
    return inputs


def _provenance(study: Study) -> dict[str, Any]:
    setup = study.setup
    return provenance(setup.method, [], setup) | {"on": plain(study.keywords["on"])}


def _arguments(
    chosen: Mapping[str, Candidate], estimands: Estimands, plan: Validation | None
) -> dict[str, object]:
    methods = [
        label if label == own.method else f"{label}={own.method}" for label, own in chosen.items()
    ]
    options = {}
    for label, own in chosen.items():
        for name, value in own.options.items():
            options[f"{label}.{'method.' * (name in CHOICES)}{name}"] = plain(value)
        options |= {f"{label}.shared.{name}": plain(value) for name, value in own.settings.items()}
    asked = {
        "contrast": estimands.contrast,
        "formula": estimands.formula,
        "family": estimands.formula and estimands.family,
        "terms": list(estimands.terms),
        "options": options,
    }
    validation = {"cross_validate": plan.cross_validate, "folds": plan.folds} if plan else {}
    return {
        "outcomes": list(estimands.outcomes),
        "by": list(estimands.by),
        "methods": methods,
        **{name: value for name, value in asked.items() if value},
        **validation,
    }


def _side_by_side(
    tables: Sequence[pl.DataFrame],
    estimands: Estimands,
    wave: str | None,
) -> pl.DataFrame:
    """In the estimate table's order of columns, whichever method came first."""
    shape = next(table for table in tables if "estimate" in table.columns).clear()
    no_failure = pl.DataFrame(schema={"failure": pl.String})
    table = pl.concat([shape, *tables, no_failure], how="diagonal_relaxed")
    if estimands.contrast or estimands.formula:
        keys = table.columns[: table.columns.index("estimate")]
        return pl.concat(table.partition_by(keys)).sort(
            pl.col("failure").is_not_null(), maintain_order=True
        )
    as_asked = pl.col("outcome").cast(pl.Enum(estimands.outcomes))
    groups = [pl.col(name) for name in estimands.by if not (wave and matching_name(name, [wave]))]
    if wave:
        groups.insert(0, pl.int_range(pl.len()).min().over(wave))
    return table.sort(as_asked, "level", *groups, nulls_last=True, maintain_order=True)
