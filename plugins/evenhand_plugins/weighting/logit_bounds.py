"""How a subsample's error reaches a logistic model's weights, where bounds hold some of them."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from evenhand.plugin import Context, DataError, FitError, Flags, Floats, Problem, Weights
from evenhand.toolkit import LinearForm
from evenhand_plugins.weighting.inverse import at_multiples, from_inverse
from evenhand_plugins.weighting.logit_residuals import LogitResiduals

_SLOPE_AT_LIMIT = 1e-9  # Not 0, since every row may be at one.


def bounded_under_subsample(
    bounded: Weights,
    unbounded: LogitResiduals,
    inverses_under: Callable[[Floats], Floats],
    problem: Problem,
    context: Context,
) -> Weights:
    """The subsample moves the model's coefficients, and only weights within the limits follow.

    `inverses_under` gives 1 / p for each replicate's base weights, with that error in it.
    """
    weights = bounded.values
    ratios = weights / problem.base_weights
    is_held = np.isclose(ratios[:, None], problem.settings.bounds or ()).any(axis=1)
    is_held |= at_multiples(weights, problem)
    in_units = weights * (unbounded.weights.sum() / weights.sum())
    following = replace(unbounded, weights=in_units * np.where(is_held, _SLOPE_AT_LIMIT, 1))

    def linear_form() -> LinearForm | None:
        own = bounded.linear_form and bounded.linear_form()
        of_subsample = following.linear_form()
        return own and of_subsample and own.with_reference_of(of_subsample)

    def replicate(bases: Floats) -> Flags:
        inverses = inverses_under(bases)
        solved = np.zeros(len(bases), dtype=bool)
        for row in np.flatnonzero(np.isfinite(inverses).all(axis=1) & (bases >= 0).all(axis=1)):
            kept = bases[row] > 0
            varied = problem.reweighted(bases[row])
            # A replicate that fails is run again in full, and explained there.
            with contextlib.suppress(DataError, FitError):
                found = from_inverse(varied, inverses[row, kept], (), context.quiet())
                bases[row, kept] = found.values
                solved[row] = True
        return solved

    return replace(
        bounded,
        reference_deviations=following.reference_deviations,
        replicate=replicate,
        projection=None,
        linear_form=linear_form,
    )
