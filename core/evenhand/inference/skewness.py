"""Intervals for the mean of a skewed outcome in a small group.

A sample that lacks the long tail has both a low mean and a small error, so a t interval falls short
on that side.
"""

import numpy as np

from evenhand.arrays import Floats
from evenhand.inference.intervals import critical_values

# Of the estimate. Below this a 95% interval loses under three points, and stays that of R's survey.
_NOTABLE_SKEWNESS = 0.3


def skewness_of_means(residuals: Floats, effective_n: Floats) -> Floats:
    """For each domain, or 0 where it is slight.

    All domains' residuals show the shape, which no small one can.
    """
    squares = residuals * residuals
    spread = squares.mean() if len(residuals) else 0
    # Not a dot product, which would wake the threads of BLAS for one short pass.
    cubes = np.einsum("i,i", squares, residuals)
    pooled = cubes / len(residuals) / spread**1.5 if spread > 0 else 0
    # A mean of values from one sample can be no more skewed than a single outlier makes it.
    skewness = (pooled / np.sqrt(effective_n.clip(min=1))).clip(-1, 1)
    return np.where(np.abs(skewness) > _NOTABLE_SKEWNESS, skewness, 0)


def skewed_interval(
    estimate: Floats,
    se: Floats,
    skewness: Floats,
    confidence: float,
    freedom: Floats,
) -> tuple[Floats, Floats]:
    """The t interval, with its end on the long side moved out by the Cornish-Fisher term."""
    from scipy.special import ndtri

    critical = critical_values(confidence, freedom)
    further = skewness * (2 * ndtri((1 + confidence) / 2) ** 2 + 1) / 6
    down = critical - further.clip(max=0)
    up = critical + further.clip(min=0)
    return estimate - down * se, estimate + up * se
