"""A large frame's subsample: its weights, and its error beside the spread over seeds."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from evenhand.inference.models.answers import Question
from evenhand.inference.models.averaging import population_posterior
from evenhand.inference.models.domain_sums import mean_predictions, population_sums
from evenhand.inference.models.subsample_error import subsample_covariances
from evenhand.plugin import Predictor, hookimpl
from evenhand.problem.widening import Additions, widened
from evenhand_connectors.frames import FrameTable
from large_frames import LIMIT, ON, ROWS, expected, frame, sample


class Truth(Predictor):
    """A model without doubt, so that all its error is the subsample's."""

    draws = 2_000
    noise = np.zeros(draws)

    def predict(self, rows):
        return np.broadcast_to(expected(rows), (1, self.draws, len(rows)))

    def mean(self, rows):
        return expected(rows)[None]


class OneDraw(Truth):
    draws = 1
    noise = np.zeros(1)


def asked(by=(), seed=0, rows=LIMIT):
    fit = eh.adjust(sample(), frame(), f"{ON},area", "none", population_rows=rows, seed=seed)
    problem = fit.problem
    return Question(problem, problem.outcome("y"), problem.population.cells([by])[0]), fit.context


def test_the_weights_meet_the_exact_margins():
    rows = asked()[0].problem.population.subsample().rows
    assert_allclose(
        np.bincount(rows["sex"], rows.weights), frame()["sex"].value_counts().sort("sex")["count"]
    )
    # Quantities are met in fine bands. A plain subsample's mean age would be out by about 0.2.
    assert abs(rows.weights @ rows["age"] / ROWS - frame()["age"].mean()) < 0.04


