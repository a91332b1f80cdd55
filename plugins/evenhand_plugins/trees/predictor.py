"""Runs the tree sampler's chains, and presents their draws as a predictor."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from evenhand.plugin import Context, Floats, Integers, Predictor, Rows
from evenhand.toolkit import Totals, in_threads, looks_normal
from evenhand_plugins.numerics.patterns import find_patterns
from evenhand_plugins.numerics.trees import predictions
from evenhand_plugins.numerics.trees.binning import Levels, Scale
from evenhand_plugins.numerics.trees.chain import TreeChain
from evenhand_plugins.numerics.trees.ensemble import build_ensemble
from evenhand_plugins.numerics.trees.state import Array, Prior
from evenhand_plugins.numerics.trees.terms import TreeDraws
from evenhand_plugins.trees.options import TreeOptions

_USUAL_DRAWS = 500
_WORK_PER_REPORT = 100_000_000  # Sweeps x trees x rows: a twentieth of a second or so.
_ROWS_PER_TASK = 1 << 14


@dataclass(frozen=True)
class TreeModel:
    """The trees predict (outcome - offset) / scale, or a probit's latent value less the offset."""

    name: str
    axes: dict[str, Levels | Scale]
    offset: float
    scale: float
    prior: Prior
    options: TreeOptions
    context: Context
    likelihood_weights: Floats | None

    @property
    def is_sparse(self) -> bool:
        return self.options.is_sparse(len(self.axes))

    def bins(self, rows: Rows) -> Array:
        bins = np.empty((len(self.axes), len(rows)), np.uint16)
        for (name, axis), out in zip(self.axes.items(), bins, strict=True):
            axis.bin(rows[name], out)
        return bins


def warm_up(model: TreeModel, chains: Sequence[TreeChain]) -> None:
    """Sparsity starts halfway, or it would settle on the first variables that the trees try."""
    warmup = model.options.warmup
    for sweeps, sparse in ((warmup // 2, False), ((warmup + 1) // 2, model.is_sparse)):
        for count in _stretches(model, chains, "warming up", sweeps, 1):
            run = operator.methodcaller("run", 1, count, sparse=sparse)
            in_threads(run, chains, model.options.threads)


def _draw(
    model: TreeModel, chains: Sequence[TreeChain], thinning: int, *, slides: bool
) -> list[TreeDraws]:
    """Each chain's draws."""
    draws = model.options.draws or _USUAL_DRAWS
    kept = []
    for count in _stretches(model, chains, "drawing trees", draws, thinning):
        run = operator.methodcaller("run", count, thinning, sparse=model.is_sparse, slides=slides)
        kept.append(in_threads(run, chains, model.options.threads))
    return [TreeDraws.join(parts) for parts in zip(*kept, strict=True)]


def _stretches(
    model: TreeModel, chains: Sequence[TreeChain], task: str, draws: int, thinning: int
) -> Iterator[int]:
    """The draws to make at a time: few, so that progress shows and a cancellation is heard."""
    rows = max(1000, len(chains[0].data.response))
    at_once = max(1, _WORK_PER_REPORT // (thinning * model.options.trees * rows))
    for done in range(0, draws, at_once):
        count = min(at_once, draws - done)
        yield count
        model.context.progress(f"{task} for {model.name}", done + count, draws)


class TreePredictor(Predictor):
    has_modes = True

    def __init__(
        self, model: TreeModel, chains: Sequence[TreeChain], thinning: int, *, slides: bool = False
    ) -> None:
        self._model = model
        self._chains = chains
        self._thinning = thinning
        options = model.options
        kept = _draw(model, chains, thinning, slides=slides)
        self._ensembles = in_threads(
            lambda draws: build_ensemble(draws.terms),
            kept,
            options.threads,
        )
        variances = np.concatenate([draws.variances for draws in kept])
        self.chains = len(chains)
        self.draws = len(variances)
        self.noise = None if model.prior.probit else variances * model.scale**2
        self.likelihood_weights = model.likelihood_weights
        self.noise_is_even = looks_normal(chains[0].state.residuals)

    @property
    def can_run_longer(self) -> bool:
        return self._model.options.draws is None

    def longer(self) -> Predictor:
        return self._successor

    @cached_property
    def _successor(self) -> TreePredictor:
        """The past becomes warm-up, and as many draws are kept from twice as many sweeps.

        Cuts now slide too, which is not worth its time for chains that mix without it.
        """
        return TreePredictor(self._model, self._chains, 2 * self._thinning, slides=True)

    def predict(self, rows: Rows) -> Any:
        model = self._model
        bins = model.bins(rows)
        out = np.empty((self.chains, self.draws // self.chains, len(rows)), np.float32)
        # Single precision has no room for a large offset.
        offset = model.offset if model.prior.probit else 0.0

        def predict_chain(chain: int) -> None:
            predictions.predict(
                self._ensembles[chain],
                bins,
                out[chain],
                offset=offset,
                scale=model.scale,
                probit=model.prior.probit,
            )

        in_threads(predict_chain, range(self.chains), model.options.threads)
        predicted = out.reshape(1, self.draws, len(rows))
        return predicted if model.prior.probit else predicted + np.float64(model.offset)

    def totals(self, rows: Rows, edges: Integers) -> Totals:
        model = self._model
        bins = model.bins(rows)
        weights = np.ascontiguousarray(rows.weights)
        if model.prior.probit:
            bins, weights, edges = _distinct_rows(bins, weights, edges)
            add = partial(
                predictions.chance_totals,
                bins=bins,
                weights=weights,
                offset=model.offset,
            )
            means, variances = self._in_tasks(add, edges).transpose(1, 2, 0)
            return Totals(means[None], variances[None])
        sums = self._in_tasks(partial(predictions.totals, bins=bins, weights=weights), edges)
        means = model.offset * np.add.reduceat(weights, edges[:-1]) + model.scale * sums.T
        return Totals(means[None], self.noise_totals(rows, edges))

    def _in_tasks(self, add: Callable[..., Array], edges: Integers) -> Array:
        """Each chain's sums by group, side by side.

        Tasks are the same at any number of threads, and so is rounding.
        """
        cuts = np.union1d(edges, np.arange(0, edges[-1], _ROWS_PER_TASK)).astype(np.int64)
        marks = [*np.flatnonzero(cuts[:-1] % _ROWS_PER_TASK == 0), len(cuts) - 1]
        tasks = [
            (trees, cuts[low : high + 1])
            for trees in self._ensembles
            for low, high in itertools.pairwise(marks)
        ]
        sums = in_threads(
            lambda task: add(task[0], edges=task[1]),
            tasks,
            self._model.options.threads,
        )
        by_cut = np.concatenate(np.split(np.concatenate(sums), self.chains), axis=-1)
        return np.add.reduceat(by_cut, np.searchsorted(cuts, edges[:-1]))


def _distinct_rows(bins: Array, weights: Array, edges: Integers) -> tuple[Array, Array, Integers]:
    """One row for each pattern of bins in each group, since each is predicted by every draw."""
    group_of_row = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    examples, pattern_of_row = find_patterns([group_of_row, *bins], len(weights))
    units = np.bincount(pattern_of_row, weights).astype(np.float32)
    return (
        bins.take(examples, axis=1),
        units,
        np.searchsorted(group_of_row[examples], np.arange(len(edges))),
    )
