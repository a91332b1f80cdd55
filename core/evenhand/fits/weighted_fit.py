"""The result of a weighting method, and the estimates that the engine builds on it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import Outcome, read_outcome
from evenhand.arrays import Floats
from evenhand.errors import DataError, UsageError
from evenhand.fits.analyses.analysis import Analysis
from evenhand.fits.analyses.association import association_table, tests_of_tables
from evenhand.fits.analyses.estimates import WeightedEstimates
from evenhand.fits.analyses.regression import joint_tests_table, regression_table
from evenhand.fits.analyses.survival import checked_times, round_times, survival_table
from evenhand.fits.fit import Fit
from evenhand.fits.record import Call
from evenhand.fits.setup import Setup
from evenhand.fits.weight_columns import Replicates, WeightColumns
from evenhand.inference.differences import Estimates
from evenhand.inference.joint_tests import FTest
from evenhand.inference.statistics import Request
from evenhand.inference.variance.influence import quotient
from evenhand.methods.contracts import Adjustment, Evidence, Weighter
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.methods.multiplied_weights import MultipliedWeights, factors_for
from evenhand.methods.unadjusted import Unadjusted
from evenhand.spec.names import terms_among
from evenhand.spec.settings import Settings
from evenhand.spec.variables import On, Term
from evenhand.tables.connector import Destination
from evenhand.usage import usage

_MULTIPLIED = "The weights are multiplied by {}, after the adjustment."
_MULTIPLIED_FOR_SOME = "The weights are multiplied by {} only for the results that ask for it."


class WeightedFit(Fit):
    """`weighting` has the weights, if they are not the method's own."""

    def __init__(
        self,
        method: Adjustment,
        setup: Setup,
        name: str,
        groups: Mapping[str, Fit] | None = None,
        weighting: FittedWeights | None = None,
    ) -> None:
        super().__init__(method, setup, name, groups)
        assert isinstance(method, Weighter)
        self.weighting = weighting or FittedWeights.of(method, setup.problem, self.context)
        if self.problem.settings.scale == "population":
            self._require_scale("Weights on the population's scale")
        # Later ones are of single analyses, and would mislead beside a saved fit's own.
        self.notes_of_adjustment = self.notes

    @property
    def weights(self) -> Floats:
        """A weight for each row of the sample, in order. Rows that were dropped get 0."""
        return self._for_user(self.weighting.weights)

    @property
    def replicates(self) -> Replicates:
        """The weights made afresh in each replicate, by bootstrap unless `variance` is set."""
        weighting = self.weighting
        scales = weighting.resampling.scales.copy()
        freedom = min(self.problem.design.freedom, weighting.resampling.freedom)
        if weighting.leverage:
            allowance = weighting.leverage.overall(weighting.weights != 0)
            if not allowance.freedom[0]:
                raise DataError(
                    "The targets fix every weight, so replicates cannot vary.",
                    "Merge small levels.",
                )
            scales *= allowance.factors[0] ** 2
            freedom = min(freedom, max(allowance.freedom[0], 1))
        return Replicates(self._for_user(weighting.replicates).T, scales, int(freedom))

    @property
    def user_scale(self) -> Floats | float:
        """What takes the weighting's weights to the user's scale. Each wave has its own."""
        full = self.weighting.weights
        if self.problem.settings.scale == "population":
            return 1.0
        if not self.wave:
            return float(np.count_nonzero(full) / full.sum())
        waves = self._wave_of_row
        return quotient(np.bincount(waves, full != 0), np.bincount(waves, full))[waves]

    def _for_user(self, values: Floats) -> Floats:
        """Weights along the last axis, on the user's scale and with the rows that were left out."""
        full = self.weighting.weights
        rows = self.setup.reader.sample.frame.height
        scaled = values * self.user_scale
        if name := self.problem.settings.multiply_by:
            self.context.note(_MULTIPLIED.format(name))
            scaled *= factors_for(self.setup.reader, name, self.weighting)
        if len(full) == rows:
            return scaled
        filled = np.zeros((*values.shape[:-1], rows))
        filled[..., self.problem.positions] = scaled
        return filled

    def weighted_sample(
        self,
        weight_name: str = "adjusted_weight",
        *,
        replace: bool = False,
    ) -> pl.DataFrame:
        """The sample's rows, in order and unchanged, with the weights and any replicates."""
        return self._weight_columns(weight_name).added_to_sample(replace=replace)

    def _weight_columns(self, weight_name: str) -> WeightColumns:
        replicates = self.replicates if self.setup.writes_replicates else None
        return WeightColumns(self.setup, weight_name, self.weights, replicates)

    def save_weights(
        self,
        destination: object,
        weight_name: str = "adjusted_weight",
        *,
        table: str | None = None,
        dialect: str | None = None,
        replace: bool = False,
    ) -> None:
        """Write the weighted sample to a file, with its labels, or to a new table.

        A table that exists gains the weights, in one transaction, matched by the sample's `id`.
        """
        self._weight_columns(weight_name).save(
            Destination(destination, table, dialect=dialect, replace=replace),
        )

    def regress(
        self,
        formula: str,
        family: str = "gaussian",
        *,
        ratios: bool = False,
        where: str | None = None,
        confidence: float | None = None,
    ) -> pl.DataFrame:
        """A weighted regression, one row for each coefficient, beside the unweighted fit.

        `ratios` adds those of odds, rates, means or hazards.
        """
        call = Call.of("regress", formula, family, ratios=ratios or None, where=where)
        return self._recorded(
            call,
            lambda analysis: regression_table(analysis, formula, family, ratios=ratios),
            confidence,
        )

    def joint_tests(
        self,
        formula: str,
        family: str = "gaussian",
        *,
        where: str | None = None,
    ) -> pl.DataFrame:
        """For each term of a regression, Wald's F test that all its coefficients are 0."""
        call = Call.of("joint_tests", formula, family, where=where)
        return self._recorded(call, lambda analysis: joint_tests_table(analysis, formula, family))

    def test(
        self, outcomes: str | Iterable[str], by: On, *, where: str | None = None
    ) -> pl.DataFrame:
        """Whether each outcome differs between the groups of each term `by`; `a:b` crosses two.

        Levels get Rao and Scott's F, and numbers get Wald's.
        """
        names = self._names(outcomes)
        terms = terms_among(by, self.setup.reader.sample.frame.columns)
        if not (names and terms):
            raise UsageError(f"A test needs {usage('outcomes')} and {usage('by')}.")

        def table(analysis: Analysis) -> pl.DataFrame:
            return pl.concat(
                association_table(analysis, read_outcome(analysis.reader, name, by=term), term)
                for name in names
                for term in terms
            )

        return self._recorded(Call.of("test", tuple(names), tuple(terms), where=where), table)

    def survival(
        self,
        time: str,
        event: str,
        at: Sequence[float] | None = None,
        by: str | Iterable[str] | None = None,
        *,
        where: str | None = None,
        confidence: float | None = None,
    ) -> pl.DataFrame:
        """The Kaplan-Meier curve of each group, at the times `at` or else at each event."""
        groups = self._by_wave(self._names(by))
        times = None if at is None else checked_times(at)

        def curves(times: Sequence[float] | None) -> Callable[[Analysis], pl.DataFrame]:
            return lambda analysis: survival_table(analysis, time, event, times, groups)

        call = Call.of("survival", time, event, times, groups, where=where)
        table = self._recorded(call, curves(times), confidence)
        if times is None:
            self._curves[call] = self._results[call]
            # The times of events are single respondents' own, and a report is passed around.
            self._recorded(call, curves(round_times(table["time"].to_numpy().max())))
        return table

    def _recorded(
        self,
        call: Call,
        table: Callable[[Analysis], pl.DataFrame],
        confidence: float | None = None,
    ) -> pl.DataFrame:
        """The report gets it at the fit's own level, which it states for all its intervals."""
        settings = self._settings(where=call.where)
        for option in ("standardize", "rolling"):
            if getattr(settings, option) is not None:
                raise UsageError(f"{usage(option)} is for estimates, not for {call.method}.")
        self._results[call] = table(self._analysis(settings))
        if confidence is None:
            return self._results[call]
        return table(self._analysis(self._settings(where=call.where, confidence=confidence)))

    def _analysis(self, settings: Settings) -> Analysis:
        weighting = self.weighting
        if name := settings.multiply_by:
            is_for_all = name == self.problem.settings.multiply_by
            self.context.note((_MULTIPLIED if is_for_all else _MULTIPLIED_FOR_SOME).format(name))
            factors = factors_for(self.setup.reader, name, weighting)
            weighting = MultipliedWeights(weighting, factors)
        reader = self.setup.reader
        return Analysis(weighting, reader, settings, self.context, self.name, self.user_scale)

    def _tests(
        self, outcomes: Sequence[Outcome], by: Term, settings: Settings, wave: str | None
    ) -> list[FTest | None]:
        return tests_of_tables(replace(self._analysis(settings), wave=wave), outcomes, by)

    def _unadjusted(self, name: str) -> Fit:
        return unadjusted_fit(self.setup, name)

    def _methods_in_use(self) -> tuple[str | None, str | None]:
        return None if isinstance(self.method, Unadjusted) else self.method.name, None

    def _evidence(self) -> Evidence:
        return Evidence(self.problem, self.weighting.weights, self.weighting.problem)

    def estimates_of(
        self,
        outcomes: Sequence[Outcome],
        by: Sequence[str],
        request: Request,
        settings: Settings,
    ) -> list[Estimates]:
        return WeightedEstimates(self._analysis(settings), by, request).of(outcomes)


def unadjusted_fit(setup: Setup, name: str) -> WeightedFit:
    """Its notes would only repeat those of the fit that it stands beside."""
    return WeightedFit(Unadjusted(select=None), setup.quiet(), name)
