"""A linear or logistic regression whose groups of coefficients have variances that it learns.

The coefficients are integrated out, exactly or by Laplace's approximation, and the log variances
climb to the mode of their posterior (MacKay 1992).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.plugin import Floats, Integers
from evenhand_plugins.numerics.gram import Gram, factorise
from evenhand_plugins.numerics.odds import expit, flattened
from evenhand_plugins.numerics.widened_matrix import WidenedMatrix

# A group's log variance has a t distribution about its family's, whose own is normal.
_SPREAD_IN_FAMILY = 1.5
_TAIL_FREEDOM = 1.0
_SPREAD_OF_FAMILY = 1.2
_ROUNDS = 4
_STEPS_IN_ROUND = 2
_LONGEST_STEP = 2.0
_MAX_HALVINGS = 20
_LEAST_NOISE = 1e-8
_FLAT = 1e-6  # The intercept's prior precision.
_CENTRING_STEPS = 8
_SETS_OF_VARIANCES = 16


class Groups(NamedTuple):
    """A column's prior precision is `precisions` over its group's variance. The intercept has -1.

    `expected` is each family's log variance before the data.
    """

    of_column: Integers
    precisions: Floats
    family_of_group: Integers
    expected: Floats


class State(NamedTuple):
    coefficients: Floats
    log_variances: Floats  # Of the groups.
    centres: Floats  # Of the families' log variances.
    noise: float  # 1 under the logit link.


class Draws(NamedTuple):
    coefficients: Floats  # draws x columns
    log_variances: Floats  # draws x groups
    noise: Floats


class _Normal(NamedTuple):
    """A Gaussian likelihood, or one that stands in: X'WX as the matrix gives it, and X'Wz."""

    diagonal: Floats
    products: Floats
    totals: Floats


@dataclass(frozen=True)
class Regression:
    """Each row's likelihood is raised to its weight."""

    matrix: WidenedMatrix
    response: Floats
    weights: Floats
    groups: Groups
    is_logistic: bool

    def fit(self, state: State, on_round: Callable[[], object]) -> State:
        normal = None
        for _ in range(_ROUNDS):
            on_round()
            if normal is None or self.is_logistic:
                normal = self._normal_at(state.coefficients)
            start = state.coefficients
            for _ in range(_STEPS_IN_ROUND):
                state = self._with_better_variances(state, normal)
            newton = self._gram(normal, state).solve(normal.totals)
            state = state._replace(coefficients=self._uphill(start, newton, state))
        return state

    def draw(self, state: State, count: int, random: np.random.Generator) -> Draws:
        """Several sets of variances from around their mode, and coefficients under each."""
        normal = self._normal_at(state.coefficients)
        gram = self._gram(normal, state)
        if self.is_logistic:
            normal = normal._replace(totals=self._centred_totals(state, gram))
        learnt, _, information = self._evidence(state, gram)
        spreads = 1 / np.sqrt(information + self._prior_precisions(state))
        sets = state.log_variances + spreads * _mirrored(random, _SETS_OF_VARIANCES, len(spreads))
        size = count // len(sets)
        noise = np.ones(count)
        if not self.is_logistic:
            freedom = self._freedom(learnt)
            noise = state.noise * freedom / random.chisquare(freedom, count)
        parts = []
        for log_variances, own_noise in zip(sets, np.split(noise, len(sets)), strict=True):
            gram = self._gram(normal, state._replace(log_variances=log_variances))
            deviations = gram.deviates(_mirrored(random, size, self.matrix.width))
            parts.append(gram.solve(normal.totals) + np.sqrt(own_noise)[:, None] * deviations)
        order = random.permutation(count)
        return Draws(np.concatenate(parts)[order], sets.repeat(size, axis=0)[order], noise[order])

    def _normal_at(self, coefficients: Floats) -> _Normal:
        weights = self.weights
        weighted = weights * self.response
        if self.is_logistic:
            scores = self.matrix.times(coefficients)
            chances = expit(scores)
            weights = weights * chances * (1 - chances)
            weighted += weights * scores - self.weights * chances
        products = self.matrix.cross_products_beside(weights, self.matrix.lead)
        return _Normal(*products, self.matrix.totals(weighted))

    def _ridge(self, state: State) -> Floats:
        precisions = np.append(np.exp(-state.log_variances), _FLAT)[self.groups.of_column]
        return np.asarray(state.noise * self.groups.precisions * precisions)

    def _gram(self, normal: _Normal, state: State) -> Gram:
        products = normal.products.copy()
        return factorise(self.matrix.lead, normal.diagonal, products, self._ridge(state))

    def _with_better_variances(self, state: State, normal: _Normal) -> State:
        """One Newton step, for the families' centres and then for the groups."""
        gram = self._gram(normal, state)
        state = state._replace(coefficients=gram.solve(normal.totals))
        learnt, slopes, information = self._evidence(state, gram)
        family = self.groups.family_of_group
        precisions = self._prior_precisions(state)
        reliance = precisions / (precisions + information)
        wanted = slopes + information * (state.log_variances - state.centres[family])
        count = len(state.centres)
        pull = np.bincount(family, reliance * wanted, count)
        pull -= (state.centres - self.groups.expected) / _SPREAD_OF_FAMILY**2
        stiffness = np.bincount(family, reliance * information, count) + _SPREAD_OF_FAMILY**-2
        centres = state.centres + (pull / stiffness).clip(-1, 1)
        slopes -= precisions * (state.log_variances - centres[family])
        steps = (slopes / (information + precisions)).clip(-_LONGEST_STEP, _LONGEST_STEP)
        noise = state.noise
        if not self.is_logistic:
            residuals = self.response - self.matrix.times(state.coefficients)
            noise = max(float(self.weights @ residuals**2) / self._freedom(learnt), _LEAST_NOISE)
        return State(state.coefficients, state.log_variances + steps, centres, noise)

    def _evidence(self, state: State, gram: Gram) -> tuple[float, Floats, Floats]:
        """The coefficients that the data decide, and the slope and curvature in log variances."""
        ridge = self._ridge(state)
        decided = (1 - ridge * gram.inverse_diagonal()).clip(min=0)
        squares = ridge * state.coefficients**2 / state.noise
        groups = self.groups.of_column + 1
        expected, seen = (
            np.bincount(groups, own, len(state.log_variances) + 1)[1:] for own in (decided, squares)
        )
        return float(decided.sum()), (seen - expected) / 2, np.maximum(seen, expected) / 2

    def _prior_precisions(self, state: State) -> Floats:
        gaps = state.log_variances - state.centres[self.groups.family_of_group]
        return np.asarray((_TAIL_FREEDOM + 1) / (_TAIL_FREEDOM * _SPREAD_IN_FAMILY**2 + gaps**2))

    def _freedom(self, learnt: float) -> float:
        return max(float(self.weights.sum()) - learnt, 1.0)

    def _uphill(self, start: Floats, end: Floats, state: State) -> Floats:
        """Newton's step can overshoot where events are rare."""
        if not self.is_logistic:
            return end
        ridge = self._ridge(state)

        def height(coefficients: Floats) -> float:
            scores = self.matrix.times(coefficients)
            likelihood = self.weights @ (self.response * scores - np.logaddexp(0, scores))
            return float(likelihood - ridge @ coefficients**2 / 2)

        least = height(start)
        for _ in range(_MAX_HALVINGS):
            if height(end) >= least:
                break
            end = (start + end) / 2
        return end

    def _centred_totals(self, state: State, gram: Gram) -> Floats:
        """Draws around the mode would predict too many of a rare outcome.

        These totals put them where their mean chances, not the mode's, fit the answers.
        """
        variances = self.matrix.leverages(np.ones(len(self.weights)), gram)
        flattening = flattened(variances)
        ridge = self._ridge(state)
        coefficients = state.coefficients
        for _ in range(_CENTRING_STEPS):
            chances = expit(self.matrix.times(coefficients) * flattening)
            gradient = self.matrix.totals(self.weights * (self.response - chances))
            coefficients = coefficients + gram.solve(gradient - ridge * coefficients)
        scores = self.matrix.times(state.coefficients)
        curvatures = self.weights * expit(scores) * expit(-scores)
        return (
            self.matrix.totals(curvatures * self.matrix.times(coefficients)) + ridge * coefficients
        )


def _mirrored(random: np.random.Generator, count: int, width: int) -> Floats:
    """Normal deviates beside their negatives, so that their centre has no Monte Carlo error."""
    half = random.standard_normal((count // 2, width))
    return np.concatenate([half, -half])
