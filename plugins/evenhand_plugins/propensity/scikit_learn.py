import numpy as np

from evenhand.plugin import Classifier, Context, DataError, Flags, PropensityModel, Rows, option
from evenhand.toolkit import stratified_folds, usage
from evenhand_plugins.learners import HELP, Learner
from evenhand_plugins.numerics.odds import log_odds


class CrossFitted(PropensityModel):
    """A scikit-learn classifier. Each respondent is scored by a fit that did not see them."""

    name = "sklearn"

    model: object = option("boosting", HELP)
    folds: int = option(5, "Folds of the cross-fitting.", ge=2, le=20)

    def fit(self, rows: Rows, sampled: Flags, context: Context) -> Classifier:
        if (fewest := min(sampled.sum(), (~sampled).sum())) < 4 * self.folds:
            raise DataError(
                f"{fewest} rows on one side are too few to cross-fit.",
                f"Use {usage('method', 'logit')}.",
            )
        fold_of_row = stratified_folds(sampled, self.folds, context.random)
        learners = []
        held_out = np.empty(len(rows))
        for fold in range(self.folds):
            context.progress("modelling selection", fold, self.folds)
            training = fold_of_row != fold
            scored = sampled & (fold_of_row == fold)
            response = sampled[training].astype(np.float64)
            learner = Learner(
                self.model, rows.take(training), response, classify=True, seed=context.seed
            )
            learners.append(learner)
            held_out[scored] = learner.predict(rows.take(scored))
        return Classifier(
            lambda rows: log_odds(np.mean([learner.predict(rows) for learner in learners], axis=0)),
            log_odds(held_out[sampled]),
        )
