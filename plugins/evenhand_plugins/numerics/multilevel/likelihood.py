"""The binomial likelihood's excess over its stand-in, in loops that vectorise."""

import math

from evenhand.plugin import Floats
from evenhand_plugins.numerics.kernels import kernel, step
from evenhand_plugins.numerics.multilevel.model import EffectMatrix
from evenhand_plugins.numerics.multilevel.stand_in import StandIn

_HALVINGS = 7
_FARTHEST = 32.0
# From the highest power.
_SERIES_OF_EXP = tuple(1 / math.factorial(power) for power in reversed(range(11)))
_SERIES_OF_ATANH = tuple(1 / (2 * power + 1) for power in reversed(range(12)))


@kernel
def write_scores(transposed: EffectMatrix, coefficients: Floats, out: Floats) -> None:
    """`transposed` is effects x cells."""
    out[:] = 0
    for effect in range(len(transposed.columns)):
        columns = transposed.columns[effect]
        values = transposed.values[effect]
        for cell in range(len(out)):
            out[cell] += values[cell] * coefficients[columns[cell]]


@kernel
def turn_into_excess(respondents: Floats, cases: Floats, stand_in: StandIn, scores: Floats) -> None:
    slopes = stand_in.slopes
    curvatures = stand_in.curvatures
    for cell in range(len(scores)):
        score = scores[cell]
        polynomial = (cases[cell] - slopes[cell] + curvatures[cell] * score / 2) * score
        scores[cell] = polynomial - respondents[cell] * softplus(score)


@step
def softplus(score: float) -> float:
    """log(1 + exp(score)), within 1e-12. The library's functions would not vectorise."""
    small = -min(abs(score), _FARTHEST) / 2**_HALVINGS
    power = 0.0
    for coefficient in _SERIES_OF_EXP:
        power = power * small + coefficient
    for _ in range(_HALVINGS):
        power *= power
    ratio = power / (2 + power)
    series = 0.0
    for coefficient in _SERIES_OF_ATANH:
        series = series * (ratio * ratio) + coefficient
    return max(score, 0.0) + 2 * ratio * series
