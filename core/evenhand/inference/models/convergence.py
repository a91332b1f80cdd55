"""Whether chains have mixed."""

import functools
from collections.abc import Iterable, Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from evenhand.arrays import Floats
from evenhand.threads import in_threads

MAX_R_HAT = 1.05
MIN_EFFECTIVE_DRAWS = 200
_ESTIMATES_AT_ONCE = 25


class Mixing(NamedTuple):
    """The worst over the estimates, rank-normalised as in Vehtari and others (2021)."""

    r_hat: float
    effective_draws: float

    @classmethod
    def worst_of(cls, mixings: Iterable[Mixing]) -> Mixing:
        r_hats, sizes = zip(cls(1.0, np.inf), *mixings, strict=True)
        return cls(max(r_hats), min(sizes))

    @property
    def passes(self) -> bool:
        return self.r_hat <= MAX_R_HAT and self.effective_draws >= MIN_EFFECTIVE_DRAWS

    def __str__(self) -> str:
        return f"R-hat {self.r_hat:.3f}, {self.effective_draws:,.0f} effective draws"


class Convergence:
    """The stickiest estimates are measured first, so that a failure shows early."""

    def __init__(self, draws: Floats) -> None:
        """`draws` is parts x domains x chains x draws."""
        self._draws = draws.reshape(-1, *draws.shape[2:])
        # What known totals fix varies only by rounding.
        varying = np.flatnonzero(
            np.ptp(self._draws, axis=(1, 2)) > 1e-5 * np.abs(self._draws[:, 0, 0]).clip(max=1),
        )
        steps = (
            np.square(np.diff(self._draws)).sum(axis=(1, 2))[varying]
            / self._draws.var(axis=(1, 2))[varying]
        )
        order = varying[np.argsort(steps)]
        self._blocks = [
            order[start : start + _ESTIMATES_AT_ONCE]
            for start in range(0, len(order), _ESTIMATES_AT_ONCE)
        ]
        self._measured: list[Mixing] = []

    def passes(self) -> bool:
        return all(mixing.passes for mixing in self._mixings())

    def worst(self) -> Mixing:
        return Mixing.worst_of(self._mixings())

    def _mixings(self) -> Iterator[Mixing]:
        yield from self._measured
        while (done := len(self._measured)) < len(self._blocks):
            # Twice as many each time, since a failure grows less likely.
            blocks = self._blocks[done : 2 * done + 1]
            self._measured += in_threads(lambda block: _measure(self._draws[block]), blocks)
            yield from self._measured[done:]


def pool_chains(draws: Floats) -> Floats:
    """Widen draws whose chains disagree, as Gelman and Rubin (1992) do.

    The chains are a small sample of the modes. So the variance gains the error of their mean, and
    the spread is stretched by the ratio of Student's t to the normal at 95%, on Satterthwaite's
    degrees of freedom. A lone chain's halves stand in for two.
    """
    from scipy.special import ndtri, stdtrit

    runs = draws
    if draws.shape[2] == 1:
        runs = draws[..., draws.shape[3] % 2 :].reshape(*draws.shape[:2], 2, -1)
    chains = runs.shape[2]
    between = (1 + 1 / chains) * runs.mean(axis=3).var(axis=2, ddof=1)
    variance = runs.var(axis=3).mean(axis=2) + between
    with np.errstate(invalid="ignore", divide="ignore"):
        freedom = (chains - 1) * (variance / between) ** 2
        stretch = stdtrit(freedom, 0.975) / ndtri(0.975)
        spread = np.fmax(stretch * np.sqrt(variance / runs.var(axis=(2, 3))), 1)
    centre = np.median(draws, axis=(2, 3), keepdims=True)
    return np.asarray(centre + spread[..., None, None] * (draws - centre))


def _measure(draws: Floats) -> Mixing:
    if draws.shape[2] < 8:
        return Mixing(np.inf, 0.0)
    halves = _split(draws)
    scores = _normal_scores(halves)
    with np.errstate(invalid="ignore", divide="ignore"):
        sizes = _effective_sizes(scores)
        if draws.shape[1] == 1:  # A lone chain is compared with itself, by quarters.
            halves = _split(_split(draws[..., draws.shape[2] % 2 :]))
            scores = _normal_scores(halves)
        folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
        r_hats = [*_r_hats(scores), *_r_hats(_normal_scores(folded))]
    r_hat = np.fmax.reduce(r_hats, initial=1.0)
    return Mixing(float(r_hat), float(np.fmin.reduce(sizes, initial=np.inf)))


def _split(draws: Floats) -> Floats:
    """Each chain as two."""
    half = draws.shape[2] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)


def _normal_scores(draws: Floats) -> Floats:
    """The normal quantile of each draw's rank among its estimate's. Ties share their mean rank."""
    pooled = draws.reshape(len(draws), -1)
    quantiles = _normal_quantiles(pooled.shape[1])
    order = np.argsort(pooled)
    ranked = np.sort(pooled)  # Quicker than taking them in that order.
    scores = np.empty(pooled.shape)
    np.put_along_axis(scores, order, quantiles[None, ::2], axis=1)
    is_new = ranked[:, 1:] != ranked[:, :-1]
    for tied in np.flatnonzero(~is_new.all(axis=1)):
        edges = np.flatnonzero(np.concatenate([[True], is_new[tied], [True]]))
        shared = quantiles[edges[:-1] + edges[1:] - 1]
        scores[tied, order[tied]] = np.repeat(shared, np.diff(edges))
    return scores.reshape(draws.shape)


@functools.lru_cache(maxsize=4)
def _normal_quantiles(count: int) -> Floats:
    """Blom's, for the ranks 1, 1.5, 2 and so on."""
    shares = (np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4)
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())))


def _r_hats(scores: Floats) -> Floats:
    between = scores.mean(axis=2).var(axis=1, ddof=1)
    within = scores.var(axis=2, ddof=1).mean(axis=1)
    return np.asarray(np.sqrt(1 - 1 / scores.shape[2] + between / within))


def _effective_sizes(scores: Floats) -> Floats:
    """Autocorrelations are summed in pairs while those stay positive and fall, as Geyer does."""
    estimates, chains, length = scores.shape
    means = scores.mean(axis=2, keepdims=True)
    spectra = np.fft.rfft(scores - means, 2 * length)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    covariances = np.fft.irfft(power)[:, :length] / length
    within = covariances[:, :1] * length / (length - 1)
    correlations = 1 - (within - covariances) / (covariances[:, :1] + means.var(axis=1, ddof=1))
    correlations[:, 0] = 1
    count = max((length - 1) // 2, 1)
    pairs = correlations[:, : 2 * count].reshape(estimates, count, 2).sum(axis=2)
    are_summed = np.logical_and.accumulate(pairs > 0, axis=1)
    are_summed[:, -1] = False
    total = (np.minimum.accumulate(pairs, axis=1) * are_summed).sum(axis=1)
    following = correlations[np.arange(estimates), 2 * are_summed.sum(axis=1)]
    times = 2 * total - 1 + following.clip(min=0)
    return np.asarray(chains * length / times.clip(min=1 / np.log10(chains * length)))
