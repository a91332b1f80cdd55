"""One outcome's estimates, and the differences between its groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.errors import DataError
from evenhand.inference.intervals import wald_interval

MAX_GROUPS_COMPARED = 500


@dataclass(frozen=True)
class Estimates:
    """`covariances` gives levels x groups x groups, where the method knows them. `freedom` is each group's."""

    table: pl.DataFrame
    by: Sequence[str]
    is_share: bool
    freedom: Floats
    covariances: Callable[[], Floats] | None
    blanks: str | None = None  # The option, as it was for these.

    @property
    def groups(self) -> list[str]:
        keys = self.table.head(len(self.freedom)).select(pl.nth(range(3, 3 + len(self.by)))).rows()
        return [":".join("(blank)" if part is None else str(part) for part in key) for key in keys] or ["All"]

    def differences(self, confidence: float) -> pl.DataFrame:
        """Each pair has the degrees of freedom of its smaller group, which errs on the safe side."""
        from scipy.special import stdtr

        require_comparable(count := len(self.freedom))
        assert self.covariances is not None
        (first, second), covariances = np.triu_indices(count, 1), self.covariances()
        estimates, errors = (self.table[name].to_numpy().reshape(-1, count) for name in ("estimate", "se"))
        gaps, freedom = (
            estimates[:, first] - estimates[:, second],
            np.minimum(self.freedom[first], self.freedom[second]),
        )
        se = np.sqrt((errors[:, first] ** 2 + errors[:, second] ** 2 - 2 * covariances[:, first, second]).clip(min=0))
        lower, upper = wald_interval(gaps, se, confidence, freedom)
        with np.errstate(divide="ignore", invalid="ignore"):
            p_value = np.where(se > 0, 2 * stdtr(freedom, -np.abs(gaps / se)), np.nan)
        rows, names = (np.arange(len(gaps))[:, None] * count + first).ravel(), pl.Series(self.groups)
        columns = {"by": pl.Series([":".join(self.by)] * len(rows), dtype=pl.String)}
        columns |= {"group": names.gather(rows % count), "other": names.gather(np.tile(second, len(gaps)))}
        numbers = {"difference": gaps, "se": se, "lower": lower, "upper": upper, "p_value": p_value}
        columns |= {name: pl.Series(values.ravel(), nan_to_null=True) for name, values in numbers.items()}
        return self.table[rows].select("outcome", "statistic", "level", **columns)


def require_comparable(groups: int) -> None:
    if groups > MAX_GROUPS_COMPARED:
        raise DataError(f"{groups:,} groups are past the limit of {MAX_GROUPS_COMPARED} that can be compared.")
