"""Rubin's rules. Every array has the imputations along its first axis."""

from typing import NamedTuple

import numpy as np

from evenhand.arrays import Floats
from evenhand.inference.intervals import critical_values
from evenhand.inference.joint_tests import FTest
from evenhand.inference.table import Summary

_MOST_FREEDOM = 1e9


class Pooled(NamedTuple):
    summary: Summary
    freedom: Floats
    p_value: Floats  # That the true value is 0.


def pool(found: Summary, complete: Floats, confidence: float) -> Pooled:
    """`complete` are the degrees of freedom of each imputation's own interval.

    Each arm of the interval is pooled as if it were an error. That is Rubin's interval where the
    arms are equal, and keeps the allowance for skew where they are not.
    """
    from scipy.special import stdtr

    count = len(found.estimate)
    estimate = found.estimate.mean(axis=0)
    within = np.square(found.se).mean(axis=0)
    between = found.estimate.var(axis=0, ddof=1)
    added = (1 + 1 / count) * between
    freedom = _barnard_rubin(within, between, count, complete.min(axis=0))
    arms = np.array([found.estimate - found.lower, found.upper - found.estimate])
    down, up = np.sqrt(np.square(arms / critical_values(confidence, complete)).mean(axis=1) + added)
    critical = critical_values(confidence, freedom)
    towards_zero = np.where(estimate > 0, down, up)
    scores = np.abs(estimate) / np.where(towards_zero > 0, towards_zero, np.nan)
    se = np.sqrt(within + added)
    summary = Summary(estimate, se, estimate - critical * down, estimate + critical * up)
    return Pooled(summary, freedom, 2 * stdtr(freedom, -scores))


def pool_covariances(estimates: Floats, covariances: Floats) -> Floats:
    """Of the values along the last axis."""
    count = len(estimates)
    gaps = estimates - estimates.mean(axis=0)
    between = np.einsum("m...i,m...j->...ij", gaps, gaps) / (count - 1)
    return np.asarray(covariances.mean(axis=0) + (1 + 1 / count) * between)


def _barnard_rubin(within: Floats, between: Floats, count: int, complete: Floats) -> Floats:
    """As R's mitools has them, and at least 1 where the complete data have any."""
    complete = complete.clip(max=_MOST_FREEDOM)
    added = (1 + 1 / count) * between
    with np.errstate(divide="ignore", invalid="ignore"):
        missing = np.nan_to_num(added / (within + added))
        seen = np.nan_to_num(within / (within + between), nan=1)
        observed = (complete + 1) / (complete + 3) * complete * seen
        freedom = 1 / (missing**2 / (count - 1) + 1 / observed)
    return np.asarray(np.maximum(freedom, complete.clip(max=1)))


def implied_freedom(critical: Floats, confidence: float) -> Floats:
    """Those of t intervals that reach so many standard errors. With no error, any will do."""
    from scipy.special import stdtridf

    found = stdtridf((1 + confidence) / 2, critical)
    return np.where(found > 0, found, _MOST_FREEDOM).clip(max=_MOST_FREEDOM)


def pool_tests(statistics: Floats, df1: Floats, df2: Floats) -> FTest:
    """Li, Meng, Raghunathan and Rubin's D2, within the complete data's degrees of freedom."""
    count = len(statistics)
    size = df1.mean()
    increase = (1 + 1 / count) * np.sqrt(statistics * size).var(ddof=1)
    statistic = (statistics.mean() - (count + 1) / (count - 1) * increase) / (1 + increase)
    noise = size ** (3 / count) * (increase / (1 + increase)) ** 2 / (count - 1)
    return FTest.of("D2", np.maximum(statistic, 0), size, 1 / (noise + 1 / df2.mean()))
