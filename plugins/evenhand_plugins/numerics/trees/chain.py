"""A Markov chain over sums of trees: Bayesian backfitting, Gaussian or probit."""

import math

import numpy as np

from evenhand_plugins.numerics.kernels import kernel, step
from evenhand_plugins.numerics.trees.clusters import draw_cluster_effects
from evenhand_plugins.numerics.trees.hard import update_hard_tree
from evenhand_plugins.numerics.trees.likelihood import draw_latent_values, draw_noise
from evenhand_plugins.numerics.trees.moves import log_grow_odds, update_concentration
from evenhand_plugins.numerics.trees.soft import update_soft_tree
from evenhand_plugins.numerics.trees.state import (
    CLUSTER,
    HEAP,
    LEAF,
    MAX_LEAVES,
    NODE,
    SCALARS,
    TERM,
    Array,
    Prior,
    Scratch,
    State,
    TrainingData,
)
from evenhand_plugins.numerics.trees.terms import TERMS_PER_TREE, TreeDraws, record_terms


class TreeChain:
    def __init__(
        self, data: TrainingData, prior: Prior, trees: int, random: np.random.Generator
    ) -> None:
        self.data = data
        self.prior = prior
        self.random = random
        variables, rows = data.bins.shape
        nodes = np.zeros((trees, HEAP), NODE)
        nodes["variable"] = LEAF
        nodes["rows"] = data.weights.sum(dtype=np.float64) if len(data.weights) else rows
        clusters = np.zeros(data.cluster_of_row.max(initial=-1) + 1, CLUSTER)
        if len(clusters):
            clusters["weight"] = np.bincount(data.cluster_of_row, data.weights)
        self.state = State(
            nodes=nodes,
            bandwidths=np.full(trees, prior.mean_bandwidth if prior.soft else 0.0),
            splits=np.zeros(variables + 1, np.int64),
            scalars=np.array([(1.0, math.inf, 0.0, 0.0, 0.0)], SCALARS),
            target=data.response.copy(),
            residuals=data.response.copy(),
            leaf_of_row=np.ones((trees, 0 if prior.soft else rows), np.uint8),
            clusters=clusters,
        )
        self.scratch = Scratch(
            log_grow_odds=log_grow_odds(prior),
            leaves=np.zeros(MAX_LEAVES + 1, np.int64),
            twigs=np.zeros(MAX_LEAVES + 1, np.int64),
            rules=np.zeros(2, NODE),
            proposed=np.zeros(HEAP, NODE),
            marks=np.zeros(rows, np.uint16),
            pending=np.empty(rows, np.int32),
            bases=np.empty((2, MAX_LEAVES + 1, rows if prior.soft else 0), np.float32),
            factors=np.zeros((2, MAX_LEAVES + 2, MAX_LEAVES + 1)),
            owners=np.zeros((2, MAX_LEAVES + 1), np.int64),
        )

    def run(self, draws: int, thinning: int, *, sparse: bool, slides: bool = False) -> TreeDraws:
        """Make `draws` x `thinning` sweeps, and keep every `thinning`th."""
        room = draws * (len(self.state.nodes) * TERMS_PER_TREE + 1)
        kept = TreeDraws(np.empty(room, TERM), np.empty(draws, np.float64))
        used = sample(
            self.data,
            self.prior,
            self.state,
            self.scratch,
            self.random,
            thinning,
            sparse,
            slides,
            kept,
            hard=None if self.prior.soft else True,
            soft=True if self.prior.soft else None,
        )
        return TreeDraws.join([kept._replace(terms=kept.terms[:used])])


@kernel
def sample(
    data: TrainingData,
    prior: Prior,
    state: State,
    scratch: Scratch,
    random: np.random.Generator,
    thinning: int,
    sparse: bool,
    slides: bool,
    kept: TreeDraws,
    hard: bool | None,
    soft: bool | None,
) -> int:
    """Fill `kept` with every `thinning`th sweep, and return the number of terms written.

    One of `hard` and `soft` is None, which spares numba compiling that kind of tree.
    """
    used = int(np.int64(0))  # A plain 0 would compile `record_terms` twice.
    for draw in range(len(kept.variances)):
        for _ in range(thinning):
            if prior.probit:
                draw_latent_values(data, state, scratch.pending, random)
            draw_noise(data, prior, state, random)
            if len(state.clusters):
                draw_cluster_effects(data, state, random)
            # Each tree in turn, given what the others leave unexplained.
            for index in range(len(state.nodes)):
                if hard is not None:
                    update_hard_tree(index, data, prior, state, scratch, random, slides)
                if soft is not None:
                    update_soft_tree(index, data, prior, state, scratch, random, slides)
            if sparse:
                update_concentration(state, random)
        start = used
        used = record_terms(data, state, scratch, kept.terms, start)
        if len(state.clusters):
            _average_over_clusters(kept.terms[start:used], data, prior, state)
        kept.variances[draw] = state.scalars[0].variance
    return used


@step
def _average_over_clusters(terms: Array, data: TrainingData, prior: Prior, state: State) -> None:
    """Make a draw predict a unit of an unknown cluster, whose effect flattens a probit."""
    scalars = state.scalars[0]
    terms[0].coefficient += scalars.intercept
    if prior.probit:
        flattening = 1 / math.sqrt(1 + scalars.between)
        for term in terms:
            term.coefficient *= flattening
        terms[0].coefficient += (flattening - 1) * data.offset
