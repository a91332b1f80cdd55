"""The same model in PyMC, for every family."""

from typing import Any

import numpy as np

from evenhand.plugin import FitError
from evenhand.toolkit import usage
from evenhand_plugins.numerics.multilevel.model import MultilevelDraws, MultilevelModel
from evenhand_plugins.numerics.progress import Report
from evenhand_plugins.numerics.pymc_chains import (
    Chains,
    normal_effects,
    nuts_steps,
    quietly,
    scattered,
    times,
)

_MOST_DIVERGENT = 0.03
_USUAL_VARIANCE = 0.2  # Of a yes or no.


class NutsSampler:
    def __init__(
        self,
        model: MultilevelModel,
        chains: int,
        warmup: int,
        random: np.random.Generator,
        report: Report,
    ) -> None:
        with quietly():
            import pymc as pm

            with pm.Model(model=None) as built:
                coefficients, scales = _priors(model)
                extras = _likelihood(model, coefficients)
            randoms = random.spawn(chains)
            steps = nuts_steps(built, randoms, acceptance=0.9)
            starts = scattered(built, randoms)
            self._chains = Chains(
                built,
                [coefficients.T, scales.T, extras],
                steps,
                starts,
                warmup,
                report,
            )

    def draw(self, count: int, thinning: int) -> MultilevelDraws:
        coefficients, scales, extras = self._chains.draw(count, thinning)
        if (share := self._chains.divergent / self._chains.taken) > _MOST_DIVERGENT:
            raise FitError(
                f"The chains have not converged: {share:.0%} of NUTS's steps diverged.",
                f"Lengthen the warm-up ({usage('options', {'warmup': 2000})}), simplify the "
                f"model, or use {usage('options', {'sampler': 'fast'})}.",
            )
        return MultilevelDraws(coefficients.astype(np.float32, copy=False), scales, extras)


def _priors(model: MultilevelModel) -> tuple[Any, Any]:
    """The coefficients and the scales, each with a column for each linear predictor.

    Independent varying intercepts sum to zero. Their mean moves into the intercept's prior, so the
    model is the same. A structured effect is drawn along its eigenvectors, which are independent.
    """
    import pymc as pm
    import pytensor.tensor as pt

    priors = model.priors
    predictors = model.totals.shape[1] - 1 if model.family == "multinomial" else 1
    fixed = len(model.centres)
    sizes = np.array(model.sizes, int)
    is_independent = np.array([structure is None for structure in model.structures], bool)
    are_centred = np.array(model.are_intercepts, bool) & is_independent
    scales = pt.zeros((0, predictors))
    if model.sizes:
        scales = pm.Exponential("scales", 1 / priors.scale_mean, shape=(len(sizes), predictors))
    shares = pt.zeros((0, predictors))
    if model.shares:
        shares = pm.Uniform("shares", shape=(model.shares, predictors))
    moved = (scales**2 * (are_centred / sizes)[:, None]).sum(axis=0, keepdims=True)
    # An ordered model's cutpoints take the intercept's place.
    intercept_sd = pt.sqrt(priors.intercept_sd**2 + moved) * float(model.family != "ordered")
    sds = pt.concatenate([intercept_sd, pt.full((1, predictors), priors.slope_sd), scales])
    effect_of = np.repeat(np.arange(len(sizes) + 2), [1, fixed - 1, *sizes])
    lines = np.where(np.append([0, 0], are_centred)[effect_of], effect_of, -1)[None]
    curvature = model.respondents.sum() * (1.0 if model.family == "gaussian" else _USUAL_VARIANCE)
    information = curvature / np.array([1, fixed, *sizes])
    if is_independent.all():
        drawn = normal_effects(sds, predictors, effect_of, lines, information)
    else:
        basis, spreads = _eigenvectors(model, shares)
        each = np.arange(model.width)
        sds = sds[effect_of] * spreads
        drawn = times(basis, normal_effects(sds, predictors, each, lines, information[effect_of]))
    at_centres = (drawn[1:fixed] * model.centres[1:, None]).sum(axis=0)
    return pt.inc_subtensor(drawn[0], -at_centres), pt.concatenate([scales, shares])


def _eigenvectors(model: MultilevelModel, shares: Any) -> tuple[Any, Any]:
    """Of the coefficients' covariance, and the standard deviation along each at scales of 1."""
    import pytensor.tensor as pt
    from scipy import sparse

    sizes = (len(model.centres), *model.sizes)
    structures = (None, *model.structures)
    vectors, variances = zip(
        *(
            structure.spectrum() if structure else (sparse.eye_array(size), np.ones(size))
            for size, structure in zip(sizes, structures, strict=True)
        ),
        strict=True,
    )
    basis = sparse.block_diag(vectors)
    structured = np.concatenate(variances)[:, None]
    if not model.shares:
        return basis, np.sqrt(structured)
    is_mixed = np.array([bool(own and own.has_independent_part) for own in structures])
    share_of = np.repeat(np.cumsum(is_mixed) - 1, sizes)
    mixed = np.repeat(is_mixed, sizes)[:, None]
    # A root has no gradient at 0, which is a walk's variance along its mean.
    changes = pt.sqrt(1 + shares[share_of] * ((structured - 1) * mixed))
    return basis, changes * np.where(mixed, 1, np.sqrt(structured))


def _likelihood(model: MultilevelModel, coefficients: Any) -> Any:
    """Returns the family's own parameters."""
    import pymc as pm
    import pytensor.tensor as pt

    respondents = model.respondents
    totals = model.totals
    scores = times(model.effects.matrix(model.width), coefficients)
    score = scores[:, 0]
    extras = pt.zeros(0)
    match model.family:
        case "gaussian":
            extras = pm.Exponential("noise", 1, shape=1)
            squares = model.squares + (score * (respondents * score - 2 * totals)).sum()
            height = -respondents.sum() * pt.log(extras[0]) - squares / (2 * extras[0] ** 2)
        case "binomial":
            height = totals * score - respondents * pt.softplus(score)
        case "multinomial":
            height = totals * pt.special.log_softmax(
                pt.concatenate([0 * scores[:, :1], scores], axis=1),
                axis=1,
            )
        case "ordered":
            cuts = totals.shape[1] - 1
            rising = pm.distributions.transforms.ordered
            start = np.linspace(-1, 1, cuts)
            extras = pm.Normal(
                "cutpoints",
                0,
                model.priors.intercept_sd,
                shape=cuts,
                transform=rising,
                initval=start,
            )
            # P(a < latent < b) = expit(b) expit(-a) (1 - exp(a - b)), which is stable in the tails.
            gaps = extras - score[:, None]
            height = -(
                totals[:, :-1] * pt.softplus(-gaps) + totals[:, 1:] * pt.softplus(gaps)
            ).sum()
            height += (totals[:, 1:-1].sum(axis=0) * pt.log1mexp(extras[:-1] - extras[1:])).sum()
    pm.Potential("likelihood", height.sum())
    return extras
