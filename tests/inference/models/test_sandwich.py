"""Any model that declares its likelihood weights gets the design's error."""

import itertools

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.plugin import OutcomeModel, Predictor, hookimpl
from evenhand.toolkit import pseudo_likelihood

POPULATION = pl.DataFrame({"group": ["a", "b"] * 50_000})
CLUSTERED = [
    {"cluster": "cluster"},
    {"cluster": "cluster", "strata": "stratum"},
    {"replicate_weights": "r*", "replicate_type": "jk1"},
]


class GroupMeans(Predictor):
    draws = 8000
    chains = 4

    def __init__(self, problem, outcome, random):
        weights = self.likelihood_weights = pseudo_likelihood(problem).weights
        group = problem.sample["group"]
        sizes = np.bincount(group, weights)
        values = np.array([values for _, values in outcome.parts()])
        means = np.array([np.bincount(group, weights * part) / sizes for part in values])
        variances = means * (1 - means)
        if not outcome.is_share:
            noise = np.average((values[0] - means[0, group]) ** 2, weights=weights)
            self.noise = np.full(self.draws, noise)
            variances = np.full_like(means, noise)
        self.parts = len(values)
        deviates = random.standard_normal((self.parts, self.draws, 2))
        self.means = means[:, None] + np.sqrt(variances / sizes)[:, None] * deviates

    def predict(self, rows):
        return self.means[..., rows["group"]]


class Saturated(OutcomeModel):
    """Poststratification as a model, with no effect for clusters."""

    name = "saturated"

    def fit(self, problem, outcome, context):
        return GroupMeans(problem, outcome, context.random)


class Hooks:
    evenhand_outcome_models = hookimpl(lambda self: [Saturated])


ENGINE = eh.Engine([Hooks()])


@pytest.fixture(scope="module")
def survey():
    random = np.random.default_rng(0)
    cluster = np.repeat(np.arange(80), 10)
    y = 2 * (cluster % 2) + random.normal(size=80)[cluster] + random.normal(size=800)
    weight = np.exp(0.3 * y)
    replicates = {f"r{left + 1}": weight * (cluster != left) * 80 / 79 for left in range(80)}
    return pl.DataFrame(
        {
            "group": random.choice(["a", "b"], 800),
            "cluster": cluster,
            "few": cluster % 6,
            "three": cluster % 3,
            "stratum": cluster % 2,
            "weight": weight,
            "y": y,
            "yes": (y > 1.5).astype(int),
            "level": np.array(["low", "middle", "high"])[np.digitize(y, [1, 2.5])],
            **replicates,
        },
    )


def both(survey, outcome, by=None, **design):
    if "replicate_weights" not in design:
        survey = survey.drop(r"^r\d+$")
    sample = eh.Sample(survey, base_weight="weight", **design)
    return [
        ENGINE.adjust(sample, POPULATION, "group", method).estimate(outcome, by=by)
        for method in ("saturated", "poststratify")
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "design"),
    [
        ("y", {}),
        ("y", {"strata": "stratum"}),
        *itertools.product(["y", "yes", "level"], CLUSTERED),
    ],
)
def test_a_saturated_model_has_the_errors_of_poststratification(survey, outcome, design):
    model, weighted = both(survey, outcome, **design)
    assert model["se"].to_numpy() == pytest.approx(weighted["se"].to_numpy(), rel=0.08)
    assert ((model["estimate"] - weighted["estimate"]).abs() < 0.1 * weighted["se"]).all()


def test_base_weights_alone_never_give_less_than_the_error_at_the_effective_size(survey):
    model, weighted = both(survey, "level")
    effective = survey["weight"].sum() ** 2 / (survey["weight"] ** 2).sum()
    shares = weighted["estimate"].to_numpy()
    expected = np.maximum(weighted["se"].to_numpy(), np.sqrt(shares * (1 - shares) / effective))
    assert model["se"].to_numpy() == pytest.approx(expected, rel=0.05)


def test_each_group_has_its_own_design_effect(survey):
    model, weighted = both(survey, "y", "group", cluster="cluster")
    assert model["se"].to_numpy() == pytest.approx(weighted["se"].to_numpy(), rel=0.08)


def test_few_clusters_give_the_interval_of_students_t(survey):
    widths = [table["upper"][0] - table["lower"][0] for table in both(survey, "y", cluster="few")]
    assert widths[0] == pytest.approx(widths[1], rel=0.08)


def test_too_few_clusters_are_refused(survey):
    with pytest.raises(eh.DataError, match="at least 3 degrees of freedom"):
        both(survey, "y", cluster="three")
