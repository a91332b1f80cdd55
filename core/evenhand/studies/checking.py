"""`check`: everything that is wrong with two sides, in one pass."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import read_outcome
from evenhand.alignment.sample_design import read_sample_design
from evenhand.errors import DataError, Fault, FitError, counted, listing
from evenhand.fits.fit import Fit
from evenhand.fits.fitting import fit_groups, fit_setup
from evenhand.fits.groups import Group
from evenhand.fits.setup import Setup
from evenhand.inference.statistics import Request
from evenhand.methods.contracts import Adjustment, Evidence, OutcomeModel, Weighter
from evenhand.methods.diagnostics import diagnose, warnings_of
from evenhand.problem.problem import Problem
from evenhand.problem.support import (
    describe_unsampled,
    require_no_slip,
    require_support,
    unsampled_cells,
)
from evenhand.spec.variables import Category, Term
from evenhand.studies.rehearsal import Requests, short_of_sampling, steps
from evenhand.tables.levels import Level, match_key
from evenhand.usage import usage

_FINDINGS = dict.fromkeys(
    ["severity", "group", "variable", "level", "finding", "way_out"],
    pl.String,
)
_SEVERITIES = pl.Enum(["error", "warning", "note"])
_LARGEST_CROSS_SHOWN = 100_000


@dataclass(frozen=True)
class Check:
    """`findings` has a row for each error, which stops the fit, each warning and each note.

    `bias` has each level's share and each quantity's mean, in the population and in the sample,
    and their standardised difference.
    """

    findings: pl.DataFrame
    bias: pl.DataFrame

    @property
    def ok(self) -> bool:
        return "error" not in self.findings["severity"]

    @classmethod
    def of_unreadable(cls, error: DataError) -> Check:
        return cls(_table([("error", None, fault) for fault in error.faults]), pl.DataFrame())


def check_setup(whole: Setup, groups: Sequence[Group], requests: Requests) -> Check:
    overall = _Inspection()
    inspections: dict[str | None, _Inspection] = {None: overall}
    fit = None
    if groups:
        with overall.noting(overall.errors):
            fit = fit_groups(whole, groups)
        for group in groups:
            inspections[group.label] = own = _Inspection()
            own.inspect(group.setup, fit.groups[group.label] if fit else None)
            if own.errors:
                overall.errors.clear()  # The group tells the same, and more.
        overall.note(whole.context.notes)
    else:
        fit = overall.inspect(whole)
    is_sound = not any(inspection.errors for inspection in inspections.values())
    overall.read_outcomes(whole, requests)
    overall.read_spellings(whole, requests)
    if fit and is_sound:
        overall.rehearse(fit, requests)
    else:
        with overall.noting(overall.errors):
            read_sample_design(
                whole.reader,
                whole.sample,
                whole.context.note,
                whole.imported,
            ).design.require_variance()
    return _gather(inspections)


def _gather(inspections: dict[str | None, _Inspection]) -> Check:
    found = []
    tables = []
    for group, inspection in inspections.items():
        found += [(severity, group, fault) for severity, fault in inspection.findings()]
        if (bias := inspection.bias) is not None:
            tables.append(bias if group is None else bias.select(pl.lit(group).alias("group"), "*"))
    return Check(_table(found), pl.concat(tables) if tables else pl.DataFrame())


class _Inspection:
    """Faults are keyed by their message, since several steps may meet the same one."""

    def __init__(self) -> None:
        self.errors: dict[str, Fault] = {}
        self.warnings: dict[str, Fault] = {}
        self.notes: dict[str, Fault] = {}
        self.bias: pl.DataFrame | None = None

    def findings(self) -> list[tuple[str, Fault]]:
        """Each once, at the gravest of its severities."""
        found: dict[str, tuple[str, Fault]] = {}
        graded = {"error": self.errors, "warning": self.warnings, "note": self.notes}
        for severity, faults in graded.items():
            for key, fault in faults.items():
                found.setdefault(key, (severity, fault))
        return list(found.values())

    def inspect(self, setup: Setup, fit: Fit | None = None) -> Fit | None:
        """The two sides, and the fit if it can be made."""
        sound = None
        with self.noting(self.errors):
            sound = self._sound_part(setup)
        if sound:
            with self.noting(self.errors):
                made = fit = fit or fit_setup(sound)
                short_of_sampling(made, lambda: self.warn(warnings_of(made.diagnostics())))
            if fit is None:
                sound = self._without_slips(sound)
        if sound:
            self._examine(sound)
        self.note(setup.context.notes)
        return fit

    def read_outcomes(self, setup: Setup, requests: Requests) -> None:
        reader = setup.reader
        for name in requests.outcomes:
            with self.noting(self.errors):
                counts_answers = (
                    Request.parse(requests.stat).kind.is_total
                    and reader.settings.blanks == "answered"
                )
                outcome = read_outcome(reader, name, by=requests.by, counts_answers=counts_answers)
                blank = reader.rows & ~outcome.answered
                if blank.any() and reader.settings.blanks is None:
                    way_out = (
                        "Its estimates are among those who answered, unless you add "
                        f"{usage('blanks', 'adjust')}."
                    )
                    self.warnings[name] = Fault(
                        f"The outcome {name} is blank in {reader.sample.name_rows(blank)}.",
                        way_out,
                        name,
                    )

    def read_spellings(self, setup: Setup, requests: Requests) -> None:
        """With no population to match, Yes and yes would be two rows of a table."""
        reader = setup.reader
        for name in (*requests.outcomes, *requests.by):
            # What cannot be read is reported where it is used.
            with contextlib.suppress(DataError):
                self.warnings |= {
                    fault.message: fault for fault in _spelt_twice(reader.plain_category(name)[0])
                }

    def rehearse(self, fit: Fit, requests: Requests) -> None:
        for step in steps(fit, requests):
            with self.noting(self.errors):
                step()

    def _sound_part(self, setup: Setup) -> Setup | None:
        """The setup without its unreadable terms, so that they hide nothing about the others."""
        with self.noting(self.errors):
            return setup if setup.problem else None
        return self._passing(setup, lambda term: setup.problem_on([term]))

    def _without_slips(self, setup: Setup) -> Setup | None:
        """A forgotten cut leaves no level that matches, so all else of its term would mislead."""
        problem = setup.problem

        def require_none(term: Term) -> None:
            if term in problem.terms and not problem.quantities(term):
                require_no_slip(problem, problem.population.cells([term])[0])

        return setup if problem.known_population is None else self._passing(setup, require_none)

    def _passing(self, setup: Setup, test: Callable[[Term], object]) -> Setup | None:
        """The setup with only the terms that the test raises no error for."""
        passed: list[Term] = []
        for term in setup.terms:
            with self.noting(self.errors):
                test(term)
                passed.append(term)
        if len(passed) < len(setup.terms):
            setup = replace(setup, on=passed)
        return setup if passed and setup.problem else None

    def _examine(self, setup: Setup) -> None:
        problem = setup.problem
        is_weighter = isinstance(setup.method, Weighter)
        if problem.known_population is None:
            return
        terms = [term for term in problem.terms if not problem.quantities(term)]
        # A fit stops at its first kind of fault, so these may be hidden behind that. A model
        # predicts for levels without respondents, and the diagnostic of support warns of them.
        for term in terms:
            with self.noting(self.errors if self.errors and is_weighter else self.warnings):
                require_support(problem, problem.population.cells([term]), unsampled=is_weighter)
        self.warnings |= {
            fault.message: fault
            for fault in (*_blanks(problem), *_thin_levels(problem, setup.method))
        }
        self.notes |= {fault.message: fault for fault in _empty_cells(problem)}
        diagnoses = diagnose(Evidence(problem, None), setup.context)
        self.warn(warnings_of(diagnoses))
        if balance := diagnoses.get("balance"):
            self.bias = balance.table.select(
                "variable",
                "level",
                "statistic",
                "n",
                "population",
                sample="before",
                difference=pl.col("before") - pl.col("population"),
                sd_population="sd_population",
                sd_sample="sd_before",
                smd="smd_before",
            )

    def warn(self, texts: Iterable[str]) -> None:
        self.warnings |= {text: Fault(text) for text in texts}

    def note(self, texts: Iterable[str]) -> None:
        self.notes |= {text: Fault(text) for text in texts}

    @contextlib.contextmanager
    def noting(self, faults: dict[str, Fault]) -> Iterator[None]:
        try:
            yield
        except (DataError, FitError) as error:
            faults |= {
                fault.message: fault for fault in error.faults if fault.message not in faults
            }


def _spelt_twice(category: Category) -> Iterator[Fault]:
    spellings: dict[object, Level] = {}
    for level in category.levels:
        first = spellings.setdefault(match_key(level), level)
        if first != level and isinstance(match_key(level), str):
            rule = usage("recode", {category.name: {level: first}})
            yield Fault(
                f"{category.name} has both {first!r} and {level!r}, which count as two levels.",
                f"If they are one, add {rule}.",
                category.name,
                level,
            )


def _blanks(problem: Problem) -> Iterator[Fault]:
    for name in problem.quantities():
        if blanks := int(np.isnan(problem.sample[name]).sum()):
            way_out = (
                "Tree models take blanks where the population has them too; else fill them in with "
                f"{usage('impute', name)}, or add {usage('unmatched', 'drop')}."
            )
            yield Fault(f"{name} is blank for {counted(blanks, 'respondent')}.", way_out, name)


def _thin_levels(problem: Problem, method: Adjustment) -> Iterator[Fault]:
    """Of those that have a target. The others are unmatched, and get no extreme weight."""
    least = problem.settings.small_base
    way_out = f"They may get extreme weights; {usage('merge_below', least)} merges them."
    if isinstance(method, OutcomeModel):
        way_out = "Their estimates will lean on the model."
    for cells in problem.population.cells([(name,) for name in problem.categories()]):
        counts = np.bincount(problem.sample[cells.name])
        if thin := [
            f"{cells.label(int(key))} ({counts[key]})"
            for key in np.intersect1d(np.flatnonzero((counts > 0) & (counts < least)), cells.keys)
        ]:
            message = f"{cells.name} has levels with under {least} respondents: {listing(thin)}."
            yield Fault(message, way_out, cells.name)


def _empty_cells(problem: Problem) -> Iterator[Fault]:
    population = problem.population
    names = problem.categories()
    one_way = population.cells([(name,) for name in names])
    if (
        len(names) > 1
        and np.prod([*map(len, one_way)], dtype=float) <= _LARGEST_CROSS_SHOWN
        and population.tabulator.knows(names)
    ):
        cells = population.cells([names])[0]
        if (empty := unsampled_cells(problem, cells)).any():
            message = (
                f"The full cross has {counted(int(empty.sum()), 'empty cell')}: "
                f"{describe_unsampled(cells, empty)}."
            )
            yield Fault(message, "That stops only poststratify.", cells.name)


def _table(found: list[tuple[str, str | None, Fault]]) -> pl.DataFrame:
    rows = [
        (severity, group, f.variable, f.level, f.message, f.way_out) for severity, group, f in found
    ]
    return by_severity(pl.DataFrame(rows, _FINDINGS, orient="row"))


def by_severity(findings: pl.DataFrame) -> pl.DataFrame:
    return findings.sort(pl.col("severity").cast(_SEVERITIES), maintain_order=True)
