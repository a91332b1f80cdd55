"""Estimates from a model that predicts one value for each unit, refitted in replicates."""

from collections.abc import Callable

import numpy as np

from evenhand.alignment.outcomes import Outcome
from evenhand.arrays import Flags, Floats
from evenhand.inference.models.answers import Approximation, Question
from evenhand.inference.models.domain_sums import mean_predictions
from evenhand.inference.models.predictors import Predictor
from evenhand.inference.models.subsample_error import with_subsample_error
from evenhand.inference.variance.resampling import Resampling
from evenhand.population.tabulator import Kind
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.problem.support import covered
from evenhand.spec.variables import Rows

_EXCERPT_ROWS = 20_000
_EXCERPT_ROWS_PER_DOMAIN = 50

Refit = Callable[[Problem, Outcome, Context], Predictor]
Correction = Callable[[Predictor, int | None], Floats]


def imputed_means(
    predictor: Predictor,
    refit: Refit,
    question: Question,
    resampling: Resampling,
    correction: Correction = lambda *_: np.zeros(1),
) -> Approximation:
    """The population's mean prediction.

    `correction` adds to it, given a predictor and the number of its replicate.
    """
    problem = question.problem
    domains = question.domains
    context = resampling.context
    excerpt = None if problem.population.kind == Kind.SURVEY else _excerpt(question, context)

    def on_excerpt(fitted: Predictor, varied: Problem) -> Floats:
        rows = covered(problem, varied.population.survey[0]) if excerpt is None else excerpt
        return mean_predictions(fitted, [rows], domains)

    def replicate_means(replicate: int) -> Floats:
        def work(varied: Problem, kept: Flags, quiet: Context) -> Floats:
            fitted = refit(varied, question.outcome.take(kept), quiet)
            return on_excerpt(fitted, varied) + correction(fitted, replicate)

        return resampling.rerun(replicate, work)

    # The estimate rests on every row. How it varies between replicates shows well enough in some of
    # them.
    corrected = correction(predictor, None)
    estimate = (
        mean_predictions(predictor, question.population_batches(context), domains) + corrected
    )
    replicated = np.array([replicate_means(replicate) for replicate in range(len(resampling))])
    deviations = replicated - (on_excerpt(predictor, problem) + corrected)
    found = Approximation(
        estimate,
        resampling.standard_errors(deviations),
        min(problem.design.freedom, resampling.freedom),
        predictor,
        lambda: resampling.covariances(deviations),
    )
    return with_subsample_error(found, predictor, question)


def implied_weights(problem: Problem) -> Floats:
    """Roughly how much each respondent counts in a regression's mean: one sweep of raking."""
    weights = problem.base_weights
    for cells in problem.one_way_cells():
        cell_of_row = cells.locate(problem.sample)
        weights = (
            weights * cells.counts[cell_of_row] / np.bincount(cell_of_row, weights)[cell_of_row]
        )
    return weights


def _excerpt(question: Question, context: Context) -> Rows:
    """Some rows of every domain, each kept with a chance in proportion to its weight."""
    domains = question.domains
    random = context.afresh().random
    parts = []
    wanted = max(_EXCERPT_ROWS_PER_DOMAIN, _EXCERPT_ROWS / len(domains))
    for rows in question.population_batches(context):
        chances = (rows.weights * wanted / domains.counts[domains.locate(rows)]).clip(max=1)
        kept = random.random(len(rows)) < chances
        parts.append(rows.take(kept).weighted(rows.weights[kept] / chances[kept]))
    return Rows.stack(parts)
