"""Draws of a multilevel model's coefficients, as a predictor."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evenhand.plugin import Floats, Integers, Predictor, Rows
from evenhand.toolkit import Parameter, Totals, in_threads
from evenhand_plugins.numerics.multilevel.model import (
    EffectMatrix,
    Likelihood,
    MultilevelDraws,
    Sampler,
)
from evenhand_plugins.numerics.multilevel.totals import add_totals
from evenhand_plugins.numerics.odds import expit
from evenhand_plugins.outcome.mrp.coefficients import CoefficientMap


class FittedModel(NamedTuple):
    """A Gaussian model predicts (outcome - offset) / scale.

    `order` lists the outcome's levels as modelled.
    """

    coefficient_map: CoefficientMap
    family: Likelihood
    offset: float
    scale: float
    order: Sequence[int]
    parts: int
    noise_is_even: bool
    threads: int | None
    likelihood_weights: Floats | None


class MultilevelPredictor(Predictor):
    """`sampler` is None where the length is fixed. `thinning` is that of the draws."""

    def __init__(
        self,
        fitted: FittedModel,
        draws: MultilevelDraws,
        sampler: Sampler | None,
        thinning: int = 1,
    ) -> None:
        self.fitted = fitted
        self._draws = draws
        self._sampler = sampler
        self._thinning = thinning
        self.chains = len(draws.scales)
        self.parts = fitted.parts
        self.likelihood_weights = fitted.likelihood_weights
        self.draws = self.chains * draws.scales.shape[1]
        # Chains x predictors x coefficients x draws, without the offset, which single precision has
        # no room for.
        self.coefficients = np.multiply(
            draws.coefficients.transpose(0, 2, 3, 1),
            fitted.scale,
            order="C",
            dtype="f4",
        )
        if fitted.family == "gaussian":
            self.noise = np.square(draws.extras.ravel() * fitted.scale)
            self.noise_is_even = fitted.noise_is_even

    def effect_matrix(self, rows: Rows) -> EffectMatrix:
        return self.fitted.coefficient_map.effect_matrix(rows)

    def predict(self, rows: Rows) -> Any:
        from scipy.special import softmax

        matrix = self.effect_matrix(rows).matrix(self.coefficients.shape[2], np.float32)
        scores = np.concatenate(
            [[(matrix @ own).T for own in chain] for chain in self.coefficients],
            axis=1,
        )
        if self.fitted.family == "gaussian":
            return scores + np.float64(self.fitted.offset)
        if self.fitted.family == "binomial":
            return expit(scores)
        shares = np.zeros((self.parts, *scores.shape[1:]), np.float32)
        if self.fitted.family == "multinomial":
            shares[self.fitted.order] = softmax(np.insert(scores, 0, 0, axis=0), axis=0)
        else:
            cutpoints = self._draws.extras.reshape(self.draws, -1).T[..., None]
            cumulative = expit(cutpoints - scores)
            shares[self.fitted.order] = np.diff(cumulative, axis=0, prepend=0, append=1)
        return shares

    def totals(self, rows: Rows, edges: Integers) -> Totals:
        if self.fitted.order:
            return super().totals(rows, edges)
        effects = self.effect_matrix(rows)
        weights = np.ascontiguousarray(rows.weights)
        each = self.draws // self.chains
        sums = np.zeros((2, self.chains, len(edges) - 1, each))

        def add_chain(chain: int) -> None:
            own = self.coefficients[chain, 0]
            scores = np.empty(each, np.float32)
            add_totals(
                effects,
                weights,
                edges,
                own,
                self.noise is None,
                scores,
                sums[0, chain],
                sums[1, chain],
            )

        in_threads(add_chain, range(self.chains), self.fitted.threads)
        means, variances = sums.transpose(0, 1, 3, 2).reshape(2, 1, self.draws, -1)
        if self.noise is None:
            return Totals(means, variances)
        return Totals(
            means + self.fitted.offset * np.add.reduceat(weights, edges[:-1]),
            self.noise_totals(rows, edges),
        )

    def parameters(self) -> dict[str, Parameter]:
        coefficient_map = self.fitted.coefficient_map
        draws = self._draws

        def labelled(values: Any, labels: Sequence[str]) -> Parameter:
            suffixes = [""]
            if values.shape[2] > 1:
                suffixes = [f" (level {level + 1})" for level in self.fitted.order[1:]]
            names = [label + suffix for suffix in suffixes for label in labels]
            return Parameter(values.reshape(*values.shape[:2], -1), names)

        found = {}
        for block, start in zip(coefficient_map.blocks, coefficient_map.starts, strict=False):
            name = str(block.effect) if start else "intercept"
            found[name] = labelled(
                draws.coefficients[..., start : start + block.size], block.labels
            )
        varying = [block.effect for block in coefficient_map.varying]
        scales, shares = np.split(draws.scales, [len(varying)], axis=3)
        found["scale"] = labelled(scales, list(map(str, varying)))
        mapped = [str(effect) for effect in varying if effect.prior == "bym2"]
        found["spatial_share"] = labelled(shares, mapped)
        extras = Parameter(draws.extras, [str(place + 1) for place in range(draws.extras.shape[2])])
        found["noise" if self.noise is not None else "cutpoint"] = extras
        return {name: parameter for name, parameter in found.items() if parameter.labels}

    @property
    def can_run_longer(self) -> bool:
        return self._sampler is not None

    def longer(self) -> MultilevelPredictor:
        return self._successor

    @cached_property
    def _successor(self) -> MultilevelPredictor:
        """As many draws, from chains twice as long."""
        assert self._sampler is not None
        more = self._sampler.draw(self.draws // self.chains // 2, 2 * self._thinning)
        draws = MultilevelDraws.join([self._draws.thinned(), more])
        return MultilevelPredictor(self.fitted, draws, self._sampler, 2 * self._thinning)
