import numpy as np

from evenhand.plugin import Floats

_PROBIT_SLOPE = 0.346  # Normal noise of variance v flattens a logistic curve by sqrt(1 + this x v).


def log_odds(chances: Floats, nearest_to_certain: float = 1e-9) -> Floats:
    chances = chances.clip(nearest_to_certain, 1 - nearest_to_certain)
    return np.log(chances / (1 - chances))


def flattened(variances: Floats) -> Floats:
    """What multiplies log odds, for the mean chance under normal noise of these variances."""
    return np.asarray(1 / np.sqrt(1 + _PROBIT_SLOPE * variances))


def expit(scores: Floats) -> Floats:
    """numpy's tanh is vectorised, and several times faster than scipy's expit."""
    return np.asarray(np.tanh(scores / 2) / 2 + 0.5)
