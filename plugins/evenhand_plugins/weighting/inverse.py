"""What all weights of the form 1 / p share: the checks before and after, bounds, and a variance."""

import functools
from dataclasses import replace

import numpy as np

from evenhand.plugin import (
    Context,
    FitError,
    Flags,
    Floats,
    Kind,
    Problem,
    PropensityModel,
    Term,
    Weights,
    targets_for,
)
from evenhand.toolkit import (
    LinearForm,
    Targets,
    fit_propensity,
    note_unsampled,
    percent,
    require_support,
    usage,
)
from evenhand_plugins.calibration.checks import require_moderate
from evenhand_plugins.calibration.constraints import calibration_to
from evenhand_plugins.calibration.residuals import Regression
from evenhand_plugins.calibration.solving import meet
from evenhand_plugins.numerics.distances import Tilted

_MAX_UNREACHED = 0.05
_ROWS_TO_CHECK = 10_000
_FAR_RARER = 3  # Than the rarest respondent.


def require_all_levels(problem: Problem, context: Context) -> None:
    """No model of selection can give weight to a level that has no respondent."""
    tables = problem.one_way_cells()
    require_support(problem, tables, can_hold=False)
    note_unsampled(problem, tables, context.note)


def inverse_propensities(model: PropensityModel, problem: Problem, context: Context) -> Floats:
    """1 / p for each respondent."""
    require_all_levels(problem, context)
    propensity = fit_propensity(model, problem, problem.names, context)
    others = propensity.stack.rows.take(~propensity.stack.sampled)
    others = others.take(slice(None, None, 1 + len(others) // _ROWS_TO_CHECK))
    # Both sides as the whole model scores them: a respondent held out at the edge would hide the
    # gap.
    require_overlap(propensity.inverse(problem.sample), propensity.inverse(others), others.weights)
    return propensity.inverse_of_sample()


def require_overlap(of_sample: Floats, of_population: Floats, population_weights: Floats) -> None:
    """Each argument is 1 / p.

    Where part of the population has a chance near 0, no weights stand for it.
    """
    unreached = np.average(of_population > _FAR_RARER * of_sample.max(), weights=population_weights)
    if unreached > _MAX_UNREACHED:
        raise FitError(
            f"{percent(unreached)} of the population has next to no chance of being in the "
            "sample: the variables separate it from every respondent.",
            f"Restrict the population with {usage('population_where')}, or use an outcome model.",
        )


def from_inverse(problem: Problem, inverse: Floats, raked: Term, context: Context) -> Weights:
    """Base weights x 1 / p, raked on some categories and held within any bounds.

    The variance takes p as known, which overstates the sample's part.
    """
    targets = targets_for(problem, [(name,) for name in raked], context.note)
    tilt = (inverse * (problem.total / (problem.base_weights @ inverse)))[targets.kept]
    met = meet(targets, functools.partial(Tilted, tilt=tilt), context)
    weights = met.values
    require_moderate(weights)
    # The regressions are weighted as the population is, and the survey enters through every
    # variable.
    weighted = replace(targets, problem=targets.problem.reweighted(weights[targets.kept]))
    on_raked = _regression(weighted, weights)

    @functools.cache
    def on_all() -> Regression:
        banded = weighted.problem.banded(lambda _: None)
        relaxed = targets_for(
            banded,
            (),
            lambda _: None,
            relaxed=[(name,) for name in problem.names],
            penalty=1,
        )
        return _regression(replace(relaxed, kept=targets.kept), weights)

    is_trimmed = at_multiples(weights, problem).any()
    # Rows at a limit cannot follow the targets, which only the calibration's own regression knows.
    residuals = met.residuals if is_trimmed else on_raked.residuals
    linear_form = met.linear_form if is_trimmed else on_raked.linear_form
    found = Weights(weights, residuals, leverage=on_raked.leverage, linear_form=linear_form)

    def with_survey() -> LinearForm | None:
        own = linear_form and linear_form()
        of_survey = on_all().linear_form()
        return own and of_survey and own.with_reference_of(of_survey)

    if problem.population.kind == Kind.SURVEY:
        return replace(
            found,
            reference_deviations=lambda values: on_all().reference_deviations(values),
            linear_form=with_survey,
        )
    return replace(found, projection=on_raked if targets.kept.all() and not is_trimmed else None)


def at_multiples(weights: Floats, problem: Problem) -> Flags:
    """Which weights are at a limit of trimming."""
    multiples = weights / weights[weights != 0].mean()
    return np.asarray(np.isclose(multiples[:, None], problem.multiples or ()).any(axis=1))


def _regression(targets: Targets, weights: Floats) -> Regression:
    return Regression(
        targets,
        calibration_to(targets.problem, [*targets.margins, *targets.totals]),
        weights[targets.kept],
    )
