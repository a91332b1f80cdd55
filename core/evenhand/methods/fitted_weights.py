"""One run of a weighter on one problem: its checked weights, and their variance."""

from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from evenhand.alignment.population import Need
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, PluginError, UsageError, listing
from evenhand.inference.variance.estimators import Linearisation, Replication, Variance
from evenhand.inference.variance.leverage import HighLeverage, high_leverage
from evenhand.inference.variance.own_strata import OwnStrata
from evenhand.inference.variance.resampling import Resampling
from evenhand.methods.base_weights import require_base_weights_used
from evenhand.methods.contracts import Weighter, Weights
from evenhand.methods.trimming import report_cut, trimmed
from evenhand.methods.unadjusted import Unadjusted
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.problem.reference import survey_reference
from evenhand.spec.trim import Multiples, Percentiles
from evenhand.usage import usage

MAX_REPLICATE_WEIGHTS = 250_000_000
_REPLICATE_WEIGHTS_AT_ONCE = 8_000_000


class Weighs(Protocol):
    """A weighter once its choices are made, or several side by side."""

    @property
    def name(self) -> str: ...

    @property
    def need(self) -> Need: ...

    @property
    def honours_base_weights(self) -> bool: ...

    def covered_share(self, problem: Problem) -> float: ...

    def cells_to_keep(self, problem: Problem) -> list[Integers]: ...

    def weigh(self, problem: Problem, context: Context) -> Weights: ...


class ScaledWeights(Weights):
    """Of parts that each add up to a total of their own, which they are to keep."""


