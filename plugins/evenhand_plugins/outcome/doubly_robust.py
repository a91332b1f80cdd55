import numpy as np

from evenhand.plugin import (
    Approximation,
    Context,
    DomainRatios,
    Estimator,
    Floats,
    Need,
    Outcome,
    OutcomeModel,
    Predictor,
    Problem,
    Question,
    UsageError,
    Weighter,
    Weighting,
    imputed_means,
    mean_predictions,
    part,
    survey_reference,
    survey_variances,
)


class DoublyRobust(Estimator):
    """The population's mean prediction plus the weighted mean residual: right if either model is.

    Any weighter goes with any outcome model. Chen, Li and Wu (2020).
    """

    name = "doubly-robust"
    needs = Need.ROWS
    honours_bounds = True

    weighter: Weighter = part("logit", "The weighting method.", select="none")
    outcome_model: OutcomeModel = part("sklearn", "The outcome model.")

    def estimate(self, question: Question, context: Context) -> Approximation:
        problem, domains = question.problem, question.domains
        if problem.settings.bounds and not self.weighter.honours_bounds:
            raise UsageError(f"{self.weighter.name} cannot hold weights within bounds.")
        if self.weighter not in problem.memo:
            problem.memo[self.weighter] = Weighting(self.weighter, problem, context.afresh())
        weighting: Weighting = problem.memo[self.weighter]
        # The weights and their variance carry the design, so the model need not.
        predictor = self.outcome_model.fit(problem.without_design(), question.outcome, context)
        domain_of_row = domains.locate(problem.sample)

        def mean_residuals(fitted: Predictor) -> list[DomainRatios]:
            inside = (domain_of_row >= 0).astype(np.float64)
            pairs = zip(question.outcome.parts(), fitted.mean(problem.sample), strict=True)
            return [
                DomainRatios((said - predicted) * inside, inside, domain_of_row.clip(min=0), len(domains))
                for (_, said), predicted in pairs
            ]

        def correction(fitted: Predictor, replicate: int | None) -> Floats:
            weights = weighting.weights if replicate is None else weighting.replicates[replicate]
            return np.nan_to_num([residuals.at(weights) for residuals in mean_residuals(fitted)])

        if predictor.draws == 1 and problem.settings.variance != "taylor":

            def refit(varied: Problem, outcome: Outcome, quiet: Context) -> Predictor:
                factors = (
                    varied.base_weights / problem.base_weights[np.searchsorted(problem.positions, varied.positions)]
                )
                return self.outcome_model.fit(varied.without_design().reweighted(factors), outcome, quiet)

            return imputed_means(predictor, refit, question, weighting.resampling, correction)

        # Influence values at the fitted predictions. Their own error cancels to first order.
        estimates = mean_predictions(predictor, question.population_batches(context), domains) + correction(
            predictor, None
        )
        variances = np.square(
            [weighting.variance.standard_errors(residuals) for residuals in mean_residuals(predictor)]
        )
        if survey := survey_reference(problem):
            variances += survey_variances(predictor, survey, domains)
        freedom = min(problem.design.freedom, weighting.variance.freedom)
        return Approximation(estimates, np.sqrt(variances), freedom, predictor)
