"""A finished adjustment: what every method's result has in common."""

import copy
import inspect
import json
import os
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import polars as pl

from evenhand.alignment.questions import wording
from evenhand.arrays import Floats
from evenhand.errors import DataError, UsageError, counted
from evenhand.fits.crosstabulating import TabulatingFit
from evenhand.fits.groups import Group
from evenhand.fits.provenance import provenance
from evenhand.fits.record import Asked, Call, FitRecord, Respondents
from evenhand.fits.refusals import OF_MODELS, OF_WEIGHTS, NotGivenError
from evenhand.fits.reporting.contents import Contents
from evenhand.fits.reporting.cover import Cover
from evenhand.fits.reporting.notebook import Diagnoses, fit_html
from evenhand.fits.reporting.page import fit_page
from evenhand.fits.setup import Setup
from evenhand.inference import waves
from evenhand.inference.differences import Estimates
from evenhand.inference.statistics import Request
from evenhand.methods.contracts import (
    Account,
    Adjustment,
    Diagnosis,
    Diagnostic,
    Evidence,
)
from evenhand.methods.diagnostics import diagnose, merge_groups, warnings_of
from evenhand.report.chart import Charts
from evenhand.report.html import write_page
from evenhand.spec.margins import Margins
from evenhand.spec.names import split_terms
from evenhand.spec.variables import Variable
from evenhand.tables.connector import Destination
from evenhand.tables.dataset import Dataset


def _joined(accounts: Sequence[Account]) -> Account:
    """What the groups share is said once."""
    sentences = dict.fromkeys(sentence for own in accounts for sentence in own.sentences)
    return Account(tuple(sentences), accounts[0].clause)


