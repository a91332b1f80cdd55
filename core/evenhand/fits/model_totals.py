"""A model's totals, from its means and the sizes of their domains."""

import numpy as np

from evenhand.arrays import Floats
from evenhand.inference.intervals import critical_values
from evenhand.inference.models.answers import Posterior, Question, Run
from evenhand.inference.table import Summary
from evenhand.problem.reference import survey_reference


def total_summaries(run: Run, confidence: float) -> list[Summary]:
    answer = run.answer
    sizes = run.question.sizes if answer.sizes is None else answer.sizes
    means = run.summaries(confidence)
    if isinstance(answer, Posterior) and answer.units is not None:
        totals = _from_draws(means, answer.draws, answer.units, confidence)
    else:
        totals = [Summary(*(values * sizes for values in mean)) for mean in means]
    return [
        _with_error_of_sizes(total, mean, sizes, run.question, confidence)
        for total, mean in zip(totals, means, strict=True)
    ]


def _from_draws(
    means: list[Summary],
    draws: Floats,
    units: Floats,
    confidence: float,
) -> list[Summary]:
    """The estimates are products, so that those of an outcome's levels add up."""
    totals = (draws * units).reshape(*draws.shape[:2], -1)
    lower, upper = np.quantile(totals, [(1 - confidence) / 2, (1 + confidence) / 2], axis=2)
    estimates = [mean.estimate * np.median(units, axis=(1, 2)) for mean in means]
    return list(map(Summary, estimates, totals.std(axis=2), lower, upper, strict=True))


def _with_error_of_sizes(
    total: Summary,
    mean: Summary,
    sizes: Floats,
    question: Question,
    confidence: float,
) -> Summary:
    """Any that a reference survey gives them."""
    domains = question.domains
    if (
        survey := survey_reference(question.problem.covering(sizes.sum() / domains.counts.sum()))
    ) is None:
        return total
    domain_of_row = domains.locate(survey.rows)
    size_errors = np.sqrt(
        [survey.variance((domain_of_row == domain) * 1.0) for domain in range(len(domains))],
    )
    # The two errors come from one survey and may go together, so they add up in full.
    extra = np.abs(mean.estimate) * size_errors
    reach = (
        critical_values(confidence, np.array(survey.design.freedom if survey.design else np.inf))
        * extra
    )
    return Summary(total.estimate, total.se + extra, total.lower - reach, total.upper + reach)
