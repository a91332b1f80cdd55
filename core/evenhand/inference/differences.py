"""One outcome's estimates, and the differences between its groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import Row
from evenhand.arrays import Flags, Floats
from evenhand.errors import DataError
from evenhand.inference.domains import group_label
from evenhand.inference.intervals import critical_values
from evenhand.inference.table import Summary

MAX_GROUPS_COMPARED = 500
_LOPSIDED = 1.8  # One arm of an interval over the other, as for a share of about ten events.


@dataclass(frozen=True)
class Estimates:
    """`covariances` is levels x groups x groups, if they were asked for and the method knows them.

    `freedom` is each group's.
    """

    table: pl.DataFrame
    by: Sequence[str]
    is_share: bool
    freedom: Floats
    covariances: Floats | None
    # The keywords of the call that were not the fit's own, but for the level of confidence.
    keywords: Mapping[str, Any] = field(default_factory=dict)
    weighted_n: Floats | None = None  # Each group's sum of weights, on the user's scale.
    row: Row | None = None  # Its place in a question that has a set, a net or the like.
    # Where a question's rows are put together, the estimates of each, by their outcome's name.
    sources: Mapping[str, Estimates] = field(default_factory=dict)

    @property
    def groups(self) -> list[str]:
        keys = self.table.head(len(self.freedom)).select(pl.nth(range(3, 3 + len(self.by)))).rows()
        return list(map(group_label, keys)) or ["All"]

    def as_row(self, row: Row) -> Self:
        """Under the name of its question, with its item and its label in `level`."""
        parts = (pl.lit(row.item, pl.String), pl.lit(row.label, pl.String), pl.col("level"))
        level = pl.concat_str(parts, separator=": ", ignore_nulls=True)
        table = self.table.with_columns(outcome=pl.lit(row.question), level=level)
        return replace(self, table=table, row=row, is_share=row.kind != "mean")

    def differences(self, confidence: float) -> pl.DataFrame:
        """Each pair has its smaller group's degrees of freedom, which errs on the safe side."""
        from scipy.special import stdtr

        require_comparable(count := len(self.freedom))
        assert self.covariances is not None
        first, second = np.triu_indices(count, 1)
        summary = Summary(
            *(self.table[name].to_numpy().reshape(-1, count) for name in Summary._fields),
        )
        one = Summary(*(values[:, first] for values in summary))
        other = Summary(*(values[:, second] for values in summary))
        covariance = self.covariances[:, first, second]
        freedom = np.minimum(self.freedom[first], self.freedom[second])
        critical = critical_values(confidence, freedom)
        gaps = one.estimate - other.estimate
        se = np.sqrt((one.se**2 + other.se**2 - 2 * covariance).clip(min=0))
        with np.errstate(divide="ignore", invalid="ignore"):
            is_lopsided = _is_lopsided(one) | _is_lopsided(other)
            down, up = np.where(
                is_lopsided,
                _recovered_reaches(one, other, covariance),
                critical * se,
            )
            towards_zero = np.where(gaps > 0, down, up) / critical
            p_value = np.where(
                towards_zero > 0,
                2 * stdtr(freedom, -np.abs(gaps / towards_zero)),
                np.nan,
            )
        lower = gaps - down
        upper = gaps + up
        rows = (np.arange(len(gaps))[:, None] * count + first).ravel()
        names = pl.Series(self.groups)
        columns = {"by": pl.Series([":".join(self.by)] * len(rows), dtype=pl.String)}
        columns |= {
            "group": names.gather(rows % count),
            "other": names.gather(np.tile(second, len(gaps))),
        }
        numbers = {"difference": gaps, "se": se, "lower": lower, "upper": upper, "p_value": p_value}
        columns |= {
            name: pl.Series(values.ravel(), nan_to_null=True) for name, values in numbers.items()
        }
        others = self.table[rows - rows % count + np.tile(second, len(gaps))]
        columns["smaller_n"] = pl.Series(np.minimum(self.table["n"][rows], others["n"]))
        columns["small_base"] = self.table["small_base"][rows] | others["small_base"]
        return self.table[rows].select("outcome", "statistic", "level", **columns)

    def ratios(self, confidence: float) -> pl.DataFrame:
        """Differences on the log scale, read back. Only positive estimates have a ratio."""
        assert self.covariances is not None
        estimate = pl.when(pl.col("estimate") > 0).then("estimate")
        ends = (pl.when(pl.col(end) > 0).then(pl.col(end).log()) for end in ("lower", "upper"))
        logs = self.table.with_columns(*ends, estimate=estimate.log(), se=pl.col("se") / estimate)
        sizes = np.exp(logs["estimate"].to_numpy().reshape(-1, len(self.freedom)))
        covariances = self.covariances / (sizes[:, :, None] * sizes[:, None, :])
        found = replace(self, table=logs, covariances=covariances).differences(confidence)
        ratio = pl.col("difference").exp()
        return found.with_columns(
            pl.col("lower", "upper").exp(),
            difference=ratio,
            se=pl.col("se") * ratio,
        ).rename({"difference": "ratio"})


def _is_lopsided(group: Summary) -> Flags:
    arms = np.array([group.estimate - group.lower, group.upper - group.estimate])
    is_open = np.isnan(arms).sum(axis=0) == 1
    return np.asarray(is_open | (arms.max(axis=0) > _LOPSIDED * arms.min(axis=0)))


def _recovered_reaches(one: Summary, other: Summary, covariance: Floats) -> tuple[Floats, Floats]:
    """How far Newcombe's interval reaches down, and up. It combines the groups' own arms."""
    correlation = np.nan_to_num(covariance / (one.se * other.se), posinf=0, neginf=0).clip(-1, 1)

    def combined(first: Floats, second: Floats) -> Floats:
        return np.asarray(
            np.sqrt((first**2 + second**2 - 2 * correlation * first * second).clip(min=0)),
        )

    down = combined(one.estimate - one.lower, other.upper - other.estimate)
    up = combined(one.upper - one.estimate, other.estimate - other.lower)
    return down, up


def require_comparable(groups: int) -> None:
    if groups > MAX_GROUPS_COMPARED:
        raise DataError(
            f"{groups:,} groups are past the limit of {MAX_GROUPS_COMPARED} that can be compared.",
        )