class FittedWeights:
    """`method` and `problem` are as the weighter's own choices left them."""

    def __init__(self, method: Weighs, problem: Problem, context: Context) -> None:
        self.method = method
        self.problem = problem.covering(method.covered_share(problem))
        self.context = context
        if self.trim:
            self.problem = self.problem.counting_copies()
        self.result = _checked(method.weigh(self.problem, context), method, self.problem)
        self._uncut = self.result.values
        self.weights = self._trimmed(self._uncut, self.problem)
        if self.weights is not self._uncut:
            # The method's residuals no longer describe these weights. Only replicates can.
            self.result = Weights(
                self.weights,
                replicate=self.result.replicate,
                leverage=self.result.leverage,
            )

    @classmethod
    def of(cls, weighter: Weighter, problem: Problem, context: Context) -> FittedWeights:
        """The weighter first makes its choices, such as which variables to keep."""
        weighter, problem = weighter.prepare(problem, context)
        if problem.selection:
            reasons = (
                f"{choice.label(problem.variables)} ({choice.reason})"
                for choice in problem.selection
            )
            context.note(f"Selected {listing(reasons, 6)}.")
        fitted = cls(weighter, problem, context)
        require_base_weights_used(weighter, fitted.problem, context)
        if fitted.weights is not fitted._uncut:
            report_cut(weighter, fitted.problem, fitted._uncut, fitted.weights, context.note)
        return fitted

    @property
    def trim(self) -> Multiples | Percentiles | None:
        """Groups have trimmed their own weights, and the sample shown beside a fit stays as is."""
        is_trimmed = isinstance(self.method, Weighter) and type(self.method) is not Unadjusted
        return self.problem.trim if is_trimmed else None

    def _trimmed(self, weights: Floats, problem: Problem) -> Floats:
        return trimmed(weights, problem.copies, trim) if (trim := self.trim) else weights

    @property
    def wants_replicates(self) -> bool:
        """Whether the user asked for them, or the sample came with its own."""
        return self.problem.settings.wants_replicates or self.problem.design.is_imported

    @cached_property
    def variance(self) -> Variance:
        settings = self.problem.settings
        result = self.result
        counts_survey = (
            result.reference_deviations is not None or survey_reference(self.problem) is None
        )
        if result.residuals and counts_survey and not self.wants_replicates:
            if self.problem.design.pools_strata and self.method.need == Need.NOTHING:
                return OwnStrata(self.problem, self.weights, result.residuals)
            return Linearisation(
                self.problem,
                self.weights,
                result.residuals,
                result.reference_deviations,
                result.projection,
            )
        if settings.variance == "taylor":
            raise UsageError(
                f"{self.method.name} has no linearised variance here.",
                f"Use {usage('variance', 'bootstrap')}.",
            )
        is_unadjusted = isinstance(self.method, Unadjusted) and not self.trim
        given = self.resampling.base_weights_as_they_are() if is_unadjusted else None
        return Replication(self.weights, given or list(self.replicates), self.resampling)

    @cached_property
    def leverage(self) -> HighLeverage | None:
        return high_leverage(self.result.leverage, self.weights, self.problem, self.context)

    @cached_property
    def resampling(self) -> Resampling:
        cells = (
            None if self.method.honours_base_weights else self.method.cells_to_keep(self.problem)
        )
        return Resampling(self.problem, self.weights, self.context, cells)

    @cached_property
    def replicates(self) -> Floats:
        """The adjustment made afresh in each replicate, as replicates x rows."""
        count = len(self.resampling)
        rows = len(self.weights)
        # Imported ones are in memory already.
        if count * rows > MAX_REPLICATE_WEIGHTS and not self.problem.design.is_imported:
            raise DataError(
                f"{count:,} replicates of {rows:,} rows are past the limit of "
                f"{MAX_REPLICATE_WEIGHTS:,} weights.",
                f"Use fewer, or {usage('variance', 'taylor')}.",
            )
        weights = np.empty((count, rows))
        at_once = max(1, _REPLICATE_WEIGHTS_AT_ONCE // rows)
        solved = np.zeros(count, dtype=bool)
        if self.result.replicate:
            # It keeps the targets, so serves only while any reference survey stays as it is.
            fixed = self.resampling.first_of_reference
            for start in range(0, fixed, at_once):
                self.context.progress("fitting replicates", start, count)
                block = slice(start, min(start + at_once, fixed))
                self.resampling.fill_base_weights(start, weights[block])
                solved[block] = self.replicate(weights[block])
        if joint := self.result.replicate_with_survey:
            self.resampling.solve_with_survey(joint, weights, solved)
        for replicate in np.flatnonzero(~solved).tolist():
            weights[replicate] = self.resampling.rerun(replicate, self.reweigh)
        return weights

    def replicate(self, bases: Floats) -> Flags:
        """The method's shortcut, which it must have, and then any trimming."""
        shortcut = self.result.replicate
        assert shortcut is not None
        if not (trim := self.trim):
            return shortcut(bases)
        copies = bases / self.problem.base_weights
        solved = shortcut(bases) & (copies >= 0).all(axis=1)
        for replicate in np.flatnonzero(solved):
            bases[replicate] = trimmed(bases[replicate], copies[replicate], trim)
        return solved

    def reweigh(self, problem: Problem, kept: Flags, context: Context) -> Floats:
        """Weights for a replicate that has the rows `kept`, with 0 for the others."""
        weights = np.zeros(len(kept))
        if self.method.need == Need.NOTHING:
            # Nothing ties these weights to the population, so their total varies too.
            problem = problem.reweighted(
                problem.base_weights,
                total=float(problem.base_weights.sum()),
            )
        elif self.resampling.survey:
            problem = problem.covering(self.method.covered_share(problem))
        result = _checked(self.method.weigh(problem, context), self.method, problem)
        weights[kept] = self._trimmed(result.values, problem)
        return weights

    def among(self, rows: Flags) -> FittedWeights:
        """The same adjustment, made afresh for some of the respondents."""
        return (
            self
            if rows.all()
            else FittedWeights(self.method, self.problem.take(rows), self.context)
        )


def _checked(result: Weights, method: Weighs, problem: Problem) -> Weights:
    """A plugin's weights as doubles that add up to the problem's total."""
    if not isinstance(result, Weights):
        raise PluginError(
            f"The weighter {method.name} returned {type(result).__name__}, not Weights.",
        )
    values = np.asarray(result.values, dtype=np.float64)
    if values.shape != (len(problem.sample),):
        raise PluginError(
            f"The weighter {method.name} gave {values.size:,} weights for {len(problem.sample):,} "
            "rows.",
        )
    if not 0 < (total := values.sum()) < np.inf:
        raise PluginError(f"The weights of the weighter {method.name} add up to {total}.")
    if isinstance(result, ScaledWeights):
        return result
    return replace(result, values=values * (problem.total / total))
