"""A model fitted several times, so that no respondent is predicted by a fit to their cluster."""

from collections.abc import Sequence

import numpy as np

from evenhand.plugin import (
    Context,
    Floats,
    Integers,
    Outcome,
    OutcomeModel,
    Predictor,
    Problem,
    Rows,
)
from evenhand.toolkit import deal_folds, fit_without_each

FOLDS = 5


class Folds(Predictor):
    """Fit k saw every row but those of fold k. Together they predict their average."""

    def __init__(self, fits: Sequence[Predictor], fold_of_row: Integers) -> None:
        self.fits = fits
        self.fold_of_row = fold_of_row
        self.parts = fits[0].parts

    def predict(self, rows: Rows) -> Floats:
        return np.asarray(np.mean([fit.mean(rows) for fit in self.fits], axis=0)[:, None])

    def held_out(self, sample: Rows) -> Floats:
        """As parts x rows."""
        predicted = np.empty((self.parts, len(sample)))
        for fold, fit in enumerate(self.fits):
            rows = self.fold_of_row == fold
            predicted[:, rows] = fit.mean(sample.take(rows))
        return predicted


def cross_fit(model: OutcomeModel, problem: Problem, outcome: Outcome, context: Context) -> Folds:
    problem.design.require_variance()
    fold_of_row = deal_folds(problem.design.unit_of_row, FOLDS, context.random)
    # The weights and their variance carry the design, so the model need not.
    plain = problem.without_design()
    return Folds([*fit_without_each(model, plain, outcome, fold_of_row, context)], fold_of_row)
