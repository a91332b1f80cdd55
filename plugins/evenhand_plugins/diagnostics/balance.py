import math
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.plugin import (
    Context,
    DataError,
    Diagnosis,
    Diagnostic,
    Evidence,
    Floats,
    Integers,
    Kind,
    Need,
    Problem,
    Term,
)

_SIDES = ("population", "before", "after")
_SCHEMA = {
    "variable": pl.String,
    "level": pl.String,
    "statistic": pl.String,
    "n": pl.Int64,
    **dict.fromkeys(_SIDES, pl.Float64),
}
_WITH_SPREADS = _SCHEMA | {f"sd_{side}": pl.Float64 for side in _SIDES}
# Of the mean square. A variance below it is lost in the rounding of the population's totals.
_LEAST_VARIANCE = 1e-12


class Balance(Diagnostic):
    """Levels' shares and quantities' means: the population's, and the sample's before and after.

    Bradley and Nichols (2022), Table 1. "Before" uses the base weights. A standardised difference
    (smd) is the sample's figure less the population's, over their pooled standard deviation.
    """

    name = "balance"
    needs = Need.MARGINS
    is_only_a_table = True

    def examine(self, evidence: Evidence, context: Context) -> Diagnosis | None:
        problem = evidence.problem
        weights = evidence.weights
        tables = _household_shares(problem, weights)
        if problem.known_population is not None and problem.variables:
            tables = [level_shares(problem, weights), _means(problem, weights), *tables]
        if not tables:
            return None
        table = pl.concat([pl.DataFrame(schema=_WITH_SPREADS), *tables], how="diagonal")
        return Diagnosis(
            table.with_columns(
                smd_before=_standardised_difference("before"),
                smd_after=_standardised_difference("after"),
            ),
        )


class _Moments(NamedTuple):
    mean: float | None = None
    sd: float | None = None


def _standardised_difference(side: str) -> pl.Expr:
    """The sample's variance stands in for a population's that is unknown."""
    own = _variance(side)
    pooled = (own + _variance("population").fill_null(own)) / 2
    gap = pl.col(side) - pl.col("population")
    is_met = gap.abs() <= 1e-12 * pl.col("population").abs()
    return pl.when(is_met).then(0.0).when(pooled > 0).then(gap / pooled.sqrt())


def _variance(side: str) -> pl.Expr:
    share = pl.col(side)
    is_mean = pl.col("statistic") == "mean"
    return pl.when(is_mean).then(pl.col(f"sd_{side}") ** 2).otherwise(share * (1 - share))


def level_shares(problem: Problem, weights: Floats | None) -> pl.DataFrame:
    tables = [pl.DataFrame(schema=_SCHEMA)]
    for cells in problem.one_way_cells():
        levels = cells.variables[0].levels
        codes = problem.sample[cells.name]
        columns = {
            "variable": cells.name,
            "level": levels,
            "statistic": "share",
            "n": np.bincount(codes, minlength=len(levels)),
            "population": _shares(cells.keys, cells.counts, len(levels)),
            "before": _shares(codes, problem.base_weights, len(levels)),
            "after": _shares(codes, weights, len(levels)),
        }
        tables.append(pl.DataFrame(columns, _SCHEMA))
    return pl.concat(tables).filter((pl.col("n") > 0) | (pl.col("population") > 0))


def _household_shares(problem: Problem, weights: Floats | None) -> list[pl.DataFrame]:
    households = problem.households
    if households is None or not households.margins:
        return []
    present = households.of_row[households.heads]
    before = households.totals(problem.base_weights * households.portions)
    after = None if weights is None else households.totals(weights * households.portions)
    tables = []
    for cells, codes, _ in households.margins:
        columns = {
            "variable": cells.name,
            "level": [cells.level(key) for key in cells.keys],
            "statistic": "share of households",
            "n": np.bincount(codes[present], minlength=len(cells)),
            "population": cells.counts / cells.counts.sum(),
            "before": _shares(codes, before, len(cells)),
            "after": _shares(codes, after, len(cells)),
        }
        tables.append(pl.DataFrame(columns, _SCHEMA))
    return tables


def _shares(codes: Integers, weights: Floats | None, levels: int) -> Floats | None:
    return None if weights is None else np.bincount(codes, weights, levels) / weights.sum()


def _means(problem: Problem, weights: Floats | None) -> pl.DataFrame:
    rows = []
    for name, population in zip(problem.quantities(), _population_moments(problem), strict=True):
        values = problem.sample[name]
        known = int(np.count_nonzero(~np.isnan(values)))
        sides = (population, _moments(values, problem.base_weights), _moments(values, weights))
        means, spreads = zip(*sides, strict=True)
        rows.append((name, None, "mean", known, *means, *spreads))
    return pl.DataFrame(rows, _WITH_SPREADS, orient="row")


def _moments(values: Floats, weights: Floats | None) -> _Moments:
    known = ~np.isnan(values)
    if weights is None or not weights[known].any():
        return _Moments()
    mean = float(np.average(values[known], weights=weights[known]))
    variance = float(np.average((values[known] - mean) ** 2, weights=weights[known]))
    # Negative weights can make it negative.
    return _Moments(mean, math.sqrt(variance) if variance >= 0 else None)


def _population_moments(problem: Problem) -> list[_Moments]:
    names = problem.quantities()
    products: list[Term] = [product for name in names for product in ((name,), (name, name))]
    # A table is read once for them all. Margins may list some and lack others.
    is_listed = problem.population.kind == Kind.MARGINS
    batches = [[product] for product in products] if is_listed or not names else [products]
    means: dict[Term, float] = {}
    for batch in batches:
        means |= _population_means(problem, batch)
    moments = []
    for name in names:
        mean = means.get((name,))
        square = means.get((name, name))
        if mean is None or square is None or square - mean**2 <= _LEAST_VARIANCE * square:
            moments.append(_Moments(mean))
        else:
            moments.append(_Moments(mean, math.sqrt(square - mean**2)))
    return moments


def _population_means(problem: Problem, products: list[Term]) -> dict[Term, float]:
    try:
        size, *totals = problem.population.totals([()], products)[0]
    except DataError:
        # Blanks in the population leave its means unknown, which need not have stopped the method.
        return {}
    return {
        product: float(total.counts[0] / size.counts[0])
        for product, total in zip(products, totals, strict=True)
    }
