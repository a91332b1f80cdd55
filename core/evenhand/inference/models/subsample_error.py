"""The error of a mean prediction that is taken over a subsample of the frame."""

from dataclasses import replace

import numpy as np

from evenhand.alignment.subsample import Excerpt
from evenhand.arrays import Floats, Integers
from evenhand.inference.models.answers import Approximation, Question
from evenhand.inference.models.predictors import Predictor
from evenhand.problem.support import covered
from evenhand.tables.factors import group_rows

_SOURCE_ROW = "(row of the excerpt)"


def subsample_covariances(
    predictor: Predictor,
    question: Question,
    *,
    with_sizes: bool = False,
) -> Floats | None:
    """Between the parts' mean predictions, as domains x parts x parts. None without a subsample.

    `with_sizes` adds a last part: the relative error in the number of a domain's units who count.
    """
    population = question.problem.population
    domains = question.domains
    if (subsample := population.subsample(by=domains.term)) is None:
        return None
    excerpt = subsample.excerpt()
    count = len(excerpt.rows)
    numbered = excerpt.rows.with_quantity(_SOURCE_ROW, np.arange(count, dtype=np.float64))
    # A model that adds variables splits each row into several, perhaps among several domains.
    rows = covered(question.problem, population.completed(numbered))
    rows = rows.take(domains.locate(rows) >= 0)
    source_rows = rows[_SOURCE_ROW].astype(np.intp)
    rows = rows.only(population.variables)
    domain_of_row = domains.locate(rows).astype(np.intp)
    weights = rows.weights
    if predictor.membership:
        weights = weights * predictor.membership.mean(rows)[0]
    sizes = np.bincount(domain_of_row, weights, len(domains)).clip(min=np.finfo(float).tiny)
    shares = weights / sizes[domain_of_row]

    pairs, pair_of_row = np.unique(domain_of_row * count + source_rows, return_inverse=True)
    domain_of_pair, row_of_pair = np.divmod(pairs, count)
    influences = []
    for predicted in predictor.mean(rows):
        means = np.bincount(domain_of_row, shares * predicted, len(domains))
        influences.append(np.bincount(pair_of_row, shares * (predicted - means[domain_of_row])))
    if with_sizes:
        units = excerpt.rows.weights[row_of_pair]
        even = units / np.bincount(domain_of_pair, units)[domain_of_pair]
        influences.append(np.bincount(pair_of_row, shares) - even)
    deviations = [
        _left_by_margins(excerpt, own, row_of_pair, domain_of_pair) * excerpt.scales[row_of_pair]
        for own in influences
    ]
    products = [
        [np.bincount(domain_of_pair, one * other, len(domains)) for other in deviations]
        for one in deviations
    ]
    return np.array(products, dtype=np.float64).transpose(2, 0, 1)


def _left_by_margins(
    excerpt: Excerpt,
    influence: Floats,
    rows: Integers,
    domains: Integers,
) -> Floats:
    """Each entry is of a row of the excerpt in a domain, and each domain is a total of its own."""
    if not excerpt.factors:
        return influence
    weights = excerpt.rows.weights
    left = np.zeros(len(influence))
    for own in group_rows(domains, int(domains.max()) + 1):
        of_rows = np.bincount(rows[own], influence[own], len(weights))
        left[own] = (weights * excerpt.residuals(of_rows / weights))[rows[own]]
    return left


def with_subsample_error(
    found: Approximation,
    predictor: Predictor,
    question: Question,
) -> Approximation:
    """For estimates that rest on the mean prediction over `question.population_batches`."""
    if (between_parts := subsample_covariances(predictor, question)) is None:
        return found
    variances = np.diagonal(between_parts, axis1=1, axis2=2).T
    known = found.covariances
    return replace(
        found,
        errors=np.sqrt(found.errors**2 + variances),
        covariances=known and (lambda: known() + np.array(list(map(np.diag, variances)))),
    )


def draws_of_error(covariances: Floats, draws: int, random: np.random.Generator) -> Floats:
    """As parts x draws x domains. Those of an outcome's levels add up to nothing."""
    variances, axes = np.linalg.eigh(covariances)
    roots = axes * np.sqrt(variances.clip(min=0))[:, None]
    deviates = random.standard_normal((*variances.shape, draws))
    return np.asarray((roots @ deviates).transpose(1, 2, 0))
