"""Weights times a probability, such as turnout. Errors still count the adjustment before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.alignment.outcomes import Probabilities, read_outcome
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError
from evenhand.inference.variance.estimators import Errors, Variance
from evenhand.inference.variance.influence import DomainRatios, DomainStatistic, Statistic, Summands
from evenhand.inference.variance.leverage import HighLeverage
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.usage import usage


def factors_for(reader: SampleReader, name: str, weighting: FittedWeights) -> Floats:
    """For the rows of the weighting's problem."""
    positions = weighting.problem.positions
    return read_probabilities(reader, name, positions[weighting.weights != 0]).values[positions]


def read_probabilities(reader: SampleReader, name: str, weighted: Integers) -> Probabilities:
    """For the sample's rows. Only those at the positions `weighted` need have one."""
    outcome = read_outcome(reader, name, counts_answers=True)
    way_out = f"Make a number from 0 to 1 for every respondent with {usage('define')}."
    if outcome.levels is not None:
        raise DataError(f"{name} has levels, so it is no probability.", way_out, variable=name)
    values = outcome.values
    is_weighted = np.zeros(len(values), dtype=bool)
    is_weighted[weighted] = True
    for fault, rows in (
        ("blank", np.isnan(values)),
        ("outside 0 to 1", (values < 0) | (values > 1)),
    ):
        if (wrong := rows & is_weighted).any():
            message = f"The probability {name} is {fault} in {reader.sample.name_rows(wrong)}."
            raise DataError(message, way_out, variable=name)
    if not values[is_weighted].any():
        raise DataError(f"The probability {name} is 0 for everyone.", way_out, variable=name)
    return Probabilities(name, np.where(is_weighted, values, 0.0))


class MultipliedWeights(FittedWeights):
    """For analyses, which ask only for what is here."""

    def __init__(self, adjusted: FittedWeights, factors: Floats) -> None:
        self.problem = adjusted.problem
        self.context = adjusted.context
        self.weights = adjusted.weights * factors
        self._adjusted = adjusted
        self._factors = factors

    @cached_property
    def variance(self) -> Variance:
        return _MultipliedVariance(self._adjusted.variance, self._factors)

    @cached_property
    def leverage(self) -> HighLeverage | None:
        leverage = self._adjusted.leverage
        return leverage and replace(leverage, weights=self.weights)

    def among(self, rows: Flags) -> FittedWeights:
        if rows.all():
            return self
        return MultipliedWeights(self._adjusted.among(rows), self._factors[rows])


@dataclass(frozen=True)
class _MultipliedVariance:
    """A statistic of the product is one of the adjusted weights too, by the chain rule."""

    adjusted: Variance
    factors: Floats

    @property
    def freedom(self) -> float:
        return self.adjusted.freedom

    def standard_errors(self, statistic: Statistic) -> Floats:
        return self.adjusted.standard_errors(self._of_adjusted(statistic))

    def covariances(self, statistic: Statistic) -> Floats:
        return self.adjusted.covariances(self._of_adjusted(statistic))

    def of_domains(self, statistics: Sequence[DomainStatistic], *, compared: bool) -> list[Errors]:
        multiplied = [_of_domains(own, self.factors) for own in statistics]
        return self.adjusted.of_domains(multiplied, compared=compared)

    def _of_adjusted(self, statistic: Statistic) -> Statistic:
        if isinstance(statistic, DomainStatistic):
            return _of_domains(statistic, self.factors)
        return _Multiplied(statistic, self.factors)


def _of_domains(statistic: DomainStatistic, factors: Floats) -> DomainStatistic:
    if isinstance(statistic, DomainRatios) and statistic.denominator is None:
        # A design that pools strata tells a total by its type.
        return replace(statistic, numerator=statistic.numerator * factors)
    return _MultipliedDomains(statistic, factors)


@dataclass(frozen=True)
class _Multiplied:
    statistic: Statistic
    factors: Floats

    def at(self, weights: Floats) -> Floats:
        return self.statistic.at(weights * self.factors)

    def at_each(self, replicates: Sequence[Floats]) -> Floats:
        return self.statistic.at_each([weights * self.factors for weights in replicates])

    def influences(self, weights: Floats) -> Iterator[Floats]:
        return (own * self.factors for own in self.statistic.influences(weights * self.factors))


class _MultipliedDomains(DomainStatistic):
    def __init__(self, statistic: DomainStatistic, factors: Floats) -> None:
        self.domain_of_row = statistic.domain_of_row
        self.domains = statistic.domains
        self._statistic = statistic
        self._factors = factors

    @property
    def summands(self) -> Summands:
        summands = self._statistic.summands
        return summands._replace(columns=tuple(own * self._factors for own in summands.columns))

    def of_totals(self, totals: Floats) -> Floats:
        return self._statistic.of_totals(totals)

    def influence(self, weights: Floats) -> Floats:
        return self._statistic.influence(weights * self._factors) * self._factors
