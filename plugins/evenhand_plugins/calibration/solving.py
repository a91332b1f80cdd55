"""From targets to weights: the step that every calibrating method ends with."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from evenhand.plugin import (
    Context,
    FitError,
    Flags,
    Floats,
    Problem,
    UsageError,
    Weights,
    targets_for,
)
from evenhand.toolkit import Feature, Targets, holds_survey, require_support, usage
from evenhand_plugins.calibration.checks import (
    require_moderate,
    require_reachable,
    require_within_limits,
)
from evenhand_plugins.calibration.constraints import AddedColumns, calibration_to
from evenhand_plugins.calibration.imbalance import Imbalance
from evenhand_plugins.calibration.infeasibility import explain_failure
from evenhand_plugins.calibration.residuals import (
    Regression,
    for_all_rows,
    in_all_rows,
    replicating_all_rows,
)
from evenhand_plugins.calibration.trimming import (
    require_compatible,
    with_moving_limits,
    within_multiples,
)
from evenhand_plugins.numerics.distances import Distance, Limited

_LEAST_SLOPE = 0.01


def checked_distance(targets: Targets, kind: Callable[..., Distance]) -> Distance:
    """The distance within the user's limits, once the targets are not plainly out of reach."""
    require_within_limits(targets)
    require_reachable(targets)
    bounds = targets.problem.settings.bounds
    distance = kind(*bounds) if bounds else kind()
    if multiples := targets.problem.multiples:
        distance = within_multiples(distance, targets.problem, *multiples)
        require_compatible(distance, targets.problem)
    return distance


def meet(
    targets: Targets,
    kind: Callable[..., Distance],
    context: Context,
    added: AddedColumns | None = None,
) -> Weights:
    """Weights that meet the targets within the user's bounds, or an error that says why none do.

    With `added` columns the penalties are a prior, and the errors count the imbalance left.
    """
    distance = checked_distance(targets, kind)
    calibration = calibration_to(targets.problem, targets.listed)
    if added:
        columns = added.for_rows(targets.problem.sample)
        calibration = calibration.widened(columns, added.targets, added.penalty)
    point = calibration.optimum(distance, lambda: context.progress("fitting"))
    if point is None:
        raise explain_failure(targets, distance, context)
    # The user did not choose these targets, so does not expect what they do.
    if targets.problem.selection:
        require_moderate(point.weights)
    is_survey = holds_survey(targets.problem.population.tabulator)
    held = distance.holds(point.ratios) if isinstance(distance, Limited) else np.zeros(0, bool)
    # Known targets get R's regression, under the base weights. Estimated ones move the weights
    # along the distance's slope, and their error is wrong in the first order under any other.
    # So is that of trimmed weights, where only the rows within the limits can move, and that of
    # weights which meet most targets only in part.
    pulls = calibration.base
    if is_survey or held.any() or added:
        pulls = pulls * distance.slopes(point.ratios, floor=_LEAST_SLOPE)
    regressed = replace(calibration, base=pulls)
    imbalance = Imbalance(regressed, calibration.ridge * point.coefficients) if added else None
    regression = Regression(targets, regressed, point.weights, added, imbalance)

    def solve_nearby(bases: Floats, varied: Floats | None = None) -> Flags:
        if imbalance:
            known = calibration.targets if varied is None else varied
            varied = known + regression.shifts(bases / calibration.base)
        return calibration.solve_nearby(distance, point, bases, varied)

    def solve_afresh(bases: Floats) -> Flags:
        """The cells of crosses are too thin for a replicate to lie near the solution."""
        solved = np.zeros(len(bases), dtype=bool)
        for row, shift in enumerate(regression.shifts(bases / calibration.base)):
            varied = replace(calibration, base=bases[row], targets=calibration.targets + shift)
            if found := varied.optimum(distance.in_replicate(bases[row])):
                bases[row] = found.weights
                solved[row] = True
        return solved

    def replicate(bases: Floats) -> Flags:
        if targets.subsample:
            return solve_afresh(bases)
        if targets.problem.households or targets.problem.multiples or added:
            return solve_nearby(bases)
        from evenhand_plugins.numerics.replication import solve_replicates

        return solve_replicates(calibration, distance, point, bases)

    def replicate_with_survey(bases: Floats, surveys: Floats) -> Flags:
        if (varied := regression.targets_under(surveys)) is None:
            return np.zeros(len(bases), dtype=bool)
        with np.errstate(divide="ignore", invalid="ignore"):
            return solve_nearby(bases, varied)

    has_fixed_targets = targets.kept.all() and not targets.depend_on_sample
    has_reference = is_survey or regression.has_target_errors
    found = Weights(
        in_all_rows(point.weights, targets.kept),
        residuals=regression.residuals,
        reference_deviations=regression.reference_deviations if has_reference else None,
        replicate=None
        if targets.depend_on_sample
        else replicating_all_rows(replicate, targets.kept),
        projection=regression if has_fixed_targets else None,
        leverage=regression.leverage,
        linear_form=regression.linear_form,
        replicate_with_survey=replicate_with_survey if has_fixed_targets else None,
    )
    if not held.any():
        return found
    return with_moving_limits(found, in_all_rows(held.astype(float), targets.kept) > 0)


def meet_in_turn(
    problem: Problem,
    stages: Sequence[Sequence[Feature]],
    kind: Callable[..., Distance],
    context: Context,
) -> Weights:
    """Each stage starts from the last one's weights, and may undo its targets.

    Only replicates can follow that.
    """
    one_way = problem.one_way_cells()
    require_support(problem, one_way, unsampled=False, can_hold=False)
    if len(stages) == 1:
        return meet(targets_for(problem, (), context.note, features=stages[0]), kind, context)
    if problem.multiples:
        raise UsageError(
            "Limits in multiples of the mean cannot hold over several stages or groups.",
            f"Meet the targets at once, or cut afterwards with {usage('trim', 'p1,p99')}.",
        )
    weights = problem.base_weights.copy()
    for features in stages:
        if (weights < 0).any():
            raise FitError(
                "An early stage gave negative weights.",
                "Use the raking distance, or one stage.",
            )
        targets = targets_for(problem.reweighted(weights), (), context.note, features=features)
        met = for_all_rows(meet(targets, kind, context), weights > 0)
        weights = met.values
    return Weights(weights, leverage=met.leverage)
