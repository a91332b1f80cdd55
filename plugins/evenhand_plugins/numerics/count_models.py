"""Models of the respondents' counts in a full table. Each gives draws of every cell's expected count."""

import functools
import itertools
from typing import Any, Literal

import numba
import numpy as np

from evenhand.plugin import Flags, Floats
from evenhand_plugins.numerics.multilevel.model import Report
from evenhand_plugins.numerics.pymc_chains import Chains, nuts_steps, quietly, scattered

CountModel = Literal["poisson", "negative-binomial", "bart"]

_PAIR_SCALE_MEAN = 0.5
_TREES = 50


class CountSampler:
    """`counts` has an axis for each variable. Only the cells `possible` are modelled and returned."""

    def __init__(
        self,
        kind: CountModel,
        counts: Floats,
        possible: Flags,
        *,
        pairs: bool,
        chains: int,
        warmup: int,
        random: np.random.Generator,
        report: Report,
    ) -> None:
        self._counts, self._random = counts[possible], random
        randoms, offset = random.spawn(chains), np.log(_independence(counts))
        with quietly():
            import pymc as pm

            with pm.Model(model=None) as model:
                if kind == "bart":
                    log_rates = offset[possible] + _trees(counts, possible, offset)
                else:
                    log_rates = (offset + _effects(counts.shape, pairs)).ravel()[np.flatnonzero(possible)]
                kept = [pm.math.exp(log_rates), *_likelihood(self._counts, log_rates, kind == "negative-binomial")]
            if kind == "bart":
                steps, starts = _tree_steps(model, randoms), [model.initial_point() for _ in randoms]
            else:
                steps, starts = nuts_steps(model, randoms), scattered(model, randoms)
            self._chains = Chains(model, kept, steps, starts, warmup, report)

    def draw(self, count: int, thinning: int) -> Floats:
        """As chains x draws x cells."""
        rates, *shapes = self._chains.draw(count, thinning)
        for shape in shapes:
            # A negative binomial count is Poisson at the cell's own gamma rate, of which its count tells something.
            rates *= self._random.standard_gamma(shape[..., None] + self._counts) / (shape[..., None] + rates)
        return rates


def _independence(counts: Floats) -> Floats:
    axes = range(counts.ndim)
    margins = [counts.sum(axis=tuple(set(axes) - {axis})) + 0.5 for axis in axes]
    return np.asarray(counts.sum() * functools.reduce(np.multiply.outer, [margin / margin.sum() for margin in margins]))


def _effects(shape: tuple[int, ...], pairs: bool) -> Any:
    """Departures from independence. Each sums to zero along its own axes, so that none is confounded with another."""
    import pymc as pm

    def effect(axes: tuple[int, ...]) -> Any:
        values = pm.ZeroSumNormal(f"effect {axes}", shape=[shape[axis] for axis in axes], n_zerosum_axes=len(axes))
        return values.dimshuffle([axes.index(axis) if axis in axes else "x" for axis in range(len(shape))])

    varied = [axis for axis, size in enumerate(shape) if size > 1]
    total = pm.Normal("intercept") + sum(effect((axis,)) for axis in varied)
    for pair in itertools.combinations(varied, 2) if pairs else ():
        total += pm.Exponential(f"scale {pair}", 1 / _PAIR_SCALE_MEAN) * effect(pair)
    return total


def _likelihood(counts: Floats, log_rates: Any, overdispersed: bool) -> list[Any]:
    """Returns the negative binomial's shape, if there is one."""
    import pymc as pm
    import pytensor.tensor as pt

    if not overdispersed:
        pm.Potential("likelihood", (counts * log_rates - pt.exp(log_rates)).sum())
        return []
    shape = 1 / (pm.HalfNormal("dispersion") ** 2 + 1e-6)
    # The gamma functions are costly, and needed only for each distinct count.
    distinct, times = np.unique(counts, return_counts=True)
    height = (times * (pt.gammaln(distinct + shape) - pt.gammaln(shape) - distinct * pt.log(shape))).sum()
    pm.Potential(
        "likelihood", height + (counts * log_rates - (counts + shape) * pt.log1p(pt.exp(log_rates) / shape)).sum()
    )
    return [shape]


def _trees(counts: Floats, possible: Flags, offset: Floats) -> Any:
    """Fitted on every cell, empty ones too: pymc-bart's predictions for new rows are unreliable on indicators."""
    import pymc_bart

    codes = np.nonzero(possible)
    indicators = np.hstack([code[:, None] == np.arange(size) for code, size in zip(codes, counts.shape, strict=True)])
    # It takes the leaves' first mean and spread from this response.
    response = np.log((counts + 1) / (np.exp(offset) + 1))[possible]
    weights = np.repeat([1 / size for size in counts.shape], counts.shape)
    return pymc_bart.BART("trees", indicators * 1.0, response - response.mean(), m=_TREES, split_prior=weights)


def _tree_steps(model: Any, randoms: list[np.random.Generator]) -> list[Any]:
    import pymc as pm

    # Before version 0.13, pymc-bart draws from the global generators of numpy and numba.
    seed = int(randoms[0].integers(2**31))
    np.random.seed(seed)
    numba.njit(lambda seed: np.random.seed(seed))(seed)
    method = next(method for method in pm.step_methods.STEP_METHODS if method.__name__ == "PGBART")
    return [method(model.free_RVs, model=model, rng=random) for random in randoms]
