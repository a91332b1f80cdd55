"""The same model in PyMC, for every family."""

from typing import Any

import numpy as np

from evenhand.plugin import FitError
from evenhand_plugins.numerics.multilevel.model import Draws, Model, Report
from evenhand_plugins.numerics.pymc_chains import Chains, nuts_steps, quietly, scattered

_MOST_DIVERGENT = 0.03


class NutsSampler:
    def __init__(self, model: Model, chains: int, warmup: int, random: np.random.Generator, report: Report) -> None:
        with quietly():
            import pymc as pm

            with pm.Model(model=None) as built:
                coefficients, scales = _priors(model)
                extras = _likelihood(model, coefficients)
            randoms = random.spawn(chains)
            steps, starts = nuts_steps(built, randoms), scattered(built, randoms)
            self._chains = Chains(built, [coefficients, scales, extras], steps, starts, warmup, report)

    def draw(self, count: int, thinning: int) -> Draws:
        coefficients, scales, extras = self._chains.draw(count, thinning)
        if (share := self._chains.divergent / self._chains.taken) > _MOST_DIVERGENT:
            raise FitError(
                f"The chains have not converged: {share:.0%} of NUTS's steps diverged.",
                "Lengthen the warm-up (--set warmup=2000), simplify the model, or use --set sampler=fast.",
            )
        return Draws(coefficients.astype(np.float32, copy=False), scales, extras)


def _priors(model: Model) -> tuple[Any, Any]:
    """The coefficients and the scales, each with a row for each linear predictor.

    Varying intercepts sum to zero. Their mean moves into the intercept's prior, so the model is the same.
    """
    import pymc as pm
    import pytensor.tensor as pt

    priors, rows = model.priors, model.totals.shape[1] - 1 if model.family == "multinomial" else 1
    slopes, scales = pt.zeros((rows, 0)), pt.zeros((rows, 0))
    if len(model.centres) > 1:
        slopes = pm.Normal("slopes", 0, priors.slope_sd, shape=(rows, len(model.centres) - 1))
    if model.sizes:
        scales = pm.Exponential("scales", 1 / priors.scale_mean, shape=(rows, len(model.sizes)))
    varying = [
        scales[:, [effect]] * (pm.ZeroSumNormal if is_intercept else pm.Normal)(f"effect {effect}", shape=(rows, size))
        for effect, (size, is_intercept) in enumerate(zip(model.sizes, model.are_intercepts, strict=True))
    ]
    intercept = -(slopes * model.centres[1:]).sum(axis=1)
    if model.family != "ordered":  # There the cutpoints take its place.
        moved = (scales**2 * (np.array(model.are_intercepts) / np.array(model.sizes))).sum(axis=1)
        intercept += pm.Normal("intercept", 0, pt.sqrt(priors.intercept_sd**2 + moved), shape=rows)
    return pt.concatenate([intercept[:, None], slopes, *varying], axis=1), scales


def _likelihood(model: Model, coefficients: Any) -> Any:
    """Returns the family's own parameters."""
    import pymc as pm
    import pytensor.tensor as pt

    columns, respondents, totals = model.design.columns.astype(np.intp), model.respondents, model.totals
    predictors = totals.shape[1] - 1 if model.family == "multinomial" else 1
    scores = [
        (coefficients[row][columns.ravel()].reshape(columns.shape) * model.design.values).sum(axis=1)
        for row in range(predictors)
    ]
    score, extras = scores[0], pt.zeros(0)
    match model.family:
        case "gaussian":
            extras = pm.Exponential("noise", 1, shape=1)
            squares = model.squares + (score * (respondents * score - 2 * totals)).sum()
            height = -respondents.sum() * pt.log(extras[0]) - squares / (2 * extras[0] ** 2)
        case "binomial":
            height = totals * score - respondents * pt.softplus(score)
        case "multinomial":
            height = totals.T * pt.special.log_softmax(pt.stack([pt.zeros_like(score), *scores]), axis=0)
        case "ordered":
            cuts, rising = totals.shape[1] - 1, pm.distributions.transforms.ordered
            start = np.linspace(-1, 1, cuts)
            extras = pm.Normal("cutpoints", 0, model.priors.intercept_sd, shape=cuts, transform=rising, initval=start)
            # P(a < latent < b) = expit(b) expit(-a) (1 - exp(a - b)), which is stable in the tails.
            gaps = extras - score[:, None]
            height = -(totals[:, :-1] * pt.softplus(-gaps) + totals[:, 1:] * pt.softplus(gaps)).sum()
            height += (totals[:, 1:-1].sum(axis=0) * pt.log1mexp(extras[:-1] - extras[1:])).sum()
    pm.Potential("likelihood", height.sum())
    return extras
