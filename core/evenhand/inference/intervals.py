"""Confidence intervals from standard errors. Each is NaN where there are no degrees of freedom."""

import functools

import numpy as np

from evenhand.arrays import Floats


def critical_values(confidence: float, freedom: Floats) -> Floats:
    freedom = np.asarray(freedom, dtype=np.float64)
    return _critical_values(confidence, freedom.tobytes()).reshape(freedom.shape).copy()


@functools.lru_cache(maxsize=4)
def _critical_values(confidence: float, packed: bytes) -> Floats:
    """Every row of a table asks for the same ones, and they are slow to find."""
    from scipy.special import stdtrit

    freedom = np.frombuffer(packed)
    return np.asarray(stdtrit(np.where(freedom > 0, freedom, np.nan), (1 + confidence) / 2))


def wald_interval(
    estimate: Floats,
    se: Floats,
    confidence: float,
    freedom: Floats,
) -> tuple[Floats, Floats]:
    reach = critical_values(confidence, freedom) * se
    return estimate - reach, estimate + reach


def poisson_interval(counts: Floats, confidence: float, freedom: Floats) -> tuple[Floats, Floats]:
    """Garwood's exact limits, at the tails that a t interval would have reached."""
    from scipy.special import gammaincinv, ndtr

    tail = ndtr(-critical_values(confidence, freedom))
    lower = np.where(counts == 0, 0 * tail, gammaincinv(counts, tail))
    return lower, gammaincinv(counts + 1, 1 - tail)


def order_statistic_shares(share: float, confidence: float, sizes: Floats) -> tuple[Floats, Floats]:
    """The ranks of the exact binomial limits of a quantile, as shares of a sample.

    Outside 0..1 there is no limit.
    """
    from scipy.special import bdtrik

    sizes = sizes.round().clip(min=1)
    tail = (1 - confidence) / 2

    def rank(of: float) -> Floats:
        return np.where((1 - of) ** sizes > tail, -1, np.ceil(bdtrik(tail, sizes, of)))

    return rank(share) / sizes, (sizes + 1 - rank(1 - share)) / sizes


def share_interval(
    share: Floats,
    se: Floats,
    confidence: float,
    freedom: Floats,
    effective_n: Floats,
) -> tuple[Floats, Floats]:
    """Wald on the logit scale.

    A share of 0 or 1 has no logit, and gets the exact binomial limit instead.
    """
    from scipy.special import expit, logit

    inside = (share > 1e-12) & (share < 1 - 1e-12)
    safe = np.where(inside, share, 0.5)
    lower, upper = expit(wald_interval(logit(safe), se / (safe * (1 - safe)), confidence, freedom))
    if np.all(inside):
        return lower, upper
    limit = ((1 - confidence) / 2) ** (1 / np.maximum(effective_n, 1))
    cases = [inside, share > 0.5, share < 0.5]
    return (
        np.select(cases, [lower, limit, 0.0], np.nan),
        np.select(cases, [upper, 1.0, 1 - limit], np.nan),
    )
