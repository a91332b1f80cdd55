"""The bias that a variable missing from the weights causes. Hartman and Huang (2023).

The weights' error is what they lack of the ideal ones, which would know the variable too. Its
`r_squared` is its share of the ideal weights' variance, and its `correlation` is with the
estimate's influence values, which for a mean are the outcome.
"""

from typing import NamedTuple

import numpy as np

from evenhand.arrays import Floats


class Strength(NamedTuple):
    r_squared: float
    correlation: float


def bias(strength: Strength, weights: Floats, spreads: Floats) -> Floats:
    """`spreads` are the standard deviations of the influence values, in the estimates' units."""
    odds = strength.r_squared / (1 - strength.r_squared)
    return np.asarray(strength.correlation * spreads * np.sqrt(_variance(weights) * odds))


def strength_of(
    ideal: Floats,
    lacking: Floats,
    biases: Floats,
    spreads: Floats,
) -> tuple[float, Floats]:
    """Of the variable that the weights `lacking` leave out, with a correlation for each bias."""
    counts = (ideal != 0) | (lacking != 0)
    ideal = ideal[counts] / ideal[counts].mean()
    errors = lacking[counts] / lacking[counts].mean() - ideal
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = biases / (errors.std() * spreads)
        r_squared = errors.var() / ideal.var()
    return float(np.minimum(r_squared, 1)), correlations.clip(-1, 1)


def robustness_values(gaps: Floats, weights: Floats, spreads: Floats) -> Floats:
    """The least that both `r_squared` and the squared correlation must be to close each gap."""
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = gaps**2 / (spreads**2 * _variance(weights))
        return np.asarray((np.sqrt(ratios**2 + 4 * ratios) - ratios) / 2)


def _variance(weights: Floats) -> float:
    own = weights[weights != 0]
    return float(own.var() / own.mean() ** 2)