def test_rows_that_are_alike_are_drawn_apart():
    alike = frame().with_columns(pl.col("age") // 4, income=0.0)
    fit = eh.adjust(alike.sample(300, seed=0), alike, "age", "none", population_rows=LIMIT)
    rows, _, chances = fit.problem.population.rows_drawn(("age",))
    drawn = np.unique(rows["age"], return_counts=True)[1]
    means = np.unique(alike["age"], return_counts=True)[1] * chances[0]
    assert np.abs((drawn - means) / np.sqrt(means)).max() < 4


@pytest.mark.slow
@pytest.mark.parametrize("by", [(), ("area",)])
def test_the_stated_error_is_that_between_seeds(by):
    truths = frame().with_columns(y=expected(frame())).group_by(*by or [pl.lit(0)])
    truths = truths.agg(pl.col("y").mean()).sort(pl.first())["y"].to_numpy()
    errors = []
    variances = []
    for seed in range(40):
        question, context = asked(by, seed)
        batches = question.population_batches(context)
        errors.append(mean_predictions(OneDraw(), batches, question.domains)[0] - truths)
        variances.append(subsample_covariances(OneDraw(), question)[:, 0, 0])
    measured = np.sqrt(np.mean(np.square(errors), axis=0))
    stated = np.sqrt(np.mean(variances, axis=0))
    if by:
        # The two small areas are taken whole, and the margins help the others unsaid.
        assert_allclose(np.c_[measured, stated][[0, 2]], 0, atol=1e-9)
        assert (measured[[1, 3]] < stated[[1, 3]]).all()
        assert (measured[[1, 3]] > stated[[1, 3]] / 3).all()
    else:
        assert_allclose(measured, stated, rtol=0.3)


def test_the_error_is_in_the_interval():
    question, context = asked()
    stated = subsample_covariances(Truth(), question).item() ** 0.5
    assert_allclose(population_posterior(Truth(), question, context).draws.std(), stated, rtol=0.06)
    question, context = asked(rows="all")
    assert population_posterior(Truth(), question, context).draws.std() < 1e-9


class Party(OneDraw):
    """Twice the chance of a row's party, since the table splits each unit evenly."""

    def mean(self, rows):
        first = 1 / (1 + np.exp(-(rows["age"] - 54) * (rows["income"] - 5) / 10))
        return 2 * np.where(rows["party"] == 0, first, 1 - first)[None]

    def predict(self, rows):
        return self.mean(rows)[:, None]


class AmongParties(OneDraw):
    membership = Party()


def asked_by_party(seed=0, rows=LIMIT):
    respondents = sample().with_columns(party=pl.col("id") % 2)
    fit = eh.adjust(respondents, frame(), ON, "none", population_rows=rows, seed=seed)
    terms = [*fit.problem.terms, ("party",)]
    problem = widened(fit.problem, fit.setup.reader, terms, Additions(["party"]))
    (parties,) = problem.population.cells([("party",)])
    return Question(problem, problem.outcome("y"), parties), fit.context


@pytest.mark.slow
def test_groups_that_a_model_adds_have_the_error_of_their_means_and_sizes():
    def means_and_sizes(question, context):
        sums = population_sums(
            AmongParties(), question.population_batches(context), question.domains
        )
        return np.array([sums.means[0, 0] / sums.members[0], np.log(sums.members[0])]).T

    truths = means_and_sizes(*asked_by_party(rows="all"))
    errors = [means_and_sizes(*asked_by_party(seed)) - truths for seed in range(30)]
    question, context = asked_by_party()
    covariances = subsample_covariances(AmongParties(), question, with_sizes=True)
    stated = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    assert_allclose(np.sqrt(np.mean(np.square(errors), axis=0)), stated, rtol=0.3)

    class Drawn(AmongParties):
        draws = 400
        noise = np.zeros(draws)

    units = population_posterior(Drawn(), question, context).units
    assert_allclose(np.log(units).std(axis=(1, 2)), stated[:, 1], rtol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options", "settings"),
    [
        ("logit", {"select": "none"}, {}),
        ("kernel", {}, {}),
        ("kernel", {}, {"within": "sex"}),
    ],
)
def test_replicates_count_the_error_of_a_subsample(method, options, settings):
    """The outcome has no noise and the subsample is tiny, so its error is much of the whole."""
    respondents = frame().sample(3_000, seed=0)
    respondents = respondents.with_columns(y=expected(respondents))
    on = "age,income" if settings else ON

    def error(**variance):
        fit = eh.adjust(
            respondents, frame(), on, method, options, population_rows=3_000, **settings, **variance
        )
        return fit.estimate("y")["se"].item()

    assert_allclose(error(variance="bootstrap"), error(), rtol=0.2)


@pytest.mark.parametrize(
    ("method", "options", "settings"),
    [
        ("multilevel", {"penalty": 1}, {}),
        ("logit", {"select": "none"}, {"bounds": (0.7, 1.5)}),
    ],
)
def test_weights_state_the_error_that_lies_between_subsamples(method, options, settings):
    random = np.random.default_rng(0)
    people = pl.DataFrame(random.integers(0, 25, (20_000, 2)), ["first", "second"])
    people = people.with_columns(y=(pl.col("first") - 12) * (pl.col("second") - 12) / 50)
    respondents = people.filter(random.random(20_000) < np.exp(people["y"].to_numpy() / 4) / 10)
    if method == "logit":
        on = "first,second,first:second"
    else:
        on = "first,second"
        settings = {"categorical": on}

    def fitted(seed=0, rows=1_000, **variance):
        given = settings | variance
        return eh.adjust(
            respondents, people, on, method, options, population_rows=rows, seed=seed, **given
        )

    y = respondents["y"].to_numpy()
    fits = [fitted(seed) for seed in range(30)]
    measured = np.std([np.average(y, weights=fit.weighting.weights) for fit in fits], ddof=1)
    deviations = [fit.weighting.result.reference_deviations(y / people.height) for fit in fits]
    stated = np.array(list(map(np.linalg.norm, deviations)))
    assert_allclose(np.sqrt(np.mean(stated**2)), measured, rtol=0.3)
    exact = fitted(rows="all").estimate("y")["se"].item()
    assert fits[0].estimate("y")["se"].item() > 0.9 * np.hypot(exact, stated[0])

    # One seed gives both fits the same replicates of the sample.
    drawn, whole = (fitted(rows=rows, replicates=50).replicates[0] for rows in (1_000, "all"))
    gaps = y @ drawn / drawn.sum(axis=0) - y @ whole / whole.sum(axis=0)
    assert_allclose(gaps.std(), measured, rtol=0.4)


@pytest.mark.slow
def test_the_error_is_under_a_twentieth_of_the_estimates():
    """The lowered limit leaves 26 rows a respondent, the least that the default does."""
    limit = 30 * sample().height
    run = eh.adjust(sample(), frame(), ON, "gp", population_rows=limit).run("y")
    error = subsample_covariances(run.answer.predictor, run.question).item() ** 0.5
    ((_, _, lower, upper),) = run.summaries(0.95)
    assert 0 < error < (upper - lower).item() / 20

    many = pl.concat([frame()] * 9)
    run = eh.adjust(sample(), many, ON, "gp").run("y")
    error = subsample_covariances(run.answer.predictor, run.question).item() ** 0.5
    assert 0 < error < run.answer.draws.std() / 20


def test_many_small_groups_get_their_exact_sizes_or_are_refused():
    def by_block(size):
        block = (pl.col("id") // size).cast(str).alias("block")
        fit = eh.adjust(
            sample().with_columns(block),
            frame().with_columns(block),
            f"{ON},block",
            "none",
            categorical="block",
            unmatched="keep",
            population_rows=LIMIT // 2,
        )
        return fit.problem.population.subsample(by=("block",))

    subsample = by_block(500)
    assert_allclose(np.bincount(subsample.rows["block"], subsample.rows.weights), 500)
    with pytest.raises(eh.DataError, match="1,200 such groups, too many"):
        by_block(50)


def test_a_limit_near_the_samples_size_still_allows_groups():
    respondents = frame().sample(2_000, seed=0)
    fit = eh.adjust(respondents, frame(), f"{ON},area", "none", population_rows=4_000)
    rows = fit.problem.population.subsample(by=("area",)).rows
    sizes = frame()["area"].value_counts().sort("area")["count"]
    assert_allclose(np.bincount(rows["area"], rows.weights), sizes)


@pytest.mark.slow
def test_a_linked_group_that_answered_in_full_has_no_error():
    rock = frame().filter(area="rock").with_columns(y=pl.col("income"))
    respondents = pl.concat([sample().filter(pl.col("area") != "rock"), rock])
    fit = eh.adjust(eh.Sample(respondents, link="id"), frame(), ON, "gp", population_rows=LIMIT)
    found = fit.estimate("y", by="area").filter(area="rock")
    assert_allclose(found.select("estimate", "se").row(0), [rock["y"].mean(), 0], atol=1e-6)


def test_a_key_that_the_frame_repeats_is_found():
    twice = pl.concat([frame(), frame().filter(id=sample()["id"][7])])
    with pytest.raises(eh.DataError, match="more than once"):
        eh.adjust(eh.Sample(sample(), link="id"), twice, "sex", population_rows=LIMIT)


@pytest.mark.slow
def test_a_connector_that_cannot_draw_streams_every_row():
    class Plain:
        """Only the members that every table must have."""

        def __init__(self):
            table = FrameTable("plain", pl.concat([frame()] * 9))
            members = "name schema text_format labels read distinct batches aggregate quantiles"
            vars(self).update({name: getattr(table, name) for name in members.split()})

        def open(self, source):
            return self if source.location is self else None

        @hookimpl
        def evenhand_connectors(self):
            return [self]

    plain = Plain()
    engine = eh.Engine([plain])
    found = engine.adjust(sample(), plain, ON, "kernel").weights
    whole = eh.adjust(sample(), plain.read(), ON, "kernel", population_rows="all")
    assert_allclose(found, whole.weights)
    with pytest.raises(eh.UsageError, match="cannot draw a subsample"):
        engine.adjust(sample(), plain, ON, "kernel", population_rows=LIMIT)


def test_the_limit_is_refused_where_no_frame_is_read():
    cells = eh.Population(frame().group_by("sex").len(), count="len")
    with pytest.raises(eh.UsageError, match="one row per unit"):
        eh.adjust(sample(), cells, "sex", population_rows=LIMIT)
    with pytest.raises(eh.UsageError, match="too few"):
        eh.adjust(sample(), frame(), "sex", population_rows=10)


@pytest.mark.slow
def test_a_model_that_adds_a_variable_has_the_subsample_of_a_large_cross():
    respondents = sample().with_columns(party=pl.col("y") + pl.col("id") % 3 > 6)

    def fitted(rows):
        options = {"extend": "party", "draws": 200}
        cut = {"age": "q24", "income": "q20"}
        on = f"{ON},area"
        return eh.adjust(respondents, frame(), on, "mrp", options, cut=cut, population_rows=rows)

    fit = fitted(LIMIT // 2)
    found = fit.estimate("y", by="party")
    exact = fitted("all").estimate("y", by="party")
    assert any("subsample" in note for note in fit.notes)
    assert ((found["estimate"] - exact["estimate"]).abs() < exact["se"] / 2).all()
