"""Methods side by side on one sample: Tables 2 to 4 of Bradley and Nichols (2022)."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from evenhand.alignment.questions import read_question
from evenhand.errors import (
    CancelledError,
    DataError,
    EvenhandError,
    Fault,
    FitError,
    UsageError,
    collect,
    explained,
    listing,
)
from evenhand.fits.drawing import DrawingFit
from evenhand.fits.fit import Fit
from evenhand.fits.provenance import plain, provenance
from evenhand.fits.setup import Setup, needs_met
from evenhand.inference.benchmarks import benchmarked_outcomes, beside_benchmarks
from evenhand.inference.table import own_column_error
from evenhand.methods.contracts import Adjustment, Chooser
from evenhand.population.reading import source_of
from evenhand.problem.reference import survey_reference
from evenhand.spec.validation import Validation
from evenhand.studies.candidates import Candidate
from evenhand.studies.choices import (
    CHOICES,
    OFTEN_IDLE,
    differing,
    in_words,
    require_same_question,
    variables_of,
    with_choices,
)
from evenhand.studies.comparison import Comparison
from evenhand.studies.estimands import Estimands
from evenhand.studies.validation import cross_validate
from evenhand.studies.yardstick import Yardstick, figures_of, note_on_balance
from evenhand.tables.connector import Source, mentions
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage

_PLACE = "(place)"


def fitting_methods(setup: Setup) -> list[str]:
    """Without those that only choose among the others."""
    met = needs_met(setup.tabulator, setup.terms)
    methods = setup.context.registry.methods(Adjustment)
    return [
        method.name for method in methods if method.needs in met and not issubclass(method, Chooser)
    ]


@dataclass(frozen=True)
class Study:
    """What the candidates share. `open` and `adjust` take `keywords`, or a candidate's."""

    open: Callable[..., tuple[Setup, Sequence[Setup]]]
    adjust: Callable[..., Fit]
    keywords: Mapping[str, Any]
    setup: Setup
    groups: Sequence[Setup]


class _Run(NamedTuple):
    """A candidate's rows. `facts` are the figures of its weights, or else its `failure`."""

    table: pl.DataFrame
    facts: Mapping[str, object]
    fit: Fit | None = None
    quantities: Sequence[str] = ()
    is_measured: bool = True


def compare(
    study: Study,
    chosen: Mapping[str, Candidate],
    estimands: Estimands,
    plan: Validation | None = None,
) -> Comparison:
    setup = study.setup
    context = setup.context
    known = setup.reader.settings.benchmark if estimands.are_means else {}
    named = estimands.outcomes
    outcomes = dict.fromkeys([*named, *benchmarked_outcomes(known)])
    estimands = replace(estimands, outcomes=list(outcomes))
    differences = _differences(study, chosen, estimands, plan)
    has_choices = any(differences.values())
    yardstick = Yardstick.of(setup, study.groups, estimands.by)

    runs: dict[str, _Run] = {}
    for label, candidate in chosen.items():
        context.progress(f"fitting {label}", len(runs), len(chosen))
        start = time.perf_counter()
        run = _run(study, candidate, differences[label], estimands, yardstick)
        facts = {"method": label, **run.facts, "seconds": time.perf_counter() - start}
        columns = {name: pl.lit(value) for name, value in facts.items()}
        runs[label] = run._replace(table=run.table.with_columns(**columns))
    fits = {label: run.fit for label, run in runs.items() if run.fit}
    if not fits:
        raise FitError([Fault(f"{label}: {own.facts['failure']}") for label, own in runs.items()])

    table = _side_by_side([run.table for run in runs.values()])
    if cut := [*yardstick.quantities, *(name for run in runs.values() for name in run.quantities)]:
        context.note(
            f"Cut {listing(dict.fromkeys(cut))} at the population's quintiles, for the "
            "methods that need categories.",
        )
    if has_choices and "distribution_bias" in table.columns:
        context.note(note_on_balance([label for label in runs if not runs[label].is_measured]))
    if known and not estimands.by and setup.reader.settings.is_of_whole:
        table = _beside_benchmarks(table, known, fits)
    scores = cross_validate(fits, named, estimands.by, plan) if plan else None
    if scores:
        table = scores.beside(table)
    choices = {
        label: "; ".join([own.method, *in_words(own.options), *in_words(differences[label])])
        for label, own in chosen.items()
    }
    if has_choices:
        table = table.with_columns(choices=pl.col("method").replace_strict(choices))
    return Comparison(
        table.select(pl.exclude("seconds", "failure"), "seconds", "failure"),
        fits,
        _notes(context.notes, fits),
        scores,
        _arguments(chosen, estimands, plan),
        choices,
        _provenance(study) if has_choices else None,
        _inputs(study, chosen, fits),
    )


