"""From a model's predictions to draws of the population's means, a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.alignment.cells import Cells
from evenhand.arrays import Floats, Integers
from evenhand.errors import PluginError
from evenhand.inference.models.answers import Posterior, Question
from evenhand.inference.models.predictors import Predictor
from evenhand.inference.models.sandwich import for_design, for_uneven_noise, with_t_tails
from evenhand.inference.models.subsample_error import draws_of_error, subsample_covariances
from evenhand.inference.variance.influence import DomainRatios
from evenhand.population.from_table import subsampler_of
from evenhand.problem.context import Context
from evenhand.problem.reference import Reference, survey_reference
from evenhand.spec.variables import Rows

_ROUNDING = 1e-6  # Units. A subsample's weights add up to a whole number only this nearly.


class Sums(NamedTuple):
    means: Floats  # parts x draws x domains
    variances: Floats
    units: Floats  # domains
    members: Floats  # Those of the units who count: draws x domains, or just domains.


def population_posterior(predictor: Predictor, question: Question, context: Context) -> Posterior:
    """The mean prediction.

    In a linked frame it is Chen's estimator, in which respondents' answers replace theirs.
    """
    # Known totals are met by the rows on which the model was shifted, which are all of them.
    batches = question.population_batches(context, whole=predictor.meets_totals)
    everyone = _population_sums(predictor, batches, question.domains)
    with np.errstate(invalid="ignore"):
        means = everyone.means / everyone.members
        if predictor.likelihood_weights is None:
            means = _for_independent_rows(means, everyone, predictor, question, context.random)
        else:
            means = _under_design(means, everyone, predictor, question, context.random)
        if (survey := survey_reference(question.problem)) and survey.design:
            deviates = context.random.standard_t(max(survey.design.freedom, 3), means.shape)
            means += (
                np.sqrt(survey_variances(predictor, survey, question.domains))[:, None] * deviates
            )
    if not predictor.meets_totals:
        means = _with_subsample_error(means, everyone, predictor, question, context.random)
    if question.outcome.is_share:
        means = means.clip(0, 1)
    return Posterior(
        means.transpose(0, 2, 1).reshape(
            predictor.parts,
            len(question.domains),
            predictor.chains,
            -1,
        ),
        (lambda: population_posterior(predictor.longer(), question, context))
        if predictor.can_run_longer
        else None,
        predictor,
        units=everyone.members.T.reshape(len(question.domains), predictor.chains, -1)
        if predictor.membership
        else None,
    )


def mean_predictions(predictor: Predictor, batches: Iterable[Rows], domains: Cells) -> Floats:
    """Averaged over the draws too, as parts x domains."""
    return np.asarray(mean_predictions_of_each([predictor], batches, domains)[0])


def mean_predictions_of_each(
    predictors: Sequence[Predictor],
    batches: Iterable[Rows],
    domains: Cells,
) -> Floats:
    """As predictors x parts x domains, from one pass over the batches."""
    totals = np.zeros((len(predictors), predictors[0].parts, len(domains)))
    units = np.zeros(len(domains))
    for rows in batches:
        sums = [sum_by_domain(predictor, [rows], domains) for predictor in predictors]
        totals += [own.means.mean(axis=1) for own in sums]
        units += sums[0].units
    with np.errstate(invalid="ignore"):
        return totals / units


def sum_by_domain(predictor: Predictor, batches: Iterable[Rows], domains: Cells) -> Sums:
    means, variances = np.zeros((2, predictor.parts, predictor.draws, len(domains)))
    units = np.zeros(len(domains))
    for rows, edges, present in in_order_of_domains(batches, domains):
        totals = predictor.totals(rows, edges)
        means[..., present] += totals.means
        variances[..., present] += totals.variances
        units[present] += np.add.reduceat(rows.weights, edges[:-1])
    return Sums(means, variances, units, units)


def in_order_of_domains(
    batches: Iterable[Rows],
    domains: Cells,
) -> Iterator[tuple[Rows, Integers, Integers]]:
    """Each batch's rows that count, the edges between their domains, and those domains."""
    for rows in batches:
        domain_of_row = np.where(rows.weights > 0, domains.locate(rows), np.intp(-1))
        if len(domains) > 1 or domain_of_row.min() < 0:
            order = np.argsort(domain_of_row, kind="stable")[np.count_nonzero(domain_of_row < 0) :]
            rows = rows.take(order)
            domain_of_row = domain_of_row[order]
        if len(rows):
            starts = np.flatnonzero(np.diff(domain_of_row, prepend=-1))
            yield rows, np.append(starts, len(rows)), domain_of_row[starts]


