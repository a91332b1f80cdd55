"""The calibration solver, against closed forms and independent optimisers on the dense matrix."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special

from evenhand_plugins.numerics.calibration import Calibration, Constraint
from evenhand_plugins.numerics.distances import Linear, Logit, Raking, Tilted

LOWER = 0.75
UPPER = 1.3
DISTANCES = {
    "raking": Raking(),
    "linear": Linear(),
    "logit": Logit(LOWER, UPPER),
    "bounded raking": Raking(LOWER, UPPER),
    "bounded linear": Linear(LOWER, UPPER),
}
each_distance = pytest.mark.parametrize("distance", DISTANCES.values(), ids=DISTANCES)


class Case(NamedTuple):
    """Targets that the weights `feasible` meet."""

    base: np.ndarray
    feasible: np.ndarray
    factors: list[np.ndarray]
    quantities: list[np.ndarray]

    @property
    def matrix(self):
        indicators = [np.eye(codes.max() + 1)[codes] for codes in self.factors]
        return np.column_stack([*indicators, *self.quantities])

    @property
    def targets(self):
        return self.feasible @ self.matrix

    def margins(self, penalty=0.0):
        return [
            Constraint(codes, np.bincount(codes, self.feasible), penalty) for codes in self.factors
        ]

    def totals(self):
        return [Constraint(values, self.feasible @ values) for values in self.quantities]

    def calibration(self, margins=None, totals=None):
        margins = self.margins() if margins is None else margins
        totals = self.totals() if totals is None else totals
        return Calibration.of(self.base, self.feasible.sum(), margins, totals)


def make_case(rows=40, sizes=(3, 4), quantities=1, seed=0):
    random = np.random.default_rng(seed)
    factors = [random.permutation(np.arange(rows) % size) for size in sizes]
    values = [random.normal(5, 2, rows) for _ in range(quantities)]
    base = random.uniform(1, 3, rows)
    # Ratios near both bounds, so that the solution without bounds crosses them.
    scores = sum(random.normal(size=codes.max() + 1)[codes] for codes in factors) + sum(values)
    ratios = np.where(scores > np.median(scores), UPPER - 0.02, LOWER + 0.02)
    return Case(base, base * ratios, factors, values)


def divergence(distance, ratios):
    """Deville and Sarndal's G, whose base-weighted sum the weights minimise."""
    if isinstance(distance, Linear):
        return (ratios - 1) ** 2 / 2
    if isinstance(distance, Raking):
        return special.kl_div(ratios, 1)
    from_lower = special.rel_entr(ratios - distance.lower, 1 - distance.lower)
    return from_lower + special.rel_entr(distance.upper - ratios, distance.upper - 1)


