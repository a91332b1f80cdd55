"""Every built-in passes the suite that plugin authors get, and a faulty method does not."""

from importlib.metadata import entry_points

import numpy as np
import pytest

from evenhand.plugin import Approximation, Estimator, Kind, Need, Weighter, Weights, hookimpl
from evenhand.testing import checks_for
from third_parties import EnergyBalancing

QUICK = {"mrp-margins": {"count_warmup": 40, "count_draws": 20, "draws": 300}}
BUILT_IN = [
    point.load()
    for point in entry_points(group="evenhand")
    if point.module.startswith("evenhand_plugins")
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "check",
    [check for plugin in BUILT_IN for check in checks_for(plugin, QUICK)],
    ids=str,
)
def test_built_ins(check):
    check()


def checks_of(method):
    hook = "evenhand_weighters" if issubclass(method, Weighter) else "evenhand_estimators"
    plugin = type("Hooks", (), {hook: hookimpl(lambda self: [method])})()
    return {str(check).partition(": ")[2]: check for check in checks_for(plugin)}


class Careless(Weighter):
    name = "careless"
    needs = Need.MARGINS

    def weigh(self, problem, context):
        problem.base_weights[:] *= np.random.default_rng().uniform(0.9, 1.1, len(problem.sample))
        return Weights(problem.base_weights, lambda values: values)


@pytest.mark.parametrize(
    "check",
    [
        "is_documented",
        "removes_bias",
        "repeats_itself",
        "leaves_the_problem_alone",
        "takes_a_frame_and_any_scale_of_base_weights",
        "covers_the_truth",
    ],
)
def test_a_careless_weighter_fails(check):
    checks = checks_of(Careless)
    with pytest.raises(AssertionError):
        checks[check]()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "message"),
    [("covers_the_truth", "cover the truth"), ("honours_base_weights_if_it_says_so", "declares")],
)
def test_a_false_claim_to_honour_base_weights_fails(check, message):
    checks_of(EnergyBalancing)[check]()
    boastful = type("Boastful", (EnergyBalancing,), {"honours_base_weights": True})
    with pytest.raises(AssertionError, match=message):
        checks_of(boastful)[check]()


def test_a_false_claim_to_honour_households_fails():
    check = "honours_households_if_it_says_so"
    checks_of(EnergyBalancing)[check]()
    boastful = type("Boastful", (EnergyBalancing,), {"honours_households": True})
    with pytest.raises(AssertionError, match="differ within a household"):
        checks_of(boastful)[check]()


@pytest.mark.slow
def test_a_weighter_that_is_refused_base_weights_still_conforms():
    checks_of(EnergyBalancing)["takes_a_frame_and_any_scale_of_base_weights"]()


class GroupMeans(Estimator):
    """Poststratification on `group`. Each subclass has one fault."""

    name = "group-means"
    needs = Need.CELLS

    def estimate(self, question, context):
        problem = question.problem
        values = self.values(question, context)
        counts = problem.population.cells([("group",)])[0].counts
        shares = counts / counts.sum()
        groups = [values[problem.sample["group"] == code] for code in range(len(shares))]
        estimate = shares @ [group.mean() for group in groups]
        error = np.sqrt(shares**2 @ [group.var() / len(group) for group in groups])
        return Approximation(np.array([[estimate]]), np.array([[self.error(error, problem)]]), 100)

    def values(self, question, context):
        return question.outcome.values

    def error(self, error, problem):
        return error


class SinglePrecision(GroupMeans):
    def values(self, question, context):
        return question.outcome.values.astype(np.float32).astype(float)


class FloorOnErrors(GroupMeans):
    def error(self, error, problem):
        return max(error, 1e-6)


class FirstRowTwice(GroupMeans):
    def values(self, question, context):
        values = question.outcome.values.copy()
        own = np.flatnonzero(
            question.problem.sample["group"] == question.problem.sample["group"][0],
        )
        values[own[-1]] = values[0]
        return values


class ShrinksFirstLevel(GroupMeans):
    def values(self, question, context):
        values = question.outcome.values
        return values + 0.01 * (values.mean() - values) * (question.problem.sample["group"] == 0)


class CountsAreUnits(GroupMeans):
    def error(self, error, problem):
        return error * np.sqrt(max(1 - len(problem.sample) / problem.total, 0.1))


class WiderForFrames(GroupMeans):
    def error(self, error, problem):
        return error * (1.1 if problem.population.kind == Kind.FRAME else 1)


class SharedStream(GroupMeans):
    def values(self, question, context):
        random = question.problem.memo.get("random", lambda: np.random.default_rng(context.seed))
        values = question.outcome.values
        return values + 0.01 * values.std() * random.standard_normal(len(values))


class SeededCountsAreUnits(CountsAreUnits):
    def error(self, error, problem):
        return super().error(error, problem) * np.random.default_rng(problem.settings.seed).uniform(
            0.95,
            1.05,
        )


FAULTS = {
    "follows_a_shift_of_the_outcome": SinglePrecision,
    "follows_a_rescaling_of_the_outcome": FloorOnErrors,
    "ignores_the_order_of_rows": FirstRowTwice,
    "ignores_the_names_of_levels": ShrinksFirstLevel,
    "ignores_the_scale_of_population_counts": CountsAreUnits,
    "treats_cells_as_their_frame": WiderForFrames,
    "ignores_the_order_of_asking": SharedStream,
}


@pytest.mark.parametrize("invariant", FAULTS)
def test_each_invariant_passes_a_sound_method_and_fails_a_faulty_one(invariant):
    checks_of(GroupMeans)[invariant]()
    with pytest.raises(AssertionError, match=r"moved the|depends on which"):
        checks_of(FAULTS[invariant])[invariant]()


def test_a_seed_excuses_only_monte_carlo_error():
    with pytest.raises(AssertionError, match="moved the"):
        checks_of(SeededCountsAreUnits)["ignores_the_scale_of_population_counts"]()
