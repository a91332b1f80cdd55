"""Bins the predictors, sets the prior from the outcome, and starts the tree sampler."""

import math

import numpy as np

from evenhand.plugin import Category, Context, Outcome, Rows
from evenhand.toolkit import PseudoLikelihood
from evenhand_plugins.numerics.kernels import is_compiled
from evenhand_plugins.numerics.trees.binning import Levels, Scale
from evenhand_plugins.numerics.trees.chain import TreeChain, sample
from evenhand_plugins.numerics.trees.state import PREDICTOR, Prior, TrainingData
from evenhand_plugins.trees.options import TreeOptions
from evenhand_plugins.trees.predictor import TreeModel, TreePredictor, warm_up

_OUTLIER_PULL = 0.75
_LEAST_PRIOR_SD = 0.3  # Of the trees' sum, in standard deviations of the outcome.


def grow_trees(
    rows: Rows,
    outcome: Outcome,
    options: TreeOptions,
    context: Context,
    *,
    soft: bool = False,
    thinning: int = 1,
    likelihood: PseudoLikelihood | None = None,
) -> TreePredictor:
    if not is_compiled(sample):
        context.progress("loading the sampler, which the very first run has to compile")
    offset, scale = _offset_and_scale(outcome, likelihood)
    prior = _prior(outcome, _leaf_sd(outcome, offset, scale, options), options, soft)
    model = TreeModel(
        outcome.name,
        _axes(rows, options, soft),
        offset,
        scale,
        prior,
        options,
        context,
        None if likelihood is None else likelihood.weights,
    )
    response = 2 * outcome.values - 1 if prior.probit else (outcome.values - offset) / scale
    predictors = np.array([axis.describe() for axis in model.axes.values()], PREDICTOR)
    data = TrainingData(predictors, model.bins(rows), response.astype(np.float32), offset)
    if likelihood is not None:
        data = data._replace(weights=likelihood.weights.astype(np.float32))
        if likelihood.cluster_of_row is not None:
            data = data._replace(cluster_of_row=likelihood.cluster_of_row.astype(np.int32))
    seeds = context.random.integers(2**63, size=options.chains)
    # The quickest of numpy's generators.
    generators = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds]
    chains = [TreeChain(data, prior, options.trees, random) for random in generators]
    warm_up(model, chains)
    return TreePredictor(model, chains, thinning)


def _axes(rows: Rows, options: TreeOptions, soft: bool) -> dict[str, Levels | Scale]:
    axes: dict[str, Levels | Scale] = {}
    for name, variable in rows.variables.items():
        if isinstance(variable, Category):
            axes[name] = Levels(len(variable.levels), variable.is_ordered)
        else:
            axes[name] = Scale.of(rows[name], options.cuts, soft=soft)
    return axes


def _offset_and_scale(outcome: Outcome, likelihood: PseudoLikelihood | None) -> tuple[float, float]:
    from scipy.special import ndtri

    mean, sd = outcome.mean_and_sd(likelihood.weights if likelihood else None)
    return (float(ndtri(mean)), 1.0) if outcome.is_share else (mean, sd)


def _prior(outcome: Outcome, leaf_sd: float, options: TreeOptions, soft: bool) -> Prior:
    from scipy.special import chdtri

    freedom = options.noise_freedom
    return Prior(
        leaf_variance=leaf_sd**2,
        probit=outcome.is_share,
        soft=soft,
        split_base=options.split_base,
        split_power=options.split_power,
        noise_freedom=freedom,
        noise_scale=float(chdtri(freedom, options.noise_quantile) / freedom),
        mean_bandwidth=options.bandwidth,
    )


def _leaf_sd(outcome: Outcome, offset: float, scale: float, options: TreeOptions) -> float:
    root_of_trees = math.sqrt(options.trees)
    if outcome.is_share:
        return 3 / options.shrinkage / root_of_trees
    usual = np.ptp(outcome.values) / scale / 2 / options.shrinkage / root_of_trees
    # A far outlier widens the range, and with it the prior, until the trees can chase it and the
    # chains stick.
    furthest = np.abs(outcome.values - offset).max() / scale
    limit = max(_OUTLIER_PULL / max(furthest - 2, 0.1), _LEAST_PRIOR_SD / root_of_trees)
    return float(min(usual, limit))
