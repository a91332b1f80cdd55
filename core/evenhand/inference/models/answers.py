"""What a model is asked, and its answer: posterior draws, or estimates with standard errors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.alignment.cells import Cells
from evenhand.alignment.outcomes import Outcome
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import FitError
from evenhand.inference.intervals import share_interval
from evenhand.inference.models.convergence import (
    MAX_R_HAT,
    MIN_EFFECTIVE_DRAWS,
    Convergence,
    Mixing,
    pool_chains,
)
from evenhand.inference.models.predictors import Predictor
from evenhand.inference.skewness import skewed_interval, skewness_of_means
from evenhand.inference.table import Summary
from evenhand.inference.variance.influence import DomainRatios
from evenhand.inference.variance.leverage import Allowance, HighLeverage
from evenhand.population.tabulator import Kind
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.problem.reference import with_progress
from evenhand.problem.support import covered, with_unsampled
from evenhand.problem.targets import covered_share
from evenhand.spec.variables import Rows
from evenhand.tables.factors import group_rows
from evenhand.usage import usage

_MAX_DOUBLINGS = 6
_DOUBLINGS_BEFORE_POOLING = 3


@dataclass(frozen=True)
class Question:
    """The mean of an outcome in each of the population's `domains`.

    Every row of the problem has answered.
    """

    problem: Problem
    outcome: Outcome
    domains: Cells

    @cached_property
    def respondents(self) -> Floats:
        """Their number in each domain."""
        return self.by_domain(np.ones(len(self.problem.sample)))

    @cached_property
    def respondent_totals(self) -> Floats:
        """The respondents' own totals, as parts x domains."""
        return np.array([self.by_domain(values) for _, values in self.outcome.parts()])

    @cached_property
    def sizes(self) -> Floats:
        """Each domain's units, without those that `--unsampled drop` leaves out."""
        problem = self.problem
        domains = self.domains
        if problem.settings.unsampled != "drop":
            return domains.counts
        gaps = [cells.name for cells in with_unsampled(problem, problem.one_way_cells())]
        if problem.population.kind == Kind.MARGINS:
            others = [(name,) for name in gaps if name not in domains.term]
            return covered(problem, domains.rows).weights * covered_share(problem, others)
        rows = covered(
            problem,
            problem.population.cells([tuple(dict.fromkeys([*domains.term, *gaps]))])[0].rows,
        )
        return np.bincount(domains.locate(rows), rows.weights).astype(np.float64)

    @cached_property
    def domain_of_row(self) -> Integers:
        """Or -1, where the population has nobody in the respondent's domain."""
        return self.domains.locate(self.problem.sample).astype(np.intp)

    @cached_property
    def freedom(self) -> Floats:
        """Each domain's own degrees of freedom under the design."""
        design = self.problem.design
        members = group_rows(self.domain_of_row, len(self.domains))
        return np.array([design.degrees_of_freedom(rows) for rows in members], dtype=np.float64)

    @cached_property
    def skewness(self) -> Floats:
        """Of each domain's mean of a number.

        A share's interval allows for its skew in another way.
        """
        if self.outcome.is_share:
            return np.zeros(len(self.domains))
        inside = self.domain_of_row >= 0
        means = self.respondent_totals[0] / self.respondents.clip(min=1)
        return skewness_of_means(
            (self.outcome.values - means[self.domain_of_row])[inside],
            self.respondents,
        )

    def domain_means(self, values: Floats) -> DomainRatios:
        """Of a value for each respondent, as a statistic of their weights."""
        inside = (self.domain_of_row >= 0).astype(np.float64)
        return DomainRatios(
            values * inside,
            inside,
            self.domain_of_row.clip(min=0),
            len(self.domains),
        )

    def allowance(self, leverage: HighLeverage | None) -> Allowance:
        if leverage is None:
            return Allowance.none(len(self.domains))
        return leverage.allowance(
            self.domain_of_row >= 0,
            self.domain_of_row.clip(min=0),
            len(self.domains),
        )

    def is_constant(self) -> Flags:
        """In which domains every respondent gave the same answer."""
        values = self.outcome.values
        members = group_rows(self.domain_of_row, len(self.domains))
        return np.array([len(rows) > 0 and np.ptp(values[rows]) == 0 for rows in members])

    def by_domain(self, values: Floats) -> Floats:
        """The totals of a value for each respondent."""
        totals = np.bincount(self.domain_of_row + 1, values, len(self.domains) + 1)
        return totals[1:].astype(np.float64)

    def population_batches(self, context: Context, *, whole: bool = False) -> Iterator[Rows]:
        """Of a frame past the limit, its subsample, unless the `whole` is asked for."""
        population = self.problem.population
        by = self.domains.term
        if not whole and (subsample := population.subsample(by=by)):
            context.note(subsample.note)
        for rows in with_progress(
            population.batches() if whole else population.representatives(by=by),
            population.size or 1.0,
            "averaging over the population",
            context,
        ):
            yield covered(self.problem, rows)


