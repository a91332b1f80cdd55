"""`check`: everything that is wrong with two sides, in one pass."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evenhand.contracts import Evidence, Weighter
from evenhand.data.outcomes import read_outcome
from evenhand.data.problem import Problem
from evenhand.data.support import describe_unsampled, require_support, unsampled_cells
from evenhand.data.variables import Names, Term, split_names
from evenhand.diagnosing import diagnose, warnings_of
from evenhand.errors import DataError, Fault, FitError, counted, listing, name_rows
from evenhand.fitting import fit_study
from evenhand.model_fit import ModelFit
from evenhand.study import Study

_FINDINGS = dict.fromkeys(["severity", "group", "variable", "level", "finding", "way_out"], pl.String)
_LARGEST_CROSS_SHOWN = 100_000


@dataclass(frozen=True)
class Check:
    """`findings` has a row for each error, which stops the fit, and each warning.

    `bias` has each level's share and each quantity's mean, in the population and in the sample.
    """

    findings: pl.DataFrame
    bias: pl.DataFrame

    @property
    def ok(self) -> bool:
        return "error" not in self.findings["severity"]

    @classmethod
    def of_unreadable(cls, error: DataError) -> "Check":
        return cls(_table([("error", None, fault) for fault in error.faults]), pl.DataFrame())


def check_studies(studies: Mapping[str | None, Study], outcomes: Names) -> Check:
    found, tables = [], []
    for group, study in studies.items():
        inspection = _Inspection(study, split_names(outcomes))
        found += [("error", group, fault) for fault in inspection.errors.values()]
        found += [
            ("warning", group, fault) for key, fault in inspection.warnings.items() if key not in inspection.errors
        ]
        if inspection.bias is not None:
            tables.append(
                inspection.bias if group is None else inspection.bias.select(pl.lit(group).alias("group"), "*")
            )
    return Check(_table(found), pl.concat(tables) if tables else pl.DataFrame())


class _Inspection:
    """Faults are keyed by their message, since several steps may meet the same one."""

    def __init__(self, study: Study, outcomes: list[str]) -> None:
        self.errors: dict[str, Fault] = {}
        self.warnings: dict[str, Fault] = {}
        self.bias: pl.DataFrame | None = None
        sound = fit = None
        with self._noting(self.errors):
            sound = self._sound_part(study)
        if sound:
            with self._noting(self.errors):
                fit = fit_study(sound)
                self._warn(warnings_of(fit.diagnostics()))
            self._examine(sound)
        for name in outcomes:
            with self._noting(self.errors):
                outcome = read_outcome(study.aligner, name)
                if isinstance(fit, ModelFit):
                    fit.vet(outcome)
                if (blank := study.aligner.rows & ~outcome.answered).any():
                    way_out = "Its estimates are among those who answered, unless you add --blanks adjust."
                    self.warnings[name] = Fault(f"The outcome {name} is blank in {name_rows(blank)}.", way_out, name)
        self._warn(study.context.notes)

    def _sound_part(self, study: Study) -> Study | None:
        """The study without the terms that cannot be read, so that they hide nothing about the others."""
        readable: list[Term] = []
        with self._noting(self.errors):
            return study if study.problem else None
        for term in study.terms:
            with self._noting(self.errors):
                study.pose([term])
                readable.append(term)
        return replace(study, on=readable) if readable and replace(study, on=readable).problem else None

    def _examine(self, study: Study) -> None:
        problem, is_weighter = study.problem, isinstance(study.method, Weighter)
        if problem.known_population is None:
            return
        terms = [term for term in problem.terms if not problem.quantities(term)]
        # A fit stops at its first kind of fault, so these may be hidden behind that.
        for term in terms:
            with self._noting(self.errors if self.errors and is_weighter else self.warnings):
                require_support(problem, problem.population.cells([term]))
        self.warnings |= {fault.message: fault for fault in (*_blanks(problem), *_thin_cells(problem))}
        diagnoses = diagnose(Evidence(problem, None), study.context)
        self._warn(warnings_of(diagnoses))
        if balance := diagnoses.get("balance"):
            table = balance.table.drop("after").rename({"before": "sample"})
            self.bias = table.with_columns(difference=pl.col("sample") - pl.col("population"))

    def _warn(self, texts: Iterable[str]) -> None:
        self.warnings |= {text: Fault(text) for text in texts}

    @contextlib.contextmanager
    def _noting(self, faults: dict[str, Fault]) -> Iterator[None]:
        try:
            yield
        except (DataError, FitError) as error:
            faults |= {fault.message: fault for fault in error.faults if fault.message not in faults}


def _blanks(problem: Problem) -> Iterator[Fault]:
    for name in problem.quantities():
        if blanks := int(np.isnan(problem.sample[name]).sum()):
            way_out = "Tree models take blanks; for others, fill them in or add --unmatched drop."
            yield Fault(f"{name} is blank for {counted(blanks, 'respondent')}.", way_out, name)


def _thin_cells(problem: Problem) -> Iterator[Fault]:
    population, least, names = problem.population, problem.settings.small_base, problem.categories()
    one_way = population.cells([(name,) for name in names])
    for cells in one_way:
        counts = np.bincount(problem.sample[cells.name])
        if thin := [
            f"{cells.label(int(key))} ({counts[key]})" for key in np.flatnonzero((counts > 0) & (counts < least))
        ]:
            message = f"{cells.name} has levels with under {least} respondents: {listing(thin)}."
            yield Fault(message, f"They may get extreme weights; --merge-below {least} merges them.", cells.name)
    if (
        len(names) > 1
        and np.prod([*map(len, one_way)], dtype=float) <= _LARGEST_CROSS_SHOWN
        and population.census.knows(names)
    ):
        cells = population.cells([names])[0]
        if (empty := unsampled_cells(problem, cells)).any():
            message = (
                f"The full cross has {counted(int(empty.sum()), 'empty cell')}: {describe_unsampled(cells, empty)}."
            )
            yield Fault(message, "That stops only poststratify.", cells.name)


def _table(found: list[tuple[str, str | None, Fault]]) -> pl.DataFrame:
    rows = [(severity, group, f.variable, f.level, f.message, f.way_out) for severity, group, f in found]
    return pl.DataFrame(rows, _FINDINGS, orient="row").sort("severity", maintain_order=True)
