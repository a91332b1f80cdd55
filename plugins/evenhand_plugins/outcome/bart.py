from typing import ClassVar

from evenhand.plugin import Context, Outcome, OutcomeModel, Predictor, Problem, Rows, option
from evenhand.toolkit import PseudoLikelihood, pseudo_likelihood
from evenhand_plugins.outcome.levels import model_levels
from evenhand_plugins.trees.options import TreeOptions


class Bart(OutcomeModel, TreeOptions):
    """Predict the outcome for the whole population with Bayesian additive regression trees.

    Gaussian errors for a number, a probit link for a 0/1 outcome, and a sequence of probits for
    levels. Chen (2024); Liu, Gelman and Chen (2023).
    """

    name = "bart"
    described_as = "Bayesian additive regression trees (BART), averaged over the population"
    soft: ClassVar[bool] = False

    def fit(self, problem: Problem, outcome: Outcome, context: Context) -> Predictor:
        rows = problem.sample.only(problem.names)
        return self.fit_rows(rows, outcome, pseudo_likelihood(problem), context)

    def fit_rows(
        self, rows: Rows, outcome: Outcome, likelihood: PseudoLikelihood | None, context: Context
    ) -> Predictor:
        from evenhand_plugins.trees.fitting import grow_trees

        def grow(rows: Rows, outcome: Outcome, own: PseudoLikelihood | None) -> Predictor:
            return grow_trees(rows, outcome, self, context, soft=self.soft, likelihood=own)

        return model_levels(rows, outcome, likelihood, grow)


class SoftBart(Bart):
    """As bart, with soft trees: smooth gates on quantities, each tree with a bandwidth of its own.

    Chen (2024); Linero and Yang (2018).
    """

    name = "sbart"
    described_as = "soft Bayesian additive regression trees, averaged over the population"
    soft = True

    trees: int = option(20, "The number of trees.", ge=1, le=1000)
