"""The samplers draw from the posterior that they claim to."""

import functools

import numpy as np
import pytest
from scipy import special, stats

from evenhand_plugins.numerics.trees import ensemble, predictions
from evenhand_plugins.numerics.trees.binning import Levels, Scale
from evenhand_plugins.numerics.trees.chain import TreeChain
from evenhand_plugins.numerics.trees.rules import FIRST_BIN
from evenhand_plugins.numerics.trees.state import LEAF, MAX_DEPTH, PREDICTOR, Prior, TrainingData

TREES = 3
KINDS = {
    "hard": {},
    "soft": {"soft": True},
    "probit": {"probit": True},
    "soft probit": {"soft": True, "probit": True},
}


def make_chain(kind, rows, seed=0, weights=(), **prior):
    """A quantity with blanks, one without, unordered levels and ordered ones."""
    random = np.random.default_rng(seed)
    columns = [
        np.where(random.random(200) < 0.2, np.nan, random.random(200)),
        random.normal(size=200),
    ]
    columns += [random.integers(0, 6, 200), random.integers(0, 4, 200)]
    axes = [Scale.of(columns[0], 20), Scale.of(columns[1], 20), Levels(6), Levels(4, ordered=True)]
    bins = np.empty((4, 200), np.uint16)
    for axis, column, out in zip(axes, columns, bins, strict=True):
        axis.bin(column, out)
    predictors = np.array([axis.describe() for axis in axes], PREDICTOR)
    data = TrainingData(predictors, bins[:, :rows].copy(), np.ones(rows, np.float32), 0.8)
    data = data._replace(weights=np.array(weights, np.float32))
    return TreeChain(
        data,
        Prior(0.4, noise_freedom=6.0, noise_scale=0.7, **KINDS[kind], **prior),
        TREES,
        random,
    )


@functools.cache
def expected_splits(depth=0):
    return (
        0.95 / (1 + depth) ** 2 * (1 + 2 * expected_splits(depth + 1)) if depth < MAX_DEPTH else 0
    )


def gaps_from_the_prior(chain):
    """Functions of the state whose mean under the prior is 0, each by a closed form."""
    nodes = chain.state.nodes
    scalars = chain.state.scalars[0]
    prior = chain.prior
    roots = nodes[:, 1]
    is_split = nodes["variable"] != LEAF
    leftmost = nodes["value"][
        range(TREES),
        2 ** is_split[:, 2 ** np.arange(MAX_DEPTH + 1)].argmin(axis=1),
    ]
    gaps = {
        "splits": is_split.sum() / TREES - expected_splits(),
        "lone roots": np.mean(~is_split[:, 1]) - 0.05,
        "roots on a quantity": np.mean(roots["variable"] == 1) - 0.95 / 4,
        "roots on levels": np.mean(roots["variable"] == 2) - 0.95 / 4,
        "leaf mean": leftmost.mean(),
        "leaf variance": np.mean(leftmost**2) - prior.leaf_variance,
        "concentration": 1 / (1 + 4 / scalars["concentration"]) - 1 / 3,
    }
    cuts = roots["threshold"][roots["variable"] == 1].astype(float) - FIRST_BIN
    gaps["spread of the roots' cuts"] = np.sum((cuts - 10.5) ** 2 - (20**2 - 1) / 12)
    if prior.soft:
        gaps["bandwidth"] = chain.state.bandwidths.mean() - prior.mean_bandwidth
    if not prior.probit:
        gaps["precision"] = 1 / scalars["variance"] - 1 / prior.noise_scale
    return gaps


