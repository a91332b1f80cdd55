"""Scores of predictions for respondents who were held out, and the gaps between models."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, counted

# The sign that makes more of a score better.
SCORES = {"log_score": 1, "squared_error": -1, "area_error": -1}
LEAST_UNITS = 3


class HeldOut(NamedTuple):
    """One row for each respondent, by their `positions` in the sample's table.

    `units` were held out whole, and are areas if `is_by_area`. `residuals` is rows x parts.
    """

    positions: Integers
    units: Integers
    weights: Floats
    answers: Floats
    log_densities: Floats
    residuals: Floats
    is_by_area: bool

    @classmethod
    def joined(cls, groups: Sequence[HeldOut]) -> HeldOut:
        *columns, is_by_area = zip(*groups, strict=True)
        values: list[Any] = [*map(np.concatenate, columns), is_by_area[0]]
        whole = cls(*values)
        return whole.take(np.argsort(whole.positions))

    def take(self, rows: Flags | Integers) -> HeldOut:
        columns: list[Any] = [*(np.asarray(own)[rows] for own in self[:-1]), self.is_by_area]
        return HeldOut(*columns)

    def scores(self) -> dict[str, Floats]:
        """Each respondent's. All those of an area have the squared error of its mean."""
        scores = {
            "log_score": self.log_densities,
            "squared_error": np.square(self.residuals).sum(axis=1),
        }
        if self.is_by_area:
            area = np.unique(self.units, return_inverse=True)[1]
            sizes = np.bincount(area, self.weights)
            gaps = [np.bincount(area, self.weights * own) / sizes for own in self.residuals.T]
            scores["area_error"] = np.square(gaps).sum(axis=0)[area]
        return scores

    def mean(self, values: Floats) -> tuple[float, float]:
        """With its standard error between units."""
        shares = self.weights / self.weights.sum()
        mean = float(shares @ values)
        unit = np.unique(self.units, return_inverse=True)[1]
        totals = np.bincount(unit, shares * (values - mean))
        return mean, float(np.sqrt(len(totals) * totals.var(ddof=1)))


def score_table(outcome: str, models: Mapping[str, HeldOut]) -> pl.DataFrame:
    """On the respondents whom all share. `difference` is from the best model on that score."""
    shared = reduce(np.intersect1d, (own.positions for own in models.values()))
    paired = {label: own.take(np.isin(own.positions, shared)) for label, own in models.items()}
    first = next(iter(paired.values()))
    require_units(first.units)
    if any(not np.array_equal(own.answers, first.answers) for own in paired.values()):
        raise DataError(
            f"The models read {outcome} in different ways, so their scores cannot be compared.",
            "Give them the same recodes and cuts of it.",
        )
    scores = {label: own.scores() for label, own in paired.items()}
    rows = []
    for score in first.scores():
        of_models = {label: own[score] for label, own in scores.items()}
        means = [SCORES[score] * first.mean(values)[0] for values in of_models.values()]
        best = list(of_models.values())[np.argmax(means)]
        rows += [
            (outcome, score, label, *first.mean(values), *first.mean(values - best), len(shared))
            for label, values in of_models.items()
        ]
    names = ["outcome", "score", "method", "estimate", "se", "difference", "difference_se", "n"]
    return pl.DataFrame(rows, names, orient="row")


def require_units(unit_of_row: Integers) -> None:
    if (count := len(np.unique(unit_of_row))) < LEAST_UNITS:
        raise DataError(
            f"There would be {counted(count, 'unit')} to hold out, and cross-validation needs "
            f"{LEAST_UNITS} areas, clusters or respondents.",
            "Hold out smaller ones.",
        )
