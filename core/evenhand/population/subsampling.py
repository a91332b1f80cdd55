"""How much of a frame may be fetched, and the rows that stand for one that has more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from evenhand.arrays import Floats
from evenhand.errors import DataError
from evenhand.tables.caching import CachedTable
from evenhand.tables.table import Draw, Drawn, Key, Measure, count_rows
from evenhand.usage import usage

LEAST_LIMIT = 500_000
LIMIT_PER_RESPONDENT = 30

# The subsample's error is then under a twentieth of the width of an overall interval.
_DRAWN_PER_RESPONDENT = 26
# Shares of the limit. The rest is for counts, the keys of a link and further groupings.
_LEAST_DRAWN = 0.6
_FOR_SMALL_GROUPS = 1 / 12
_ROWS_OF_SMALL_GROUP = range(20, 1001)  # Fewer might leave it with none.
_EXAMPLES = 100  # Of each group.
_IMPLAUSIBLE = 8  # Standard deviations.


@dataclass(frozen=True)
class Subsampler:
    """`spare_columns` gives those that a later question may need, so that one draw serves all."""

    table: CachedTable
    limit: int
    respondents: int
    is_linked: bool
    seed: int
    spare_columns: Callable[[], Sequence[str]]

    @cached_property
    def frame_rows(self) -> int:
        return count_rows(self.table)

    @property
    def is_needed(self) -> bool:
        return self.frame_rows > self.limit

    @property
    def size(self) -> float:
        """The number of rows that the subsample is expected to have."""
        wanted = max(_LEAST_DRAWN * self.limit, _DRAWN_PER_RESPONDENT * self.respondents)
        return min(wanted, self.limit * _DRAWN_PER_RESPONDENT / LIMIT_PER_RESPONDENT)

    @property
    def spare_rows(self) -> float:
        """What the subsample and the keys of a link leave of the limit."""
        return max(self.limit - self.size - (self.respondents if self.is_linked else 0), 0)

    @property
    def chance(self) -> float:
        return self.size / self.frame_rows

    @property
    def note(self) -> str:
        return (
            f"A random subsample of about {self.size:,.0f} rows stands for the "
            f"{self.frame_rows:,} of {self.table.name}. {usage('population_rows', 'all')} reads "
            "them all."
        )

    def of_all(self, columns: Sequence[str]) -> Drawn:
        drawn = self.table.draw(columns, Draw(self.seed, self.chance), self.spare_columns)
        if abs(drawn.rows.height - self.size) > _IMPLAUSIBLE * self.size**0.5:
            raise DataError(
                f"A draw of about {self.size:,.0f} rows from {self.table.name} gave "
                f"{drawn.rows.height:,}, so its rows change or cannot be told apart.",
                f"Copy it to a table of its own, or add {usage('population_rows', 'all')}.",
            )
        return drawn

    def of_each_group(self, keys: Sequence[Key]) -> Draw:
        """A few rows of each. The chance is so low that every group counts as small."""
        return Draw(self.seed, _EXAMPLES / (2 * self.frame_rows), tuple(keys), _EXAMPLES)

    def for_small_groups(self, keys: Sequence[Key]) -> Draw:
        """As many rows of each small group as the limit leaves room for."""
        (groups,) = self.table.aggregate([keys], [Measure()])
        counts: Floats = groups.to_series(-1).cast(pl.Float64).to_numpy()

        def cost(rows: int) -> float:
            return float(np.minimum(counts, rows)[counts * self.chance < rows].sum())

        room = _FOR_SMALL_GROUPS * self.limit
        least = _ROWS_OF_SMALL_GROUP[0]
        if cost(least) > max(self.spare_rows - len(counts), 0):
            raise DataError(
                f"{self.table.name} has {len(counts):,} such groups, too many for "
                f"{self.limit:,} of its rows to stand for.",
                f"Use fewer groups, or add {usage('population_rows', 'all')}.",
            )
        rows = next((rows for rows in reversed(_ROWS_OF_SMALL_GROUP) if cost(rows) <= room), least)
        return Draw(self.seed, self.chance, tuple(keys), rows)
