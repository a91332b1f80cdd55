"""The fast sampler is exact: simulation-based calibration, with the truth drawn from the prior."""

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import expit

from evenhand_plugins.numerics.multilevel.elimination import Elimination
from evenhand_plugins.numerics.multilevel.fast import FastSampler
from evenhand_plugins.numerics.multilevel.likelihood import softplus
from evenhand_plugins.numerics.multilevel.model import EffectMatrix, MultilevelModel, Priors
from evenhand_plugins.numerics.multilevel.stand_in import Factors, factorise, stand_in_for, unwhiten
from evenhand_plugins.numerics.multilevel.structures import Structure

RANKS = 19
WALK = Structure.of_pairs(4, np.array([[0, 1], [1, 2], [2, 3]]), np.array([1, 0.2, 1]))
# A triangle with a tail, an island, and three in a row.
BORDERS = np.array([[0, 1], [1, 2], [0, 2], [2, 3], [5, 6], [6, 7]])
MAP = Structure.of_pairs(8, BORDERS, np.ones(6))._replace(has_independent_part=True)
# Each has the sizes and the structures of two crossed effects.
MODELS = {
    "independent": ((3, 8), (None, None)),
    "walks": ((4, 8), (WALK, WALK.repeated(2))),
    "a walk and neighbours": ((4, 8), (WALK, MAP)),
    "two maps": ((8, 8), (MAP, MAP)),
}


def covariance_of(size, structure, share):
    if structure is None:
        return np.eye(size)
    structured = np.linalg.pinv(structure.precision.toarray(), rtol=1e-10)
    if not structure.has_independent_part:
        return structured
    return share * structured + (1 - share) * np.eye(size)


def prior_covariance(model, scales, shares):
    centring = np.array([[1, -model.centres[1]], [0, 1]])
    blocks = [centring @ np.diag([2.5**2, 1]) @ centring.T]
    left = list(shares)
    for size, structure, scale in zip(model.sizes, model.structures, scales, strict=True):
        share = left.pop(0) if structure and structure.has_independent_part else None
        blocks.append(scale**2 * covariance_of(size, structure, share))
    return block_diag(*blocks)


def model_without_answers(family, name, random):
    """The last three levels of the second effect have no respondents, where it is structured."""
    sizes, structures = MODELS[name]
    first, second = np.indices((sizes[0], sizes[1] - 3 * bool(structures[1]))).reshape(2, -1)
    x = random.normal(1, 1, len(first))
    respondents = random.poisson(random.choice([1, 12]), len(first)) + 1.0
    columns = np.column_stack([0 * first, 0 * first + 1, 2 + first, 2 + sizes[0] + second])
    return MultilevelModel(
        family=family,
        effects=EffectMatrix(columns.astype(np.uint32), np.column_stack([x**0, x, x**0, x**0])),
        respondents=respondents,
        totals=0 * respondents,
        squares=0.0,
        centres=np.array([1, np.average(x, weights=respondents)]),
        sizes=sizes,
        are_intercepts=(True, True),
        priors=Priors(2.5, 1, 0.5),
        structures=structures,
    )


