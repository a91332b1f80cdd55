import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.plugin import (
    Context,
    DataError,
    FitError,
    Flags,
    Floats,
    Need,
    Problem,
    Selector,
    UsageError,
    Weighter,
    Weights,
    option,
    part,
    reference_rows,
    require_filled,
    targets_for,
)
from evenhand.toolkit import (
    Feature,
    LinearForm,
    Reference,
    drop_unmatched,
    holds_survey,
    listing,
    nested_places,
    response_rate,
    usage,
)
from evenhand_plugins.calibration.checks import require_moderate
from evenhand_plugins.calibration.residuals import for_all_rows
from evenhand_plugins.calibration.solving import meet
from evenhand_plugins.numerics.distances import Raking
from evenhand_plugins.numerics.pseudo_likelihood import fit_pseudo_likelihood, refit
from evenhand_plugins.numerics.target_errors import TargetErrors
from evenhand_plugins.weighting.chosen import chosen_features
from evenhand_plugins.weighting.inverse import from_inverse, require_all_levels, require_overlap
from evenhand_plugins.weighting.logit_bounds import bounded_under_subsample
from evenhand_plugins.weighting.logit_features import feature_matrices
from evenhand_plugins.weighting.logit_residuals import LogitResiduals

MAX_FEATURES = 1_000
_POPULATION_ROWS = 250_000
# So that p is tiny, and the model is one of the stacked rows' odds.
_UNITS_PER_RESPONDENT_WITHOUT_SCALE = 1e6
_NEARLY_ALL = 0.9


class LogisticPropensity(Weighter):
    """Weight by 1 / p from a logistic model of selection, on the features that a LASSO chooses.

    The chosen features are refitted without a penalty. select=none gives the plain model on the
    terms of --on. Bradley and Nichols (2022), appendix B.5; Chen, Li and Wu (2020).
    """

    name = "logit"
    described_as = "the inverse of the chance of selection, from a logistic model"
    needs = Need.ROWS
    honours_bounds = True
    honours_base_weights = True

    select: Selector | None = part(
        "lasso",
        "The selector; none keeps the terms as given.",
        least_share=0.001,
    )
    balance: bool = option(
        False,
        "Fit p so that the weights balance the features exactly, not by likelihood.",
    )

    def prepare(self, problem: Problem, context: Context) -> tuple[Weighter, Problem]:
        require_all_levels(problem, context)
        _, selected = super().prepare(problem, context)
        if not selected.selection:
            return self, problem
        if response_rate(problem):
            # Nested respondents cannot outnumber their group, and a high rate is no fault.
            return self, replace(problem, selection=selected.selection)
        reference = _reference(problem, context)
        features = [choice.feature for choice in selected.selection if choice.feature]
        saturated = _saturated(features, problem, reference, _NEARLY_ALL)
        if saturated:
            labels = listing(feature.label(problem.variables) for feature in saturated)
            context.note(
                f"Left {labels} out of the model: the sample has about as many as the population.",
            )
        # The terms stay, so that levels left out of the population stay out.
        kept = tuple(choice for choice in selected.selection if choice.feature not in saturated)
        return self, replace(problem, selection=kept)

    def weigh(self, problem: Problem, context: Context) -> Weights:
        features = chosen_features(problem)
        if len(features) > MAX_FEATURES:
            raise DataError(
                f"The model has {len(features):,} features; the limit is {MAX_FEATURES:,}.",
                "Merge levels.",
            )
        quantities = problem.quantities(
            [*dict.fromkeys(name for feature in features for name in feature.term)],
        )
        problem, kept = drop_unmatched(problem, [], context.note, filled=quantities)
        require_all_levels(problem, context)
        for name in quantities:
            require_filled(problem, name)
        fit = _by_balance if self.balance else _by_likelihood
        return for_all_rows(fit(problem, features, context), kept)


