"""The part of a fit that turns a request into estimates, and remembers them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import Outcome, read_outcome
from evenhand.alignment.questions import read_question
from evenhand.arrays import Integers
from evenhand.errors import DataError, UsageError, collect, listing
from evenhand.fits.question_rows import as_rows, by_question
from evenhand.fits.record import Asked, Call, label_of_standard
from evenhand.fits.setup import Setup
from evenhand.inference import waves
from evenhand.inference.differences import Estimates
from evenhand.inference.statistics import Request
from evenhand.methods.contracts import Adjustment, Weighter
from evenhand.methods.unadjusted import Unadjusted
from evenhand.spec.names import names_among
from evenhand.spec.settings import Settings
from evenhand.spec.variables import Names, Term
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage


class EstimatingFit(ABC):
    def __init__(self, method: Adjustment, setup: Setup, name: str) -> None:
        self.name = name
        self.method = method
        self.setup = setup
        self.context = setup.context
        self.problem = setup.problem
        self.wave = setup.wave
        self._asked: dict[Asked, Estimates] = {}
        self._results: dict[Call, pl.DataFrame] = {}

    def estimate(
        self,
        outcomes: str | Iterable[str],
        by: str | Iterable[str] | None = None,
        stat: str = "mean",
        *,
        where: str | None = None,
        standardize: object = None,
        confidence: float | None = None,
        blanks: str | None = None,
        multiply_by: str | None = None,
    ) -> pl.DataFrame:
        """One row for each outcome, level and group.

        `stat` is `mean`, `total`, `sd`, `quantile:0.5`, `ratio:DENOMINATOR` or
        `correlation:OTHER`. The keywords default to those of `adjust`.

        An outcome may be a set that `multi` names, whose options are then its levels. The rows of
        `net`, `lead` and `mean` follow an outcome's own, with their names under `level`.
        """
        keywords = {"where": where, "standardize": standardize, "blanks": blanks}
        keywords["multiply_by"] = multiply_by
        request = Request.parse(stat)
        found = self._estimates(outcomes, self._names(by), request, confidence, **keywords)
        return pl.concat(estimates.table for estimates in found)

    def differences(
        self,
        outcomes: str | Iterable[str],
        by: str | Iterable[str],
        stat: str = "mean",
        *,
        where: str | None = None,
        standardize: object = None,
    ) -> pl.DataFrame:
        """For each outcome and level, a row for each pair of groups: the first less the second."""
        return self._contrasts("differences", outcomes, by, stat, where, standardize)

    def ratios(
        self,
        outcomes: str | Iterable[str],
        by: str | Iterable[str],
        stat: str = "mean",
        *,
        where: str | None = None,
        standardize: object = None,
    ) -> pl.DataFrame:
        """For each outcome and level, a row for each pair of groups: the first over the second."""
        return self._contrasts("ratios", outcomes, by, stat, where, standardize)

    def changes(
        self,
        outcomes: str | Iterable[str],
        by: str | Iterable[str] | None = None,
        stat: str = "mean",
        *,
        where: str | None = None,
        standardize: object = None,
    ) -> pl.DataFrame:
        """For each outcome, level and group, each wave less the wave before it, with its test."""
        if not self.wave:
            raise UsageError(f"A change is from one wave to the next, so it needs {usage('wave')}.")
        return self._contrasts("changes", outcomes, by, stat, where, standardize)

    def _contrasts(
        self,
        contrast: str,
        outcomes: Names,
        by: Names,
        stat: str,
        where: str | None,
        standardize: object,
    ) -> pl.DataFrame:
        request = replace(Request.parse(stat), compared=True)
        names = self._names(outcomes)
        groups = self._names(by)
        found = self._estimates(names, groups, request, where=where, standardize=standardize)
        if any(estimates.covariances is None for estimates in found):
            if request.kind.is_quantile:
                raise UsageError("Quantiles have no covariances, so they cannot be compared.")
            raise self._refusal(f"differences of a {stat}")
        table = pl.concat(self._contrast(contrast, own, groups) for own in found)
        keywords = {"where": where, "standardize": label_of_standard(standardize)}
        self._results[Call.of(contrast, (*names,), (*groups,), stat, **keywords)] = table
        return table

    def _contrast(self, contrast: str, found: Estimates, by: Sequence[str]) -> pl.DataFrame:
        confidence = self.problem.settings.confidence
        if contrast == "changes":
            return waves.changes(found, str(self.wave), confidence)
        table = found.ratios(confidence) if contrast == "ratios" else found.differences(confidence)
        if self.wave and not matching_name(self.wave, by):
            return waves.within_waves(found, table, self.wave)
        return table

    def _estimates(
        self,
        outcomes: Names,
        by: Sequence[str],
        request: Request,
        confidence: float | None = None,
        **keywords: Any,
    ) -> list[Estimates]:
        """`keywords` are settings for this call alone."""
        settings = self._settings(**keywords)
        by = self._by_wave(by)
        if settings.standardize is not None and not request.kind.takes_standard:
            raise UsageError(f"Only a mean or a ratio can be standardised, not a {request.name}.")
        if request.kind.is_total:
            self._require_scale("Totals")
        counts_answers = request.kind.is_total and settings.blanks == "answered"
        reader = partial(self._read, by=by, request=request, counts_answers=counts_answers)
        questions = collect(reader, self._outcome_names(outcomes))
        read = [outcome for question in questions for outcome in question]
        return self._estimates_of_read(read, by, request, confidence, keywords)

    def _estimates_of_read(
        self,
        read: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        confidence: float | None,
        keywords: Mapping[str, Any],
    ) -> list[Estimates]:
        """Under their questions' names. The fit keeps them for its report."""
        settings = self._settings(**keywords)
        found = self._rolling_estimates(read, by, request, settings)
        given = {name: value for name, value in keywords.items() if value is not None}
        for name, own in by_question(read, found).items():
            self._asked[Asked.of(name, by, str(request), settings)] = replace(own, keywords=given)
        # The report states one level for all its intervals, so it keeps those above.
        if confidence is not None:
            settings = self._settings(confidence=confidence, **given)
            found = self._rolling_estimates(read, by, request, settings)
        return list(map(as_rows, read, found, strict=True))

    def _read(
        self,
        name: str,
        by: Sequence[str],
        request: Request,
        counts_answers: bool,
    ) -> list[Outcome]:
        reader = self.setup.reader
        if not request.kind.takes_levels:
            return [read_outcome(reader, name, by=by, counts_answers=counts_answers)]
        read = read_question(reader, name, by=by, counts_answers=counts_answers)
        for own in read:
            for note in own.notes:
                self.context.note(note)
        if request.kind.is_total:
            return [own for own in read if not (own.row and own.row.kind == "mean")]
        return read

    def _by_wave(self, by: Sequence[str]) -> Term:
        """A tracker's groups are those of each wave in turn."""
        if not self.wave:
            return tuple(by)
        return (self.wave, *(name for name in by if not matching_name(name, [self.wave])))

    def _rolling_estimates(
        self,
        outcomes: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> list[Estimates]:
        """Averaged over waves, if the settings ask for that."""
        if not (self.wave and settings.rolling):
            return self.estimates_of(outcomes, by, request, settings)
        if request.kind.is_quantile:
            raise UsageError(
                "Quantiles have no covariances, so they cannot be averaged over waves.",
                f"Leave out {usage('rolling')}.",
            )
        found = self.estimates_of(outcomes, by, replace(request, compared=True), settings)
        if any(own.covariances is None for own in found):
            raise self._refusal(f"rolling averages of a {request.name}")
        self.context.note(
            f"Each estimate is the average of {settings.rolling} waves, and stands at the last of "
            "them.",
        )
        return [waves.rolling(own, self.wave, settings) for own in found]

    def _overall_mean(self, outcome: str) -> pl.DataFrame:
        """A tracker's is that of its latest wave."""
        settings = self.problem.settings
        if found := self._mean_of_column(outcome):
            return found.table
        if (
            settings.is_of_whole
            and not self.wave
            and not self.setup.reader.options.has_rows(outcome)
        ):
            return self.estimate([outcome])
        whole = replace(settings, where=None, standardize=None, rolling=None, multiply_by=None)
        read = [read_outcome(self.setup.reader, outcome)]
        table = self.estimates_of(read, self._by_wave(()), Request("mean"), whole)[0].table
        if self.wave:
            latest = table.filter(pl.col("n") > 0)[self.wave].last()
            return table.filter(pl.col(self.wave) == latest).drop(self.wave)
        return table

    def _mean_of_column(self, outcome: str) -> Estimates | None:
        """If it has been asked for. It leaves out nets and the like, and a set has none."""
        found = self._asked.get(Asked(outcome, (), "mean"))
        if found is None or not found.sources:
            return found
        is_set = matching_name(outcome, self.setup.reader.options.sets)
        return None if is_set else found.sources.get(outcome)

    @abstractmethod
    def estimates_of(
        self,
        outcomes: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> list[Estimates]:
        """For outcomes that have been read already."""

    def _names(self, names: str | Iterable[str] | None) -> list[str]:
        if isinstance(names, str) and names in self.setup.reader.sample.frame:
            return [names]
        return list(dict.fromkeys(names_among(names, self.setup.reader.sample.frame.columns)))

    def _outcome_names(self, outcomes: Names) -> list[str]:
        if not (names := self._names(outcomes)):
            raise UsageError("No outcome was named.")
        return names

    def _settings(self, **changes: object) -> Settings:
        declared = Settings.declared()
        given = {
            name: declared[name].convert(value)
            for name, value in changes.items()
            if value is not None
        }
        return replace(self.problem.settings, **given)

    def _refusal(self, what: str) -> UsageError:
        weighters = listing((method.name for method in self.context.registry.methods(Weighter)), 30)
        return UsageError(
            f"{self.method.name} does not give {what}.",
            f"These methods do: {weighters}.",
        )

    @property
    def _wave_of_row(self) -> Integers:
        """For the problem's rows. A fit that is no tracker's has one wave."""
        positions = self.problem.positions
        if not self.wave:
            return np.zeros(len(positions), dtype=np.uint8)
        return self.setup.reader.sample_category(self.wave)[1][positions]

    def _require_scale(self, what: str) -> None:
        problem = self.problem
        size = problem.population_size
        has_own_scale = problem.has_base_weights and not self.setup.inherits_shares
        if size is None and (problem.has_population or not has_own_scale):
            raise DataError(
                f"{what} need the population's size.",
                f"Add {usage('population_size')}.",
            )
        self._require_weights_add_up(what)

    def _require_weights_add_up(self, what: str) -> None:
        if self.wave and not isinstance(self.method, Unadjusted):
            return  # Each wave's weights add up to its own population.
        size = self.problem.population_size
        total = self.problem.total / len(np.unique(self._wave_of_row))
        if size and not 0.5 < total / size < 2:
            raise DataError(
                f"{what} need weights that add up to the population of {size:,.0f}, and these add "
                f"up to {total:,.0f}.",
                "Use a method that adjusts them, such as rake.",
            )