def assert_all_average_zero(series):
    batches = (
        np.array([list(gaps.values()) for gaps in series])
        .reshape(30, -1, len(series[0]))
        .mean(axis=1)
    )
    scores = dict(zip(series[0], stats.ttest_1samp(batches, 0).statistic, strict=True))
    assert max(map(abs, scores.values())) < 4, scores


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_with_no_data_the_posterior_is_the_prior(kind):
    chain = make_chain(kind, rows=0)
    assert_all_average_zero(
        [chain.run(1, 60, sparse=True) and gaps_from_the_prior(chain) for _ in range(6000)],
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "weights", "slides"),
    [
        *((kind, (), False) for kind in KINDS),
        *((kind, [0.2, 0.6, 2.2] * 4, True) for kind in ("hard", "soft")),
    ],
)
def test_alternating_data_and_sweeps_keeps_the_joint_distribution(kind, weights, slides):
    """Geweke (2004): if sweeps respect the posterior, redrawing the data keeps the prior."""
    chain = make_chain(kind, rows=12, weights=weights)
    precisions = np.array(weights or 1.0)
    series = []
    state = chain.state
    data = chain.data
    random = np.random.default_rng(1)
    chain.run(1, 100, sparse=True)
    for _ in range(15_000):
        fitted = state.target - state.residuals
        spread = np.sqrt(state.scalars[0]["variance"] / precisions)
        state.residuals[:] = spread * random.standard_normal(12)
        state.target[:] = fitted + state.residuals
        data.response[:] = np.sign(state.target + data.offset)
        chain.run(1, 8, sparse=True, slides=slides)
        gaps = gaps_from_the_prior(chain)
        gaps["noise"] = np.mean(precisions * state.residuals**2) / state.scalars[0]["variance"] - 1
        gaps["noise against fit"] = np.mean(state.residuals * (state.target - state.residuals))
        series.append(gaps)
    assert_all_average_zero(series)


@pytest.mark.parametrize("kind", KINDS)
def test_stored_draws_give_back_the_chains_own_fit(kind):
    chain = make_chain(kind, rows=200, split_power=0.7)
    random = np.random.default_rng(2)
    chain.state.target[:] = chain.state.residuals[:] = chain.data.response[:] = np.sign(
        random.normal(size=200),
    )
    draws, fits = zip(
        *[
            (chain.run(1, 5, sparse=False, slides=True), chain.state.target - chain.state.residuals)
            for _ in range(40)
        ],
        strict=True,
    )
    trees = ensemble.build_ensemble(draws[0].join(draws).terms)
    predicted = np.empty((40, 200), np.float32)
    assert trees.depths.max() > 3

    predictions.predict(trees, chain.data.bins, predicted, offset=0.3, scale=2.0, probit=False)
    np.testing.assert_allclose(predicted, 0.3 + 2 * np.array(fits), atol=1e-3)
    predictions.predict(trees, chain.data.bins, predicted, offset=0.3, scale=2.0, probit=True)
    np.testing.assert_allclose(predicted, special.ndtr(0.3 + 2 * np.array(fits)), atol=1e-3)
    weights = random.random(200)
    edges = np.array([0, 1, 70, 200])
    expected = np.add.reduceat(weights[:, None] * np.transpose(fits), edges[:-1])
    np.testing.assert_allclose(
        predictions.totals(trees, chain.data.bins, weights, edges),
        expected,
        atol=1e-2,
    )
    predictions.predict(trees, chain.data.bins, predicted, offset=0.3, scale=1.0, probit=True)
    np.testing.assert_allclose(
        predictions.chance_totals(
            trees,
            chain.data.bins,
            weights.astype(np.float32),
            edges,
            0.3,
        ).transpose(1, 2, 0),
        np.add.reduceat(
            [predicted * weights, predicted * (1 - predicted) * weights],
            edges[:-1],
            axis=2,
        ),
        rtol=1e-4,
    )


def test_bins_count_the_edges_below():
    values = np.random.default_rng(0).lognormal(size=1000)
    scale = Scale.of(values[:500], 100)
    bins = np.empty(1000, np.uint16)
    scale.bin(values, bins)
    assert (bins == FIRST_BIN + np.searchsorted(scale.edges, values)).all()
