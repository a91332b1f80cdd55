import numpy as np

from evenhand.plugin import (
    Approximation,
    Context,
    Estimator,
    FittedWeights,
    Floats,
    Need,
    Outcome,
    OutcomeModel,
    Predictor,
    Problem,
    Question,
    UsageError,
    Weighter,
    part,
    run,
)
from evenhand.toolkit import (
    high_leverage,
    imputed_means,
    mean_predictions,
    mean_predictions_of_each,
    survey_reference,
    survey_variances,
    with_subsample_error,
)
from evenhand_plugins.outcome.cross_fitting import cross_fit


class DoublyRobust(Estimator):
    """The population's mean prediction plus the weighted mean residual: right if either model is.

    Any weighter goes with any outcome model. Chen, Li and Wu (2020).
    """

    name = "doubly-robust"
    described_as = "a doubly robust estimator: a model's predictions plus its weighted residuals"
    needs = Need.ROWS
    honours_bounds = True

    weighter: Weighter = part("logit", "The weighting method.", select="none")
    outcome_model: OutcomeModel = part("sklearn", "The outcome model.")

    def vet(self, problem: Problem, outcome: Outcome, context: Context) -> None:
        self.outcome_model.vet(problem.without_design(), outcome, context)

    def estimate(self, question: Question, context: Context) -> Approximation:
        problem = question.problem
        if problem.settings.bounds and not self.weighter.honours_bounds:
            raise UsageError(f"{self.weighter.name} cannot hold weights within bounds.")
        weighting = run(self.weighter, problem, context)
        # The weights and their variance carry the design, so the model need not.
        leverage = self.outcome_model.leverage(problem.without_design())
        if leverage is None:
            found = self._cross_fitted(question, weighting, context)
            return found.allowing(question.allowance(weighting.leverage))
        found = self._refitted(question, weighting, context)
        high = high_leverage(leverage, weighting.weights, problem, context) or weighting.leverage
        return found.allowing(question.allowance(high))

    def _cross_fitted(
        self,
        question: Question,
        weighting: FittedWeights,
        context: Context,
    ) -> Approximation:
        """For a flexible model, whose own respondents' residuals would hide bias and variance."""
        folds = cross_fit(self.outcome_model, question.problem, question.outcome, context)
        means = mean_predictions_of_each(
            folds.fits,
            question.population_batches(context),
            question.domains,
        )
        own_means = means[folds.fold_of_row, :, question.domain_of_row].T
        residuals = _residuals(question, folds.held_out(question.problem.sample))
        return _linearised(question, weighting, folds, residuals + own_means, means.mean(axis=0))

    def _refitted(
        self,
        question: Question,
        weighting: FittedWeights,
        context: Context,
    ) -> Approximation:
        problem = question.problem
        predictor = self.outcome_model.fit(problem.without_design(), question.outcome, context)
        if problem.settings.variance == "taylor":
            means = mean_predictions(
                predictor,
                question.population_batches(context),
                question.domains,
            )
            residuals = _residuals(question, predictor.mean(problem.sample))
            return _linearised(
                question,
                weighting,
                predictor,
                residuals + means[:, question.domain_of_row],
                means,
            )

        def refit(varied: Problem, outcome: Outcome, quiet: Context) -> Predictor:
            kept = np.searchsorted(problem.positions, varied.positions)
            factors = varied.base_weights / problem.base_weights[kept]
            return self.outcome_model.fit(
                varied.without_design().reweighted(factors),
                outcome,
                quiet,
            )

        def correction(fitted: Predictor, replicate: int | None) -> Floats:
            weights = weighting.weights if replicate is None else weighting.replicates[replicate]
            residuals = _residuals(question, fitted.mean(problem.sample))
            return np.nan_to_num(
                [question.domain_means(values).at(weights) for values in residuals],
            )

        return imputed_means(predictor, refit, question, weighting.resampling, correction)


def _linearised(
    question: Question,
    weighting: FittedWeights,
    predictor: Predictor,
    corrected: Floats,
    predicted: Floats,
) -> Approximation:
    """`corrected` is each residual plus its domain's mean prediction, as parts x rows.

    The predictions' own error cancels to first order. A domain without respondents keeps what is
    `predicted`.
    """
    means = [question.domain_means(np.nan_to_num(values)) for values in corrected]
    estimates = np.array([mean.at(weighting.weights) for mean in means])
    variances = np.square([weighting.variance.standard_errors(mean) for mean in means])
    if survey := survey_reference(question.problem):
        variances += survey_variances(predictor, survey, question.domains)
    found = Approximation(
        np.where(np.isnan(estimates), predicted, estimates),
        np.sqrt(variances),
        weighting.variance.freedom,
        predictor,
        lambda: np.array([weighting.variance.covariances(mean) for mean in means]),
    )
    return with_subsample_error(found, predictor, question)


def _residuals(question: Question, predicted: Floats) -> Floats:
    return np.array([values for _, values in question.outcome.parts()]) - predicted