@dataclass(frozen=True)
class Posterior:
    """`draws` is parts x domains x chains x draws.

    `longer` runs the sampler on, unless its length is fixed.
    """

    draws: Floats
    longer: Callable[[], Posterior] | None = None
    predictor: Predictor | None = None  # The model behind the draws, for diagnostics.

    sizes: Floats | None = None  # Of the domains, where the method knows better than the question.
    # Set if the chains never agreed, and the draws have been widened for that.
    before_pooling: Mixing | None = None
    units: Floats | None = None  # Draws of the sizes, as domains x chains x draws, if they vary.

    def degrees_of_freedom(self, question: Question) -> Floats:
        return np.full(len(question.domains), np.inf)

    def covariances(self) -> Floats:
        """As parts x domains x domains."""
        draws = self.draws.reshape(*self.draws.shape[:2], -1)
        deviations = draws - draws.mean(axis=2, keepdims=True)
        return np.asarray(deviations @ deviations.transpose(0, 2, 1) / draws.shape[2])

    @property
    def mixing(self) -> Mixing:
        return self.before_pooling or self._convergence.worst()

    @property
    def is_pooled(self) -> bool:
        return self.before_pooling is not None

    @cached_property
    def _convergence(self) -> Convergence:
        return Convergence(self.draws)

    def converged(self, what: str) -> Posterior:
        """After running on until the chains agree. Those of a model with modes are then pooled."""
        has_modes = self.predictor is not None and self.predictor.has_modes
        posterior = self
        for _ in range(_DOUBLINGS_BEFORE_POOLING if has_modes else _MAX_DOUBLINGS):
            if posterior.longer is None or posterior._convergence.passes():
                return posterior
            posterior = posterior.longer()
        if posterior._convergence.passes():
            return posterior
        if has_modes:
            return replace(
                posterior,
                draws=pool_chains(posterior.draws),
                longer=None,
                before_pooling=posterior.mixing,
            )
        raise FitError(
            f"The chains for {what} have not converged ({posterior.mixing}) after "
            f"{2**_MAX_DOUBLINGS} times their first length. R-hat must be at most {MAX_R_HAT}, "
            f"with {MIN_EFFECTIVE_DRAWS} effective draws.",
            "Use fewer variables or groups, or fix the length yourself with "
            f"{usage('options', {'draws': 2000})}.",
        )

    def summaries(self, question: Question, confidence: float) -> list[Summary]:
        """For each part: the median, the standard deviation and the equal-tailed interval."""
        draws = self.draws.reshape(*self.draws.shape[:2], -1)
        median, lower, upper = np.quantile(
            draws,
            [0.5, (1 - confidence) / 2, (1 + confidence) / 2],
            axis=2,
        )
        if question.outcome.is_share:
            # Draws that were widened for their chains' disagreement can overshoot.
            lower, upper = np.clip([lower, upper], 0, 1)
        if question.outcome.levels:
            # Medians of shares need not add up to 1.
            median = (median / median.sum(axis=0)).clip(lower, upper)
        return list(map(Summary, median, draws.std(axis=2), lower, upper, strict=True))


@dataclass(frozen=True)
class Approximation:
    """Estimates and standard errors, as parts x domains.

    `freedom` is a ceiling on each domain's own.
    """

    estimates: Floats
    errors: Floats
    freedom: Floats | float
    predictor: Predictor | None = None
    # As parts x domains x domains, for differences between them.
    covariances: Callable[[], Floats] | None = None
    sizes: Floats | None = None  # Of the domains, where the method knows better than the question.

    def degrees_of_freedom(self, question: Question) -> Floats:
        return np.minimum(question.freedom, self.freedom)

    def allowing(self, allowance: Allowance) -> Approximation:
        factors = allowance.factors
        covariances = self.covariances
        return replace(
            self,
            errors=self.errors * factors,
            freedom=np.minimum(self.freedom, allowance.freedom),
            covariances=covariances and (lambda: covariances() * np.outer(factors, factors)),
        )

    def summaries(self, question: Question, confidence: float) -> list[Summary]:
        estimates = self.estimates
        respondents = question.respondents
        freedom = self.degrees_of_freedom(question)
        # Without two units, or two answers, a domain has no residual to measure, which is not the
        # same as no error.
        shows_error = (freedom > 0) & (question.outcome.is_share or ~question.is_constant())
        errors = np.where(shows_error, self.errors, np.nan)
        lower, upper = skewed_interval(estimates, errors, question.skewness, confidence, freedom)
        if question.outcome.is_share:
            # A correction or a linear model can overshoot, and then there is no logit.
            inside = (estimates > 0.001) & (estimates < 0.999)
            estimates = estimates.clip(0, 1)
            limits = share_interval(estimates, errors, confidence, freedom, np.ones(1))
            lower, upper = np.where(inside, limits, np.clip([lower, upper], 0, 1))
            # Where everyone gave one answer, no replicate varies. The exact binomial limit still
            # holds.
            seen = question.respondent_totals / np.maximum(respondents, 1)
            least, most = share_interval(seen, errors, confidence, freedom, respondents)
            alike = (seen == 0) | (seen == 1)
            lower, upper = np.where(
                alike,
                [np.minimum(lower, least), np.maximum(upper, most)],
                [lower, upper],
            )
        return list(map(Summary, estimates, errors, lower, upper, strict=True))


Answer = Posterior | Approximation


@dataclass(frozen=True)
class Run:
    """A question that a model has answered."""

    question: Question
    answer: Answer

    def summaries(self, confidence: float) -> list[Summary]:
        return self.answer.summaries(self.question, confidence)
