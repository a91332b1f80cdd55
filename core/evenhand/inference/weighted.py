"""Estimates from weights: means, shares, totals, ratios and quantiles, by domain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.arrays import Flags, Floats, Integers
from evenhand.data.design import Design
from evenhand.inference.intervals import critical_values, share_interval, wald_interval
from evenhand.inference.statistics import DomainRatios, effective_size, weighted_quantiles
from evenhand.inference.table import Summary
from evenhand.inference.variance import Variance


@dataclass(frozen=True)
class WeightedSample:
    """Weighted rows in domains, of which those `answered` have the outcome. Blank values must be 0.

    `covariances`, if it is a list, gains those between the domains for each ratio or total that is estimated.
    """

    weights: Floats
    variance: Variance
    design: Design
    answered: Flags
    domain_of_row: Integers
    domains: int
    confidence: float
    covariances: list[Floats] | None = None

    @cached_property
    def members(self) -> list[Integers]:
        """The rows that each domain's estimate rests on."""
        rows = np.flatnonzero(self.answered & (self.weights != 0))
        rows = rows[np.argsort(self.domain_of_row[rows], kind="stable")]
        return np.split(rows, np.searchsorted(self.domain_of_row[rows], np.arange(1, self.domains)))

    @cached_property
    def freedom(self) -> Floats:
        return np.minimum([self.design.degrees_of_freedom(rows) for rows in self.members], float(self.variance.freedom))

    @cached_property
    def effective_n(self) -> Floats:
        return np.array([effective_size(self.weights[rows]) for rows in self.members])

    def mean(self, values: Floats) -> Summary:
        return self.ratio(values, self.answered.astype(np.float64))

    def share(self, indicator: Floats) -> Summary:
        share, se, _, _ = self.mean(indicator)
        return Summary(share, se, *share_interval(share, se, self.confidence, self.freedom, self.effective_n))

    def ratio(self, numerator: Floats, denominator: Floats) -> Summary:
        estimate, se = self._with_errors(numerator * self.answered, denominator * self.answered)
        # A ratio within a single unit has no deviation to measure, which is not the same as no error.
        se = np.where((self.freedom > 0) & ~np.isnan(estimate), se, np.nan)
        return Summary(estimate, se, *wald_interval(estimate, se, self.confidence, self.freedom))

    def total(self, values: Floats) -> Summary:
        estimate, se = self._with_errors(values, None)
        return Summary(estimate, se, *wald_interval(estimate, se, self.confidence, self.freedom))

    def quantile(self, values: Floats, share: float) -> Summary:
        """Woodruff: an interval for the distribution function at the quantile, read back through it."""
        estimate = self._quantiles(values, np.full((self.domains, 1), share))[0]
        below = self.mean((values <= estimate[self.domain_of_row]) * 1.0)
        lower, upper = self._quantiles(values, np.column_stack([below.lower, below.upper]))
        se = (upper - lower) / (2 * critical_values(self.confidence, self.freedom))
        return Summary(estimate, se, lower, upper)

    def _with_errors(self, numerator: Floats, denominator: Floats | None) -> tuple[Floats, Floats]:
        statistic = DomainRatios(numerator, denominator, self.domain_of_row, self.domains)
        if self.covariances is None:
            return statistic.at(self.weights), self.variance.standard_errors(statistic)
        self.covariances.append(self.variance.covariances(statistic))
        return statistic.at(self.weights), np.sqrt(self.covariances[-1].diagonal())

    def _quantiles(self, values: Floats, shares: Floats) -> Floats:
        pairs = zip(self.members, shares, strict=True)
        return np.array([weighted_quantiles(values[rows], self.weights[rows], at) for rows, at in pairs]).T