def _population_sums(predictor: Predictor, batches: Iterable[Rows], domains: Cells) -> Sums:
    if (membership := predictor.membership) is None:
        return sum_by_domain(predictor, batches, domains)
    means, variances = np.zeros((2, predictor.parts, predictor.draws, len(domains)))
    members = np.zeros((predictor.draws, len(domains)))
    units = np.zeros(len(domains))
    for rows, edges, present in in_order_of_domains(batches, domains):
        units[present] += np.add.reduceat(rows.weights, edges[:-1])
        for some, starts, groups in predictor.stretches_of_groups(rows, edges):
            predicted = predictor.predict(some)
            weights = membership.predict(some)[0] * some.weights.astype(predicted.dtype)
            weighted = predicted * weights
            own = present[groups]
            members[:, own] += np.add.reduceat(weights, starts, axis=1)
            means[..., own] += np.add.reduceat(weighted, starts, axis=2)
            if predictor.noise is None:
                weighted *= predicted
                variances[..., own] -= np.add.reduceat(weighted, starts, axis=2)
    variances += means if predictor.noise is None else predictor.noise[:, None] * members
    return Sums(means, variances, units, members)


def _with_subsample_error(
    means: Floats,
    everyone: Sums,
    predictor: Predictor,
    question: Question,
    random: np.random.Generator,
) -> Floats:
    if (covariances := subsample_covariances(predictor, question)) is None:
        return means
    if question.problem.is_part_of_frame and predictor.likelihood_weights is None:
        # Where everyone answered, no prediction is used.
        covariances[np.isclose(everyone.units, question.respondents, rtol=0, atol=_ROUNDING)] = 0
    return means + draws_of_error(covariances, predictor.draws, random)


def _for_independent_rows(
    means: Floats,
    everyone: Sums,
    predictor: Predictor,
    question: Question,
    random: np.random.Generator,
) -> Floats:
    problem = question.problem
    is_uneven = predictor.noise is not None and not predictor.noise_is_even
    correction = for_uneven_noise(means, predictor, question) if is_uneven else None
    if problem.population.counts_units and not predictor.meets_totals:
        finite = _with_known_respondents if problem.is_part_of_frame else _with_few_units
        means = finite(means, everyone, predictor, question, random)
    return correction.applied(means) if correction else means


def _under_design(
    means: Floats,
    everyone: Sums,
    predictor: Predictor,
    question: Question,
    random: np.random.Generator,
) -> Floats:
    """A link goes unused: the weighted model describes everyone, not those who were left out."""
    problem = question.problem
    weights = predictor.likelihood_weights
    if weights is None or np.shape(weights) != (len(problem.sample),):
        raise PluginError("A predictor's likelihood_weights must have one for each respondent.")
    fitted = sum_by_domain(predictor, [problem.sample.weighted(weights)], question.domains)
    means = for_design(means, fitted.means, predictor, question).applied(means)
    freedom = problem.design.degrees_of_freedom(np.arange(len(weights)))
    means = with_t_tails(means, freedom, random)
    if problem.population.counts_units and not predictor.meets_totals:
        return _with_few_units(means, everyone, predictor, question, random)
    return means


def _with_known_respondents(
    means: Floats,
    everyone: Sums,
    predictor: Predictor,
    question: Question,
    random: np.random.Generator,
) -> Floats:
    sample = question.problem.sample
    domains = question.domains
    respondents = sum_by_domain(predictor, [sample.weighted(np.ones(len(sample)))], domains)
    others = everyone.members - respondents.units
    others[np.abs(others) < _ROUNDING] = 0
    noise = np.sqrt(
        (everyone.variances - respondents.variances).clip(min=0),
    ) * random.standard_normal(means.shape)
    unseen = (everyone.means - respondents.means + noise) * (others > 0)
    if question.outcome.is_share:
        unseen = unseen.clip(0, others)
    # A domain with more respondents than units cannot contain them, and keeps the plain prediction.
    return np.where(
        others >= 0,
        (question.respondent_totals[:, None] + unseen) / everyone.members,
        means,
    )


def _with_few_units(
    means: Floats,
    everyone: Sums,
    predictor: Predictor,
    question: Question,
    random: np.random.Generator,
) -> Floats:
    """Unlinked counts may be thousands, or of other people, so they never narrow an interval.

    Whole counts still widen that of a domain so small that its units' own noise outweighs what a
    link would gain.
    """
    are_whole = np.allclose(everyone.units, everyone.units.round(), rtol=0, atol=_ROUNDING)
    if not (are_whole or subsampler_of(question.problem.population.tabulator)):
        return means
    members = np.atleast_2d(everyone.members).mean(axis=0)
    unsampled = (1 - question.respondents / members).clip(min=0)
    noise = unsampled * everyone.variances.mean(axis=1, keepdims=True) / members**2
    gain = (1 - unsampled**2) * means.var(axis=1, keepdims=True)
    return np.asarray(
        means + np.sqrt((noise - gain).clip(min=0)) * random.standard_normal(means.shape),
    )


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
