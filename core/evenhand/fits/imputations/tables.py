"""Pools the tables that each imputation has given, into one of the same shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from evenhand.alignment.outcomes import Row
from evenhand.arrays import Floats
from evenhand.errors import DataError
from evenhand.fits.imputations.rubin import (
    Pooled,
    implied_freedom,
    pool,
    pool_covariances,
    pool_tests,
)
from evenhand.inference.differences import Estimates
from evenhand.inference.domains import group_label
from evenhand.inference.intervals import share_interval
from evenhand.inference.joint_tests import FTest
from evenhand.inference.table import Summary
from evenhand.usage import usage

Tables = Sequence[pl.DataFrame]

_COUNTS = ("n", "at_risk", "events")
_RANGES = {"sd": (0, np.inf), "correlation": (-1, 1)}


@dataclass(frozen=True)
class PooledEstimates(Estimates):
    """Each comparison is made in every imputation, so it gets degrees of freedom of its own."""

    parts: Sequence[Estimates] = ()

    def as_row(self, row: Row) -> Self:
        return replace(super().as_row(row), parts=[part.as_row(row) for part in self.parts])

    def differences(self, confidence: float) -> pl.DataFrame:
        tables = [part.differences(confidence) for part in self.parts]
        pooled = pool(_summaries(tables, "difference"), self._freedom_of_pairs(), confidence)
        return _with_summary(tables, pooled.summary, "difference", p_value=pooled.p_value)

    def ratios(self, confidence: float) -> pl.DataFrame:
        """Pooled as logarithms."""
        tables = [part.ratios(confidence) for part in self.parts]
        ratio, se, lower, upper = _summaries(tables, "ratio")
        logs = Summary(np.log(ratio), se / ratio, np.log(lower), np.log(upper))
        pooled = pool(logs, self._freedom_of_pairs(), confidence)
        found = Summary(*np.exp(pooled.summary))
        found = found._replace(se=pooled.summary.se * found.estimate)
        return _with_summary(tables, found, "ratio", p_value=pooled.p_value)

    def _freedom_of_pairs(self) -> Floats:
        freedom = np.array([part.freedom for part in self.parts], dtype=np.float64)
        first, second = np.triu_indices(len(self.freedom), 1)
        levels = self.table.height // len(self.freedom)
        return np.tile(np.minimum(freedom[:, first], freedom[:, second]), levels)


def pool_estimates(parts: Sequence[Estimates], confidence: float) -> Estimates:
    first = parts[0]
    tables = [part.table for part in parts]
    _require_same_rows(tables, _keys(first.table)[3:], "group")
    found = _summaries(tables)
    groups = len(first.freedom)
    freedom = np.array([part.freedom for part in parts], dtype=np.float64)
    pooled = pool(found, np.tile(freedom, first.table.height // groups), confidence)
    statistic = first.table["statistic"][0].partition(":")[0]
    is_share = all(part.is_share for part in parts)
    summary = pooled.summary
    if is_share and statistic == "mean":
        summary = _as_shares(pooled, found, confidence)
    elif statistic in _RANGES:
        summary = summary.between(*np.clip([summary.lower, summary.upper], *_RANGES[statistic]))
    covariances = None
    if all(part.covariances is not None for part in parts):
        covariances = pool_covariances(
            found.estimate.reshape(len(parts), -1, groups),
            np.array([part.covariances for part in parts]),
        )
    # A model may have refused only some imputations, which weights then answered.
    methods = " and ".join(dict.fromkeys(own["method"][0] for own in tables))
    table = _with_summary(tables, summary).with_columns(method=pl.lit(methods))
    bases = [part.weighted_n for part in parts if part.weighted_n is not None]
    weighted_n = np.mean(bases, axis=0) if len(bases) == len(parts) else None
    return PooledEstimates(
        table,
        first.by,
        is_share,
        freedom.min(axis=0),
        covariances,
        weighted_n=weighted_n,
        parts=parts,
    )


def pool_table_tests(parts: Sequence[FTest | None]) -> FTest | None:
    """The clearest of a set's options may differ between imputations, so a set gets no test."""
    made = [own for own in parts if own and "Bonferroni" not in own.test]
    if len(made) < len(parts):
        return None
    statistics, df1, df2 = np.array([(own.statistic, own.df1, own.df2) for own in made]).T
    pooled = pool_tests(statistics, df1, df2)
    return None if np.isnan(pooled.p_value) else pooled


