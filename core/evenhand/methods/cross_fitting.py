"""A model fitted several times, so that no respondent is predicted by a fit to their own unit."""

from collections.abc import Iterator

import numpy as np

from evenhand.alignment.outcomes import Outcome
from evenhand.arrays import Flags, Floats, Integers
from evenhand.inference.models.predictors import Predictor
from evenhand.methods.contracts import OutcomeModel
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.spec.variables import Rows


def deal_folds(unit_of_row: Integers, folds: int, random: np.random.Generator) -> Integers:
    """Each row's fold. A unit's rows stay together, so few units make fewer folds."""
    units, codes = np.unique(unit_of_row, return_inverse=True)
    return (random.permutation(len(units)) % folds)[codes]


def stratified_folds(strata: Floats | Flags, folds: int, random: np.random.Generator) -> Integers:
    """Each row's fold, with an even share of each stratum in every fold."""
    order = np.lexsort([random.random(len(strata)), strata])
    return np.argsort(order) % folds


def fit_without_each(
    model: OutcomeModel,
    problem: Problem,
    outcome: Outcome,
    fold_of_row: Integers,
    context: Context,
) -> Iterator[Predictor]:
    """Fit k sees every row but those of fold k."""
    for fold in range(fold_of_row.max() + 1):
        training = fold_of_row != fold
        known = outcome.take(training)
        if np.ptp(known.values) == 0:
            yield Constant(known)
        else:
            yield model.fit(problem.take(training), known, context)


class Constant(Predictor):
    """For rows that have lost the only case."""

    def __init__(self, outcome: Outcome) -> None:
        self._values = np.array([values[0] for _, values in outcome.parts()])
        self.parts = len(self._values)

    def predict(self, rows: Rows) -> Floats:
        return np.repeat(self._values[:, None, None], len(rows), axis=2)