class Fit(TabulatingFit):
    """`name` is as the user gave it, and `method` differs where that only chose another.

    With `within` or `wave`, `groups` has each group's own fit. `wave` names a tracker's column of
    waves, and is None for any other fit.
    """

    account: Account  # What the method says of itself in a report.
    opened: tuple[Setup, Sequence[Group]]  # What it was fitted to, unless it was loaded or pooled.

    def __init__(
        self,
        method: Adjustment,
        setup: Setup,
        name: str,
        groups: Mapping[str, Fit] | None = None,
    ) -> None:
        super().__init__(method, setup, name)
        self.groups: Mapping[str, Fit] = groups or {}
        self._curves: dict[Call, pl.DataFrame] = {}
        self.context.progress("fitting")
        self._description: str | None = None
        if groups:
            self.account = _joined([fit.account for fit in groups.values()])
        else:
            self._description, self.account = setup.description(method)

    def __getattr__(self, name: str) -> Any:
        if name in OF_WEIGHTS:
            raise NotGivenError(self._refusal(OF_WEIGHTS[name]).faults)
        if name in OF_MODELS:
            raise NotGivenError(OF_MODELS[name](self).faults)
        return super().__getattribute__(name)

    @property
    def _engine(self) -> Any:
        return self.context.registry.engine

    def __copy__(self) -> Self:
        fit = object.__new__(type(self))
        vars(fit).update(vars(self))
        return fit

    def __reduce__(self) -> tuple[Any, ...]:
        """A fit travels as its saved file does, and arrives as a loaded one."""
        return tuple(self._engine._keeper.pickled(self))

    def __repr__(self) -> str:
        population = self.problem.known_population
        head = f"{self.name}: {len(self.problem.sample):,} rows of {self.setup.reader.sample.name}"
        if population:
            head += f" to {population.name} ({population.kind}) {population.extent}"
        lines = [head]
        if self.variables:
            lines.append(f"on {', '.join(map(str, self.variables.values()))}")
        if self._description:
            lines.append(self._description)
        # A tracker's many waves are mostly adjusted alike, which is then said once.
        alike = {repr(fit).partition("\n")[2] for fit in self.groups.values()}
        if self.wave and len(alike) == 1:
            lines += [*filter(None, alike), f"in each of {counted(len(self.groups), 'wave')}"]
        else:
            lines += [f"In {label}, {fit!r}" for label, fit in self.groups.items()]
        return "\n".join(lines)

    @property
    def variables(self) -> Mapping[str, Variable]:
        """Each adjustment variable, as the category or quantity that it was read as."""
        return self.problem.variables

    @property
    def notes(self) -> list[str]:
        """What was dropped, held or reconciled on the way."""
        return [
            *self.context.notes,
            *(f"In {name}: {note}" for name, fit in self.groups.items() for note in fit.notes),
        ]

    def wording(self, name: str) -> str:
        """An outcome's question, from the file's labels or its second header row; else the name.

        That of a `multi` set is what the wordings of its columns share.
        """
        return wording(self.setup.reader, name)

    def save(self, table: pl.DataFrame, destination: object) -> None:
        """Write a result to a file or a `Destination`, whole or not at all."""
        target = Destination.of(destination)
        self.context.registry.write(Dataset(table, "the result"), target, self.setup.sources)

    def save_fit(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to a file that `load` opens. It holds the respondents' rows."""
        self._engine._keeper.save(self, path)

    def sensitivity(
        self,
        outcomes: str | Iterable[str] | None = None,
        by: str | Iterable[str] | None = None,
        *,
        contrast: str | None = None,
        formula: str | None = None,
        family: str = "gaussian",
        terms: str | Iterable[str] | None = None,
        where: str | None = None,
        threshold: float | None = None,
        trait: str | None = None,
        shares: Iterable[float] | None = None,
        strength: Iterable[float] | None = None,
    ) -> pl.DataFrame:
        """Each estimate without each adjustment variable, and what would take it to `threshold`.

        That is in `multiple`: how many times as strong as the variable an unmeasured trait would
        be. The estimates are means, their `contrast`, or the `terms` of a regression's `formula`.

        In place of those rows, `trait` gives one for each of the `shares` that the population might
        have of it, and `strength` one for a trait with that R-squared and correlation.
        """
        asked = {
            "by": (*self._names(by),) or None,
            "contrast": contrast,
            "formula": formula,
            "family": None if family == "gaussian" else family,
            "terms": (*split_terms(terms),) or None,
            "where": where,
            "threshold": threshold,
            "trait": trait,
            "shares": None if shares is None else (*shares,),
            "strength": None if strength is None else (*strength,),
        }
        call = Call.of("sensitivity", (*self._names(outcomes),), **asked)
        self._results[call] = self._engine._sensitivity(
            self, *call.arguments, **dict(call.keywords)
        )
        return self._results[call]

    def refit(self) -> Fit:
        """The fit with its population and its models. Only a saved one has to be made again."""
        return self

    def join(self, table: object, on: str | None = None) -> Fit:
        """The same fit with a table's columns added, by the column `on` or the sample's `id`."""
        fit: Fit = self._engine._keeper.join(self, table, on)
        return fit

    @property
    def provenance(self) -> dict[str, Any]:
        """What made the results, as plain data. It holds no password and no respondent's row."""
        # With `within`, the whole's only term is the group. The variables are those of its groups.
        parts = list(self.groups.values()) or [self]
        return provenance(
            self.method,
            [term for part in parts for term in part.setup.terms],
            self.setup,
        )

    def to_arrow(self, table: pl.DataFrame) -> Any:
        """A result as an Arrow table. Its metadata has the provenance under "evenhand"."""
        return table.to_arrow().replace_schema_metadata({"evenhand": json.dumps(self.provenance)})

    def to_json(self, table: pl.DataFrame) -> str:
        """An object with a result's `rows`, and the `provenance`, `notes` and `warnings`."""
        warnings = warnings_of(self.diagnostics())
        rows = json.loads(table.write_json())
        return json.dumps(
            {
                "provenance": self.provenance,
                "notes": self.notes,
                "warnings": warnings,
                "rows": rows,
            },
        )

    def diagnostics(self, *, brief: bool = False) -> dict[str, Diagnosis]:
        """The result of every installed diagnostic that applies, by name.

        `brief` spares the work of those that are only a table.
        """
        return Diagnoses(self._diagnose(may_estimate=True, brief=brief), self._record)

    def _diagnose(self, *, may_estimate: bool, brief: bool = False) -> dict[str, Diagnosis]:
        """Unless it `may_estimate`, the diagnostics that need estimates do not apply."""
        evidence = self._evidence_with_estimates() if may_estimate else self._evidence()
        of_groups = {
            label: fit._diagnose(may_estimate=may_estimate, brief=brief)
            for label, fit in self.groups.items()
        }
        own = diagnose(evidence, self.context, lambda check: not (brief and check.is_only_a_table))
        return own | merge_groups(of_groups)

    def _repr_html_(self) -> str:
        return fit_html(self.record(may_estimate=False))

    def charts(self) -> Charts:
        """The report's charts by name. Each can be saved as SVG, and so can all at once."""
        return Contents(self._record_for_report()).charts()

    def _evidence_with_estimates(self) -> Evidence:
        outcomes = [
            asked.outcome
            for asked in self._asked
            if asked.is_population_mean and self._mean_of_column(asked.outcome)
        ]
        return replace(self._evidence(), outcomes=outcomes, estimate=self._overall_mean)

    def report(
        self, path: str | os.PathLike[str], *, command: str | None = None, **cover: object
    ) -> None:
        """Write one self-contained HTML page on this fit and all that was estimated from it.

        `command` is shown as the way to rerun it, in place of Python code. The other keywords
        describe the survey: `title`, `field_dates` or `date_column`, `sponsor`, `conducted_by`,
        `universe`, `sampling`, `fieldwork` and `targets_source`.
        """
        stated = Cover.parse(cover, "report")
        record = self._record_for_report()
        label = "base weights alone" if record.has_base_weights else "unadjusted"
        unadjusted = self._unadjusted(label)
        unadjusted._estimate_overall(record.estimates)
        page = fit_page(record, unadjusted._record({}), command, stated)
        write_page(page, path, self.setup.sources)

    def _record_for_report(self) -> FitRecord:
        record = self.record()
        if any(call.method == "sensitivity" for call in self._results):
            return record
        fit = self._copy()
        fit._asked = dict(record.estimates)
        return replace(record, brief_sensitivities=self._engine._brief_sensitivities(fit))

    def record(self, *, may_estimate: bool = True) -> FitRecord:
        """All that has been found so far, as plain data.

        An overall estimate stands beside each that is by groups, if it `may_estimate`.

        What that takes is worked out on a copy, so the fit stays as it is.
        """
        fit = self._copy()
        if may_estimate:
            fit._estimate_overall(self._asked)
        record = fit._record(fit._diagnose(may_estimate=may_estimate))
        return replace(record, changes=fit._changes_behind()) if may_estimate else record

    def _changes_behind(self) -> dict[Asked, pl.DataFrame]:
        """A tracker's, for each estimate so far whose method can compare waves."""
        if not (wave := self.wave):
            return {}
        changes = {}
        confidence = self.problem.settings.confidence
        for asked, found in self._asked.items():
            fit = self._copy()
            request = replace(Request.parse(asked.statistic), compared=True)
            try:
                rows = fit._estimates([asked.outcome], asked.by, request, **found.keywords)
                # Weights may answer in place of a model, and their change would not be its own.
                is_same = fit._asked[asked].table["method"].equals(found.table["method"])
                if is_same and all(own.covariances is not None for own in rows):
                    changes[asked] = pl.concat(waves.changes(own, wave, confidence) for own in rows)
            except DataError, UsageError:
                continue
        return changes

    def _record(self, diagnoses: Mapping[str, Diagnosis]) -> FitRecord:
        checks = {
            check.name: inspect.getdoc(check) or ""
            for check in self.context.registry.methods(Diagnostic)
        }
        weighter, model = (name and self._in_words(name) for name in self._methods_in_use())
        return FitRecord(
            name=self.name,
            method=type(self.method),
            description=repr(self),
            account=self.account,
            provenance=self.provenance,
            terms_were_given=all(group.setup.on is not None for group in self.groups.values()),
            margins_were_given=isinstance(self.setup.population, Margins),
            has_base_weights=self.problem.has_base_weights,
            respondents=self._respondents(),
            groups={label: group._respondents() for label, group in self.groups.items()},
            weights=self._weights_in_use(),
            estimates=self._asked,
            results=self._results,
            diagnoses=diagnoses,
            explanations={
                name: " ".join(checks.get(name, "").replace("`", "").split()) for name in diagnoses
            },
            notes=self.notes,
            wordings={asked.outcome: self.wording(asked.outcome) for asked in self._asked},
            requests=self._requests,
            curves=self._curves,
            changes={},
            weighter=weighter,
            model=model,
            has_imported_replicates=self.problem.design.is_imported,
        )

    def _methods_in_use(self) -> tuple[str | None, str | None]:
        """The names of the weighter, if it adjusts, and of the model."""
        return None, self.method.name

    def _in_words(self, name: str) -> str:
        """A saved fit may name a method that is no longer installed."""
        installed = {method.name: method for method in self.context.registry.methods(Adjustment)}
        return installed[name].in_words() if name in installed else f"the method {name}"

    def _weights_in_use(self) -> Floats | None:
        return getattr(self, "weights", None)

    def _respondents(self) -> Respondents:
        return Respondents(self.setup.reader, self.problem.positions, self.variables)

    def _copy(self) -> Self:
        """It shares what has been fitted, and has its own notes and account of what was asked."""
        fit = copy.copy(self)
        fit.context = replace(self.context, notes=list(self.context.notes))
        fit.groups = {label: group._copy() for label, group in self.groups.items()}
        fit._asked = dict(self._asked)
        fit._results = dict(self._results)
        fit._requests = dict(self._requests)
        fit._curves = dict(self._curves)
        return fit

    def _estimate_overall(self, estimates: Mapping[Asked, Estimates]) -> None:
        for asked, found in estimates.items():
            if asked._replace(by=self._by_wave(())) not in self._asked:
                self.estimate([asked.outcome], None, asked.statistic, **found.keywords)

    @abstractmethod
    def _unadjusted(self, name: str) -> Fit:
        """The same sample under its base weights."""

    @abstractmethod
    def _evidence(self) -> Evidence: ...
