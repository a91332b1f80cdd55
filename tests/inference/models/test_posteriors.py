"""The engine's side of outcome models and propensity models, with plugins whose
answers are known.
"""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.plugin import (
    Classifier,
    Estimator,
    OutcomeModel,
    Posterior,
    Predictor,
    PropensityModel,
    hookimpl,
)
from evenhand.toolkit import fit_propensity


class Double(Predictor):
    draws, noise = 4000, np.full(4000, 9.0)

    def predict(self, rows):
        return np.broadcast_to(2 * rows["x"], (1, self.draws, len(rows)))


class Doubling(OutcomeModel):
    name = "doubling"

    def fit(self, problem, outcome, context):
        return Double()


class PartlyKnown(Double):
    """Its predictions add up to the known total of the first group."""

    meets_totals = True

    def is_fixed(self, rows):
        return rows["g"] == 0


class Benchmarked(OutcomeModel):
    name = "benchmarked"

    def fit(self, problem, outcome, context):
        return PartlyKnown()


class Parties(Predictor):
    parts, draws = 3, 8000

    def predict(self, rows):
        return np.broadcast_to(np.array([0.5, 0.4, 0.1])[:, None, None], (3, self.draws, len(rows)))


class Voting(OutcomeModel):
    name = "voting"

    def fit(self, problem, outcome, context):
        return Parties()


class Stuck(Estimator):
    name = "stuck"

    def estimate(self, question, context):
        draws = context.random.normal(size=(1, 1, 2, 500)) + np.array([[0], [5]])
        return Posterior(draws, lambda: self.estimate(question, context))


class CellOdds(PropensityModel):
    name = "cell-odds"

    def fit(self, rows, sampled, context):
        odds = np.bincount(rows["g"], rows.weights * sampled) / np.bincount(
            rows["g"],
            rows.weights * ~sampled,
        )
        return Classifier(lambda rows: np.log(odds[rows["g"]]))


class Hooks:
    evenhand_outcome_models = hookimpl(lambda self: [Doubling, Benchmarked, Voting])
    evenhand_estimators = hookimpl(lambda self: [Stuck])


ENGINE = eh.Engine([Hooks()])


def test_the_estimator_is_what_was_said_plus_noisy_predictions_for_the_rest():
    population = pl.DataFrame({"x": np.arange(5000.0), "g": np.arange(5000) % 3})
    sample = population.head(1500).with_columns(y=2 * pl.col("x") + 10)
    linked = eh.Sample(sample, link="x")
    table = ENGINE.adjust(linked, population, "x,g", "doubling").estimate("y", by="g", stat="total")
    for group, row in enumerate(table.iter_rows(named=True)):
        units = population.filter(g=group)
        spread = 3 * np.sqrt(units.height - 500)
        assert row["estimate"] == pytest.approx(2 * units["x"].sum() + 10 * 500, abs=0.1 * spread)
        assert row["se"] == pytest.approx(spread, rel=0.05)


def test_without_a_link_only_a_group_of_few_whole_units_gets_their_noise():
    sample = {"x": np.arange(20.0), "g": ["large"] * 20, "y": np.arange(20.0)}

    def errors(counts):
        cells = eh.Population({"x": [1.5, 2.5], "g": ["large", "small"], "n": counts}, count="n")
        return (
            ENGINE.adjust(sample, cells, "x,g", "doubling", numeric="x")
            .estimate("y", by="g")["se"]
            .to_list()
        )

    assert errors([9_000_000, 4]) == pytest.approx([0.001, 1.5], rel=0.05)
    assert errors([9_000.1, 4.2]) == pytest.approx([0, 0], abs=1e-9)


