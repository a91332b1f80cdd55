"""A fit's respondents under weights that are given, so that any estimand can be read from them."""

from dataclasses import replace

import numpy as np

from evenhand.arrays import Floats
from evenhand.design.stratified import independent_rows
from evenhand.fits.weighted_fit import WeightedFit
from evenhand.methods.contracts import Weights
from evenhand.methods.fitted_weights import FittedWeights
from evenhand.methods.unadjusted import Unadjusted
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem


class _Given(Unadjusted):
    """Its standard errors are those of the influence values as they stand, without their weights.

    That is, they are the values' standard deviation times the root of their number.
    """

    def weigh(self, problem: Problem, context: Context) -> Weights:
        weights = problem.base_weights
        return Weights(weights, lambda values: values * (weights.mean() / weights))


def weights_by_row(fit: WeightedFit) -> Floats:
    """For the rows of the sample's table, before any multiplier. Each wave's average 1."""
    weighting = fit.weighting
    rows = fit.setup.reader.sample.frame.height
    weights = weighting.weights * fit.user_scale
    return np.bincount(weighting.problem.positions, weights, rows).astype(np.float64)


def under(fit: WeightedFit, weights: Floats) -> WeightedFit:
    """`weights` are for the rows of the sample's table. Any but the positive are left out."""
    problem = fit.problem.reweighted(weights[fit.problem.positions])
    settings = replace(problem.settings, variance=None, replicates=None, trim=None, scale="mean")
    method = _Given(select=None)
    setup = replace(fit.setup, method=method, on=[], context=fit.context.quiet())
    setup.problem = replace(
        problem,
        design=independent_rows(len(problem.sample)),
        settings=settings,
        known_population=None,
        link=None,
    )
    weighting = FittedWeights(method, setup.problem, setup.context)
    return WeightedFit(method, setup, fit.name, weighting=weighting)
