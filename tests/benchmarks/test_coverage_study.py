"""The study is too long to run here, but its plan and its scoring are checked."""

import itertools

import plan
import pytest
import trials


@pytest.mark.slow
def test_every_pair_of_choices_meets_or_is_ruled_out():
    combinations = plan.pairwise_combinations(seed=0)
    for first, second in itertools.combinations(plan.CHOICES, 2):
        met = {(getattr(own, first), getattr(own, second)) for own in combinations}
        for one, other in itertools.product(plan.CHOICES[first], plan.CHOICES[second]):
            assert ((one, other) in met) == plan.is_open({first: one, second: other})


@pytest.mark.slow
def test_it_passes_a_right_adjustment_and_fails_a_missing_one(monkeypatch):
    combination = plan.Combination("rake", "cells", "none", "mean", "large", "normal", "plain")
    assert trials.study(combination, 25)["coverage"] == pytest.approx(0.95, abs=0.05)
    monkeypatch.setattr(trials, "terms_of", lambda _: ["sex"])
    assert trials.study(combination, 25)["coverage"] < 0.85
