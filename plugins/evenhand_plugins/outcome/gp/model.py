from collections.abc import Sequence

import numpy as np

from evenhand.plugin import (
    Context,
    DataError,
    Outcome,
    OutcomeModel,
    Predictor,
    Problem,
    Rows,
    Term,
)
from evenhand.toolkit import PseudoLikelihood, looks_normal, pseudo_likelihood, usage
from evenhand_plugins.numerics.odds import flattened, log_odds
from evenhand_plugins.numerics.variance_components import Regression, State
from evenhand_plugins.outcome.gp.columns import ProcessColumns
from evenhand_plugins.outcome.gp.effects import Effects
from evenhand_plugins.outcome.gp.predictor import ProcessPredictor
from evenhand_plugins.outcome.levels import model_levels

_DRAWS = 1024
_MOST_COLUMNS = 4_000  # Besides those of the largest factor.
# Variances expected before the data, as shares of the outcome's, or of `_LOG_ODDS`.
_MAIN_EFFECTS = 0.4
_PAIRS = 0.06
_CLUSTERS = 0.05
_LOG_ODDS = 2.0


class GaussianProcess(OutcomeModel):
    """Predict the outcome for the whole population with a Gaussian process.

    It adds up smooth effects of the variables and of their pairs, and learns a scale for each. It
    follows a trend beyond the sample, and widens there.
    """

    name = "gp"
    described_as = "a Gaussian process's predictions for the population"

    def fit(self, problem: Problem, outcome: Outcome, context: Context) -> Predictor:
        effects = problem.memo.get(Effects, lambda: Effects.of(problem))

        def fit_one(rows: Rows, own: Outcome, likelihood: PseudoLikelihood | None) -> Predictor:
            return _fit(effects, problem.crosses, rows, own, likelihood, context)

        return model_levels(problem.sample, outcome, pseudo_likelihood(problem), fit_one)


def _fit(
    effects: Effects,
    crosses: Sequence[Term],
    rows: Rows,
    outcome: Outcome,
    design: PseudoLikelihood | None,
    context: Context,
) -> Predictor:
    """Main effects first, since their scales say which pairs are worth having."""
    likelihood = design or PseudoLikelihood(np.ones(len(rows)), None)
    mean, spread = outcome.mean_and_sd(likelihood.weights)
    response = outcome.values if outcome.is_share else (outcome.values - mean) / spread
    columns = ProcessColumns.of(effects, rows, likelihood.cluster_weights)
    _require_few(columns)
    variances = np.array([_MAIN_EFFECTS / max(columns.main_groups, 1), _PAIRS, _CLUSTERS])
    expected = np.log(variances * (_LOG_ODDS if outcome.is_share else 1))

    def fit_from(known: State, columns: ProcessColumns) -> tuple[Regression, State]:
        matrix = columns.matrix(rows, likelihood.cluster_of_row)
        groups = columns.groups(expected)
        log_variances = known.centres[groups.family_of_group]
        log_variances[: len(known.log_variances)] = known.log_variances
        coefficients = np.pad(known.coefficients, (0, matrix.width - len(known.coefficients)))
        start = known._replace(coefficients=coefficients, log_variances=log_variances)
        model = Regression(matrix, response, likelihood.weights, groups, outcome.is_share)
        return model, model.fit(start, lambda: context.progress(f"fitting {outcome.name}"))

    intercept = log_odds(np.array([mean])) if outcome.is_share else np.zeros(1)
    _, state = fit_from(State(intercept, np.zeros(0), expected, 1.0), columns)
    columns = columns.with_pairs(state.log_variances, crosses)
    model, state = fit_from(state, columns)
    draws = model.draw(state, _DRAWS, context.random)

    # Predictions are for a unit of an unknown cluster.
    coefficients = np.delete(draws.coefficients, 1 + np.arange(len(columns.clusters)), axis=1)
    if outcome.is_share:
        if len(columns.clusters):
            coefficients *= flattened(np.exp(draws.log_variances[:, :1]))
        predictor = ProcessPredictor(columns, coefficients, None)
    else:
        coefficients *= spread
        coefficients[:, 0] += mean
        predictor = ProcessPredictor(columns, coefficients, draws.noise * spread**2)
        predictor.noise_is_even = looks_normal(response - model.matrix.times(state.coefficients))
    predictor.likelihood_weights = design.weights if design else None
    return predictor


def _require_few(columns: ProcessColumns) -> None:
    *smaller, _ = sorted([len(columns.clusters), *columns.level_counts])
    count = sum(smaller) + sum(len(effect.variances) for effect in columns.effects.tabled)
    if count > _MOST_COLUMNS:
        raise DataError(
            f"gp would have {count:,} coefficients besides those of its largest category; the "
            f"limit is {_MOST_COLUMNS:,}.",
            f"Use fewer variables, levels or crosses, or {usage('method', 'bart')}.",
        )
