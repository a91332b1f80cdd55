"""The estimate table, which has one shape for every method."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import UsageError
from evenhand.inference.domains import Domains
from evenhand.tables.levels import Level


class Summary(NamedTuple):
    """A value for each domain. NaN stands for what the data cannot give."""

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats

    def between(self, lower: Floats, upper: Floats) -> Summary:
        return self._replace(lower=lower, upper=upper)


class Bases(NamedTuple):
    """What each domain's estimate rests on."""

    n: Integers
    effective_n: Floats
    answered: Floats


_OWN_COLUMNS = {"outcome", "statistic", "level", "method", "small_base"}
_OWN_COLUMNS |= {*Summary._fields, *Bases._fields}


def is_small_base(respondents: Floats, limit: int) -> Flags:
    """An effective number that falls short only by rounding is not."""
    return respondents < limit - 1e-9


def own_column_error(name: str) -> UsageError:
    return UsageError(
        f"The estimate table has a column {name!r} of its own.",
        "Rename the column that makes the groups.",
    )


def estimate_table(
    outcome: str | Sequence[str],
    statistic: str,
    summaries: Sequence[tuple[Level, Summary]],
    bases: Bases,
    domains: Domains,
    method: str,
    small_base: int,
) -> pl.DataFrame:
    """One row for each level of the outcome and each domain. Each level may name its outcome."""
    if taken := domains.labels.keys() & _OWN_COLUMNS:
        raise own_column_error(min(taken))
    domain = np.tile(np.arange(domains.count), len(summaries))
    row = np.repeat(np.arange(len(summaries)), domains.count)
    outcomes = pl.Series([outcome] * len(summaries) if isinstance(outcome, str) else outcome)
    levels = pl.Series([level for level, _ in summaries], dtype=pl.String)
    numbers = np.concatenate([summary for _, summary in summaries], axis=1)
    is_small = is_small_base(np.fmin(bases.n, bases.effective_n), small_base)
    columns = {
        "outcome": outcomes.gather(row),
        "statistic": [statistic] * len(domain),
        "level": levels.gather(row),
        **{name: labels.gather(domain) for name, labels in domains.labels.items()},
        **dict(zip(Summary._fields, numbers, strict=True)),
        **{name: values[domain] for name, values in bases._asdict().items()},
        "method": [method] * len(domain),
        "small_base": is_small[domain],
    }
    return pl.DataFrame(columns, nan_to_null=True)
