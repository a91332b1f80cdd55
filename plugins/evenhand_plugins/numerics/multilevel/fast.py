"""The fast sampler, for binomial and Gaussian models.

It is exact: the approximations only shape its proposals.

The warm-up matches a Gaussian stand-in to the likelihood over pilot draws, maps each scale's
posterior under it, and tunes the strides. All three are then fixed.
"""

import numpy as np
from numpy.typing import NDArray

from evenhand.plugin import Floats
from evenhand.toolkit import in_threads
from evenhand_plugins.numerics.multilevel.elimination import Elimination
from evenhand_plugins.numerics.multilevel.model import (
    EffectMatrix,
    MultilevelDraws,
    MultilevelModel,
)
from evenhand_plugins.numerics.multilevel.scale_maps import fit_maps
from evenhand_plugins.numerics.multilevel.stand_in import (
    Factors,
    StandIn,
    factorise,
    stand_in_for,
    unwhiten,
)
from evenhand_plugins.numerics.multilevel.sweeps import (
    AREAS,
    REST,
    SCALES,
    ChainState,
    Position,
    TargetDensity,
    sweep,
)
from evenhand_plugins.numerics.progress import Report

_NEWTON_STEPS = 20
_NEGLIGIBLE_GAIN = 0.05  # In log density.
_PILOT_ROUNDS = 4
_PILOT_SCORES = 4_000_000  # Cells x draws that the stand-in is averaged over, at most.
_AIMED_ACCEPTANCE = 0.4
# Shares of the moves.
_FEWEST_WALKS = 0.03
_FEWEST_WALKS_OF_SCALES = 0.15
_MOST_WALKS = 0.5
_WALKS_PER_REFUSAL = 5
_FEWEST_SCALE_MOVES = 0.25
_MANY_AREAS = 200
_FREE = 0.7  # A rate of acceptance.
_WORK_PER_REPORT = 300_000_000  # Multiplications: a tenth of a second or so.