def minimise_directly(case, distance):
    """The primal problem, where the solver works on the dual."""
    independent = np.delete(case.matrix, 0, axis=1)
    targets = case.feasible @ independent
    result = optimize.minimize(
        lambda ratios: case.base @ divergence(distance, ratios),
        case.feasible / case.base,
        method="SLSQP",
        jac="3-point",
        bounds=optimize.Bounds(distance.lower + 1e-9, distance.upper - 1e-9),
        constraints=optimize.LinearConstraint(independent.T * case.base, targets, targets),
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert result.success
    return case.base * result.x


@each_distance
def test_the_weights_minimise_their_distance(distance):
    case = make_case()
    weights = case.calibration().solve(distance)
    assert_allclose(weights, minimise_directly(case, distance), rtol=1e-4)


@each_distance
def test_one_margin_gives_poststratification(distance):
    case = make_case(sizes=(5,), quantities=0)
    (codes,) = case.factors
    ratios = case.targets / np.bincount(codes, case.base)
    assert_allclose(case.calibration().solve(distance), case.base * ratios[codes], rtol=1e-8)


@pytest.mark.parametrize("sizes", [(3, 4), (2, 3, 4, 5), (200, 170)])
def test_the_linear_distance_gives_the_regression_estimator(sizes):
    case = make_case(rows=2000, sizes=sizes, quantities=2)
    matrix = case.matrix
    gram = matrix.T @ (case.base[:, None] * matrix)
    coefficients = np.linalg.pinv(gram, rcond=1e-12) @ (case.targets - case.base @ matrix)
    expected = case.base * (1 + matrix @ coefficients)
    assert_allclose(case.calibration().solve(Linear()), expected, rtol=1e-7)


def test_the_raking_distance_gives_iterative_proportional_fitting():
    case = make_case(rows=500, sizes=(2, 3, 7, 30), quantities=0)
    expected = case.base.copy()
    for _ in range(200):
        for codes, targets, _ in case.margins():
            expected *= (targets / np.bincount(codes, expected))[codes]
    assert_allclose(case.calibration().solve(Raking()), expected, rtol=1e-8)


def test_a_tilt_is_raking_from_tilted_base_weights():
    case = make_case()
    tilt = np.linspace(0.5, 2, len(case.base))
    expected = case._replace(base=case.base * tilt).calibration().solve(Raking())
    assert_allclose(case.calibration().solve(Tilted(tilt=tilt)), expected, rtol=1e-8)


def test_the_bounds_of_a_tilt_refer_to_the_base_weights():
    case = make_case()
    tilt = np.linspace(0.5, 2, len(case.base))
    weights = case.calibration().solve(Tilted(LOWER, UPPER, tilt=tilt))
    ratios = weights / case.base
    assert_allclose([ratios.min(), ratios.max()], [LOWER, UPPER])
    assert_allclose(weights @ case.matrix, case.targets, rtol=1e-8)


@pytest.mark.parametrize("kind", [Raking, Linear])
def test_bounds_that_bind_are_reached_and_never_crossed(kind):
    case = make_case()
    free = case.calibration().solve(kind()) / case.base
    bounded = case.calibration().solve(kind(LOWER, UPPER)) / case.base
    assert free.min() < LOWER
    assert free.max() > UPPER
    assert_allclose([bounded.min(), bounded.max()], [LOWER, UPPER])


@pytest.mark.parametrize("kind", [Raking, Linear, Logit])
def test_the_tightest_upper_bound_is_that_of_a_linear_programme(kind):
    case = make_case()
    rows = len(case.base)
    tightest = optimize.linprog(
        np.append(np.zeros(rows), 1),
        A_ub=np.column_stack([np.eye(rows), -np.ones(rows)]),
        b_ub=np.zeros(rows),
        A_eq=np.column_stack([case.matrix.T * case.base, np.zeros(len(case.targets))]),
        b_eq=case.targets,
        bounds=(LOWER, None),
    ).fun
    assert case.calibration().solve(kind(LOWER, tightest * 0.999)) is None
    weights = case.calibration().solve(kind(LOWER, tightest * 1.001))
    assert_allclose(weights @ case.matrix, case.targets, rtol=1e-8)


@pytest.mark.parametrize("penalty", [0.1, 10.0, 1000.0])
def test_a_relaxed_cell_of_n_closes_n_over_n_plus_penalty_of_its_gap(penalty):
    codes = np.repeat([0, 1], 20)
    margin = Constraint(codes, np.array([300.0, 100.0]), penalty)
    weights = Calibration.of(np.full(40, 10.0), 400.0, [margin]).solve(Linear())
    closed = 100 * 20 / (20 + penalty)
    assert_allclose(np.bincount(codes, weights), [200 + closed, 200 - closed])


def test_a_relaxed_margin_beside_an_exact_one_gives_ridge_regression():
    case = make_case(quantities=0)
    calibration = case.calibration([case.margins()[0], case.margins(penalty=5.0)[1]])
    matrix = case.matrix
    ridge = np.repeat([0, 5 * case.feasible.mean()], [3, 4])
    gram = matrix.T @ (case.base[:, None] * matrix) + np.diag(ridge)
    coefficients = np.linalg.solve(gram, case.targets - case.base @ matrix)
    assert_allclose(calibration.solve(Linear()), case.base * (1 + matrix @ coefficients))


def test_a_relaxed_total_is_penalised_in_standard_deviations():
    values = np.tile([40.0, 60.0], 20)
    total = Constraint(values, 40 * 54.0, penalty=10.0)
    weights = Calibration.of(np.ones(40), 40.0, [], [total]).solve(Linear())
    assert weights.sum() == pytest.approx(40)
    assert np.average(values, weights=weights) == pytest.approx(50 + 4 * 40 / (40 + 10))


@each_distance
def test_redundant_constraints_change_nothing(distance):
    case = make_case()
    (values,) = case.quantities
    redundant = case._replace(
        factors=[*case.factors, case.factors[0], case.factors[1] // 2],
        quantities=[values, 3 * values - 1, np.full(40, 7.0), np.zeros(40)],
    )
    expected = case.calibration().solve(distance)
    assert_allclose(redundant.calibration().solve(distance), expected, rtol=1e-6)


@each_distance
def test_margins_that_contradict_each_other_have_no_weights(distance):
    case = make_case()
    margin = case.margins()[0]
    contrary = margin._replace(targets=margin.targets + np.array([1, -1, 0]))
    assert case.calibration([margin, contrary]).solve(distance) is None


def test_a_penalty_settles_a_contradiction_in_favour_of_the_exact_margin():
    case = make_case()
    margin = case.margins()[0]
    contrary = Constraint(margin.rows, margin.targets + np.array([1, -1, 0]), penalty=1.0)
    weights = case.calibration([margin, contrary], []).solve(Raking())
    assert_allclose(np.bincount(margin.rows, weights), margin.targets)


def test_only_negative_weights_reach_a_mean_beyond_the_sample():
    values = np.arange(10.0)
    calibration = Calibration.of(np.ones(10), 10.0, [], [Constraint(values, 10 * 9.5)])
    assert calibration.solve(Raking()) is None
    assert calibration.solve(Linear(0, math.inf)) is None
    weights = calibration.solve(Linear())
    assert weights.min() < 0
    assert weights @ values == pytest.approx(95)


@given(
    distance=st.sampled_from(list(DISTANCES.values())),
    rows=st.integers(30, 600),
    sizes=st.lists(st.integers(1, 12), min_size=1, max_size=4),
    quantities=st.integers(0, 2),
    seed=st.integers(0, 1000),
)
def test_feasible_targets_are_met_within_bounds_by_the_nearest_weights(
    distance, rows, sizes, quantities, seed
):
    case = make_case(rows, sizes, quantities, seed)
    weights = case.calibration().solve(distance)
    ratios = weights / case.base
    assert_allclose(weights @ case.matrix, case.targets, rtol=1e-7)
    assert ratios.min() >= distance.lower - 1e-12
    assert ratios.max() <= distance.upper + 1e-12
    found = case.base @ divergence(distance, ratios.clip(distance.lower, distance.upper))
    known = case.base @ divergence(distance, case.feasible / case.base)
    assert found <= known * (1 + 1e-6)


def many_margins(rows=300, factors=30, levels=20):
    """More columns than rows, in too many blocks for a pass over each pair."""
    random = np.random.default_rng(0)
    codes = random.integers(0, levels, (factors, rows))
    dense = np.hstack([np.eye(levels)[own] for own in codes])
    return codes, dense, random.uniform(1, 2, rows), random.uniform(1, 2, rows)


def test_many_relaxed_margins_give_ridge_regression_without_a_factorisation(monkeypatch):
    codes, dense, base, feasible = many_margins()
    penalties = [0.0] + [5.0] * (len(codes) - 1)
    margins = [
        Constraint(own, np.bincount(own, feasible), penalty)
        for own, penalty in zip(codes, penalties, strict=True)
    ]
    calibration = Calibration.of(base, feasible.sum(), margins)
    gram = dense.T @ (base[:, None] * dense) + np.diag(calibration.ridge)
    expected = base * (1 + dense @ np.linalg.solve(gram, dense.T @ (feasible - base)))
    monkeypatch.delattr(Calibration, "curvature")
    assert_allclose(calibration.solve(Linear()), expected, rtol=1e-7)


def test_many_relaxed_margins_do_not_hide_an_exact_one_that_is_out_of_reach():
    codes, _, base, _ = many_margins()
    margins = [Constraint(own, np.bincount(own, base), 5.0) for own in codes[1:]]
    tilt = np.where(codes[0] == 0, 3.0, 1.0)
    tilted = base * tilt * base.sum() / (base @ tilt)
    margins.append(Constraint(codes[0], np.bincount(codes[0], tilted)))
    assert Calibration.of(base, base.sum(), margins).solve(Linear(0.5, 2)) is None


def test_the_leverages_of_many_redundant_margins_are_those_of_the_hat_matrix():
    codes, dense, base, _ = many_margins(rows=600, factors=14, levels=25)
    margins = [Constraint(own, np.bincount(own, base)) for own in codes]
    calibration = Calibration.of(base, base.sum(), margins)
    rooted = np.sqrt(base)[:, None] * dense
    expected = (rooted @ np.linalg.pinv(rooted, 1e-10)).diagonal()
    assert_allclose(calibration.design.leverages(base, calibration.base_gram), expected, rtol=1e-7)


def test_a_sample_long_enough_for_threads_gets_the_weights_of_its_distinct_rows():
    copies = 3_301  # With 41 rows, the halves are unequal and end within a stretch.
    case = make_case(rows=41)
    repeated = Case(
        np.repeat(case.base, copies),
        np.repeat(case.feasible, copies),
        [np.repeat(codes, copies) for codes in case.factors],
        [np.repeat(values, copies) for values in case.quantities],
    )
    expected = np.repeat(case.calibration().solve(Raking()), copies)
    assert_allclose(repeated.calibration().solve(Raking()), expected, rtol=1e-7)
