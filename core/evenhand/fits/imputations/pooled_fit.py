"""One fit made of those of several imputations."""

import copy
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import Outcome
from evenhand.alignment.questions import read_again
from evenhand.arrays import Floats, Integers
from evenhand.errors import DataError, UsageError, explained
from evenhand.fits.analyses.analysis import Analysis
from evenhand.fits.fit import Fit
from evenhand.fits.imputations.tables import (
    POOLERS,
    pool_estimates,
    pool_table_tests,
)
from evenhand.fits.record import Call
from evenhand.fits.refusals import OF_MODELS, NotGivenError
from evenhand.fits.weight_columns import Replicates, WeightColumns
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.inference.differences import Estimates
from evenhand.inference.joint_tests import FTest
from evenhand.inference.statistics import Request
from evenhand.methods.contracts import Diagnosis, Evidence
from evenhand.methods.diagnostics import readers_of_estimates
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.spec.settings import Settings
from evenhand.spec.variables import Term
from evenhand.tables.dataset import Dataset
from evenhand.tables.levels import sort_key
from evenhand.usage import usage


class ImputationFit(NamedTuple):
    """An imputation's fit, and where its rows lie in the stack."""

    preface: str
    rows: Integers
    fit: Fit


class PooledFit(Fit):
    """Its `problem`, `groups` and diagnostics are those of the first imputation."""

    def __init__(
        self, stack: Dataset, parts: Sequence[ImputationFit], notes: Sequence[str] = ()
    ) -> None:
        first = parts[0].fit
        Fit.__init__(self, first.method, first.setup, first.name, first.groups)
        self.stack = stack
        self.parts = parts
        self._notes = list(notes)

    def __reduce__(self) -> NoReturn:
        raise _not_saved()

    def __repr__(self) -> str:
        return f"{super().__repr__()}\nin each of {len(self.parts)} imputations"

    @property
    def notes(self) -> list[str]:
        """A note that only some imputations have bears the preface of the first that has it."""
        own = [(part.preface, part.fit.notes) for part in self.parts]
        prefaces = dict.fromkeys(self._notes, "")
        for preface, notes in own:
            for note in notes:
                is_shared = all(note in others for _, others in own)
                prefaces.setdefault(note, "" if is_shared else preface)
        return [preface + note for note, preface in prefaces.items()]

    def save_fit(self, path: str | os.PathLike[str]) -> NoReturn:
        """Refused: a saved fit holds one adjustment."""
        raise _not_saved()

    def join(self, table: object, on: str | None = None) -> NoReturn:
        """Refused: the columns of a stack are joined before it is adjusted."""
        raise UsageError(
            "Columns cannot be joined to a fit of stacked imputations.",
            "Join them to the stack, and adjust it again.",
        )

    def __getattr__(self, name: str) -> Any:
        if name in OF_MODELS:
            raise NotGivenError(
                "Stacked imputations are pooled by Rubin's rules, so they have no one model and no "
                "joint posterior draws.",
                f"Leave out {usage('imputation_id')}, and use one imputation or {usage('impute')}.",
            )
        return super().__getattr__(name)

    def _diagnose(self, *, may_estimate: bool, brief: bool = False) -> dict[str, Diagnosis]:
        """Where the first imputation has no warning, those of the next that has any."""
        found = super()._diagnose(may_estimate=may_estimate, brief=brief)
        pooled = readers_of_estimates(self.context).keys()
        for part in self.parts[1:]:
            for name, own in part.fit._diagnose(may_estimate=may_estimate, brief=brief).items():
                if name in found.keys() - pooled and not found[name].warnings:
                    warnings = [part.preface + text for text in own.warnings]
                    found[name] = replace(found[name], warnings=warnings)
        return found

    def estimates_of(
        self,
        outcomes: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> list[Estimates]:
        counts_answers = request.kind.is_total and settings.blanks == "answered"
        read = [self._in_each(outcome, by, counts_answers) for outcome in outcomes]
        found = []
        for part, own in zip(self.parts, zip(*read, strict=True), strict=True):
            with explained(part.preface):
                found.append(part.fit._rolling_estimates(own, by, request, settings))
        return [pool_estimates(own, settings.confidence) for own in zip(*found, strict=True)]

    def _tests(
        self, outcomes: Sequence[Outcome], by: Term, settings: Settings, wave: str | None
    ) -> list[FTest | None]:
        read = [self._in_each(outcome, by, counts_answers=False) for outcome in outcomes]
        found = [
            part.fit._tests(own, by, settings, wave)
            for part, own in zip(self.parts, zip(*read, strict=True), strict=True)
        ]
        return list(map(pool_table_tests, zip(*found, strict=True)))

    def _in_each(self, outcome: Outcome, by: Sequence[str], counts_answers: bool) -> list[Outcome]:
        read = []
        for part in self.parts:
            with explained(part.preface):
                reader = part.fit.setup.reader
                read.append(read_again(reader, outcome, by=by, counts_answers=counts_answers))
        return _with_same_levels(read)

    def _rolling_estimates(
        self,
        outcomes: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> list[Estimates]:
        """Each imputation averages its own waves."""
        return self.estimates_of(outcomes, by, request, settings)

    def _weights_in_use(self) -> Floats | None:
        return self.parts[0].fit._weights_in_use()

    def _methods_in_use(self) -> tuple[str | None, str | None]:
        return self.parts[0].fit._methods_in_use()

    def _copy(self) -> Self:
        fit = super()._copy()
        fit.parts = [part._replace(fit=part.fit._copy()) for part in self.parts]
        return fit

    def _unadjusted(self, name: str) -> Fit:
        parts = [part._replace(fit=part.fit._unadjusted(name)) for part in self.parts]
        return PooledWeightedFit(self.stack, parts)

    def _evidence(self) -> Evidence:
        return self.parts[0].fit._evidence()


class PooledWeightedFit(PooledFit, WeightedFit):
    @property
    def weighting(self) -> FittedWeights:  # type: ignore[override]
        """What needs one set of weights must not take the first imputation for the whole."""
        raise UsageError(
            "This needs one set of weights, and stacked imputations have one each.",
            f"Leave out {usage('imputation_id')}, and fill the blanks with {usage('impute')}.",
        )

    @property
    def weights(self) -> Floats:
        """Each row has its imputation's weight, and the original data have 0."""
        return self._stacked([part.fit.weights for part in self.parts])

    @property
    def replicates(self) -> Replicates:
        """Each imputation's own, which leave out the variance between imputations."""
        found = [part.fit.replicates for part in self.parts]
        if len({len(own.scales) for own in found}) > 1:
            raise DataError(
                "The imputations have different numbers of replicates, so they share no table.",
                f"Use {usage('variance', 'bootstrap')}.",
            )
        return Replicates(
            self._stacked([own.weights for own in found]),
            np.mean([own.scales for own in found], axis=0),
            min(own.degrees_of_freedom for own in found),
        )

    def _stacked(self, values: Sequence[Floats]) -> Floats:
        stacked = np.zeros((self.stack.frame.height, *values[0].shape[1:]))
        for part, own in zip(self.parts, values, strict=True):
            stacked[part.rows] = own
        return stacked

    def _weight_columns(self, weight_name: str) -> WeightColumns:
        setup = copy.copy(self.setup)
        setup.reader = copy.copy(setup.reader)
        setup.reader.sample = self.stack
        replicates = self.replicates if setup.writes_replicates else None
        return WeightColumns(setup, weight_name, self.weights, replicates)

    def _recorded(
        self,
        call: Call,
        table: Callable[[Analysis], pl.DataFrame],
        confidence: float | None = None,
    ) -> pl.DataFrame:
        if call.method not in POOLERS:
            raise UsageError(f"The results of {call.method} cannot be pooled over imputations.")
        tables = []
        for part in self.parts:
            assert isinstance(part.fit, WeightedFit)
            with explained(part.preface):
                tables.append(part.fit._recorded(call, table, confidence))
        pool = POOLERS[call.method]
        recorded = [part.fit._results[call] for part in self.parts]
        self._results[call] = pool(recorded, self.problem.settings.confidence)
        return self._results[call] if confidence is None else pool(tables, confidence)


def _not_saved() -> UsageError:
    return UsageError(
        "A fit of stacked imputations cannot be saved or pickled, since it has an adjustment for "
        "each.",
        f"Save the command as a job, or fill the blanks with {usage('impute')}, whose fit can be.",
    )


def _with_same_levels(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """A level that an imputation lacks has a share of 0 there."""
    first = outcomes[0]
    if all(own.levels == first.levels for own in outcomes):
        return list(outcomes)
    if any(own.levels is None or own.membership is not None for own in outcomes):
        raise DataError(
            f"{first.name} is not the same kind of outcome in every imputation.",
            f"Correct its values, or add {usage('categorical', first.name)}.",
            variable=first.name,
        )
    fullest = max((own.levels or () for own in outcomes), key=len)
    others = {level for own in outcomes for level in own.levels or ()} - set(fullest)
    levels = (*fullest, *sorted(others, key=sort_key))

    def recoded(own: Outcome) -> Outcome:
        places = np.array([*map(levels.index, own.levels or ()), np.nan])
        codes = np.nan_to_num(own.values, nan=-1).astype(np.intp)
        return replace(own, values=places[codes], levels=levels)

    return list(map(recoded, outcomes))
