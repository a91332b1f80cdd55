"""From targets to weights: the step that every calibrating method ends with."""

import numpy as np

from evenhand.plugin import Context, DataError, Floats, Targets, Weights
from evenhand_plugins.numerics.distances import Distance
from evenhand_plugins.weighting.infeasibility import calibration_to, explain_failure, require_reachable

MAX_CONSTRAINTS = 5_000  # Besides those of the largest margin, which cost next to nothing.
MAX_CROSS_TERMS = 100_000_000


def meet(targets: Targets, kind: type[Distance], context: Context) -> Weights:
    """Weights that meet the targets within the user's bounds, or an error that says why there are none."""
    _require_within_limits(targets)
    require_reachable(targets)
    distance = kind(*targets.problem.settings.bounds or ())
    calibration = calibration_to(targets.problem.base_weights, [*targets.margins, *targets.totals])
    weights = calibration.solve(distance, lambda: context.progress("fitting"))
    if weights is None:
        raise explain_failure(targets, distance, context)
    if targets.kept.all():
        return Weights(weights, calibration.residuals)

    def in_all_rows(values: Floats) -> Floats:
        filled = np.zeros(len(targets.kept))
        filled[targets.kept] = values
        return filled

    return Weights(in_all_rows(weights), lambda values: in_all_rows(calibration.residuals(values[targets.kept])))


def _require_within_limits(targets: Targets) -> None:
    *smaller, largest = sorted([0, *(len(margin.cells) for margin in targets.margins)])
    others = sum(smaller) + len(targets.totals)
    if others > MAX_CONSTRAINTS or others * largest > MAX_CROSS_TERMS:
        raise DataError(
            f"There are {others:,} constraints besides the {largest:,} of the largest margin. The limit is "
            f"{MAX_CONSTRAINTS:,}, and {MAX_CROSS_TERMS:,} for the product of the two.",
            "Merge levels, or adjust on fewer crosses.",
        )
