"""The logit shift: each level's odds in an area get one factor, until it meets its known share."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.plugin import FitError, Flags, Floats, Predictor, Rows
from evenhand.toolkit import Parameter, in_order_of_domains
from evenhand_plugins.outcome.mrp.known_shares import KnownShares
from evenhand_plugins.outcome.mrp.membership import WithMembership

_MAX_STEPS = 30
_LONGEST_STEP = 4.0
_SHORTENING = 0.85  # Of that limit at each step, or Newton's method could leap to and fro.
_LAST_STEP = 3e-3  # The method squares the error, so a step as short as this needs no check.
_TINY = 1e-30


class Shifted(WithMembership):
    """The shares are of those whom the plain model's `membership` counts."""

    def __init__(
        self,
        plain: Predictor,
        known: KnownShares,
        population: Callable[[], Iterable[Rows]],
    ) -> None:
        super().__init__(plain, plain.membership)
        # A share of 0 says who does not stand, and nothing of the others.
        self._is_known = (known.shares > 0).any(axis=1)
        self.meets_totals = bool(self._is_known.any())
        self._known = known
        self._population = population
        # Levels x draws x areas.
        self._factors = np.repeat((known.shares.T != 0)[:, None], self.draws, axis=1).astype("f4")
        for done in range(_MAX_STEPS):
            steps = self._newton_steps()
            limit = _LONGEST_STEP * _SHORTENING**done
            self._factors *= np.exp(steps.clip(-limit, limit))
            if np.abs(steps).max() < _LAST_STEP:
                return
        worst = known.areas.keys[np.abs(steps).max(axis=(0, 1)).argmax()]
        raise FitError(
            f"No shift brings the predictions to the known shares of {known.areas.label(worst)}.",
            "Check those close to 0 or 1.",
        )

    def predict(self, rows: Rows) -> Any:
        return self._shares(rows)[-self.parts :]

    totals = Predictor.totals

    def is_fixed(self, rows: Rows) -> Flags:
        return np.append(self._is_known, False)[self._known.areas.locate(rows)]

    def parameters(self) -> dict[str, Parameter]:
        areas, shares = self._known
        is_solved = (shares > 0).T
        labels = [
            f"{areas.level(key)} (level {level + 1})" if self.parts > 1 else str(areas.level(key))
            for level, own in enumerate(is_solved)
            for key in areas.keys[own]
        ]
        shifts = np.log(self._factors.transpose(1, 0, 2)[:, is_solved])
        by_chain = shifts.reshape(self.chains, self.draws // self.chains, -1)
        return {**super().parameters(), "shift": Parameter(by_chain, labels)}

    @cached_property
    def _successor(self) -> Predictor:
        return Shifted(self._inner.longer(), self._known, self._population)

    def _shares(self, rows: Rows) -> Any:
        """Of every level, which for a 0/1 outcome are no and yes."""
        shares = self._inner.predict(rows)
        if self.parts == 1:
            shares = np.concatenate([1 - shares, shares])
        areas = self._known.areas.locate(rows)
        shares += _TINY
        shares *= np.where(areas < 0, np.float32(1), self._factors.take(areas, axis=2))
        shares /= shares.sum(axis=0)
        return shares

    def _products(self) -> Any:
        """Totals of one level's share times another's, as areas x draws x levels x levels."""
        levels, draws, areas = self._factors.shape
        products = np.zeros((areas, draws, levels, levels), np.float32)
        for rows, edges, present in in_order_of_domains(self._population(), self._known.areas):
            for some, starts, groups in self.stretches_of_groups(rows, edges):
                shares = self._shares(some)
                weighted = shares * some.weights.astype(np.float32)
                if self.membership:
                    weighted *= self.membership.predict(some)
                for first, second in zip(*np.tril_indices(levels), strict=True):
                    totals = np.add.reduceat(weighted[first] * shares[second], starts, axis=1)
                    products[present[groups], :, first, second] += totals.T
        return products + np.tril(products, -1).swapaxes(2, 3)

    def _newton_steps(self) -> Any:
        """For the factors' logarithms."""
        steps = np.zeros(self._factors.shape, np.float32)
        for area, products in enumerate(self._products()):
            targets = self._known.shares[area]
            # An area can be left with nobody, by `--unsampled drop`.
            if (targets > 0).any() and products.any():
                steps[targets > 0, :, area] = _newton_step(products.astype(np.float64), targets).T
        return steps


def _newton_step(products: Floats, targets: Floats) -> Floats:
    """For one area, as draws x the levels that have a positive target.

    The gaps are taken in logits against the free levels, so one step is exact for cells that are
    all alike.
    """
    solved = targets > 0
    products /= products.sum(axis=(1, 2), keepdims=True)
    every = products.sum(axis=2).clip(min=_TINY)
    shares = every[:, solved]
    rest = every[:, np.isnan(targets)].sum(axis=1, keepdims=True)
    gaps = np.log(targets[solved] / shares) - np.log((1 - targets[solved].sum()) / rest)
    aimed = shares * (gaps - (shares * gaps).sum(axis=1, keepdims=True))
    curvature = shares[:, :, None] * np.eye(solved.sum()) * (1 + 1e-6)
    curvature -= products[:, solved][:, :, solved]
    return np.linalg.solve(curvature, aimed[..., None])[..., 0]
