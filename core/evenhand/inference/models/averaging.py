"""From a model's predictions to draws of the population's means."""

from dataclasses import dataclass

import numpy as np

from evenhand.alignment.cells import Cells
from evenhand.arrays import Floats
from evenhand.inference.models.answers import Posterior, Question
from evenhand.inference.models.domain_sums import Sums, population_sums, sum_by_domain
from evenhand.inference.models.predictors import Predictor
from evenhand.inference.models.sandwich import for_uneven_noise, with_sandwich
from evenhand.inference.models.subsample_error import draws_of_error, subsample_covariances
from evenhand.inference.variance.influence import DomainRatios
from evenhand.population.from_table import subsampler_of
from evenhand.problem.context import Context
from evenhand.problem.reference import Reference, survey_reference

_ROUNDING = 1e-6  # Units. A subsample's weights add up to a whole number only this nearly.
_LEAST_SHARE = 1e-9


def population_posterior(predictor: Predictor, question: Question, context: Context) -> Posterior:
    """The mean prediction.

    In a linked frame it is Chen's estimator, in which respondents' answers replace theirs.
    """
    # Known totals are met by the rows on which the model was shifted, which are all of them.
    batches = question.population_batches(context, whole=predictor.meets_totals)
    domains = question.domains
    everyone = population_sums(predictor, batches, domains)
    corrections = _Corrections(predictor, question, everyone, context.random)
    with np.errstate(invalid="ignore"):
        means = everyone.means / everyone.members
        if predictor.likelihood_weights is None:
            means = corrections.for_independent_rows(means)
        else:
            means = corrections.under_design(means)
        if (survey := survey_reference(question.problem)) and survey.design:
            deviates = context.random.standard_t(max(survey.design.freedom, 3), means.shape)
            means += np.sqrt(survey_variances(predictor, survey, domains))[:, None] * deviates
    members = everyone.members
    if not predictor.meets_totals:
        means, members = corrections.for_subsample(means)
    if question.outcome.is_share:
        means = means.clip(0, 1)

    def longer() -> Posterior:
        return population_posterior(predictor.longer(), question, context)

    by_chain = (len(domains), predictor.chains, -1)
    return Posterior(
        means.transpose(0, 2, 1).reshape(predictor.parts, *by_chain),
        longer if predictor.can_run_longer else None,
        predictor,
        units=members.T.reshape(by_chain) if predictor.membership else None,
    )


@dataclass(frozen=True)
class _Corrections:
    """Each takes draws of the mean prediction, as parts x draws x domains, and gives new ones."""

    predictor: Predictor
    question: Question
    everyone: Sums
    random: np.random.Generator

    @property
    def _uses_link(self) -> bool:
        """Not under a design: the weighted model describes everyone, not those left out."""
        return self.question.problem.is_part_of_frame and self.predictor.likelihood_weights is None

    def for_independent_rows(self, means: Floats) -> Floats:
        predictor = self.predictor
        if predictor.noise is None or predictor.noise_is_even:
            return self._for_finite_population(means)
        correction = for_uneven_noise(means, predictor, self.question)
        return correction.applied(self._for_finite_population(means))

    def under_design(self, means: Floats) -> Floats:
        means = with_sandwich(means, self.predictor, self.question, self.random)
        return self._for_finite_population(means)

    def for_subsample(self, means: Floats) -> tuple[Floats, Floats]:
        """Also the numbers of members, which have that error too where a model says who counts."""
        predictor = self.predictor
        members = self.everyone.members
        has_sizes = predictor.membership is not None
        covariances = subsample_covariances(predictor, self.question, with_sizes=has_sizes)
        if covariances is None:
            return means, members
        if self._uses_link:
            # Where everyone answered, no prediction is used.
            covariances[np.abs(self.everyone.units - self.question.respondents) <= _ROUNDING] = 0
        errors = draws_of_error(covariances, predictor.draws, self.random)
        if has_sizes:
            members = members * (1 + errors[-1])
        return means + errors[: predictor.parts], members

    def _of_respondents(self, weights: Floats) -> Sums:
        rows = self.question.problem.sample.weighted(weights)
        return sum_by_domain(self.predictor, [rows], self.question.domains)

    def _for_finite_population(self, means: Floats) -> Floats:
        if not self.question.problem.population.counts_units:
            return means
        return self._with_own_answers(means) if self._uses_link else self._with_few_units(means)

    def _with_own_answers(self, means: Floats) -> Floats:
        """Those under known totals keep their predictions, which add up to those totals."""
        everyone = self.everyone
        question = self.question
        is_free = np.where(self.predictor.is_fixed(question.problem.sample), 0.0, 1.0)
        respondents = self._of_respondents(is_free)
        answers = np.array(
            [question.by_domain(own * is_free) for _, own in question.outcome.parts()]
        )
        others = everyone.members - respondents.units
        others[np.abs(others) < _ROUNDING] = 0
        noise = self._noise(everyone.variances - respondents.variances, means)
        of_others = (everyone.means - respondents.means + noise) * (others > 0)
        if question.outcome.is_share:
            of_others = of_others.clip(0, others)
        # A domain with more respondents than units cannot hold them, and keeps its prediction.
        return np.where(others >= 0, (answers[:, None] + of_others) / everyone.members, means)

    def _with_few_units(self, means: Floats) -> Floats:
        """Unlinked counts may be thousands, or of other people, so they never narrow an interval.

        Whole counts still widen that of a domain so small that its units' own noise outweighs what
        a link would gain.
        """
        everyone = self.everyone
        are_whole = np.allclose(everyone.units, everyone.units.round(), rtol=0, atol=_ROUNDING)
        if not (are_whole or subsampler_of(self.question.problem.population.tabulator)):
            return means
        members = np.atleast_2d(everyone.members).mean(axis=0)
        unsampled = (1 - self.question.respondents / members).clip(min=0)
        noise = unsampled * everyone.variances.mean(axis=1, keepdims=True) / members**2
        gain = (1 - unsampled**2) * means.var(axis=1, keepdims=True)
        return means + self._noise(noise - gain, means)

    def _noise(self, variances: Floats, means: Floats) -> Floats:
        """Draws of the units' own noise. What one level of an outcome gains, the others lose."""
        variances = variances.clip(min=0)
        deviates = self.random.standard_normal(means.shape)
        if self.question.outcome.levels is None:
            return np.asarray(np.sqrt(variances) * deviates)
        # Multinomial counts are independent Poisson ones, given their total.
        rates = variances / (1 - means.mean(axis=1, keepdims=True)).clip(min=_LEAST_SHARE)
        independent = np.sqrt(rates) * deviates
        shares = np.nan_to_num(rates / rates.sum(axis=0))
        return np.asarray(independent - shares * independent.sum(axis=0))


def survey_variances(predictor: Predictor, survey: Reference, domains: Cells) -> Floats:
    """The linearised variance of a reference survey's mean prediction, as parts x domains."""
    rows = survey.rows
    domain_of_row = domains.locate(survey.rows).clip(min=0)
    counted = predictor.membership.mean(rows)[0] if predictor.membership else np.ones(len(rows))
    means = [
        DomainRatios(predicted * counted, counted, domain_of_row, len(domains))
        for predicted in predictor.mean(rows)
    ]
    return np.array(
        [[survey.variance(values) for values in part.influences(rows.weights)] for part in means],
    )
