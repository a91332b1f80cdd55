from collections.abc import Callable

import numpy as np

from evenhand.plugin import Context, Floats, Outcome, OutcomeModel, Predictor, Problem, Rows, option
from evenhand.toolkit import Constant, Leverage
from evenhand_plugins.learners import HELP, Learner
from evenhand_plugins.outcome.levels import model_levels
from evenhand_plugins.outcome.main_effects import main_effects_leverage

_ROWS_AT_ONCE = 20_000


class ScikitLearn(OutcomeModel):
    """Mass imputation: predict the outcome for the whole population with a scikit-learn model.

    By default that is linear regression, or logistic for a 0/1 outcome or levels. Errors come from
    replicates.
    """

    name = "sklearn"
    described_as = "a machine-learning model's predictions for the population (mass imputation)"

    model: object = option("linear", HELP)
    probabilities: bool = option(
        True,
        "Use a classifier for a 0/1 outcome or levels; false uses a regressor.",
    )

    def fit(self, problem: Problem, outcome: Outcome, context: Context) -> Predictor:
        def covariates(rows: Rows) -> Rows:
            return rows.only(problem.names).with_products(problem.crosses)

        def fit_one(rows: Rows, outcome: Outcome, _design: object) -> Predictor:
            classify = self.probabilities and outcome.is_share
            if np.ptp(outcome.values) == 0:
                return Constant(outcome)
            learner = Learner(
                self.model,
                covariates(rows),
                outcome.values,
                classify=classify,
                seed=context.seed,
            )
            return PointPredictor(lambda rows: learner.predict(covariates(rows)))

        return model_levels(problem.sample.only(problem.names), outcome, None, fit_one)

    def leverage(self, problem: Problem) -> Leverage | None:
        if self.model != "linear":
            return None
        return main_effects_leverage(
            problem.sample.only(problem.names).with_products(problem.crosses),
        )


class PointPredictor(Predictor):
    def __init__(self, predict: Callable[[Rows], Floats]) -> None:
        self._predict = predict

    def predict(self, rows: Rows) -> Floats:
        parts = [self._predict(batch) for batch in rows.in_batches(_ROWS_AT_ONCE)]
        return np.concatenate(parts)[None, None]