def ranks_of_truth(family, name, random):
    model = model_without_answers(family, name, random)
    scales = random.exponential(0.5, 2)
    shares = random.random(model.shares)
    noise = random.exponential()
    truth = random.multivariate_normal(
        np.zeros(model.width), prior_covariance(model, scales, shares)
    )
    cell = np.repeat(np.arange(len(model.totals)), model.respondents.astype(int))
    scores = (model.effects.matrix(model.width) @ truth)[cell]
    if family == "gaussian":
        answers = random.normal(scores, noise)
    else:
        answers = 1.0 * (random.random(len(cell)) < expit(scores))
    if np.ptp(answers) == 0:  # Conditioning on the data keeps the ranks uniform.
        return ranks_of_truth(family, name, random)
    model = model._replace(totals=np.bincount(cell, answers), squares=float(answers @ answers))
    draws = FastSampler(model, 1, 200, random, 1, lambda *_: None).draw(RANKS, 25)
    watched = [0, 1, 2, -8, -4, -1]
    drawn = np.hstack(
        [draws.coefficients[0, :, 0, watched].T, draws.scales[0, :, 0], draws.extras[0]]
    )
    return (drawn < [*truth[watched], *scales, *shares, noise][: drawn.shape[1]]).sum(axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("binomial", "independent"),
        ("gaussian", "independent"),
        ("binomial", "walks"),
        ("binomial", "a walk and neighbours"),
        ("gaussian", "a walk and neighbours"),
    ],
)
def test_the_truth_ranks_uniformly_among_the_draws(family, name):
    random = np.random.default_rng(0)
    ranks = np.array([ranks_of_truth(family, name, random) for _ in range(300)])
    for of_parameter in ranks.T:
        assert stats.chisquare(np.bincount(of_parameter // 2, minlength=10)).pvalue > 0.001


@pytest.mark.parametrize("name", MODELS)
def test_the_sparse_factors_give_the_posterior_of_dense_algebra(name):
    random = np.random.default_rng(0)
    model = model_without_answers("binomial", name, random)
    elimination = Elimination(model)
    observed = random.normal(size=len(model.totals))
    stand_in = stand_in_for(model, elimination, observed * model.respondents, model.respondents)
    factors = Factors.empty(elimination)
    matrix = model.effects.matrix(model.width).toarray()

    def drawn(deviates):
        nodes = np.empty((1, elimination.width))
        unwhiten(elimination.pattern, factors, deviates, nodes[0])
        return elimination.coefficients(nodes)[0]

    offsets = []
    for _ in range(3):
        parameters = np.zeros(len(elimination.are_shares))
        parameters[: 2 + model.shares] = random.normal(size=2 + model.shares)
        scales = np.exp(parameters[:2])
        shares = expit(parameters[2 : 2 + model.shares])
        prior = prior_covariance(model, scales, shares)
        marginal = matrix @ prior @ matrix.T + np.diag(1 / model.respondents)
        gain = prior @ matrix.T @ np.linalg.inv(marginal)
        height = stats.multivariate_normal.logpdf(observed, cov=marginal)
        height += (np.log(scales) - scales / 0.5).sum() + np.log(shares * (1 - shares)).sum()

        offsets.append(factorise(stand_in, parameters, factors) - height)
        mean = drawn(np.zeros(elimination.width))
        root = np.array([drawn(unit) - mean for unit in np.eye(elimination.width)])
        assert mean == pytest.approx(gain @ observed, abs=1e-5)
        assert root.T @ root == pytest.approx(prior - gain @ matrix @ prior, rel=1e-5, abs=1e-5)
    assert np.ptp(offsets) < 1e-4


def test_each_components_variances_have_a_geometric_mean_of_one():
    variances = np.diag(covariance_of(8, MAP, share=1))
    products = [variances[:4].prod(), variances[4], variances[5:].prod()]
    assert products == pytest.approx([1, 1, 1])


def test_the_spectrum_rebuilds_the_covariance():
    vectors, variances = MAP.spectrum()
    rebuilt = (vectors.toarray() * variances) @ vectors.toarray().T
    assert rebuilt == pytest.approx(covariance_of(8, MAP, share=1))


def test_softplus_is_accurate_far_into_the_tails():
    scores = np.linspace(-60, 60, 1201)
    found = [softplus.py_func(score) for score in scores]
    assert found == pytest.approx(np.logaddexp(0, scores), rel=0, abs=1e-12)


def test_a_walk_for_each_group_keeps_the_factor_sparse():
    size = 100 * len(WALK.components)
    columns = np.column_stack([np.zeros(size), 1 + np.arange(size)]).astype(np.uint32)
    model = model_without_answers("binomial", "walks", np.random.default_rng(0))._replace(
        effects=EffectMatrix(columns, np.ones(columns.shape)),
        respondents=np.ones(size),
        centres=np.ones(1),
        sizes=(size,),
        structures=(WALK.repeated(100),),
    )
    assert len(Elimination(model).prior_entries) < 5 * size
