"""From targets to weights: the step that every calibrating method ends with."""

import functools

import numpy as np

from evenhand.plugin import Context, DataError, Flags, Floats, Targets, Weights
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
    dependences = functools.cache(lambda: list(targets.dependences()))
    base, kept = targets.problem.base_weights, targets.kept

    def residuals(values: Floats) -> Floats:
        left, coefficients = calibration.regress(values[kept])
        for rows, slopes in dependences():
            effect = np.concatenate(slopes) @ coefficients[: calibration.design.levels]
            left[rows] += effect * base[rows] / (base[rows].sum() * weights[rows])
        # A value that the targets determine has no error at all, rather than one of 1e-12.
        return _in_all_rows(left * (np.abs(left).max() > 1e-8 * np.abs(values).max()), kept)

    return Weights(_in_all_rows(weights, kept), residuals)


def _in_all_rows(values: Floats, kept: Flags) -> Floats:
    if len(values) == len(kept):
        return values
    filled = np.zeros(len(kept))
    filled[kept] = values
    return filled


def _require_within_limits(targets: Targets) -> None:
    *smaller, largest = sorted([0, *(len(margin.cells) for margin in targets.margins)])
    others = sum(smaller) + len(targets.totals)
    if others > MAX_CONSTRAINTS or others * largest > MAX_CROSS_TERMS:
        raise DataError(
            f"There are {others:,} constraints besides the {largest:,} of the largest margin. The limit is "
            f"{MAX_CONSTRAINTS:,}, and {MAX_CROSS_TERMS:,} for the product of the two.",
            "Merge levels, or adjust on fewer crosses.",
        )