def test_a_known_total_changes_nothing_for_the_groups_outside_it():
    population = pl.DataFrame({"x": np.arange(300.0), "g": np.arange(300) % 3})
    # Half of each group answer, and all of the last.
    sample = population.filter((pl.col("x") < 150) | (pl.col("g") == 2))
    linked = eh.Sample(sample.with_columns(y=2 * pl.col("x") + 10), link="x")
    fit = ENGINE.adjust(linked, population, "x,g", "benchmarked")
    table = fit.estimate("y", by="g", stat="total")
    predicted = [2 * population.filter(g=group)["x"].sum() for group in range(3)]
    assert (table["estimate"] - pl.Series(predicted)).to_list() == pytest.approx(
        [0, 500, 1000], abs=2
    )
    assert table["se"].to_list() == pytest.approx([0, 3 * np.sqrt(50), 0], abs=1)
    whole = fit.estimate("y", stat="total")["estimate"].item()
    assert whole == pytest.approx(table["estimate"].sum(), abs=3)


def test_without_a_link_a_small_group_outside_the_known_totals_keeps_its_noise():
    sample = {"x": np.arange(20.0), "g": [0] * 20, "y": np.arange(20.0)}
    cells = eh.Population({"x": [1.5, 2.5], "g": [0, 1], "n": [40, 4]}, count="n")
    fit = ENGINE.adjust(sample, cells, "x,g", "benchmarked", numeric="x")
    assert fit.estimate("y", by="g")["se"].to_list() == pytest.approx([0, 1.5], abs=0.08)


@pytest.mark.parametrize("link", [None, "id"])
def test_the_noise_of_few_units_is_multinomial(link):
    population = pl.DataFrame({"id": range(130), "g": [0] * 30 + [1] * 100})
    sample = population.head(30).with_columns(y=pl.Series(list("ABC") * 10))
    lead = {"y": {"Lead": "A-B"}}
    fit = ENGINE.adjust(eh.Sample(sample, link=link), population, "g", "voting", lead=lead)
    errors = fit.estimate("y", by="g").filter(g=1)["se"].to_list()
    variances = np.array([0.25, 0.24, 0.09, 0.9 - 0.1**2])
    assert errors == pytest.approx(np.sqrt(variances / 100), rel=0.04)


def test_chains_in_different_modes_are_pooled_as_a_small_sample_of_them():
    centres = np.array([0.0, 1.0, 2.0, 5.0])
    draws = centres[:, None] + np.random.default_rng(0).normal(0, 0.01, (1, 1, 4, 500))
    predictor = Double()
    predictor.has_modes = True
    runs = []

    def longer():
        runs.append(1)
        return Posterior(draws, longer, predictor)

    pooled = Posterior(draws, longer, predictor).converged("y")
    # The 95% prediction interval from four values is t(3) x s x sqrt(1 + 1/4) on each side.
    reach = 3.182 * centres.std(ddof=1) * np.sqrt(1.25)
    assert 1.96 * pooled.draws.std() == pytest.approx(reach, rel=0.01)
    assert pooled.is_pooled
    assert not pooled.mixing.passes
    assert len(runs) == 3


def test_chains_that_never_agree_are_an_error():
    with pytest.raises(eh.FitError, match="not converged"):
        ENGINE.adjust({"g": list("ab"), "y": [1, 2]}, {"g": list("ab")}, "g", "stuck").estimate("y")


@pytest.mark.parametrize("size", [1000, 300_000])
@pytest.mark.parametrize("setting", ["linked", "unlinked", "cells", "survey"])
def test_inverse_propensities_are_right_in_every_setting(setting, size):
    frame = pl.DataFrame({"id": np.arange(size), "g": np.arange(size) % 2})
    sample = pl.concat([frame.filter(g=0).head(400), frame.filter(g=1).head(50)])
    population = {
        "cells": eh.Population({"g": [0, 1], "n": [size / 2] * 2}, count="n"),
        "survey": eh.Population(
            {"g": [0] * 10 + [1] * 40, "w": [size / 20] * 10 + [size / 80] * 40},
            weight="w",
        ),
    }.get(setting, frame)
    study = eh.adjust(
        eh.Sample(sample, link="id" if setting == "linked" else None),
        population,
        "g",
        "none",
    ).setup
    inverse = fit_propensity(CellOdds(), study.problem, ("g",), study.context).inverse_of_sample()
    assert [inverse[0], inverse[-1]] == pytest.approx([size / 2 / 400, size / 2 / 50], rel=0.03)
