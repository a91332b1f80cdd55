"""A regression's two tables: its coefficients, and the joint tests of its terms."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Flags, Floats
from evenhand.errors import UsageError
from evenhand.fits.analyses.analysis import Analysis, Cases
from evenhand.inference.intervals import wald_interval
from evenhand.inference.joint_tests import Hypothesis, joint_test
from evenhand.inference.regression.coefficients import Coefficients, pilot_fit
from evenhand.inference.regression.families import Family, find_family
from evenhand.inference.regression.freedom import (
    freedom_of_design,
    freedom_of_events,
    freedom_of_influential_rows,
    freedom_of_thin_levels,
    influential_rows,
)
from evenhand.inference.regression.likelihood import INTERCEPT
from evenhand.inference.regression.model import Model, build_model
from evenhand.inference.regression.newton import Maximum
from evenhand.inference.variance.estimators import Linearisation
from evenhand.tables.connector import mentions
from evenhand.threads import one_blas_thread
from evenhand.usage import usage

_NARROW = 100


class _Data(NamedTuple):
    """`counted` says which rows of the cases' problem are the model's."""

    model: Model
    cases: Cases
    counted: Flags
    start: Maximum | None


class _Regression(NamedTuple):
    """`shows_error` is 1 for each coefficient, or NaN for one that rests on a single unit."""

    coefficients: Coefficients
    estimates: Floats
    freedom: Floats
    shows_error: Floats


def regression_table(
    analysis: Analysis,
    formula: str,
    family: str,
    *,
    ratios: bool = False,
) -> pl.DataFrame:
    from scipy.special import stdtr

    chosen = find_family(family)
    if ratios and not chosen.ratio:
        raise UsageError(
            f"The coefficients of a {chosen.name} regression are differences, not logs of ratios.",
            f"Leave out {usage('ratios', True)}, or for ratios of means use "
            f"{usage('family', 'gamma')} or {usage('family', 'poisson')}.",
        )
    with one_blas_thread():
        data = _read(analysis, formula, chosen)
    model = data.model
    # The two fits run side by side.
    with one_blas_thread(if_so=len(model.labels) <= _NARROW), ThreadPoolExecutor(1) as pool:
        unweighted = pool.submit(copy_context().run, _fit_unweighted, data)
        fitted = _fit(data)
        se = data.cases.weighting.variance.standard_errors(fitted.coefficients)
    unweighted_estimate, unweighted_se = unweighted.result()
    estimate = fitted.estimates
    se = se * data.cases.allowance.factors * fitted.shows_error
    lower, upper = wald_interval(estimate, se, analysis.settings.confidence, fitted.freedom)
    with np.errstate(all="ignore"):
        p_value = 2 * stdtr(fitted.freedom, -np.abs(estimate / se))
        as_ratios = np.where(model.is_slope, np.exp([estimate, lower, upper]), np.nan)
    columns = {
        "outcome": [label.outcome for label in model.labels],
        "term": [label.term for label in model.labels],
        "estimate": estimate,
        "se": se,
        "lower": lower,
        "upper": upper,
        "p_value": p_value,
    }
    if ratios:
        columns.update(zip(("ratio", "ratio_lower", "ratio_upper"), as_ratios, strict=True))
    columns["unweighted_estimate"] = unweighted_estimate
    columns["unweighted_se"] = unweighted_se * fitted.shows_error
    return _with_size_and_method(pl.DataFrame(columns, nan_to_null=True), model, analysis)


def joint_tests_table(analysis: Analysis, formula: str, family: str) -> pl.DataFrame:
    data = _read(analysis, formula, find_family(family))
    model = data.model
    if model.columns.names == [INTERCEPT]:
        raise UsageError(f"The formula {formula!r} has no term to test.", "Add one.")
    fitted = _fit(data)
    factors = data.cases.allowance.factors * fitted.shows_error
    covariances = data.cases.weighting.variance.covariances(fitted.coefficients)
    covariances = covariances * np.outer(factors, factors)
    working = fitted.coefficients.working_covariances
    sizes = influential_rows(fitted.coefficients, data.cases.weighting.weights)
    rows = []
    for term, columns in model.columns.by_term.items():
        own = np.isin(model.column_of_coefficient, columns) & model.is_slope
        if own.any():
            freedom = fitted.freedom[own].min()
            block = np.ix_(own, own)
            estimates = fitted.estimates[own]
            test = joint_test(
                Hypothesis(estimates, covariances[block], working[block], sizes[own], freedom),
            )
            rows.append({"outcome": model.response.name, "term": term, **test._asdict()})
    return _with_size_and_method(pl.DataFrame(rows).fill_nan(None), model, analysis)


def _read(analysis: Analysis, formula: str, family: Family) -> _Data:
    named = [name for name in analysis.reader.sample.frame.columns if mentions(formula, name)]
    analysis.require_waves_apart(named, "make the wave a term of the formula")
    kept = analysis.inside & (analysis.weighting.weights != 0)
    model = build_model(formula, family, analysis.reader, analysis.positions[kept])
    answered = np.ones(len(kept), dtype=bool)
    answered[kept] = model.complete
    cases = analysis.cases(answered, "some variable of the regression")
    counted = np.isin(cases.positions, analysis.positions[kept & answered], kind="table")
    return _Data(model, cases, counted, pilot_fit(model, cases.weighting.weights[counted]))


def _fit(data: _Data) -> _Regression:
    model, cases, counted, start = data
    weighting = cases.weighting
    design = weighting.problem.design
    coefficients = Coefficients(model, counted, weighting.weights, start)
    own_freedom = freedom_of_thin_levels(model, design.unit_of_row[counted])
    of_rows = freedom_of_influential_rows(coefficients, weighting.weights)
    ceiling = min(
        freedom_of_design(model, design.degrees_of_freedom(counted)),
        freedom_of_events(model, weighting.weights[counted]),
        weighting.variance.freedom,
        cases.allowance.freedom[0],
    )
    return _Regression(
        coefficients,
        coefficients.at(weighting.weights),
        np.minimum(own_freedom, of_rows).clip(max=ceiling),
        np.where(own_freedom > 0, 1, np.nan),
    )


def _fit_unweighted(data: _Data) -> tuple[Floats, Floats]:
    """The estimates and their errors."""
    problem = data.cases.weighting.problem
    count = len(problem.positions)
    equal = np.full(count, problem.total / count)
    coefficients = Coefficients(data.model, data.counted, equal, data.start)
    variance = Linearisation(problem, equal, lambda values: values)
    return coefficients.at(equal), variance.standard_errors(coefficients)


def _with_size_and_method(table: pl.DataFrame, model: Model, analysis: Analysis) -> pl.DataFrame:
    count = len(model.response.values)
    return table.with_columns(n=pl.lit(count, pl.Int64), method=pl.lit(analysis.method))
