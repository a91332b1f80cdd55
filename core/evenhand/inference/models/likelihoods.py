"""How likely a model finds each respondent's answer."""

from collections.abc import Iterator

import numpy as np

from evenhand.alignment.outcomes import Outcome
from evenhand.arrays import Floats
from evenhand.inference.models.predictors import Predictor
from evenhand.spec.variables import Rows

# Predictions in single precision round smaller chances to 0.
_LEAST_CHANCE = float(np.finfo(np.float32).epsneg)


def log_likelihoods(predictor: Predictor, rows: Rows, outcome: Outcome) -> Iterator[Floats]:
    """As draws x rows, a stretch of rows at a time. A number needs the predictor's `noise`."""
    for stretch in predictor.stretches(len(rows)):
        predicted = np.asarray(predictor.predict(rows.take(stretch)), dtype=np.float64)
        values = outcome.values[stretch]
        if not outcome.is_share:
            assert predictor.noise is not None
            yield normal_log_density(values - predicted[0], predictor.noise[:, None])
            continue
        if outcome.levels is None:
            chances = np.where(values == 1, predicted[0], 1 - predicted[0])
        else:
            chances = predicted[values.astype(np.intp), :, np.arange(len(values))].T
        yield np.log(chances.clip(_LEAST_CHANCE, 1))


def normal_log_density(residuals: Floats, variance: Floats | float) -> Floats:
    return np.asarray(-(np.log(2 * np.pi * variance) + residuals**2 / variance) / 2)
