"""An outcome model's predictions for each fold, from a fit to the others."""

from typing import NamedTuple

import numpy as np

from evenhand.alignment.outcomes import Outcome
from evenhand.arrays import Floats, Integers
from evenhand.errors import FitError, PluginError, explained
from evenhand.inference.models.answers import Posterior, Question
from evenhand.inference.models.likelihoods import log_likelihoods, normal_log_density
from evenhand.inference.models.predictors import Predictor
from evenhand.methods.contracts import OutcomeModel
from evenhand.methods.cross_fitting import fit_without_each
from evenhand.problem.context import Context
from evenhand.spec.variables import Rows


class Predictions(NamedTuple):
    """For each row of a question. `residuals` is rows x parts."""

    log_densities: Floats
    residuals: Floats


def predict_held_out(
    model: OutcomeModel, question: Question, fold_of_row: Integers, context: Context
) -> Predictions:
    problem = question.problem
    outcome = question.outcome
    residuals = np.column_stack([values for _, values in outcome.parts()])
    densities = np.full(len(residuals), np.nan)
    own = context.afresh("cross-validation", outcome.name).quiet()
    fits = fit_without_each(model, problem, outcome, fold_of_row, own)
    folds = int(fold_of_row.max()) + 1
    for fold in range(folds):
        context.progress(f"cross-validating {outcome.name}", fold, folds)
        held = fold_of_row == fold
        rows = problem.sample.take(held)
        with explained(f"Without fold {fold + 1} of {folds}: "):
            predictor = _converged(next(fits), rows, outcome.name)
        residuals[held] -= predictor.mean(rows).T
        if outcome.is_share or predictor.noise is not None:
            densities[held] = _log_densities(predictor, rows, outcome.take(held))
    if not np.isfinite(residuals).all():
        raise PluginError(f"{model.name} has no finite prediction for some who were held out.")
    if outcome.is_share:
        # Or else an answer that no other fold has would outweigh all the rest.
        densities = densities.clip(min=-np.log(2 * len(densities)))
    elif (lacking := np.isnan(densities)).any():
        variance = float(np.average(residuals[:, 0] ** 2, weights=problem.base_weights))
        if not variance:
            raise FitError(f"{outcome.name} is predicted exactly, so it has no density.")
        densities[lacking] = normal_log_density(residuals[lacking, 0], variance)
    return Predictions(densities, residuals)


def _log_densities(predictor: Predictor, rows: Rows, outcome: Outcome) -> Floats:
    """Of the posterior predictive distribution."""
    from scipy.special import logsumexp

    totals = [logsumexp(own, axis=0) for own in log_likelihoods(predictor, rows, outcome)]
    return np.asarray(np.concatenate(totals) - np.log(predictor.draws))


def _converged(predictor: Predictor, rows: Rows, name: str) -> Predictor:
    """Run on as for any estimate, until the chains agree on the mean of these rows."""

    def posterior(own: Predictor) -> Posterior:
        totals = own.totals(rows, np.array([0, len(rows)])).means / rows.weights.sum()
        longer = (lambda: posterior(own.longer())) if own.can_run_longer else None
        return Posterior(totals.reshape(own.parts, 1, own.chains, -1), longer, own)

    if not predictor.can_run_longer:
        return predictor
    return posterior(predictor).converged(name).predictor or predictor