class FastSampler:
    def __init__(
        self,
        model: MultilevelModel,
        chains: int,
        warmup: int,
        random: np.random.Generator,
        threads: int | None,
        report: Report,
    ) -> None:
        self._model = model
        self._elimination = elimination = Elimination(model)
        self._threads = threads
        self._report = report
        self._is_gaussian = model.family == "gaussian"
        self._centres = np.where(elimination.are_shares, 0, np.log(model.priors.scale_mean))
        self._matrix = elimination.effects.matrix(elimination.width)
        columns, values = elimination.effects
        self._transposed = EffectMatrix(columns.T.copy(), values.T.copy())
        self._randoms = random.spawn(chains)
        self._chains = [self._new_chain(own) for own in self._randoms]
        self._aim_at(self._first_stand_in(), np.ones(3), np.full(3, _MOST_WALKS / 2), 1.0)
        for _round in range(_PILOT_ROUNDS - 1):
            pilots, _ = self._run(max(warmup // (_PILOT_ROUNDS + 1), 1), 1, "warming up")
            self._adapt(pilots)
        self._run(max(warmup // _PILOT_ROUNDS, 1), 1, "warming up")

    def draw(self, count: int, thinning: int) -> MultilevelDraws:
        nodes, parameters = self._run(count, thinning, "drawing")
        coefficients = np.stack([self._elimination.coefficients(chain) for chain in nodes])
        values = np.exp(parameters)
        values = np.where(self._elimination.are_shares, values / (1 + values), values)
        return MultilevelDraws(
            coefficients[:, :, None],
            values[:, :, None, : len(self._model.sizes) + self._model.shares],
            values[:, :, values.shape[2] - self._is_gaussian :],
        )

    def _new_chain(self, random: np.random.Generator) -> ChainState:
        def position() -> Position:
            return Position(
                scale_deviates=random.standard_normal(len(self._centres)),
                deviates=random.standard_normal(self._elimination.width),
                parameters=random.standard_normal(len(self._centres)),
                coefficients=random.standard_normal(self._elimination.width),
                excess=random.standard_normal(self._elimination.areas),
            )

        return ChainState(
            point=position(),
            proposal=position(),
            factors=Factors.empty(self._elimination),
            spare_factors=Factors.empty(self._elimination),
            tried=np.zeros(3),
            accepted=np.zeros(3),
            room=np.zeros(len(self._model.respondents)),
        )

    def _first_stand_in(self) -> StandIn:
        """The likelihood itself, or Laplace's approximation at the scales' first guess."""
        model = self._model
        if self._is_gaussian:
            return stand_in_for(model, self._elimination, model.totals, model.respondents)
        return self._stand_in_over(self._scores_at_mode()[:, None])

    def _scores_at_mode(self) -> Floats:
        """By Newton's method, whose full step overshoots where an effect nearly separates cases.

        `pulls` are the cells' slopes that balance the prior's, so that the prior's log density is
        -pulls' scores / 2 (Rasmussen and Williams 2006, section 3.4).
        """
        model = self._model
        factors = self._chains[0].factors
        mode = np.zeros(self._elimination.width)
        scores, pulls = np.zeros((2, len(model.totals)))

        def height(scores: Floats, pulls: Floats) -> float:
            return float(
                (model.totals - pulls / 2) @ scores - model.respondents @ np.logaddexp(0, scores)
            )

        for _ in range(_NEWTON_STEPS):
            stand_in = self._stand_in_over(scores[:, None])
            factorise(stand_in, self._centres, factors)
            unwhiten(stand_in.pattern, factors, np.zeros(self._elimination.width), mode)
            aimed = self._matrix @ mode
            move = np.array([aimed - scores, stand_in.slopes - stand_in.curvatures * aimed - pulls])
            before = height(scores, pulls)
            while (gain := height(scores + move[0], pulls + move[1]) - before) < -_NEGLIGIBLE_GAIN:
                move /= 2
            scores, pulls = scores + move[0], pulls + move[1]
            if gain < _NEGLIGIBLE_GAIN:
                break
        return np.asarray(scores)

    def _stand_in_over(self, scores: Floats) -> StandIn:
        """With the binomial likelihood's average slope and curvature over these cells x draws."""
        model = self._model
        chances = 1 / (1 + np.exp(-scores.clip(-30, 30)))
        curvatures = model.respondents * (chances * (1 - chances)).mean(axis=1)
        slopes = (
            model.totals
            - model.respondents * chances.mean(axis=1)
            + curvatures * scores.mean(axis=1)
        )
        return stand_in_for(model, self._elimination, slopes, curvatures)

    def _adapt(self, pilots: NDArray[np.float32]) -> None:
        pooled = pilots.reshape(-1, self._elimination.width)
        tried = np.sum([chain.tried for chain in self._chains], axis=0)
        rates = np.sum([chain.accepted for chain in self._chains], axis=0) / tried.clip(min=1)
        strides = (self._target.strides * np.clip(rates / _AIMED_ACCEPTANCE, 0.3, 2)).clip(max=1)
        stand_in = self._target.stand_in
        if not self._is_gaussian:
            spacing = 1 + len(pooled) * len(self._model.totals) // _PILOT_SCORES
            stand_in = self._stand_in_over(self._matrix @ pooled[::spacing].T)
        # Where the coefficients' moves are seldom refused, the stand-in has all the tails.
        misfit = 0 if self._is_gaussian else 1 - rates[REST] * rates[AREAS] * strides[REST]
        walks = np.full(3, np.clip(_WALKS_PER_REFUSAL * misfit**2, _FEWEST_WALKS, _MOST_WALKS))
        walks[SCALES] = max(walks[SCALES], _FEWEST_WALKS_OF_SCALES)
        # Many areas fix their scale well, so if it moves freely it can move seldom.
        is_free = min(rates[SCALES] * strides[SCALES], 1 - misfit) > _FREE
        is_seldom = is_free and self._elimination.areas >= _MANY_AREAS
        self._aim_at(stand_in, strides, walks, _FEWEST_SCALE_MOVES if is_seldom else 1.0)

    def _aim_at(
        self, stand_in: StandIn, strides: Floats, walks: Floats, scale_moves: float
    ) -> None:
        model = self._model
        maps = fit_maps(
            stand_in, self._centres, self._elimination.are_shares, self._chains[0].factors
        )
        self._target: TargetDensity = TargetDensity(
            self._transposed,
            model.respondents,
            model.totals,
            stand_in,
            maps,
            strides,
            walks,
            scale_moves,
        )
        for chain in self._chains:
            chain.tried.fill(0)
            chain.accepted.fill(0)

    def _run(self, count: int, thinning: int, task: str) -> tuple[NDArray[np.float32], Floats]:
        """In short stretches, so that progress shows and a cancellation is heard."""
        chains = range(len(self._chains))
        coefficients = np.empty((len(chains), count, self._elimination.width), np.float32)
        parameters = np.empty((len(chains), count, len(self._centres)))
        work = thinning * (self._elimination.work + 20 * self._elimination.effects.columns.size)
        at_once = max(1, _WORK_PER_REPORT // work)
        for start in range(0, count, at_once):

            def run(chain: int, kept: slice = slice(start, start + at_once)) -> None:
                sweep(
                    self._target,
                    self._chains[chain],
                    self._randoms[chain],
                    thinning,
                    coefficients[chain, kept],
                    parameters[chain, kept],
                )

            in_threads(run, chains, self._threads)
            self._report(task, min(start + at_once, count), count)
        return coefficients, parameters