def _pool_regressions(tables: Tables, confidence: float) -> pl.DataFrame:
    _require_same_rows(tables, ["outcome", "term"], "coefficient")
    found = _summaries(tables)
    with np.errstate(divide="ignore", invalid="ignore"):
        complete = implied_freedom((found.upper - found.estimate) / found.se, confidence)
    summary, _, p_value = pool(found, complete, confidence)
    plain, plain_se = (_numbers(tables, f"unweighted_{name}") for name in ("estimate", "se"))
    unweighted = pool(Summary(plain, plain_se, plain, plain), complete, confidence).summary
    others = {
        "p_value": p_value,
        "unweighted_estimate": unweighted.estimate,
        "unweighted_se": unweighted.se,
    }
    if "ratio" in tables[0].columns:
        is_slope = tables[0]["ratio"].is_not_null().to_numpy()
        with np.errstate(over="ignore"):
            ratios = np.exp([summary.estimate, summary.lower, summary.upper])
        names = ("ratio", "ratio_lower", "ratio_upper")
        others.update(zip(names, np.where(is_slope, ratios, np.nan), strict=True))
    return _with_summary(tables, summary, "estimate", **others)


def _pool_curves(tables: Tables, confidence: float) -> pl.DataFrame:
    from scipy.special import logit

    keys = _keys(tables[0])[3:]
    way_out = f"Name the times with {usage('at')}, and merge small groups with {usage('recode')}."
    _require_same_rows(tables, keys, "point of the curves", way_out)
    found = _summaries(tables)
    share = found.estimate
    with np.errstate(divide="ignore", invalid="ignore"):
        critical = (logit(found.upper) - logit(share)) * share * (1 - share) / found.se
    pooled = pool(found, implied_freedom(critical, confidence), confidence)
    return _with_summary(tables, _as_shares(pooled, found, confidence))


def _pool_tests(tables: Tables, _: float) -> pl.DataFrame:
    _require_same_rows(tables, tables[0].columns[:2], "test")
    statistics, df1, df2 = (_numbers(tables, name).T for name in ("statistic", "df1", "df2"))
    tests = [pool_tests(*own) for own in zip(statistics, df1, df2, strict=True)]
    pooled = pl.DataFrame(tests, FTest._fields, orient="row").fill_nan(None)
    return _with_bases(tables).with_columns(pooled)


# By the name of the fit's method that gives the table.
POOLERS: dict[str, Callable[[Tables, float], pl.DataFrame]] = {
    "regress": _pool_regressions,
    "survival": _pool_curves,
    "test": _pool_tests,
    "joint_tests": _pool_tests,
}


def _as_shares(pooled: Pooled, found: Summary, confidence: float) -> Summary:
    """On the logit scale, and no narrower than the imputations' own, which know of rare events."""
    estimate, se, _, _ = pooled.summary
    lower, upper = share_interval(estimate, se, confidence, pooled.freedom, np.array(np.inf))
    is_share = (estimate > -1e-12) & (estimate < 1 + 1e-12)
    return pooled.summary.between(
        np.where(is_share, np.minimum(lower, found.lower.mean(axis=0)), pooled.summary.lower),
        np.where(is_share, np.maximum(upper, found.upper.mean(axis=0)), pooled.summary.upper),
    )


def _keys(table: pl.DataFrame) -> list[str]:
    return table.columns[: table.columns.index("estimate")]


def _numbers(tables: Tables, column: str) -> Floats:
    return np.array([table[column].cast(pl.Float64).to_numpy() for table in tables])


def _summaries(tables: Tables, value: str = "estimate") -> Summary:
    return Summary(*(_numbers(tables, name) for name in (value, *Summary._fields[1:])))


def _with_summary(
    tables: Tables,
    summary: Summary,
    value: str = "estimate",
    **others: Floats,
) -> pl.DataFrame:
    columns = dict(zip((value, *Summary._fields[1:]), summary, strict=True)) | others
    return _with_bases(tables).with_columns(
        pl.Series(name, values, nan_to_null=True) for name, values in columns.items()
    )


def _with_bases(tables: Tables) -> pl.DataFrame:
    """The first table, with what the average imputation rests on."""
    table = tables[0]
    for name in (*_COUNTS, "effective_n", "answered"):
        if name in table.columns and name not in table.columns[: table.columns.index("n")]:
            means = pl.Series(name, _numbers(tables, name).mean(axis=0), nan_to_null=True)
            means = means.round() if name in _COUNTS else means
            table = table.with_columns(means.cast(table[name].dtype))
    if "small_base" in table.columns:
        is_small = np.any([own["small_base"].to_numpy() for own in tables], axis=0)
        table = table.with_columns(small_base=pl.Series(is_small))
    return table


def _require_same_rows(
    tables: Tables,
    keys: Sequence[str],
    noun: str,
    way_out: str | None = None,
) -> None:
    rows = [list(zip(*map(table.get_column, keys), strict=True)) for table in tables]
    if all(own == rows[0] for own in rows):
        return
    in_all = set.intersection(*map(set, rows))
    key = next((key for own in rows for key in own if key not in in_all), rows[0][0])
    named = ", ".join(f"{name} {group_label([part])}" for name, part in zip(keys, key, strict=True))
    raise DataError(
        f"A {noun} is in only some of the imputations ({named}), so it cannot be pooled.",
        way_out or f"Merge small levels with {usage('recode')}.",
    )
