"""Corrections to a posterior whose model takes the respondents to be simpler than they are.

A respondent's pull on an estimate is how far it moves with their answer. That is proportional to
the posterior covariance of the estimate and their prediction, so the draws of any model give it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Integers
from evenhand.design.design import Design
from evenhand.errors import PluginError
from evenhand.inference.models.answers import Question
from evenhand.inference.models.domain_sums import sum_by_domain
from evenhand.inference.models.predictors import Predictor
from evenhand.inference.models.pseudo_likelihood import PseudoLikelihood
from evenhand.spec.variables import Rows
from evenhand.tables.factors import first_alike

_PULLS_AT_ONCE = 10_000_000
_LEAST_VARIANCE = 1e-6  # Of a yes or no.
_MOST_LEVERAGE = 0.75
_ROUNDING = 1e-6  # An estimate that varies less than this, beside its shift, is a known one.


class Correction(NamedTuple):
    """What is added to each estimate's centre, and what multiplies its spread: parts x domains."""

    shift: Floats
    spread: Floats

    def applied(self, means: Floats) -> Floats:
        """To draws, as parts x draws x domains."""
        centre = np.median(means, axis=1, keepdims=True)
        return np.asarray(centre + self.shift[:, None] + self.spread[:, None] * (means - centre))


class _Moments(NamedTuple):
    """Of each respondent's prediction over the draws. `covariances` is estimates x respondents."""

    means: Floats
    variances: Floats
    covariances: Floats


def _distinct(rows: Rows) -> tuple[Rows, Integers]:
    """One row of each kind, and each row's kind. Many respondents may share a few cells."""
    # The constant stands in where a model has no variables.
    columns = [np.zeros(len(rows), dtype=bool), *rows.columns.values()]
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    firsts, kind_of_row = np.unique(first_alike(frame), return_inverse=True)
    return rows.take(firsts), kind_of_row


def _moments(predictor: Predictor, rows: Rows, part: int, estimates: Floats) -> _Moments:
    """`estimates` is draws x estimates."""
    deviations = np.nan_to_num(estimates - estimates.mean(axis=0)).astype(np.float32)
    rows, distinct_of_row = _distinct(rows)
    found = _Moments(
        np.empty(len(rows)),
        np.empty(len(rows)),
        np.empty((estimates.shape[1], len(rows))),
    )
    for stretch in predictor.stretches(len(rows)):
        predicted = predictor.predict(rows.take(stretch))[part]
        found.means[stretch] = predicted.mean(axis=0, dtype=np.float64)
        centred = (predicted - found.means[stretch]).astype(np.float32)
        found.variances[stretch] = np.square(centred).mean(axis=0)
        found.covariances[:, stretch] = deviations.T @ centred / len(centred)
    return _Moments(*(moment[..., distinct_of_row] for moment in found))


def with_sandwich(
    means: Floats,
    predictor: Predictor,
    question: Question,
    random: np.random.Generator,
) -> Floats:
    """Draws, as parts x draws x domains, under whichever correction the model calls for."""
    if (weights := predictor.likelihood_weights) is not None:
        problem = question.problem
        if np.shape(weights) != (len(problem.sample),):
            raise PluginError("A predictor's likelihood_weights must have one for each respondent.")
        fitted = sum_by_domain(predictor, [problem.sample.weighted(weights)], question.domains)
        means = for_design(means, fitted.means, predictor, question).applied(means)
        freedom = problem.design.degrees_of_freedom(np.arange(len(weights)))
        return with_t_tails(means, freedom, random)
    if predictor.noise is None or predictor.noise_is_even:
        return means
    return for_uneven_noise(means, predictor, question).applied(means)