def _by_likelihood(problem: Problem, features: Sequence[Feature], context: Context) -> Weights:
    from scipy.special import expit

    reference = _reference(problem, context)
    if saturated := _saturated(features, problem, reference, 1 + 1e-9):
        labels = listing(feature.label(problem.variables) for feature in saturated)
        raise FitError(
            "The sample has more respondents than the population has units on one side of "
            f"{labels}.",
            f"If the counts are in thousands, add {usage('population_size')}. Otherwise merge "
            "levels.",
            variable=saturated[0].term[0] if saturated[0].term else None,
        )
    counts = _counts(problem)
    units = reference.rows.weights * _scale(problem)
    sample, population = feature_matrices(features, problem.sample, reference.rows)
    solution = fit_pseudo_likelihood(sample.T @ counts, population, units)
    if solution is None:
        raise FitError(
            "The logistic model of selection has no solution: its variables separate the sample "
            "from the population.",
            "Leave out a variable that nearly identifies the sample, or restrict the population.",
        )
    chances = expit(sample @ solution.coefficients).clip(min=1e-300)
    population_chances = expit(population @ solution.coefficients).clip(min=1e-300)
    require_overlap(1 / chances, 1 / population_chances, units)
    is_subsampled = reference.design and not holds_survey(problem.population.tabulator)

    @functools.cache
    def of_subsample() -> TargetErrors:
        """In the population's totals of p x each feature, which the sample's must meet."""
        columns = (own.toarray().ravel() for own in population.T.tocsr())
        deviations = (reference.deviations(population_chances * own) for own in columns)
        return TargetErrors.of_drawn_rows(deviations, len(counts))

    def inverses_under(bases: Floats, surveys: Floats | None = None) -> Floats:
        """1 / p as replicates x rows, and NaN in a replicate that has no solution."""
        varied = units if surveys is None else surveys * _scale(problem)
        if (places := nested_places(problem)) is None:
            respondents = (bases > 0).sum(axis=1, dtype=np.float64)
        else:
            respondents = varied[..., places].sum(axis=-1)
        counted = bases * (respondents / bases.sum(axis=1))[:, None]
        totals = counted @ sample
        if is_subsampled:
            totals += of_subsample().shifts(bases / problem.base_weights) * _scale(problem)
        coefficients = refit(totals, population, varied, solution)
        return np.asarray(1 + np.exp(-sample @ coefficients.T).T)

    def replicate(bases: Floats, surveys: Floats | None = None) -> Flags:
        inverses = inverses_under(bases, surveys)
        is_solved = np.isfinite(inverses).all(axis=1)
        np.multiply(bases, inverses, out=bases, where=is_solved[:, None])
        sizes = problem.total if surveys is None else surveys.sum(axis=1, keepdims=True)
        bases *= sizes / bases.sum(axis=1, keepdims=True)
        return np.asarray(is_solved)

    weights = counts / chances
    fitted = LogitResiduals(
        sample,
        population,
        reference,
        weights,
        chances,
        population_chances,
        solution,
    )
    if problem.settings.bounds:
        bounded = from_inverse(problem, 1 / chances, (), context)
        if is_subsampled:
            return bounded_under_subsample(bounded, fitted, inverses_under, problem, context)
        return bounded
    require_moderate(weights)
    return Weights(
        weights,
        residuals=fitted.residuals,
        reference_deviations=fitted.reference_deviations if reference.design else None,
        replicate=replicate,
        projection=fitted,
        leverage=fitted.leverage,
        replicate_with_survey=replicate,
        linear_form=fitted.linear_form,
    )


def _by_balance(problem: Problem, features: Sequence[Feature], context: Context) -> Weights:
    """1 / p = 1 + exp(-x'b): respondents stand for themselves, and are raked to everyone else."""
    if problem.settings.bounds:
        raise UsageError(
            "balance takes no bounds.",
            f"Use {usage('method', 'calibrate')}, which differs little and does.",
        )
    targets = targets_for(
        problem,
        [(name,) for name in problem.categories() if not problem.selection],
        context.note,
        features=features,
    )
    own = _counts(problem) / _scale(problem)
    others = problem.reweighted(problem.base_weights - own, total=problem.total - own.sum())
    if others.total <= 0 or not targets.kept.all():
        raise FitError("The sample is as large as the population, or has respondents outside it.")
    totals = [
        replace(total, target=total.target - float(own @ total.values)) for total in targets.totals
    ]
    rest = meet(replace(targets, problem=others, margins=(), totals=totals), Raking, context)
    require_moderate(rest.values + own)
    found = Weights(
        rest.values + own, rest.residuals, leverage=rest.leverage, linear_form=rest.linear_form
    )
    if (of_others := rest.reference_deviations) is None:
        return replace(found, projection=rest.projection)
    # The survey estimates the whole population's totals, not only the others'.
    factor = problem.total / others.total

    def linear_form() -> LinearForm | None:
        form = rest.linear_form and rest.linear_form()
        return form and replace(form, reference=form.reference * factor)

    return replace(
        found,
        reference_deviations=lambda values: of_others(values) * factor,
        linear_form=linear_form,
    )


def _reference(problem: Problem, context: Context) -> Reference:
    """A frame's subsample is used whole, since thinning it would undo its exact margins."""
    subsample = problem.population.subsample(problem.names)
    most = len(subsample.rows) if subsample else _POPULATION_ROWS
    return reference_rows(problem, problem.names, most, context)


def _counts(problem: Problem) -> Floats:
    return np.asarray(problem.base_weights / problem.base_weights.mean())


def _scale(problem: Problem) -> float:
    """From the problem's total to a number of units."""
    if rate := response_rate(problem):
        return len(problem.sample) / (rate * problem.total)
    if problem.population.size:
        return 1.0
    return _UNITS_PER_RESPONDENT_WITHOUT_SCALE * len(problem.sample) / problem.total


def _saturated(
    features: Sequence[Feature],
    problem: Problem,
    reference: Reference,
    share: float,
) -> list[Feature]:
    """Indicators on one side of which the sample is this share of the population.

    The likelihood has no bound there.
    """
    counts = _counts(problem)
    units = reference.rows.weights * _scale(problem)

    def is_saturated(feature: Feature) -> bool:
        respondents = counts @ feature.of(problem.sample)
        population = units @ feature.of(reference.rows)
        fills_inside = respondents > share * population + 1e-6
        fills_outside = counts.sum() - respondents > share * (units.sum() - population) + 1e-6
        return bool(fills_inside or fills_outside)

    return [feature for feature in features if feature.is_indicator and is_saturated(feature)]
