"""Chained equations: each variable's blanks are drawn in turn, given the latest of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.alignment.cells import Cells
from evenhand.arrays import Flags, Floats, Integers
from evenhand.problem.filling.draws import draw_levels, draw_neighbours, level_scores, linear_scores
from evenhand.problem.filling.predictors import Predictor, design_matrix
from evenhand.spec.variables import Category, Rows

_ROUNDS = 5
_EARLY_DONORS = 10_000  # For the rounds that only prepare the last.
_MOST_NUMBERS = 10_000_000  # In the matrices of one model.


@dataclass(frozen=True)
class Gap:
    """A variable's `blank` rows, and the rows that may give them a value.

    `others` predict it besides the adjustment variables. `crosses` are the cells that exist.
    """

    name: str
    blank: Integers
    donors: Integers
    others: Sequence[Predictor] = ()
    crosses: Sequence[Cells] = ()


def as_predictor(rows: Rows, name: str, blank: Integers | None = None) -> Predictor:
    values = rows[name].astype(np.float64)
    if blank is not None:
        values[blank] = np.nan
    if isinstance(rows.variables[name], Category):
        return Predictor.of_levels(name, values)
    return Predictor.of_numbers(name, values)


def filled(rows: Rows, gaps: Sequence[Gap], random: np.random.Generator) -> Rows:
    for gap in gaps:
        rows = _with_values(rows, gap, rows[gap.name][random.choice(gap.donors, len(gap.blank))])
    predictors = {name: as_predictor(rows, name) for name in sorted(rows.variables)}
    rounds = _ROUNDS if len(gaps) > 1 else 1
    for rounds_left in reversed(range(rounds)):
        for gap in gaps:
            most = _EARLY_DONORS if rounds_left else len(rows)
            rows = _with_values(rows, gap, _draw(rows, gap, predictors, most, random))
            predictors[gap.name] = as_predictor(rows, gap.name)
    return rows


def _with_values(rows: Rows, gap: Gap, values: NDArray[Any]) -> Rows:
    column = rows[gap.name].copy()
    column[gap.blank] = values
    return rows.with_column(rows.variables[gap.name], column)


def _draw(
    rows: Rows,
    gap: Gap,
    adjusted: Mapping[str, Predictor],
    most_donors: int,
    random: np.random.Generator,
) -> NDArray[Any]:
    variable = rows.variables[gap.name]
    predictors = [*(own for name, own in adjusted.items() if name != gap.name), *gap.others]
    width = 1 + sum(own.levels or 1 for own in predictors)
    width += len(variable.levels) if isinstance(variable, Category) else 0
    at_once = _MOST_NUMBERS // width
    count = min(len(gap.donors), most_donors, at_once)
    donors = np.sort(random.choice(gap.donors, count, replace=False))
    matrices = _Matrices(predictors, gap.blank)
    of_donors = matrices.of_donors(donors, random)
    batches = np.array_split(gap.blank, len(gap.blank) // at_once + 1)
    values = rows[gap.name][donors]
    distinct, codes = np.unique(values, return_inverse=True)
    if not isinstance(variable, Category):
        # By ranks, so that a long tail does not decide the fit.
        counts = np.bincount(codes)
        ranks = (counts.cumsum() - counts / 2)[codes] / count - 0.5
        slopes = linear_scores(of_donors, ranks)
        wanted = np.concatenate([matrices.of(batch) @ slopes for batch in batches])
        return np.asarray(values[draw_neighbours(of_donors @ slopes, wanted, random)])
    slopes = level_scores(of_donors, codes, len(distinct))
    drawn = [
        draw_levels(matrices.of(batch) @ slopes, _allowed(rows, gap, batch, distinct), random)
        for batch in batches
    ]
    return np.asarray(distinct[np.concatenate(drawn)])


class _Matrices:
    """A predictor that is blank for some of the rows to be filled gets a column that says so."""

    def __init__(self, predictors: Sequence[Predictor], blank: Integers) -> None:
        self._predictors = predictors
        self._blank = blank
        self._has_blanks = [bool(np.isnan(own.values[blank]).any()) for own in predictors]

    def of(self, rows: Integers) -> Floats:
        return self._matrix([own.take(rows) for own in self._predictors], len(rows))

    def of_donors(self, donors: Integers, random: np.random.Generator) -> Floats:
        """Each loses what some row to be filled lacks, so that the model learns to do without."""
        recipients = random.choice(self._blank, len(donors))
        masked = [
            replace(
                own, values=np.where(np.isnan(own.values[recipients]), np.nan, own.values[donors])
            )
            if has_blanks
            else own.take(donors)
            for own, has_blanks in zip(self._predictors, self._has_blanks, strict=True)
        ]
        return self._matrix(masked, len(donors))

    def _matrix(self, predictors: Sequence[Predictor], rows: int) -> Floats:
        flags = [
            Predictor(own.name, np.isnan(own.values) * 1.0)
            for own, has_blanks in zip(predictors, self._has_blanks, strict=True)
            if has_blanks
        ]
        return design_matrix([*predictors, *flags], rows)


def _allowed(rows: Rows, gap: Gap, batch: Integers, levels: Integers) -> Flags:
    """Rows x levels: whether the population has the cells that the row would then be in."""
    allowed = np.ones((len(batch), len(levels)), dtype=bool)
    for cells in gap.crosses:
        columns = {name: np.repeat(rows[name][batch], len(levels)) for name in cells.term}
        columns[gap.name] = np.tile(levels, len(batch))
        tried = Rows(rows.variables, columns, np.ones(allowed.size))
        allowed &= (cells.locate(tried) >= 0).reshape(allowed.shape)
    return allowed