def for_uneven_noise(means: Floats, predictor: Predictor, question: Question) -> Correction:
    """For independent respondents whose noise differs.

    The model takes every squared residual to be the average one; here each counts by its own pull.
    Nothing is ever narrowed.
    """
    sample = question.problem.sample
    pulls = np.zeros(means.shape[2])
    pulled_noise = np.zeros(means.shape[2])
    noise = 0.0
    at_once = max(1, _PULLS_AT_ONCE // len(pulls))
    for start in range(0, len(sample), at_once):
        stretch = slice(start, start + at_once)
        moments = _moments(predictor, sample.take(stretch), 0, means[0])
        squared_pulls = np.square(moments.covariances)
        squared_residuals = (question.outcome.values[stretch] - moments.means) ** 2
        pulls += squared_pulls.sum(axis=1)
        pulled_noise += squared_pulls @ squared_residuals
        noise += squared_residuals.sum() / len(sample)
    spread = np.sqrt(np.fmax(pulled_noise / (pulls * noise), 1))[None]
    return Correction(np.zeros_like(spread), spread)


def for_design(
    means: Floats,
    fitted: Floats,
    predictor: Predictor,
    question: Question,
) -> Correction:
    """Replace the sampling variance that the model assumes by the design's, of pull x residual.

    The rest of the posterior variance stays, since it is doubt about what the sample does not show.
    `fitted` is like `means`, but holds the respondents' weighted totals of their predictions.
    """
    shape = (predictor.parts, len(question.domains))
    correction = Correction(np.zeros(shape), np.ones(shape))
    at_once = max(1, _PULLS_AT_ONCE // len(question.problem.sample))
    clusters = _clusters_of(predictor, question)
    for part, (_, values) in enumerate(question.outcome.parts()):
        for first in range(0, shape[1], at_once):
            block = slice(first, first + at_once)
            targets = [means[part, :, block], fitted[part, :, block], fitted[part].sum(axis=1)]
            moments = _moments(predictor, question.problem.sample, part, np.column_stack(targets))
            respondents = _Respondents(predictor, question, part, values, moments, clusters)
            on_means, on_fitted = np.split(moments.covariances[:-1], 2)
            for place, domain in enumerate(range(shape[1])[block]):
                shift, extra = respondents.correct(domain, on_means[place], on_fitted[place])
                if (variance := means[part, :, domain].var()) > _ROUNDING * shift**2:
                    correction.shift[part, domain] = shift
                    correction.spread[part, domain] = extra.spread_of(variance)
    return correction


class _Clusters(NamedTuple):
    """`variances` are of each one's weighted mean prediction over the draws: parts x clusters."""

    of_row: Integers
    variances: Floats

    def means(self, values: Floats, weights: Floats) -> Floats:
        """For each row, its cluster's."""
        totals = np.bincount(self.of_row, weights * values)
        return np.asarray((totals / np.bincount(self.of_row, weights))[self.of_row])


def _clusters_of(predictor: Predictor, question: Question) -> _Clusters | None:
    assert predictor.likelihood_weights is not None
    problem = question.problem
    weights = predictor.likelihood_weights
    of_row = PseudoLikelihood.of(weights, problem.design.unit_of_row).cluster_of_row
    if of_row is None:
        return None
    shares = weights / np.bincount(of_row, weights)[of_row]
    rows = problem.sample.weighted(shares).take(np.argsort(of_row, kind="stable"))
    edges = np.append(0, np.cumsum(np.bincount(of_row)))
    variances = []
    for stretch in predictor.stretches(len(edges) - 1):
        own = edges[stretch.start : stretch.stop + 1]
        totals = predictor.totals(rows.take(slice(own[0], own[-1])), own - own[0])
        variances.append(totals.means.var(axis=1))
    return _Clusters(of_row, np.concatenate(variances, axis=1))


class _SamplingVariance(NamedTuple):
    """An estimate's, as the model assumes it and as the design shows it."""

    assumed: float
    shown: float

    def spread_of(self, posterior_variance: float) -> float:
        rest = max(posterior_variance - self.assumed, 0.0)
        return float(np.sqrt((rest + self.shown) / (rest + self.assumed)))


class _Respondents:
    """Their pulls and residuals for one part of an outcome.

    The last row of `moments.covariances` is with the weighted total of all their predictions.
    """

    def __init__(
        self,
        predictor: Predictor,
        question: Question,
        part: int,
        values: Floats,
        moments: _Moments,
        clusters: _Clusters | None,
    ) -> None:
        assert predictor.likelihood_weights is not None
        weights = predictor.likelihood_weights
        self._weights = weights
        self._design: Design = question.problem.design
        self._domain_of_row = question.domain_of_row
        self._clusters = clusters
        self._is_fixed = predictor.is_fixed(question.problem.sample)
        if predictor.noise is None:
            noise = (moments.means * (1 - moments.means)).clip(min=_LEAST_VARIANCE)
        else:
            noise = np.full(len(weights), predictor.noise.mean())
        self._precisions = weights / noise
        # The pulls on the respondents' own mean must add up to 1. Any excess is the share of a
        # cluster's mean that its effect absorbs; without one, it is the draws' Monte Carlo error.
        pull_in_all = self._precisions @ moments.covariances[-1] / weights.sum()
        self._absorbed = 1 - 1 / pull_in_all if pull_in_all > 0 else 0.0
        self._residuals = self._left_out(values - moments.means, moments.variances, part)

    def _left_out(self, residuals: Floats, variances: Floats, part: int) -> Floats:
        """Roughly the residuals of a fit without the respondent, or without their cluster."""
        precisions = self._precisions
        clusters = self._clusters
        kept = 1 - self._absorbed
        if clusters is None:
            return residuals * _inflation(kept * precisions * variances)
        of_means = clusters.variances[part][clusters.of_row]
        of_clusters = np.bincount(clusters.of_row, precisions)[clusters.of_row]
        between = clusters.means(residuals, self._weights)
        within = (residuals - between) * _inflation(precisions * (variances - of_means))
        return within + between * _inflation(kept * of_clusters * of_means)

    def correct(
        self, domain: int, on_mean: Floats, on_fitted: Floats
    ) -> tuple[float, _SamplingVariance]:
        """The shift of a domain's estimate, and its sampling variance.

        Heavy respondents draw a flexible fit to themselves, and cluster effects absorb what a
        domain owes to where it lives. The weighted mean of the left-out residuals restores both. It
        is the domain's own as far as the estimate rests on its respondents, and else everyone's.
        """
        pulls = self._pulls(on_mean)
        assumed = float(pulls @ on_mean)
        own = self._weights * (self._domain_of_row == domain)
        # Under known totals the residuals show how the respondents lean, which must stay out.
        if self._is_fixed.all() or own[self._is_fixed].any():
            return 0.0, _SamplingVariance(assumed, self._variance(pulls, assumed))
        shares = self._weights * ~self._is_fixed
        shares /= shares.sum()
        if own.any():
            pulls_on_fitted = self._pulls(on_fitted) / own.sum()
            reliance = np.clip(pulls_on_fitted[own > 0].sum(), 0, 1) ** 2
            shares += reliance * (own / own.sum() - shares)
            pulls += reliance * (own / own.sum() - pulls_on_fitted)
        # The fit lessens the pull of heavy respondents, which the shift gives back.
        shown = max(self._variance(pulls, assumed), self._variance(shares, 0.0))
        return float(shares @ self._residuals), _SamplingVariance(assumed, shown)

    def _pulls(self, covariances: Floats) -> Floats:
        in_unit = covariances
        if self._clusters is not None:
            in_unit = self._clusters.means(covariances, self._precisions)
        return np.asarray(self._precisions * (covariances - self._absorbed * in_unit))

    def _variance(self, pulls: Floats, assumed: float) -> float:
        """Only strata and sampling fractions can take it below what the model assumes.

        A model can fit a few clusters so closely that their residuals show nothing.
        """
        units = len(pulls) if self._clusters is None else self._clusters.variances.shape[1]
        # The design allows for the mean's own leverage.
        scores = pulls * self._residuals * (1 - 1 / units)
        scores -= self._weights * (scores.sum() / self._weights.sum())
        shown = float(np.square(self._design.deviations(scores)).sum())
        if_independent = float(scores @ scores)
        if self._clusters is not None or self._design.is_imported or if_independent == 0:
            return max(shown, if_independent, assumed)
        return shown * max(1.0, assumed / if_independent)


def _inflation(leverages: Floats) -> Floats:
    return np.asarray(1 / (1 - leverages.clip(0, _MOST_LEVERAGE)))


def with_t_tails(means: Floats, freedom: float, random: np.random.Generator) -> Floats:
    """For a spread that is estimated on few degrees of freedom. Draws are along the second axis."""
    from scipy.special import chdtri

    draws = means.shape[1]
    squares = chdtri(freedom, (random.permutation(draws) + 0.5) / draws)
    centre = np.median(means, axis=1, keepdims=True)
    return np.asarray(centre + np.sqrt(freedom / squares)[:, None] * (means - centre))
