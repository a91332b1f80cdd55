"""A model's totals, from its means and the sizes of their domains."""

import numpy as np

from evenhand.inference.intervals import critical_values
from evenhand.inference.models.answers import Posterior, Run
from evenhand.inference.table import Summary
from evenhand.problem.reference import survey_reference


def total_summaries(run: Run, confidence: float) -> list[Summary]:
    answer = run.answer
    means = answer.summaries(run.question, confidence)
    if not isinstance(answer, Posterior) or answer.units is None:
        return [_as_total(mean, run, confidence) for mean in means]
    totals = (answer.draws * answer.units).reshape(*answer.draws.shape[:2], -1)
    lower, upper = np.quantile(totals, [(1 - confidence) / 2, (1 + confidence) / 2], axis=2)
    estimates = [mean.estimate * np.median(answer.units, axis=(1, 2)) for mean in means]
    return list(map(Summary, estimates, totals.std(axis=2), lower, upper, strict=True))


def _as_total(mean: Summary, run: Run, confidence: float) -> Summary:
    """The mean times the domain's size, with any error that a reference survey gives that size."""
    question = run.question
    domains = run.question.domains
    sizes = question.sizes if run.answer.sizes is None else run.answer.sizes
    total = Summary(*(values * sizes for values in mean))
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