def _differences(
    study: Study, chosen: Mapping[str, Candidate], estimands: Estimands, plan: Validation | None
) -> dict[str, dict[str, Any]]:
    """The choices in which each candidate differs from the study. None may change the question."""
    asked, mentioned = _columns_asked(study.setup, estimands, plan)
    usual = {"blanks": "adjust", **study.keywords}
    for label, candidate in chosen.items():
        with explained(f"For {label}: "):
            with_choices(usual, candidate.settings)
        require_same_question(label, usual, candidate.settings, asked, mentioned)
    differences = {label: differing(usual, own.settings) for label, own in chosen.items()}
    if any(differences.values()) and "choices" in estimands.by:
        raise own_column_error("choices")
    return differences


def _run(
    study: Study,
    candidate: Candidate,
    choices: Mapping[str, Any],
    estimands: Estimands,
    yardstick: Yardstick,
) -> _Run:
    def fitted_without(*left_out: str) -> tuple[Fit, pl.DataFrame]:
        kept = {name: value for name, value in candidate.settings.items() if name not in left_out}
        registry = study.setup.context.registry
        changed = replace(candidate, settings=kept)
        fit = study.adjust(**changed.arguments(registry, study.keywords, own.quantities))
        if estimands.are_means:
            return fit, fit.estimate(estimands.outcomes, estimands.by)
        return fit, estimands.table(fit)

    try:
        own = yardstick
        if choices:
            opened = study.open(**with_choices(study.keywords, candidate.settings))
            own = Yardstick.of(*opened, estimands.by)
        fit, table = fitted_without()
        _require_variables_used(fit, choices)
        # A sampler's draws always follow the seed, and take long to make again.
        certain = {"seed"} if isinstance(fit, DrawingFit) else set()
        for name in sorted(choices.keys() & (OFTEN_IDLE - certain)):
            _require_effect(name, table, partial(fitted_without, name))
    except CancelledError:
        raise
    except EvenhandError as error:
        left = str(estimands.formula).partition("~")[0].strip()
        rows = pl.DataFrame({"outcome": estimands.outcomes or [left]})
        return _Run(rows, {"failure": " ".join(map(str, error.faults))})
    is_measured = yardstick.measures(own.problem, choices)
    figures = figures_of(fit, yardstick.problem if is_measured else replace(own.problem, terms=()))
    return _Run(table, figures, fit, own.quantities, is_measured)


def _require_effect(
    name: str, table: pl.DataFrame, without: Callable[[], tuple[Fit, pl.DataFrame]]
) -> None:
    """Only a fit without the choice shows whether the data and the method call on it."""
    try:
        _, other = without()
    except DataError, FitError:
        return
    if table.equals(other):
        raise UsageError(
            f"Its own {name} has no effect, since the results are the same without it.",
            "Leave it out.",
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


def _require_variables_used(fit: Fit, choices: Mapping[str, Any]) -> None:
    options = fit.setup.reader.options
    for name, variable in variables_of(choices):
        used = options.columns_cut if name == "cut" else options.columns_read
        if not matching_name(variable, used):
            raise UsageError(
                f"Its own {name} of {variable} has no effect, since it does not adjust on that.",
                f"Leave it out, or add {variable} to its variables.",
            )


def _notes(shared: Sequence[str], fits: Mapping[str, Fit]) -> list[str]:
    """An option that only some candidates call on is in use."""
    notes = list(shared)
    for label, fit in fits.items():
        notes += [f"{label}: {note}" for note in fit.notes if note not in shared]
    unused = [fit.setup.reader.options.unused() for fit in fits.values()]
    if all(unused):
        notes.append(min(filter(None, unused), key=len))
    return notes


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


def _side_by_side(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Each estimand's candidates together, in the order that a fit gives the estimands."""
    # Some candidates lack a group or a level, so the fullest table decides. Failures come last.
    ranked = sorted(tables, key=lambda own: ("failure" in own.columns, -own.height))
    shape = next(own for own in tables if "estimate" in own.columns).clear()
    no_failure = pl.DataFrame(schema={"failure": pl.String})
    keys = shape.columns[: shape.columns.index("estimate")]

    def stacked(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        return pl.concat([shape, *parts, no_failure], how="diagonal_relaxed")

    places = stacked(ranked).select(keys).unique(maintain_order=True).with_row_index(_PLACE)
    table = stacked(tables).join(places, keys, nulls_equal=True, maintain_order="left")
    return table.sort(pl.min(_PLACE).over("outcome"), _PLACE, maintain_order=True).drop(_PLACE)
